"""One column of texts, for `predict` and `score`."""

from collections.abc import Sequence
from pathlib import Path

from summarize.data.rows import read_lines, read_rows


def read_texts(path: Path, fields: Sequence[str], flag: str) -> list[str]:
    """A text a line, blank ones too; or, from JSON, the first of `fields` that the file has."""
    if not _holds_records(path):
        return [line.strip() for line in read_lines(path)]
    rows = list(read_rows(path))
    field = next((name for name in fields if rows and name in rows[0].fields), fields[0])
    return [row.text(field, flag, may_be_blank=True) for row in rows]


def _holds_records(path: Path) -> bool:
    if path.suffix.lower() in {".json", ".jsonl", ".ndjson"}:
        return True
    first = next((line for line in read_lines(path) if line.strip()), "")
    return path.suffix.lower() != ".txt" and first.lstrip().startswith('{"')


def one_line(text: str) -> str:
    return " ".join(text.splitlines())
