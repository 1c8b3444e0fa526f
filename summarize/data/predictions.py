"""Reading the predictions, references or sources of one file, for `score` and `compare`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from logging import LogRecord
from typing import Any, NamedTuple

import regex

from summarize.config.schema import Reading
from summarize.data import fields
from summarize.data.columns import Column, find_column
from summarize.data.corpus.layout import locate
from summarize.data.corpus.reader import SEVERAL_REFERENCES, repeated
from summarize.data.corpus.rows import as_id
from summarize.data.fields import Want
from summarize.data.table import Unusable, as_text, value_of
from summarize.data.texts import without_reasoning
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.spool import SpooledTexts

_TOKENS = (
    r"(?:\s*(?:<[|｜][\w▁]{1,40}[|｜]>|<(?:bos|end_of_turn|extra_id_\d+)>|\[(?:CLS|PAD)\]"
    r"|</?(?:(?:final_)?answer|summary|output|response)>)\s*)+"
)
_FIRST_TOKENS, _LAST_TOKENS = regex.compile(_TOKENS), regex.compile(_TOKENS, regex.REVERSE)
_USUAL = {"sources": fields.source(Reading()), "ids": fields.want("id", "", "id")}
_LIKE_AN_ID = regex.compile(r"(?i:(?:.*[ _-])?(?:id|uid|uuid|guid|idx))|.*[a-z](?:Id|ID)")
# An id before a separator that no sentence has. The text after it may be empty.
_ID = regex.compile(
    r"([^\s|]{1,200}|[^\t|]{1,200}\.(?:txt|md)) *(?:\|{2,3}|\t|::+ )\s*"
    r"|(?=[^\s|]{0,200}\d)([^\s|]{1,200}) *(?:\|\s*|\Z)"
)
# An id before a separator that a sentence may have too, as in "2019: Sales rose".
_PERHAPS_AN_ID = regex.compile(
    r"[\[(#]?(?=[\w./-]{0,60}\d)[\w./-]{1,60}?(?:[\]),;:.](?!\d)| [-–] | +(?=\p{Lu}\p{Ll}))"
    r"|\p{L}+ #?\d+:(?!\d)|(?:\S{1,60}_|0)\d+ "
)
_FEWEST_NUMBERED, _WORDS_OF_A_TEXT = 3, 3


def _from_bytes(text: str) -> str:
    from tokenizers.decoders import ByteLevel

    return ByteLevel().decode(text.split())


class _Subwords(NamedTuple):
    """A way to mark pieces of words. It is in use with more than `share` marks to a word."""

    mark: str
    pattern: str
    share: float
    join: Callable[[str], str]


_SUBWORDS = (
    _Subwords("@@", r"[^\s@]@@(?: |$)", 0, lambda text: regex.sub(r"@@(?: |$)", "", text)),
    _Subwords("￭", "￭", 0, lambda text: regex.sub(" ?￭ ?", "", text)),
    # News corpora mask digits, as in "the ##th".
    _Subwords("##", r"\w ##\w", 0.01, lambda text: regex.sub(r" ##(?=\w)", "", text)),
    _Subwords("▁", r"▁\w", 0.01, lambda text: text.replace(" ", "").replace("▁", " ")),
    _Subwords("</w>", "</w>", 0.2, lambda text: text.replace(" ", "").replace("</w>", " ")),
    # It is also a letter of Maltese.
    _Subwords("Ġ", "Ġ", 0.3, _from_bytes),
)


class _SourceRows(Sequence[tuple[str, ...]]):
    """Rows of one text each. Sources are most of a file, so they are not held in memory."""

    def __init__(self, rows: Iterable[tuple[str, ...]] = ()) -> None:
        self.texts = SpooledTexts(row[0] for row in rows)

    def append(self, row: tuple[str, ...]) -> None:
        self.texts.append(row[0])

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        return (self.texts[index],)


@dataclass(frozen=True)
class Texts:
    """A file's predictions, references or sources. A row may have several references, or none.

    From a table, `fields` names the fields that were read, and `others` has each other field that
    every row has. `id_field` is the one with the ids, and `is_id_asked` if --id-field names it.
    `is_joined` says that ids have put the rows in their order. `is_guessed` says that predictions
    come from a field with a summary's name. `groups` has the file's fields of --group-by.
    `notices` are the messages that were shown as the file was read.
    """

    name: str
    rows: Sequence[tuple[str, ...]]
    others: Mapping[str, Sequence[str]]
    fields: Sequence[str] = ()
    id_field: str | None = None
    had_marks: bool = False
    is_joined: bool = False
    noun: str = "references"
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    is_id_asked: bool = False
    is_guessed: bool = False
    notices: frozenset[str] = frozenset()

    @property
    def firsts(self) -> Sequence[str]:
        if isinstance(self.rows, _SourceRows):
            return self.rows.texts
        return [row[0] if row else "" for row in self.rows]

    @property
    def ids(self) -> list[str] | None:
        return list(map(as_id, self.others[self.id_field])) if self.id_field else None

    def usual(self, kind: str) -> str | None:
        """Return the field with the file's "sources" or "ids", if exactly one has a usual name."""
        names = _USUAL[kind].candidates(list(self.others))
        return names[0] if len(names) == 1 else None

    def with_likely_ids(self) -> "Texts":
        """Return the texts with ids from a field that is named like an id and never repeats."""
        likely = (name for name in self.others if _LIKE_AN_ID.fullmatch(name[-40:]))
        unique = (name for name in likely if not repeated(self.others[name]))
        return replace(self, id_field=self.id_field or min(unique, key=len, default=None))

    def take(self, order: Sequence[int]) -> "Texts":
        others, groups = (
            {name: SpooledTexts(values[at] for at in order) for name, values in columns.items()}
            for columns in (self.others, self.groups)
        )
        kind = _SourceRows if isinstance(self.rows, _SourceRows) else list
        return replace(self, rows=kind(self.rows[at] for at in order), others=others, groups=groups)


