"""Tables whose rows put one summary above another: preference pairs, and review sheets."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from summarize.config.schema import Reading
from summarize.data import fields
from summarize.data.audit import first_copies
from summarize.data.fields import Want
from summarize.data.formats import chats
from summarize.data.pairs import Pairs, Preference
from summarize.data.table import Row, Table, Unusable, is_blank, label_of, text_of, value_of
from summarize.runtime.errors import UserError
from summarize.runtime.logging import counted, log
from summarize.runtime.spreadsheets import unguarded

CHOSEN, REJECTED = "chosen", "rejected"
# The columns of a review sheet.
SOURCE, PREDICTION, CORRECTED, SPLIT = "source", "prediction", "corrected", "split"
SHEET = (SOURCE, PREDICTION, "unsupported", CORRECTED, SPLIT)
# What a person may write to pass or fail a summary, and never means as a summary.
_VERDICTS = """ok okay correct incorrect good fine same approved accepted accurate lgtm great
    perfect right wrong bad true false keep unchanged change changes y n x"""
_FILLERS = "a all as is it s looks look seems no not needed this that the summary to me very yes"
_REVIEW_OTHERS = "Review other sources, such as those of `evaluate --split val`."
Cells = Mapping[str, Any]


@dataclass(frozen=True)
class Ranking:
    """A table with plain texts in its `better` and `worse` fields, and without unreviewed rows.

    `source` is the field of the sources, if the table's kind decides that.
    """

    table: Table
    better: str
    worse: str
    source: str | None
    is_review: bool

    def reading(self, asked: Reading) -> Reading:
        """Return the settings that read the table's sources and its better summaries."""
        source = {"source_field": self.source, "source_template": None} if self.source else {}
        return asked.model_copy(update={"target_field": self.better} | source)

    def preference(self, row: Row, better: str) -> Preference:
        worse = label_of(row, self.worse)
        if not self.is_review and worse == better:
            raise Unusable(f"{self.better!r} and {self.worse!r} are the same")
        return Preference("" if worse == better else worse, self.is_review)


def with_ranked_fields(summary: Want) -> Want:
    """Return a want that also finds the better summary's field, so that its header is found."""
    return replace(summary, tiers=(*summary.tiers, (CHOSEN,), (CORRECTED,)))


def find_ranking(table: Table, wants: Sequence[Want], scored: bool) -> Ranking | None:
    """Return the table's ranking, unless it has none, or has the summary that the user named."""
    source, summary = wants
    if table.nameless or (summary.asked and summary.candidates(table.fields)):
        return None
    if both := _both(table, CORRECTED, PREDICTION):
        return _review(table, both[0], both[1], scored)
    if both := _both(table, CHOSEN, REJECTED):
        return _preference_pairs(table, both[0], both[1], source)
    return None


def check_not_tested(corrections: Pairs, test: Pairs, whose: str = "the") -> None:
    """Refuse corrections of sources that are in a test split."""
    if not test:
        return
    there = first_copies(corrections, test)
    if count := int((there >= 0).sum()):
        first = int((there >= 0).argmax())
        raise UserError(
            f"{count:,} of the corrected rows have a source of {whose} test split. Compare "
            f"{corrections.place(first)} with {test.place(there[first])}. Training on them would "
            f"inflate the test score. {_REVIEW_OTHERS}"
        )


def _both(table: Table, *names: str) -> list[str]:
    found = [field for name in names for field in fields.named(name, table.fields)[:1]]
    return found if len(found) == len(names) else []


def _review(table: Table, corrected: str, prediction: str, scored: bool) -> Ranking:
    source, split = (next(iter(_both(table, name)), None) for name in (SOURCE, SPLIT))

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        read = usable = blank = 0
        for number, cells in table.rows(None):
            if not isinstance(cells, Unusable) and is_blank(cells.get(corrected)):
                blank += 1
                continue
            if split and not scored and label_of((number, cells), split).lower() == "test":
                raise UserError(
                    f"{table.place(number)} corrects a summary of the test split. Training on it "
                    f"would inflate the test score. {_REVIEW_OTHERS}"
                )
            row = _changed((number, cells), texts)
            read, usable = read + 1, usable + (not isinstance(row[1], Unusable))
            yield row
        if not read:
            raise UserError(
                f"{table.label} has nothing in {corrected!r}, and a row without a correction is "
                "never taken as approved. Write the right summary there for some rows."
            )
        log.info(
            f"{table.label}: {counted(usable, 'correction')}, and {counted(blank, 'blank row')}."
        )

    def texts(row: Row) -> Cells:
        if _is_verdict(text := label_of(row, corrected)) and text != label_of(row, prediction):
            raise Unusable(
                f"the field {corrected!r} holds a verdict, and not a summary. To approve a "
                "summary, copy it there"
            )
        names = filter(None, [source, prediction, corrected])
        return {name: unguarded(label_of(row, name)) for name in names}

    kept = [name for name in table.fields if name != split]
    return Ranking(replace(table, fields=kept, rows=rows), corrected, prediction, source, True)


def _is_verdict(text: str) -> bool:
    """Whether a text only passes or fails a summary, as "Looks good to me" and "✓" do."""
    words = set(re.findall(r"\w+", text.lower()))
    telling = words - set(_FILLERS.split())
    return not words or (bool(telling) and telling <= set(_VERDICTS.split()))


def _preference_pairs(table: Table, chosen: str, rejected: str, source: Want) -> Ranking:
    """As in TRL, a row may have a `prompt` for its source, and lists of turns for its texts."""
    prompt = _both(table, "prompt")
    # A run saves `chq` as the source's field, and asks for it when it is resumed.
    is_named = source.asked and not source.candidates([*prompt, "chq"])
    has_source = is_named or any(name not in prompt for name in source.candidates(table.fields))

    def texts(row: Row) -> Cells:
        found = {name: chats.answer(value_of(row[1], name)) for name in (chosen, rejected)}
        found = {name: text_of(table, (row[0], found), name) for name in found}
        if has_source:
            return found
        return found | {"chq": chats.question(row[1], [*prompt, chosen][0])}

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        return (_changed(row, texts) for row in table.rows(None))

    names = [*table.fields, *([] if has_source else ["chq"])]
    ranked = replace(table, fields=names, rows=rows)
    return Ranking(ranked, chosen, rejected, None if has_source else "chq", False)


def _changed(row: Row, change: Callable[[Row], Cells]) -> Row:
    """Return the row with other values in some of its cells, or with the fault that it has."""
    number, cells = row
    try:
        return row if isinstance(cells, Unusable) else (number, {**cells, **change(row)})
    except Unusable as fault:
        return number, fault
