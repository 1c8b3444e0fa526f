"""CSV and its kin. Every cell is text: nothing is taken for a number or a missing value."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from summarize.data import limits
from summarize.data.fields import Want
from summarize.data.formats.grid import Cells, Header, as_table, find_header
from summarize.data.source import Source
from summarize.data.table import Table, nothing
from summarize.errors import UserError
from summarize.messages import log

_SEPARATORS = ",;\t|"
_WELL_QUOTED = re.compile(r' *"(?:[^"]|"")*+"|[^"]*')


def read_delimited(source: Source, wants: Sequence[Want]) -> Table:
    if (found := find_layout(source, wants)) is None:
        for _ in _cells(source, ","):  # To raise what ended the search, if anything did.
            pass
        return nothing(source.name)
    separator, header = found
    read = partial(_cells, source, separator, header.number)
    if separator == "\t" and header.met == len(wants) and _quotes_are_text(source, header):
        read = partial(_bare_cells, source)
    return as_table(source.name, "line", header, read, separator)


def find_layout(source: Source, wants: Sequence[Want]) -> tuple[str, Header] | None:
    """The separator under which a row looks most like a header, and that row."""
    separators = "\t,;|" if source.suffix in (".tsv", ".tab") else _SEPARATORS
    if told := re.match(r'"?sep=(.)"?\n', source.opening()):  # Excel's convention.
        separators = told[1]
    best = None
    for separator in separators:
        header = find_header(_until_fault(source, separator), wants)
        if header and (best is None or header.merit > best[1].merit):
            best = separator, header
            if header.met == len(wants) and header.known > 1:
                break
    return best


def _until_fault(source: Source, separator: str) -> Iterator[Cells]:
    """Line by line, so that a stray quote in a title cannot swallow the header."""
    with suppress(UserError, csv.Error, ValueError):
        for number, line in enumerate(source.lines(), 1):
            yield number, next(_reader([line], separator, strict=False), [])


def _reader(
    lines: "Iterator[str] | list[str]", separator: str, strict: bool
) -> Iterator[list[str]]:
    # The limit belongs to the whole program, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.RECORD_CHARACTERS))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _cells(source: Source, separator: str, first_line: int = 1) -> Iterator[Cells]:
    """Each record, with the line on which it starts."""
    start, number, size = first_line, 0, 0

    def lines() -> Iterator[str]:
        nonlocal number, size
        for number, line in enumerate(source.lines(), 1):
            if number >= first_line:
                if (size := size + len(line)) > limits.RECORD_CHARACTERS + 2:
                    raise limits.too_long(f"{source.name}, line {start}")
                yield line

    try:
        for cells in _reader(lines(), separator, strict=True):
            yield start, cells
            start, size = number + 1, 0
    except csv.Error as error:
        # Not a row to skip: with the quotes out of step, no later row can be trusted.
        unclosed = "end of data" in str(error)
        cause = "is never closed" if unclosed else f"has more text after its end, in line {number}"
        raise UserError(
            f"{source.name}, line {start}: a quoted text {cause}. The file may be cut off. Put "
            'quotes around the whole text, and write a quote inside it as "".'
        ) from None


def _bare_cells(source: Source) -> Iterator[Cells]:
    for number, line in enumerate(source.lines(), 1):
        yield number, line.rstrip("\r\n").split("\t") if line.strip("\r\n") else []


def _quotes_are_text(source: Source, header: Header) -> bool:
    """Many TSV writers never quote. Then each line is a whole row, and quotes fall anywhere."""
    stray = False
    for number, cells in _bare_cells(source):
        if number >= header.number and any(map(str.strip, cells)):
            if len(cells) != len(header.names):
                return False
            stray = stray or not all(_WELL_QUOTED.fullmatch(cell) for cell in cells if '"' in cell)
    if not stray:
        return False
    try:
        records = _cells(source, "\t", header.number)
        joined = next((n for n, cells in records if re.search("[\r\n]", "".join(cells))), None)
        for _ in records:
            pass
    except UserError:
        joined = None
    if joined is None:
        log.info(f"{source.name} does not quote its texts, so its quotes are read as text.")
    else:
        log.warning(
            f"{source.name}, line {joined}: quotes join this line and the next into one row, "
            "though each could be a row. If they are rows, save the file as CSV or JSON Lines."
        )
    return joined is None
