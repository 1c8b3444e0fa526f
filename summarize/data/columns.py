"""One column of texts, with or without a table around it. A blank text keeps its place."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from summarize.config import Reading
from summarize.data import fields, formats
from summarize.data.fields import Want
from summarize.data.formats.aligned import is_aligned
from summarize.data.formats.delimited import find_layout
from summarize.data.layout import Part, find
from summarize.data.reader import Faults, open_part
from summarize.data.source import Source
from summarize.data.table import Table, Unusable, text_of, texts_of
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log


class Record(NamedTuple):
    """One entry of a column: its text (or list of texts), and its table's row, if it has one."""

    texts: list[str]
    row: Mapping[str, Any]


class Lines(NamedTuple):
    """A file that is no table, but holds a text on each line."""

    source: Source

    def texts(self) -> Iterator[str]:
        name, opening, count, tabbed = self.source.name, "", 0, 0
        if formats.binary_format(self.source):
            raise UserError(f"{name} is not a text a line. Name the file with --data.")
        for line in self.source.texts():
            opening, count, tabbed = opening or line, count + 1, tabbed + ("\t" in line)
            yield line
        try:
            is_record = isinstance(json.loads(opening), dict)
        except (ValueError, RecursionError):
            is_record = False
        if is_record:
            log.warning(
                f"{name} looks like JSON Lines, but each whole line is taken as a text. To read "
                "its fields, name a file that ends in .jsonl."
            )
        elif tabbed == count > 1:
            log.warning(
                f"{name} has a tab in every line, but no known header, so each whole line is "
                "taken as a text. To read a column, name a file that ends in .tsv."
            )


class Column:
    """The texts of one field, or of plain lines, streamed from the files each time they are read.

    After a reading, `field` names the field, unless there was no table or no header.
    """

    def __init__(self, parts: list[Part | Source | Lines], want: Want, reading: Reading) -> None:
        self._parts, self._want, self._reading = parts, want, reading
        self.field: str | None = None

    def records(self, *, lists: bool = False) -> Iterator[Record]:
        for part in self._parts:
            if isinstance(part, Lines):
                yield from (Record([text], {}) for text in part.texts())
            else:
                with self._open(part) as table:
                    yield from self._of_table(table, lists)

    @contextmanager
    def _open(self, part: Part | Source) -> Iterator[Table]:
        if isinstance(part, Source):
            opening = formats.open_table(part, [self._want])
        else:
            opening = open_part(part, [self._want], self._reading.encoding)
        with opening as table:
            yield table

    def _of_table(self, table: Table, lists: bool) -> Iterator[Record]:
        (name,), faults = table.choose([self._want]), Faults(table)
        self.field = None if table.nameless else name
        for row in table.rows(None):
            try:
                if lists:
                    texts = texts_of(table, row, name, may_be_blank=True)
                else:
                    texts = [text_of(table, row, name, may_be_blank=True)]
            except Unusable as fault:
                faults.add(row[0], fault)
                if faults.enough:
                    break
            else:
                assert not isinstance(row[1], Unusable)
                yield Record(texts, row[1])
        if faults.count:
            raise UserError(
                f"{faults.listing(whole=not faults.enough)}\nGive each row a text, which may be "
                f"empty, or name another field with {self._want.flag}."
            )


def find_column(data: str, want: Want, reading: Reading) -> Column:
    """A text a line, or one field of a table. A folder of splits gives its test split."""
    layout, found = find(data, reading.data_config), list[Part | Source | Lines]()
    parts = layout.split("test")
    if not layout.is_whole:
        log.info(f"Reading the test split of {layout.name}.")
    for part in parts:
        if not isinstance(part, Path) or (is_aligned(part) and not layout.is_whole):
            found.append(part)
        else:
            source = Source.of_file(part, reading.encoding)
            found.append(source if _is_table(source, want) else Lines(source))
    return Column(found, want, reading)


def read_column(data: str, want: Want, reading: Reading) -> list[str]:
    return [record.texts[0] for record in find_column(data, want, reading).records()]


def _is_table(source: Source, want: Want) -> bool:
    """Whether a file has fields, and is not just a text a line."""
    suffixes = (*formats.TEXT_SUFFIXES, *formats.BINARY_SUFFIXES)
    if formats.binary_format(source) or source.suffix in suffixes:
        return True
    if source.suffix != ".txt" and source.opening().startswith('{"'):
        return True
    if source.suffix in (".source", ".target") or source.opening().startswith('{"'):
        return False
    if (found := find_layout(source, [want])) is None:
        return False
    # One usual word among a line's commas is prose. A header has a second, or tabs, or was named.
    separator, header = found
    names = [fields.plain(name) for name in header.names]
    sure = header.known > 1 or separator == "\t" or want.asked or {"chq", "faq", "id"} & set(names)
    return header.met == 1 and (header.filled > 1 or want.asked) and bool(sure)
