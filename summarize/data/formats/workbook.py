"""Excel workbooks, whose cells are read as they were typed, or not at all."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice, pairwise
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

from summarize.data.fields import Want
from summarize.data.formats.grid import Cells, as_table, find_header
from summarize.data.source import (
    WORKBOOK_ALLOWANCE,
    WORKBOOK_BYTES,
    Source,
    check_expansion,
    reading,
)
from summarize.data.table import Table, Unusable, empty_table
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_ROW_NUMBER = re.compile(rb'[<:]row r="(\d+)"')
_LAST_ROW = 1 << 20
# General, a whole number, and text: the formats that show a number as it was typed.
_PLAIN_FORMATS = (0, 1, 49)
_AS_TEXT = "Format the cell as text, and type it again"
_reading = partial(reading, kind="a workbook", remedy="Save it again as .xlsx, or as CSV.")


def read_workbook(source: Source, file: BinaryIO, wants: Sequence[Want]) -> Table:
    """Return the table on the one sheet whose header has the wanted fields."""
    from openpyxl import load_workbook

    with _reading(source.name):
        _check_archive(source, file)
        _check_row_order(file)
        load = partial(load_workbook, _with_escapes_kept(file), read_only=True, keep_links=False)
        sheets = load().worksheets
    # openpyxl gives either formulas or their results, so a workbook with formulas is opened twice.
    cells = partial(_cells, source.name, cache(partial(load, data_only=True)))
    headers = [(sheet, find_header(cells(sheet), wants)) for sheet in sheets]
    filled = [(sheet, header) for sheet, header in headers if header]
    if not filled:
        return empty_table(source.name)
    fitting = [(sheet, header) for sheet, header in filled if header.met == len(wants)]
    shown = [pair for pair in fitting if pair[0].sheet_state == "visible"] or fitting
    if len(shown) > 1:
        raise UserError(
            f"{source.name} has such a table on each of the sheets "
            f"{', '.join(sheet.title for sheet, _ in shown)}. Save each as a file of its own, such "
            "as train.xlsx."
        )
    sheet, header = shown[0] if shown else max(filled, key=lambda pair: pair[1].merit)
    if shown and (others := [other.title for other, _ in filled if other is not sheet]):
        log.info(f"{source.name}: reading the sheet {sheet.title}, and not {', '.join(others)}.")
    label = f"{source.name}, sheet {sheet.title}" if len(headers) > 1 else source.name
    return as_table(label, "row", header, partial(cells, sheet))


def _check_archive(source: Source, file: BinaryIO) -> None:
    with ZipFile(file) as archive:
        parts = archive.infolist()
    if not any(part.filename.startswith("xl/") for part in parts):
        raise UserError(
            f"{source.name} is a zip archive, but not an .xlsx workbook. Unpack it, or save its "
            "table as .xlsx or CSV."
        )
    # zipfile stops at the sizes that an archive declares, so they can be trusted.
    check = partial(check_expansion, source.name, allowance=WORKBOOK_ALLOWANCE)
    for part in parts:
        check(part.compress_size, part.file_size)
    check(source.size, expanded := sum(part.file_size for part in parts))
    if expanded > WORKBOOK_BYTES:
        raise UserError(
            f"{source.name} expands past the limit of {WORKBOOK_BYTES // 10**9} GB for a "
            "workbook. Save it as CSV."
        )


def _check_row_order(file: BinaryIO) -> None:
    """Refuse a row that comes after a later one, which openpyxl would drop silently."""
    with ZipFile(file) as archive:
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(name) as xml:
                chunks = iter(partial(xml.read, 1 << 20), b"")
                numbers = (int(n) for chunk in chunks for n in _ROW_NUMBER.findall(chunk))
                if number := next((b for a, b in pairwise(numbers) if b <= a), None):
                    raise ValueError(f"row {number} is out of place")


def _with_escapes_kept(file: BinaryIO) -> BinaryIO:
    """Return the workbook, or a copy that respells "x005F_", which openpyxl deletes from texts.

    It is how Excel saves a typed "_x000D_", which would otherwise be read as a carriage return.
    """
    with ZipFile(file) as archive:
        name = next((n for n in archive.namelist() if n.endswith("sharedStrings.xml")), "")
        if not name or b"x005F_" not in (texts := archive.read(name)):
            return file
    texts = re.sub(
        rb"(_x[0-9A-Fa-f]{4}_)|x005F(?=_)",
        lambda m: m[0].lower() if m[1] else b"x005_x0046_",
        texts,
    )
    file.seek(0)
    with ZipFile(copy := io.BytesIO(file.read()), "a", ZIP_DEFLATED) as archive:
        archive.writestr(name, texts)  # Of two parts with one name, zipfile reads the last.
    return copy


def _cells(name: str, with_results: Callable[[], Any], sheet: Any) -> Iterator[Cells]:
    """Yield each row's number and values. `with_results` gives the workbook without formulas."""
    with _reading(name):
        results = None
        for number, row in enumerate(_rows(sheet), 1):
            if number > _LAST_ROW:
                raise ValueError(f"it has more than {_LAST_ROW:,} rows")
            if results is None and any(cell.data_type == "f" for cell in row):
                results = islice(_rows(with_results()[sheet.title]), number - 1, None)
            saved = row if results is None else next(results)
            values = [
                _as_typed(result, cell.data_type == "f")
                for cell, result in zip(row, saved, strict=True)
            ]
            while values and values[-1] == "":
                values.pop()
            yield number, values


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some writers declare too small a sheet, which would cut it.
    return iter(sheet.iter_rows())


def _as_typed(cell: Any, is_formula: bool) -> str | Unusable:
    value = cell.value
    if is_formula and cell.data_type not in ("s", "str"):
        return Unusable(f"is a formula that has no text saved as its result. {_AS_TEXT}", value)
    if value is None:
        return ""
    if isinstance(value, str):
        if "_x" not in value:
            return value
        units = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
        return units.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return Unusable(f"was turned into a date or time by the spreadsheet. {_AS_TEXT}", value)
    # By its id, since `number_format` says "General" of the East Asian date formats.
    style = cell.style_array.numFmtId if cell.has_style else 0
    if style not in _PLAIN_FORMATS or (style == 1 and value % 1):
        return Unusable(f"is the number {value}, shown in another format. {_AS_TEXT}", value)
    return f"{value:.15g}" if isinstance(value, float) else str(value)
