"""Text with no fields: a text on each line, or a document in each file."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from summarize.data import fields, formats, limits
from summarize.data.fields import Want
from summarize.data.source import Source
from summarize.data.table import Row, Table
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

DOCUMENT_SUFFIXES = (".txt", ".md")
# The field that holds a document's name.
FILE = "file"
_TEXT = "text"


def first_record(source: Source) -> dict[str, Any] | None:
    """The JSON object on the file's first line, if that is what it holds."""
    if not source.opening().startswith("{"):
        return None
    try:
        found = json.loads(next(filter(None, (line.strip() for line in source.lines()))))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def read_lines(source: Source, want: Want) -> Table:
    """The table with a text on each line, blank ones too."""
    if formats.binary_format(source):
        raise UserError(f"{source.name} is not a text a line. Name the file with --data.")
    if (record := first_record(source)) is not None and want.candidates(list(record)):
        raise UserError(
            f"{source.name} is JSON Lines, and not a text a line. Name the file with --data, which "
            "also takes /dev/stdin."
        )

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        count = tabbed = 0
        for count, line in enumerate(source.texts(), 1):
            tabbed += "\t" in line
            yield count, {_TEXT: line}
        if record is not None:
            log.warning(
                f"{source.name} looks like JSON Lines, but each whole line is taken as a text. To "
                f"read a field ({fields.listed(list(record))}), name the file, and {want.flag}."
            )
        elif tabbed == count > 1 and want.role == "source":
            log.warning(
                f"{source.name} has a tab in every line, but no known header, so each whole line "
                "is taken as a text. To read a column, name a file that ends in .tsv."
            )

    return Table(source.name, "line", [_TEXT], rows, nameless=True)


def whole_text(source: Source) -> str:
    """All of a file as one text, with any line end as a line feed."""
    if formats.binary_format(source):
        raise UserError(f"{source.name} is not plain text. Save the document as .txt or .md.")
    with source.text() as file:
        text = file.read(limits.RECORD_CHARACTERS + 1)
    if len(text) > limits.RECORD_CHARACTERS:
        raise limits.too_long(source.name)
    return text


def read_text(source: Source) -> Table:
    """The table whose one text is all of `source`."""
    row = 1, {_TEXT: whole_text(source)}
    return Table(source.name, "text", [_TEXT], lambda _: iter([row]), nameless=True)


def read_documents(label: str, paths: Sequence[Path], encoding: str | None) -> Table:
    """The table with a row for each file: its text, and its name."""

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        for number, path in enumerate(paths, 1):
            if not (text := whole_text(Source.of_file(path, encoding))).strip():
                log.warning(f"{path} is empty, and so is its summary.")
            yield number, {_TEXT: text, FILE: path.name}

    return Table(label, "document", [_TEXT, FILE], rows, nameless=True)
