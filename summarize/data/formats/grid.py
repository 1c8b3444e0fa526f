"""Rows of cells, as in CSV and workbooks: finding the header, and naming the cells under it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from typing import Any, NamedTuple

from summarize.data import fields
from summarize.data.fields import Want
from summarize.data.table import Row, Table, Unusable, is_blank
from summarize.runtime.logging import log

Cells = tuple[int, Sequence[Any]]
_ROWS_SEARCHED = 100
_RULE = re.compile(r"\s*:?-+:?\s*")


class Header(NamedTuple):
    """A row that may be the header, with the counts that speak for it."""

    met: int  # Wanted fields that it names.
    known: int  # Usual names in it.
    filled: int  # Cells with a text.
    number: int
    names: list[str]
    titles: int  # Rows above it that are not empty.

    @property
    def merit(self) -> tuple[int, int, int, int]:
        return self.met, self.known, self.filled, -self.number


def find_header(rows: Iterable[Cells], wants: Sequence[Want]) -> Header | None:
    """Return the row that names the fields, or else the likeliest, for the message to list."""
    best, widest_above = None, 0
    filled_rows = (row for row in rows if not all(map(is_blank, row[1])))
    for above, (number, cells) in enumerate(islice(filled_rows, _ROWS_SEARCHED)):
        names = [cell.strip() if isinstance(cell, str) else "" for cell in cells]
        named = [name for name in names if name]
        met = sum(bool(one.candidates(named)) for one in wants)
        known = len(fields.recognised(named, wants))
        if known < 2 and len(named) <= widest_above:
            met = known = 0  # One usual word, under rows as wide as this, is just data.
        header = Header(met, known, len(named), number, names, above)
        if best is None or header.merit > best.merit:
            best = header
        if met == len(wants) and known > 1:
            break
        widest_above = max(widest_above, len(named))
    return best


def as_table(
    label: str,
    unit: str,
    header: Header,
    read: Callable[[], Iterable[Cells]],
    separator: str | None = None,
) -> Table:
    """Return the table of the rows under `header`.

    `separator` is given for CSV, where a cell too many means that a text was cut in two.
    """
    columns = [(at, name) for at, name in enumerate(header.names) if name]
    width = columns[-1][0] + 1 if columns else 0

    def rows(names: Sequence[str] | None) -> Iterator[Row]:
        if header.titles:
            log.info(
                f"{label}: the header is {unit} {header.number}, and what is above is not read."
            )
        # If the last column is read, a shifted row has text past it, so blanks there are harmless.
        may_trail = bool(columns) and columns[-1][1] in (names or header.names)
        first_blank = None
        for number, cells in dropwhile(lambda row: row[0] <= header.number, read()):
            if separator == "|" and number == header.number + 1 and _is_rule(cells, columns):
                log.info(f"{label}: {unit} {number} is a Markdown table's rule, and is not read.")
                continue
            is_quoted_blank = separator and len(columns) == 1 and cells == [""]
            if all(map(is_blank, cells)) and not is_quoted_blank:
                first_blank = first_blank or number
                continue
            if first_blank and len(columns) == len(header.names) == 1:
                # In a single column a blank is a text, and dropping it would shift all after it.
                yield from ((blank, {columns[0][1]: ""}) for blank in range(first_blank, number))
            first_blank = None
            if separator and (
                not all(map(is_blank, cells[width:]))
                or (len(cells) > len(header.names) and not may_trail)
            ):
                count = f"{len(cells)} cells, and the header has {width}"
                yield number, Unusable(f"{count}. A text with {separator!r} needs quotes around it")
            elif len(columns) > 1 and [_stripped(c) for c in cells[:width]] == header.names[:width]:
                yield number, Unusable("the header again")
            else:
                yield number, {name: cells[at] if at < len(cells) else "" for at, name in columns}

    return Table(label, unit, [name for _, name in columns], rows)


def _is_rule(cells: Sequence[str], columns: Sequence[tuple[int, str]]) -> bool:
    return all(at < len(cells) and _RULE.fullmatch(cells[at]) for at, _ in columns)


def _stripped(cell: Any) -> Any:
    return cell.strip().lstrip("\ufeff") if isinstance(cell, str) else cell