def read_sources(
    data: str, reading: Reading, group_by: Sequence[str] = (), besides: Sequence[Texts] = ()
) -> Texts:
    """Read a file's sources as `train` would, from a field that no text of `besides` came from."""
    found = _read(data, fields.source(reading), reading, "sources", group_by, besides)
    if blank := found.rows.count(("",)):
        log.warning(f"{blank:,} of {len(found.rows):,} sources are blank, and support nothing.")
    return found


def file_with_sources(read: Sequence[Texts | None], reading: Reading) -> str | None:
    """Return the name of the first of the files `read` that has the sources too."""
    want = fields.source(reading)
    for one in filter(None, read):
        names = list(one.others)
        if want.candidates(names) or (want.asked and fields.outer(want.names[0], names)):
            return one.name
    return None


def read_summaries(
    data: str, reading: Reading, group_by: Sequence[str] = (), besides: Sequence[Texts] = ()
) -> Texts:
    """Read a file's references, from a field that no text of `besides` came from."""
    found = _read(data, fields.target(reading), reading, "references", group_by, besides)
    if several := sum(len(row) > 1 for row in found.rows):
        log.info(f"{data}: {several:,} {SEVERAL_REFERENCES}")
    return found


def read_predictions(
    data: str,
    asked: str | None,
    reading: Reading,
    references: Sequence[str] = (),
    group_by: Sequence[str] = (),
) -> Texts:
    """Read the predictions in a file, which may also be one of the files of `references`."""
    summaries = fields.target(reading)
    tiers = (["prediction"], fields.PREDICTIONS, *summaries.tiers)
    want = fields.want("prediction", "--prediction-field", asked, *tiers)
    found = _read(data, want, reading, "predictions", group_by)
    if longer := next((at for at, row in enumerate(found.rows, 1) if row[1:]), None):
        raise UserError(
            f"{data}, record {longer:,} has a list of predictions. Give each row one, or pass "
            "--target-list sentences if they are its sentences."
        )
    if not found.fields or (asked and reading.target_field):
        return found
    chosen, every = found.fields[0], [*found.fields, *found.others]
    names = summaries.candidates(every)
    if chosen not in (name for first in names for name in summaries.with_others(first, every)):
        return found
    remedy = f"Name the predictions with --prediction-field (found: {fields.listed(every)})"
    if any(_is_same_file(data, file) for file in references) and not (asked and names[1:]):
        raise UserError(
            f"The field {chosen!r} of {data} would be scored against itself. {remedy}, and the "
            "references with --target-field."
        )
    if asked:
        return found
    if rivals := _other_texts(found, reading):
        raise UserError(
            f"{data} has no field 'prediction', and its predictions could be any of "
            f"{fields.listed([chosen, *rivals])}. {remedy}."
        )
    log.info(f"{data} has no field 'prediction', so its {chosen!r} is read.")
    return replace(found, is_guessed=True)


