"""One column of texts, with or without a table around it. A blank text keeps its place."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from summarize.config.schema import Reading
from summarize.data import fields, formats
from summarize.data.corpus import rows
from summarize.data.corpus.layout import Part, find, listing, locate
from summarize.data.corpus.reader import Faults, inherit, open_part
from summarize.data.corpus.rows import SourceReader, SummaryReader
from summarize.data.fields import Want
from summarize.data.formats import chats
from summarize.data.formats.delimited import find_layout
from summarize.data.formats.lines import DOCUMENT_SUFFIXES, first_record, read_lines, sides
from summarize.data.formats.objects import read_object
from summarize.data.source import Source
from summarize.data.table import Table, Unusable
from summarize.runtime.errors import UserError
from summarize.runtime.files import note_input
from summarize.runtime.logging import log, quietly

_ABOUT_A_FOLDER = ("readme", "license", "licence")


class Record(NamedTuple):
    """One entry of a column: its text (or several references), and its row's named fields."""

    texts: list[str]
    row: Mapping[str, Any]


class Column:
    """The texts of one field, or of plain lines, streamed from the files each time they are read.

    `trained` is how a model's training data was read. After a reading, `fields` has the names
    of the texts' fields, if any, and `id_field` the field that tells the rows apart, if any does.
    """

    def __init__(
        self,
        parts: Sequence[Part | Source | Table],
        want: Want,
        reading: Reading,
        trained: Reading | None = None,
    ) -> None:
        self._parts, self._want = parts, want
        self._reading, self._trained = inherit(reading, trained), trained
        self.fields: list[str] = []
        self.id_field: str | None = None
        self.is_filled = self.had_marks = False

    def records(self) -> Iterator[Record]:
        wants, ids = [self._want], [rows.id_name(self._reading, self._trained)]
        for part in self._parts:
            with open_part(part, wants, self._reading.encoding, ids) as table:
                yield from self._records(table)

    def _records(self, table: Table) -> Iterator[Record]:
        read = self._reader(table)
        self.fields = [] if table.nameless else read.names
        self.id_field = rows.id_field(table, self._reading, self._trained)
        unnamed = read.names[0] if table.nameless else None
        remedy = "Give each row a text, which may be empty, or name another field with"
        faults = Faults(table, f"{remedy} {self._want.flag}.")
        for row in table.rows(None):
            try:
                found = read(row, may_be_blank=True)
            except Unusable as fault:
                faults.add(row[0], fault)
            else:
                assert not isinstance(row[1], Unusable)
                cells = {name: value for name, value in row[1].items() if name != unnamed}
                yield Record([found] if isinstance(found, str) else found, cells)
        self.had_marks |= isinstance(read, SummaryReader) and read.had_marks
        faults.report()

    def _reader(self, table: Table) -> SourceReader | SummaryReader:
        """Choose and check the table's fields, and return the reader of their texts."""
        want = self._want
        (chosen,) = table.choose([want])
        if want.role == "source":
            sources = SourceReader(table, chosen, self._reading, self._trained)
            if not (table.nameless or sources.template) and want.is_guess(chosen):
                rows.check_guessed_source(table, chosen)
            self.is_filled = sources.template is not None
            return sources
        summaries = SummaryReader(table, want, chosen, self._reading, scored=True)
        for name in () if table.nameless else want.together:
            if not fields.named(name, summaries.names):
                raise UserError(
                    f"{table.label}: no field {name!r} (found: {fields.listed(table.fields)}). "
                    "Take it out of --target-field."
                )
        return summaries


def find_column(data: str, want: Want, reading: Reading, trained: Reading | None = None) -> Column:
    """Return a file's lines, or one field of a table. A folder of splits gives its test split."""
    layout, found = find(data, reading), list[Part | Source | Table]()
    parts = layout.split("test")
    is_named_exactly = not layout.is_whole and "test" not in layout.inexact
    if is_named_exactly and (folder := locate(data)) and _documents(folder, want, reading):
        raise UserError(
            f"{folder} holds other documents than {parts[0]}, so that may be no test split. Name "
            "the file to read."
        )
    for path in layout.files():  # Files that give no text here are the user's data all the same.
        note_input(path)
    if not layout.is_whole:
        log.info(f"Reading the test split of {layout.name}.")
    for part in parts:
        if not isinstance(part, Path) or (not layout.is_whole and sides(part)):
            found.append(part)
        else:
            source = Source.of_file(part, reading.encoding)
            found.append(source if _is_table(source, want) else read_lines(source, want))
    return Column(found, want, reading, trained)


def read_column(data: str, want: Want, reading: Reading) -> list[str]:
    return [record.texts[0] for record in find_column(data, want, reading).records()]


def find_documents(data: str, want: Want, reading: Reading) -> list[Path]:
    """Return a folder's documents, or none if `data` is a file or a folder of splits."""
    folder = locate(data)
    if not (folder and folder.is_dir() and (found := _documents(folder, want, reading))):
        return []
    if others := sorted(path.name for path in set(listing(folder)) - set(found)):
        log.warning(f"Not reading {fields.listed(others)} in {folder}: only .txt and .md files.")
    return found


def _documents(folder: Path, want: Want, reading: Reading) -> list[Path]:
    """Return a folder's documents, even one named test.txt, or none if the folder holds splits.

    Files of plain text are splits only if they have a split's exact name, and no other is there.
    """
    found = [p for p in listing(folder) if p.suffix.lower() in DOCUMENT_SUFFIXES and not p.is_dir()]
    if not found:
        return []
    with quietly():
        layout = find(folder, reading)
        exact = [p for s, parts in layout.parts.items() if s not in layout.inexact for p in parts]
        if exact and all(p in exact or p.stem.lower() in _ABOUT_A_FOLDER for p in found):
            return []
        named = [part for parts in layout.parts.values() for part in parts]
        named += [Path(layout.name, n) for names in layout.ambiguous.values() for n in names[:2]]
        has_tables = any(
            not isinstance(part, Path)
            or sides(part)
            or _is_table(Source.of_file(part, reading.encoding), want)
            for part in named
        )
    return [] if has_tables else found


def _is_table(source: Source, want: Want) -> bool:
    """Whether a file has fields, and is not just a text a line."""
    suffixes = (*formats.TEXT_SUFFIXES, *formats.BINARY_SUFFIXES)
    if formats.binary_format(source) or source.suffix in suffixes:
        return True
    if source.suffix != ".txt" and source.opening().startswith('{"'):
        return True
    if (record := first_record(source)) is not None:
        # With none of the fields, the records may be the texts themselves.
        with quietly():
            table = chats.as_pairs(read_object(source.name, [record]), [want])
        return want.asked or bool(want.candidates(table.fields))
    if source.suffix in (".source", ".target") or source.opening().startswith('{"'):
        return False
    if (found := find_layout(source, [want])) is None:
        return False
    # One usual word among a line's commas is prose. A header has a second, or tabs, or was named.
    separator, header = found
    names = [fields.plain(name) for name in header.names]
    sure = header.known > 1 or separator == "\t" or want.asked or {"chq", "faq", "id"} & set(names)
    return header.met == 1 and (header.filled > 1 or want.asked) and bool(sure)
