"""Pairs saved by the libraries that users save them with."""

import csv
import gzip
import io
import json
import re
import zipfile
from pathlib import Path

import openpyxl
import pandas

from summarize.config.schema import Reading
from summarize.data.corpus.reader import Reader

ORIENTS = ("records", "columns", "index", "split", "table", "values")


def read(path, **settings):
    return list(Reader(Reading(**settings)).pairs([Path(path)]))


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def frame(pairs):
    return pandas.DataFrame(list(pairs), columns=["chq", "faq"], dtype=object)


def records(pairs):
    return [{"chq": source, "faq": target} for source, target in pairs]


def json_lines(pairs):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in records(pairs))


def delimited(pairs, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([("chq", "faq"), *pairs])
    return text.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for at, rows in enumerate(sheets):
        sheet = book.create_sheet() if at else book.active
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def with_parts(archive, changed):
    """The same zip archive, with the parts in `changed` replaced or added."""
    old, file = zipfile.ZipFile(io.BytesIO(archive)), io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | changed).items():
            new.writestr(name, content)
    return file.getvalue()


def as_excel_saves(pairs):
    """With a shared table of texts and Excel's escapes, neither of which openpyxl writes."""

    def escaped(text):
        odd = r"_(?=x[0-9A-Fa-f]{4})|[\x00-\x08\x0b-\x1f\ufffe\uffff<&>]"
        return re.sub(odd, lambda found: f"_x{ord(found[0]):04X}_", text)

    texts = [text for row in [("chq", "faq"), *pairs] for text in row]
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    table = "".join(f'<si><t xml:space="preserve">{escaped(text)}</t></si>' for text in texts)
    cells = [f'<c t="s"><v>{at}</v></c>' for at in range(len(texts))]
    rows = "".join(f"<row>{a}{b}</row>" for a, b in zip(cells[::2], cells[1::2], strict=True))
    parts = {
        "xl/sharedStrings.xml": f"<sst {space}>{table}</sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet {space}><sheetData>{rows}</sheetData></worksheet>",
    }
    book = workbook([["x"]])
    kinds = zipfile.ZipFile(io.BytesIO(book)).read("[Content_Types].xml").decode()
    if "sharedStrings" not in kinds:
        kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
        entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/>'
        parts["[Content_Types].xml"] = kinds.replace("</Types>", entry + "</Types>")
    return with_parts(book, parts)


WRITERS = {
    "a.jsonl": lambda pairs: json_lines(pairs).encode(),
    "a.jsonl.gz": lambda pairs: gzip.compress(json_lines(pairs).encode(), mtime=0),
    "utf16.jsonl": lambda pairs: json_lines(pairs).encode("utf-16"),
    "array.json": lambda pairs: json.dumps(records(pairs), indent=1).encode(),
    "wrapped.json": lambda pairs: json.dumps({"v": 1, "data": records(pairs)}).encode(),
    "lists.json": lambda pairs: json.dumps(frame(pairs).to_dict("list")).encode(),
    "pretty.jsonl": lambda pairs: "\n".join(
        json.dumps(r, indent=1) for r in records(pairs)
    ).encode(),
    **{f"{o}.json": lambda pairs, o=o: frame(pairs).to_json(orient=o).encode() for o in ORIENTS},
    "indented.json": lambda pairs: frame(pairs).to_json(indent=2).encode(),
    "a.csv": lambda pairs: delimited(pairs).encode(),
    "a.csv.gz": lambda pairs: gzip.compress(delimited(pairs).encode(), mtime=0),
    "marked.csv": lambda pairs: delimited(pairs, delimiter=";").encode("utf-8-sig"),
    "quoted.csv": lambda pairs: ("\ufeff" + delimited(pairs, quoting=1)).encode("utf-16-be"),
    "a.tsv": lambda pairs: delimited(pairs, delimiter="\t").encode(),
    "unicode.txt": lambda pairs: delimited(pairs, delimiter="\t").encode("utf-16"),
    "a.xlsx": as_excel_saves,
    "a.parquet": lambda pairs: frame(pairs).to_parquet(),
}
