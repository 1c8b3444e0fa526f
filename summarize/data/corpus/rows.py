"""What a table's row gives: its source, its summaries and its id."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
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
from summarize.runtime.logging import log, quietly
from summarize.runtime.spreadsheets import unguarded

_NO_MARKS = Marks()


class _Marked:
    """The sentence marks in some of a table's fields. Only a table with one is searched."""

    def __init__(self, table: Table, names: Sequence[str], mark: regex.Pattern | None) -> None:
        self._table, self._names, self._mark = table, names, mark
        self.found = _NO_MARKS

    def of(self, texts: Sequence[str]) -> Marks | None:
        """The table's marks, if these texts have any of them."""
        if self._mark is None or not any(map(may_have_marks, texts)):
            return None
        if not any(map(self._mark.search, texts)):
            return None
        return self._surveyed if any(map(self._surveyed.are_in, texts)) else None

    @cached_property
    def _surveyed(self) -> Marks:
        table = self._table
        with quietly():
            self.found, seldom = Marks.survey(self._texts(), self._mark)
        names = "" if table.nameless else f", in {fields.listed(self._names)}"
        self.found.announce(table.label + names, seldom)
        return self.found

    def _texts(self) -> Iterator[str]:
        for row in self._table.rows(self._names):
            for name in self._names:
                with suppress(Unusable):
                    yield " ".join(texts_of(self._table, row, name, may_be_blank=True))


def _joined(texts: Sequence[str], marks: Marks | None, join: Callable[[list[str]], str]) -> str:
    return join([s for text in texts for s in marks.split(text)] if marks else list(texts))


def _not_blank(text: str, name: str, may_be_blank: bool) -> str:
    if not (text or may_be_blank):
        raise Unusable(f"the field {name!r} is blank")
    return text


class Sources:
    """Reads each row's source, from the field `chosen` or by a template.

    `own` is how the model's training data was read. `names` are the fields that are used.
    """

    def __init__(self, table: Table, chosen: str, reading: Reading, own: Reading | None) -> None:
        self._table, self._has_warned = table, False
        self.template, self.names = fields.template_of(reading, own), [chosen]
        if self.template:
            self._find_template_fields(self.template.fields, reading.source_template is not None)
        mark = None if reading.keep_marks or (own and own.keep_marks) else SOURCE_MARK
        self._marked = {name: _Marked(table, [name], mark) for name in self.names}

    def _find_template_fields(self, wanted: Sequence[str], asked: bool) -> None:
        table, flag = self._table, "--source-template"
        assert self.template
        saved = f"The model's sources are made as {self.template.text!r}"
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
            self._check_whole(self.template)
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

    def _check_whole(self, template: Template) -> None:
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
        marks = self._marked[name].of(texts)
        return _joined(texts, marks, as_source) if marks or texts[1:] else texts[0]

    def _cell(self, row: Row, name: str) -> str:
        """A template's field, which may also be a number, a date or nothing."""
        value = value_of(row[1], name)
        if isinstance(value, LISTS) and len(value) == 0:
            return ""
        if isinstance(value, Unusable) and value.value is None:
            raise Unusable(f"the field {name!r} {value.cause}")
        return self._text(row, name) if isinstance(value, (str, dict, *LISTS)) else as_text(value)


class Summaries:
    """Reads each row's summaries, from the field `chosen` and those that go with it.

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
        self._marked = _Marked(table, self.names, mark)
        # A JSON record may have a summary4 that the first records lack.
        is_series = not table.nameless and want.is_series(table.fields)
        self._series_in = lru_cache(partial(want.series_of, chosen)) if is_series else None

    @property
    def is_one_field(self) -> bool:
        return self._series_in is None and len(self.names) == 1

    @property
    def had_marks(self) -> bool:
        return bool(self._marked.found.kinds)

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
        marks = self._marked.of(texts)
        if self._list == "sentences" or (marks and self._list is None):
            texts = [_joined(texts, marks, as_summary)]
        elif marks:
            texts = [_joined([text], marks, as_summary) for text in texts]
        if texts[1:] and not self._scored and self._list is None:
            raise Unusable(
                f"the field {name!r} is a list of {len(texts)} texts. Pass --target-list "
                "references if each is a summary, or --target-list sentences if they make one"
            )
        return [_not_blank(text, name, may_be_blank) for text in texts]


def filled(texts: Sequence[Any], template: Template) -> list[str]:
    """The sources that a model's template makes of a caller's texts, or of dicts of its fields."""
    named = bool(texts) and isinstance(texts[0], Mapping)
    if not all(isinstance(text, Mapping if named else str) for text in texts):
        raise TypeError(f"texts must be strings, or dicts with {fields.listed(template.fields)}")
    names = list(template.fields) if named else ["text"]
    given = [text if named else {"text": text} for text in texts]
    table = Table("texts", "index", names, lambda _: enumerate(given), nameless=not named)
    # With marks as text, a summary does not depend on the other texts of the call.
    read = Sources(
        table, names[0], Reading(keep_marks=True), Reading(source_template=template.text)
    )
    found = []
    for row in table.rows(None):
        try:
            found.append(read(row, may_be_blank=True))
        except Unusable as fault:
            raise UserError(f"{table.place(row[0])}: {fault.cause}.") from None
    return found


def id_name(reading: Reading, own: Reading | None) -> str | None:
    """The name that --id-field gives, or else the one that a run was trained with."""
    return reading.id_field or (own.id_field if own else None)


def id_field(table: Table, reading: Reading, own: Reading | None = None) -> str | None:
    """The table's field for --id-field. The one that a run was trained with may be absent."""
    if not (name := id_name(reading, own)):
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
    """The row's id as text, the same whether a file holds 7, "7" or 7.0."""
    return _not_blank(as_id(as_text(value_of(row[1], name))), name, False)


def as_id(text: str) -> str:
    """An id as it was before pandas or a spreadsheet saved it."""
    whole = (text := unguarded(text).strip()).removesuffix(".0")
    return whole if whole.isdecimal() else text
