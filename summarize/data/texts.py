"""Columns of texts, for `predict` and `score`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from summarize.data.rows import read_lines, read_rows
from summarize.errors import UserError
from summarize.messages import log


@dataclass(frozen=True)
class Column:
    """From JSON, `field` is the one that was read, and `sources` has each row's `chq`, if any."""

    texts: list[str]
    field: str | None = None
    sources: list[str] | None = None


def read_column(path: Path, fields: Sequence[str], flag: str) -> Column:
    """A text a line, blank ones too; or, from JSON, the first of `fields` that the file has."""
    if not _holds_records(path):
        return Column(plain_lines(list(read_lines(path)), str(path)))
    rows = list(read_rows(path))
    field = next((name for name in fields if rows and name in rows[0].fields), fields[0])
    sources = [row.fields.get("chq") for row in rows]
    known = [source.strip() for source in sources if isinstance(source, str)]
    texts = [row.text(field, flag, may_be_blank=True) for row in rows]
    return Column(texts, field, known if len(known) == len(rows) else None)


def plain_lines(lines: list[str], name: str) -> list[str]:
    try:
        is_record = isinstance(json.loads(next(filter(str.strip, lines), "")), dict)
    except (ValueError, RecursionError):
        is_record = False
    if is_record:
        log.warning(
            f"{name} looks like JSON Lines, but each whole line is taken as a text. To read its "
            "fields, name a file that ends in .jsonl."
        )
    return [line.strip() for line in lines]


def _holds_records(path: Path) -> bool:
    if path.suffix.lower() in {".json", ".jsonl", ".ndjson"}:
        return True
    first = next((line for line in read_lines(path) if line.strip()), "")
    return path.suffix.lower() != ".txt" and first.lstrip().startswith('{"')


def read_for_scoring(
    predicted: Path, expected: Path, prediction_field: str | None, target_field: str
) -> tuple[list[str], list[str]]:
    """Predictions and references, checked as far as they can be to belong together."""
    fields = [prediction_field] if prediction_field else ["prediction", target_field]
    ours = read_column(predicted, fields, "--prediction-field")
    theirs = read_column(expected, [target_field], "--target-field")
    if ours.field == target_field and not prediction_field:
        log.warning(
            f"{predicted} has no field 'prediction', so its {target_field!r} is scored. If those "
            "are the references, name the right field with --prediction-field."
        )
    if len(ours.texts) != len(theirs.texts):
        raise UserError(
            f"{predicted} has {len(ours.texts):,} predictions and {expected} has "
            f"{len(theirs.texts):,} references. Give one a line, in the same order."
        )
    if ours.sources and theirs.sources and ours.sources != theirs.sources:
        both = zip(ours.sources, theirs.sources, strict=True)
        row = next(number for number, (a, b) in enumerate(both, 1) if a != b)
        fault = f"{predicted} and {expected} have different sources (chq), first in record {row}."
        if sorted(ours.sources) == sorted(theirs.sources):
            raise UserError(f"{fault} Put the records in the same order.")
        log.warning(f"{fault} Check that they belong together.")
    return ours.texts, theirs.texts


def one_line(text: str) -> str:
    return " ".join(text.splitlines())
