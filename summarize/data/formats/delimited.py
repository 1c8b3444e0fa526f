"""CSV and its kin. Every cell is text: nothing is taken for a number or a missing value."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from typing import Any

from summarize.data.fields import Want
from summarize.data.formats.grid import Cells, Header, as_table, find_header
from summarize.data.source import RECORD_CHARACTERS, Source, too_long
from summarize.data.table import Table, empty_table
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab")
_SEPARATORS = ",;\t|"
_WELL_QUOTED = re.compile(r' *"(?:[^"]|"")*+"|[^"]*')


def read_delimited(source: Source, wants: Sequence[Want]) -> Table:
    """Find a file's separator, header row and use of quotes, and return its table."""
    if (found := find_layout(source, wants)) is None:
        for _ in _cells(source, ","):  # To raise what ended the search, if anything did.
            pass
        return empty_table(source.name)
    separator, header = found
    read = partial(_cells, source, separator, header.number, warn=True)
    if separator == "\t" and header.met == len(wants) and _quotes_are_text(source, header):
        read = partial(_unquoted_cells, source)
    return as_table(source.name, "line", header, read, separator)


def find_layout(source: Source, wants: Sequence[Want]) -> tuple[str, Header] | None:
    """Return the separator under which a row looks most like a header, and that row."""
    separators = "\t,;|" if source.suffix in (".tsv", ".tab") else _SEPARATORS
    if told := re.match(r'"?sep=(.)"?\n', source.opening()):  # Excel's convention.
        separators = told[1]
    best = None
    for separator in separators:
        header = find_header(_lines_as_rows(source, separator), wants)
        if header and (best is None or header.merit > best[1].merit):
            best = separator, header
            if header.met == len(wants) and header.known > 1:
                break
    if best and not (best[1].met or best[1].known):
        return _likeliest(source, separators, wants) or best
    return best


def _likeliest(source: Source, separators: str, wants: Sequence[Want]) -> tuple[str, Header] | None:
    """Return a layout for unknown names, by the widest row that is no piece of a quoted cell."""
    found = []
    for separator in separators:
        rows = _lines_as_rows(source, separator, whole_cells=True)
        clean = (row for row in rows if not any('"' in cell for cell in row[1]))
        if header := find_header(clean, wants):
            found.append((separator, header))
    return max(found, key=lambda one: one[1].merit, default=None)


def _lines_as_rows(source: Source, separator: str, whole_cells: bool = False) -> Iterator[Cells]:
    """Yield each line as a row, so that a stray quote in a title cannot swallow the header.

    With `whole_cells`, the rows end at the first line that leaves a quote open.
    """
    with suppress(UserError, csv.Error, ValueError):
        lines = takewhile(lambda line: not (whole_cells and line.count('"') % 2), source.lines())
        for number, line in enumerate(lines, 1):
            yield number, next(_reader([line], separator, skipinitialspace=True), [])


def _reader(lines: Iterable[str], separator: str, **dialect: Any) -> Iterator[list[str]]:
    # csv has one limit for the whole process, so it is raised and never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * RECORD_CHARACTERS))
    return csv.reader(lines, delimiter=separator, **dialect)


def _cells(
    source: Source, separator: str, first_line: int = 1, warn: bool = False
) -> Iterator[Cells]:
    """Yield each record's first line and cells. With `warn`, point out the first doubtful one."""
    start, size, header = first_line, 0, ""
    record: list[str] = []

    def lines() -> Iterator[str]:
        nonlocal size
        for line in islice(source.lines(), first_line - 1, None):
            if (size := size + len(line)) > RECORD_CHARACTERS + 2:
                raise too_long(f"{source.name}, line {start}")
            record.append(line)
            yield line

    try:
        for cells in _reader(lines(), separator, skipinitialspace=True, strict=True):
            header = header or record[0]
            if warn and (cause := _why_doubtful(record, header, separator)):
                warn = False
                log.warning(
                    f"{source.name}, line {start}: {cause} Check it with `inspect --pairs`."
                )
            yield start, cells
            start, size = start + len(record), 0
            record.clear()
    except csv.Error as error:
        # Not a row to skip: with the quotes out of step, no later row can be trusted.
        if "end of data" in str(error):
            fault = "is never closed, so the file may be cut off"
        else:
            fault = f"has more text after its closing quote, in line {start + len(record) - 1}"
        raise UserError(
            f"{source.name}, line {start}: a quoted text {fault}. Put quotes around the whole "
            'text, and write a quote inside it as "", not as \\".'
        ) from None


def _why_doubtful(record: list[str], header: str, separator: str) -> str | None:
    """Return why a record that is well formed may still not be what was meant."""
    spaced, count = separator + " ", header.count(separator)
    if len(record) > 1:
        if count and all(line.count(separator) == count and spaced not in line for line in record):
            return "quotes join this line and the next into one row, though each could be a row."
        return None
    is_bare = separator in ",;" and spaced not in header and '"' not in record[0]
    if is_bare and re.search(rf"\S{separator} \w", record[0]):
        return f"a {separator!r} with a space after it ends a cell. A text with one needs quotes."
    return None


def _unquoted_cells(source: Source) -> Iterator[Cells]:
    return enumerate(_reader(source.lines(), "\t", quoting=csv.QUOTE_NONE), 1)


def _quotes_are_text(source: Source, header: Header) -> bool:
    """Whether a TSV was written without quoting: each line is a row, and quotes fall anywhere."""
    stray = False
    for number, cells in _unquoted_cells(source):
        if number >= header.number and any(map(str.strip, cells)):
            if len(cells) != len(header.names):
                return False
            stray = stray or not all(_WELL_QUOTED.fullmatch(cell) for cell in cells if '"' in cell)
    if not stray:
        return False
    with suppress(UserError):
        records = _cells(source, "\t", header.number)
        if sum(bool(re.search("[\r\n]", "".join(cells))) for _, cells in records):
            return False  # The quotes are around line breaks, as a writer that quotes puts them.
    log.info(f"{source.name} does not quote its texts, so its quotes are read as text.")
    return True