def _other_texts(found: Texts, reading: Reading) -> list[str]:
    """Return a file's fields that hold texts of several words, other than its sources."""
    want, names = fields.source(reading), list(found.others)
    sources = {*want.candidates(names), *want.group(names), *fields.recognised(names, [])}
    return [
        name
        for name, texts in found.others.items()
        if name not in sources
        and sum(len(text.split()) for text in texts if text[:1] not in "[{")
        >= _WORDS_OF_A_TEXT * len(texts)
    ]


def _read(
    data: str,
    want: Want,
    reading: Reading,
    noun: str,
    group_by: Sequence[str],
    besides: Sequence[Texts] = (),
) -> Texts:
    """Read a file's texts, without the fields and the notices that it gave to `besides`."""
    earlier = [one for one in besides if _is_same_file(one.name, data)]
    if earlier and not want.asked:
        taken = {fields.plain(name) for one in earlier for name in one.fields}
        tiers = tuple(tuple(n for n in tier if fields.plain(n) not in taken) for tier in want.tiers)
        want = replace(want, tiers=tiers)
    with _each_notice_once({text for one in earlier for text in one.notices}) as notices:
        found = _texts_of(find_column(data, want, reading), data, group_by, noun)
    found = replace(found, is_id_asked=found.id_field is not None, notices=frozenset(notices))
    return found if reading.keep_marks else without_markup(found)


@contextmanager
def _each_notice_once(shown: set[str]) -> Iterator[set[str]]:
    """Hide the messages that were `shown` already, and add the new ones to that set."""

    def is_new(record: LogRecord) -> bool:
        if record.getMessage() in shown:
            return False
        shown.add(record.getMessage())
        return True

    log.addFilter(is_new)
    try:
        yield shown
    finally:
        log.removeFilter(is_new)


def _texts_of(column: Column, data: str, group_by: Sequence[str], noun: str) -> Texts:
    rows: _SourceRows | list[tuple[str, ...]] = _SourceRows() if noun == "sources" else []
    others = defaultdict[str, SpooledTexts](SpooledTexts)
    labels: dict[str, list[str | None]] = {name: [] for name in group_by}
    for texts, row in column.records():
        rows.append(tuple(texts))
        for name, value in row.items():
            # Sources stay as they are written too, to be checked against the other files'.
            if name not in column.fields or noun == "sources":
                others[name].append(as_text(value))
        for name, values in labels.items():
            values.append(_label(row, name))
        if (name := column.id_field or "") and not as_id(as_text(row.get(name))):
            raise UserError(f"{data}, record {len(rows):,}: {name!r} is blank. Give each an id.")
    whole = {name: values for name, values in others.items() if len(values) == len(rows)}
    id_field = column.id_field if column.id_field in whole else None
    groups = {
        name: [value or "" for value in values]
        for name, values in labels.items()
        if any(value is not None for value in values)
    }
    had_marks = column.had_marks
    return Texts(data, rows, whole, column.fields, id_field, had_marks, noun=noun, groups=groups)


