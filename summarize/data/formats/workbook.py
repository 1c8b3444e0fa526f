"""Excel workbooks.

openpyxl's parser is used beneath its usual interface, which cannot tell a formula without a result
from an empty cell, and which spoils the escapes that stand for control characters.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO
from zipfile import ZipFile

from summarize.data import limits
from summarize.data.fields import Want
from summarize.data.formats.damage import reading
from summarize.data.formats.grid import Cells, as_table, find_header
from summarize.data.source import Source
from summarize.data.table import Table, Unusable, nothing
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_LAST_ROW = 1 << 20
# General, a whole number, and text: the formats that show a number as it was typed.
_PLAIN_FORMATS = (0, 1, 49)
_AS_TEXT = "Format the cell as text, and type it again"
_reading = partial(reading, kind="a workbook", remedy="Save it again as .xlsx, or as CSV.")


def read_workbook(source: Source, file: BinaryIO, wants: Sequence[Want]) -> Table:
    with _reading(source.name):
        _check_archive(source, file)
        book = _load(file)
    headers = [(sheet, find_header(_cells(source, sheet), wants)) for sheet in book.worksheets]
    filled = [(sheet, header) for sheet, header in headers if header]
    if not filled:
        return nothing(source.name)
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
    return as_table(label, "row", header, partial(_cells, source, sheet))


def _check_archive(source: Source, file: BinaryIO) -> None:
    """zipfile stops at the sizes that an archive declares, so they can be trusted."""
    with ZipFile(file) as archive:
        parts = archive.infolist()
    if not any(part.filename.startswith("xl/") for part in parts):
        raise UserError(
            f"{source.name} is a zip archive, but not an .xlsx workbook. Unpack it, or save its "
            "table as .xlsx or CSV."
        )
    check = partial(limits.check_expansion, source.name, allowance=limits.WORKBOOK_ALLOWANCE)
    for part in parts:
        check(part.compress_size, part.file_size)
    check(source.size, expanded := sum(part.file_size for part in parts))
    if expanded > limits.WORKBOOK_BYTES:
        raise UserError(
            f"{source.name} expands past the limit of {limits.WORKBOOK_BYTES // 10**9} GB for a "
            "workbook. Save it as CSV."
        )


def _load(file: BinaryIO) -> Any:
    from openpyxl.cell.text import Text
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS
    from openpyxl.xml.functions import iterparse

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            if (part := self.package.find(SHARED_STRINGS)) is not None:
                with self.archive.open(part.PartName[1:]) as xml:
                    for _, node in iterparse(xml):
                        if node.tag == f"{_NAMESPACE}si":
                            self.shared_strings.append(Text.from_tree(node).content)
                            node.clear()

    reader = Reader(file, read_only=True, data_only=True, keep_links=False)
    reader.read()
    return reader.wb


def _cells(source: Source, sheet: Any) -> Iterator[Cells]:
    from openpyxl.worksheet._reader import WorkSheetParser

    book = sheet.parent

    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> tuple[int, Any]:
            cell = super().parse_cell(element)
            has_formula = element.find(f"{_NAMESPACE}f") is not None
            if has_formula and element.get("t") not in ("s", "str", "inlineStr"):
                cause = "is a formula that has no text saved as its result"
                return cell["column"], Unusable(f"{cause}. {_AS_TEXT}", cell["value"])
            return cell["column"], _as_typed(cell, book)

    with _reading(source.name), sheet._get_source() as xml:
        dates = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
        parser = Parser(xml, sheet._shared_strings, data_only=True, epoch=book.epoch, **dates)
        previous = 0
        for number, cells in parser.parse():
            if not previous < number <= _LAST_ROW:
                raise ValueError(f"row {number} is out of place")
            filled, previous = {column: value for column, value in cells if value != ""}, number
            yield number, [filled.get(column + 1, "") for column in range(max(filled, default=0))]


def _as_typed(cell: dict[str, Any], book: Any) -> Any:
    value = cell["value"]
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
    style = book._cell_styles[cell["style_id"]].numFmtId if cell["style_id"] else 0
    if style not in _PLAIN_FORMATS or (style == 1 and value % 1):
        return Unusable(f"is the number {value}, shown in another format. {_AS_TEXT}", value)
    return f"{value:.15g}" if isinstance(value, float) else str(value)
