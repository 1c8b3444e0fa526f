"""Reading a row's source, summaries and id, and checking the fields that were guessed for them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import regex

from summarize.config.schema import Reading
from summarize.data import fields
from summarize.data.fields import Template, Want
from summarize.data.formats.chats import transcript
from summarize.data.table import (
    LISTS,
    Row,
    Table,
    Unusable,
    as_text,
    is_blank,
    texts_of,
    value_of,
)
from summarize.data.texts import (
    SOURCE_MARK,
    SUMMARY_MARK,
    Marks,
    as_source,
    as_summary,
    may_have_marks,
)
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log, quietly, refuse_or_warn
from summarize.runtime.spreadsheets import unguarded

_TASKS = ("instruction", "instructions", "prompt", "query", "task", "aspect")
# In characters: the longest that a title or a label is, and the shortest that a document is.
_LONGEST_LABEL, _SHORTEST_DOCUMENT = 100, 60
_WORDS = re.compile(r"[^\W\d_] +[^\W\d_]|[\u0e00-\u9fff]")
LIST_AS_TEXT = re.compile(r"""\[["'].*["']]""", re.DOTALL)
_REVIEWED = re.compile(r"\b(?:correct|edit|fix|revis|rewrit|final|gold|human|approved|improved)")
# The fields that `predict` writes after `prediction`.
_AFTER_A_PREDICTION = re.compile(r"candidates|candidate_\d+|unsupported|left_out")


class SourceReader:
    """Reads each row's source, from the field `chosen` or by a template.

    `trained` is how the model's training data was read. `names` are the fields that are used.
    """

    def __init__(
        self, table: Table, chosen: str, reading: Reading, trained: Reading | None = None
    ) -> None:
        self._table, self._has_warned = table, False
        self.template, self.names = fields.template_of(reading, trained), [chosen]
        if self.template:
            self._fit_template(self.template, reading.source_template is not None)
        mark = None if reading.keep_marks or (trained and trained.keep_marks) else SOURCE_MARK
        self._marks = {name: _SentenceMarks(table, [name], mark) for name in self.names}

    def _fit_template(self, template: Template, asked: bool) -> None:
        """Find the template's fields in the table, or drop a template that is filled in already."""
        table, wanted, flag = self._table, template.fields, "--source-template"
        saved = f"The model's sources are made as {template.text!r}"
        there = [] if table.nameless else table.fields
        if not (lacking := [name for name in wanted if not fields.named(name, there)]):
            self.names = [table.choose([fields.want("source", flag, name)])[0] for name in wanted]
        elif not asked and self.names == ["chq"] and "chq" not in wanted:
            log.info(f"{table.label}: 'chq' is taken as the model's template filled in.")
            self.template = None
        elif len(wanted) == 1 and (table.nameless or not asked):
            return  # The one text that a row has fills the one place.
        elif table.nameless and not asked:
            log.warning(f"{saved}. {table.label} has no fields, so each text must be a whole one.")
            self._check_filled(template)
            self.template = None
        elif asked:
            raise UserError(
                f"{table.label}: no field {lacking[0]!r} (found: {fields.listed(there)}). In "
                f"{flag}, put nothing between braces but a field's name."
            )
        else:
            raise UserError(
                f"{saved}, and {table.label} has no field {lacking[0]!r} (found: "
                f"{fields.listed(there)}). Give another {flag}, or name a field that holds "
                "whole sources with --source-field."
            )

    def _check_filled(self, template: Template) -> None:
        """Refuse a bare text that cannot be the template filled in."""
        with quietly():
            for number, row in self._table.rows(None):
                text = None if isinstance(row, Unusable) else row[self.names[0]]
                if isinstance(text, str) and text.strip() and not template.could_give(text):
                    raise UserError(
                        f"{self._table.place(number)} is not in the form of the model's sources, "
                        f"{template.text!r}. Give the fields {fields.listed(template.fields)}, or "
                        'pass --source-template "{text}" to summarize it as it stands.'
                    )

    def __call__(self, row: Row, *, may_be_blank: bool = False) -> str:
        if self.template is None:
            return _not_blank(self._text(row, self.names[0]), self.names[0], may_be_blank)
        texts = [self._cell(row, name) for name in self.names]
        if not (all(texts) or self._has_warned):
            self._has_warned = True
            log.warning(
                f"{self._table.place(row[0])}: the field {self.names[texts.index('')]!r} is blank. "
                "The template is filled without it, here and in any more such rows."
            )
        text = self.template.fill(dict(zip(self.template.fields, texts, strict=True)))
        return _not_blank(text, self.names[0], may_be_blank)

    def _text(self, row: Row, name: str) -> str:
        if isinstance(value := value_of(row[1], name), LISTS) and (said := transcript([*value])):
            row = row[0], {name: said}
        texts = texts_of(self._table, row, name, may_be_blank=True)
        marks = self._marks[name].of(texts)
        return as_source(_sentences(texts, marks)) if marks or texts[1:] else texts[0]

    def _cell(self, row: Row, name: str) -> str:
        """Return the text of a template's field, which may also be a number, a date or nothing."""
        value = value_of(row[1], name)
        if isinstance(value, LISTS) and len(value) == 0:
            return ""
        if isinstance(value, Unusable) and value.value is None:
            raise Unusable(f"the field {name!r} {value.cause}")
        return self._text(row, name) if isinstance(value, (str, dict, *LISTS)) else as_text(value)


class SummaryReader:
    """Reads each row's summaries, from the field `chosen` and the fields that go with it.

    A list of several texts is as many references if the row is only `scored`. Otherwise
    --target-list must say what it is.
    """

    def __init__(
        self, table: Table, want: Want, chosen: str, reading: Reading, *, scored: bool
    ) -> None:
        self._table, self._want, self._scored = table, want, scored
        self._list = reading.target_list
        self.names = [chosen] if table.nameless else want.with_others(chosen, table.fields)
        mark = None if reading.keep_marks else SUMMARY_MARK
        self._marks = _SentenceMarks(table, self.names, mark)
        # A JSON record may have a summary4 that the first records lack.
        is_series = not table.nameless and want.is_series(table.fields)
        self._series_in = lru_cache(partial(fields.series_of, chosen)) if is_series else None

    @property
    def is_one_field(self) -> bool:
        return self._series_in is None and len(self.names) == 1

    @property
    def had_marks(self) -> bool:
        return bool(self._marks.found and self._marks.found.kinds)

    def __call__(self, row: Row, *, may_be_blank: bool = False) -> list[str]:
        if self.is_one_field:
            return self._of_field(row, self.names[0], may_be_blank)
        if isinstance(cells := row[1], Unusable):
            raise Unusable(cells.cause)
        names = self._series_in(tuple(cells)) if self._series_in else self._want.group(list(cells))
        # A source may have fewer references than there are fields.
        filled = [name for name in names if not is_blank(cells[name])]
        if not (filled or may_be_blank):
            raise Unusable(f"the fields {fields.listed(self.names)} are all blank")
        return [text for name in filled for text in self._of_field(row, name, False)] or [""]

    def _of_field(self, row: Row, name: str, may_be_blank: bool) -> list[str]:
        texts = texts_of(self._table, row, name, may_be_blank=True)
        marks = self._marks.of(texts)
        if self._list == "sentences" or (marks and self._list is None):
            texts = [as_summary(_sentences(texts, marks))]
        elif marks:
            texts = [as_summary(marks.split(text)) for text in texts]
        if texts[1:] and not self._scored and self._list is None:
            raise Unusable(
                f"the field {name!r} is a list of {len(texts)} texts. Pass --target-list "
                "references if each is a summary, or --target-list sentences if they make one"
            )
        return [_not_blank(text, name, may_be_blank) for text in texts]


class _SentenceMarks:
    """The sentence marks in some of a table's fields, which are surveyed once a text has one."""

    def __init__(self, table: Table, names: Sequence[str], mark: regex.Pattern | None) -> None:
        self._table, self._names, self._mark = table, names, mark
        self.found: Marks | None = None

    def of(self, texts: Sequence[str]) -> Marks | None:
        """Return the table's marks, if these texts have any of them."""
        mark = self._mark
        if not (mark and any(map(may_have_marks, texts)) and any(map(mark.search, texts))):
            return None
        if self.found is None:
            with quietly():
                self.found, seldom = Marks.survey(self._texts(), mark)
            names = "" if self._table.nameless else f", in {fields.listed(self._names)}"
            self.found.announce(self._table.label + names, seldom)
        return self.found if any(map(self.found.are_in, texts)) else None

    def _texts(self) -> Iterator[str]:
        for row in self._table.rows(self._names):
            for name in self._names:
                with suppress(Unusable):
                    yield " ".join(texts_of(self._table, row, name, may_be_blank=True))


def _sentences(texts: Sequence[str], marks: Marks | None) -> Sequence[str]:
    return [sentence for text in texts for sentence in marks.split(text)] if marks else texts


def _not_blank(text: str, name: str, may_be_blank: bool = False) -> str:
    if not (text or may_be_blank):
        raise Unusable(f"the field {name!r} is blank")
    return text


def filled(texts: Sequence[Any], template: Template) -> list[str]:
    """Return the sources that a model's template makes of texts, or of dicts of its fields."""
    named = bool(texts) and isinstance(texts[0], Mapping)
    if not all(isinstance(text, Mapping if named else str) for text in texts):
        raise TypeError(f"texts must be strings, or dicts with {fields.listed(template.fields)}")
    names = list(template.fields) if named else ["text"]
    given = [text if named else {"text": text} for text in texts]
    table = Table("texts", "index", names, lambda _: enumerate(given), nameless=not named)
    # With marks as text, a summary does not depend on the other texts of the call.
    reading, trained = Reading(keep_marks=True), Reading(source_template=template.text)
    read = SourceReader(table, names[0], reading, trained)
    found = []
    for row in table.rows(None):
        try:
            found.append(read(row, may_be_blank=True))
        except Unusable as fault:
            raise UserError(f"{table.place(row[0])}: {fault.cause}.") from None
    return found


def id_name(reading: Reading, trained: Reading | None) -> str | None:
    """Return the name that --id-field gives, or else the one that a run was trained with."""
    return reading.id_field or (trained.id_field if trained else None)


def id_field(table: Table, reading: Reading, trained: Reading | None = None) -> str | None:
    """Return the table's field for --id-field. The field that a run had may be absent."""
    if not (name := id_name(reading, trained)):
        return None
    there = [] if table.nameless else table.fields
    if found := fields.named(name, there):
        return found[0]
    if found := fields.named("id", there):  # As our own files call it.
        log.info(f"{table.label} has no field {name!r}, so its {found[0]!r} gives the ids.")
        return found[0]
    if reading.id_field:
        raise UserError(
            f"{table.label}: no field {name!r} (found: {fields.listed(there)}). Name the field "
            "that tells its rows apart with --id-field."
        )
    return None


def id_of(row: Row, name: str) -> str:
    """Return a row's id as text, the same whether a file holds 7, "7" or 7.0."""
    return _not_blank(as_id(as_text(value_of(row[1], name))), name)


def as_id(text: str) -> str:
    """Return an id as it was before pandas or a spreadsheet saved it."""
    whole = (text := unguarded(text).strip()).removesuffix(".0")
    return whole if whole.isdecimal() else text


def check_guessed_source(table: Table, source: str, summaries: Sequence[str] = ()) -> None:
    """Refuse a guessed `source` that is only a label, or that leaves out each row's task."""
    others = [name for name in table.fields if name not in (source, *summaries)]
    usual = set(fields.recognised(others, []))
    lengths = {n: _mean_length(table, n) for n in others if n not in usual and _is_prose(table, n)}
    ours = _mean_length(table, source)
    summary = max((_mean_length(table, name) for name in summaries), default=0)
    if lengths and ours < max(_LONGEST_LABEL, summary):
        longest = max(lengths, key=lengths.__getitem__)
        if lengths[longest] > max(2 * ours, summary, _SHORTEST_DOCUMENT):
            refuse_or_warn(
                f"{table.label}: {source!r} has a usual name for the source, but its texts are "
                f"short, and those of {longest!r} are far longer. Name the source with "
                "--source-field."
            )
    for task in (name for name in others if fields.plain(name) in _TASKS):
        if _varies(table, task, source):
            refuse_or_warn(
                f"{table.label}: {task!r} differs between the rows, so a summary may depend on it. "
                f'Pass --source-template "{{{task}}}\\n{{{source}}}" to read both, or '
                f"--source-field {source} to leave it out."
            )


def check_not_lists(table: Table, name: str) -> None:
    """Refuse a field whose texts are all lists as Python prints them."""
    values = [_value(row, name) for row in table.first_rows]
    if values and all(isinstance(v, str) and LIST_AS_TEXT.fullmatch(v) for v in values):
        refuse_or_warn(
            f"{table.label}: the texts of {name!r} are lists that were saved as text, with their "
            "brackets and quotes. Save the data as JSON Lines, or pass --source-field and "
            "--target-field to read them as they stand."
        )


def check_unreviewed(table: Table, used: Sequence[str]) -> None:
    """Refuse to learn from `prediction` where another field may hold its corrections."""
    after = table.fields[table.fields.index("prediction") + 1 :]
    for name in table.fields:
        may_be = name in after or _REVIEWED.search(fields.plain(name))
        if not may_be or name in used or _AFTER_A_PREDICTION.fullmatch(name):
            continue
        with quietly():  # A reviewer may have left most rows blank.
            is_filled = any(_WORDS.search(_text(row, name)) for row in table.rows([name]))
        if is_filled:
            refuse_or_warn(
                f"{table.label}: 'prediction' would be learnt as the summary, but {name!r} may "
                "hold better ones. Rename the field to learn from as 'summary'."
            )


def _value(row: Row, name: str) -> object:
    with suppress(Unusable):
        return value_of(row[1], name)
    return None


def _text(row: Row, name: str) -> str:
    value = _value(row, name)
    return " ".join(map(as_text, value)) if isinstance(value, LISTS) else as_text(value)


def _mean_length(table: Table, name: str) -> float:
    return sum(len(_text(row, name)) for row in table.first_rows) / max(1, len(table.first_rows))


def _is_prose(table: Table, name: str) -> bool:
    """Whether a field holds words, and not numbers, addresses or an object of other facts."""
    is_object = any(isinstance(_value(row, name), dict) for row in table.first_rows)
    return not is_object and any(_WORDS.search(_text(row, name)) for row in table.first_rows)


def _varies(table: Table, name: str, source: str) -> bool:
    """Whether a field differs between rows by more than a copy of the source."""
    seen = set()
    with quietly():
        for row in table.rows([name, source]):
            seen.add(_text(row, name).replace(_text(row, source), "").strip().casefold())
            if len(seen - {""}) > 1:
                return True
    return False