def _label(row: Mapping[str, Any], name: str) -> str | None:
    """Return a row's value of a --group-by field, which our own files keep under `groups`."""
    for record in (row, row.get("groups")):
        if isinstance(record, Mapping):
            with suppress(Unusable):
                return as_text(value_of(record, name)).strip()
    return None


def without_markup(given: Texts) -> Texts:
    """Remove an id before each line, and from summaries a model's marks, reasoning and tokens."""
    found = given
    if not given.fields and all(len(row) == 1 for row in given.rows):
        found = _with_ids_apart(given)
    if found.noun == "sources":
        return found
    every = [text for row in found.rows for text in row]
    plain = iter(_postprocessed(every, found.name))
    rows = [tuple(next(plain) for _ in row) for row in found.rows]
    return replace(found, rows=rows, had_marks=found.had_marks or rows != list(found.rows))


def _with_ids_apart(lines: Texts) -> Texts:
    """Return texts that have no header with a field of ids, if each line starts with an id."""
    matches = [found for text in lines.firsts if (found := _ID.match(text))]
    ids = [found[1] or found[2] for found in matches]
    are_ids = all(regex.search(r"\d", id_) for id_ in ids) or (ids[1:] and not repeated(ids))
    has_texts = any(found.end() < len(found.string) for found in matches)
    if len(matches) == len(lines.rows) and are_ids and has_texts:
        log.info(f"{lines.name}: what starts each line, as {matches[0][0]!r} does, is its id.")
        rows = [(found.string[found.end() :],) for found in matches]
        lines = replace(lines, rows=rows, others={**lines.others, "id": ids}, id_field="id")
    if lines.noun != "sources":
        _check_are_only_texts(lines)
    return lines


def _check_are_only_texts(lines: Texts) -> None:
    """Refuse lines that all hold more than a summary, where it is not plain which part that is."""
    texts = list(filter(None, lines.firsts))
    starts = [
        found[0] for text in texts if (found := _ID.match(text) or _PERHAPS_AN_ID.match(text))
    ]
    if len(texts) > 1 and all("\t" in text for text in texts):
        fault = "has several columns, with tabs between them"
    elif len(set(starts)) == len(texts) >= _FEWEST_NUMBERED and any(
        start != text for start, text in zip(starts, texts, strict=True)
    ):
        fault = f"starts with what looks like an id, such as {starts[0]!r}"
    else:
        return
    raise UserError(
        f"Each text of {lines.name} {fault}, which would be scored too. Remove that, or give a "
        "table with a header. If it is part of the summaries, pass --keep-marks (keep_marks=True "
        "in Python)."
    )


def _is_same_file(one: str, other: str) -> bool:
    here, there = locate(one), locate(other)
    return here.samefile(there) if here and there else one == other


def _postprocessed(summaries: Sequence[str], where: str) -> list[str]:
    """Return the summaries as a reader would get them, and log each change to the file `where`."""
    texts = list(summaries)

    def apply(change: Callable[[str], str], what: str) -> None:
        changed = [(at, new) for at, text in enumerate(texts) if (new := change(text)) != text]
        for at, new in changed:
            texts[at] = new.strip()
        if changed:
            log.info(
                f"{where}: {what} in {len(changed):,} of {len(texts):,} texts. --keep-marks "
                "scores the texts as they stand."
            )

    words = sum(len(text.split()) for text in texts)
    for scheme in _SUBWORDS:
        marks = sum(len(regex.findall(scheme.pattern, t)) for t in texts if scheme.mark in t)
        if marks > scheme.share * words:
            apply(scheme.join, f"words are joined at the subword mark {scheme.mark}")
            break
    apply(without_reasoning, "reasoning, as in <think>, is left out")
    apply(_without_control_tokens, "control tokens are left out")
    return texts


def _without_control_tokens(text: str) -> str:
    first, last = _FIRST_TOKENS.match(text), _LAST_TOKENS.match(text)
    return text[first.end() if first else 0 : last.start() if last else None]
