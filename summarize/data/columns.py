"""Columns of texts, for `predict` and `score`. A blank text keeps its place."""

import dataclasses
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from summarize.config import Reading
from summarize.data import fields, formats
from summarize.data.fields import Want
from summarize.data.formats.aligned import is_aligned
from summarize.data.formats.delimited import find_layout
from summarize.data.layout import find
from summarize.data.reader import Faults, open_part
from summarize.data.source import Source
from summarize.data.table import Table, Unusable, text_of
from summarize.errors import UserError
from summarize.messages import log

# What shows that two files' rows belong together.
_MARKS = {"sources": fields.source(None), "ids": fields.want("id", "", "id")}


@dataclass(frozen=True)
class Column:
    """From a table, `field` is the one that was read, and `marks` has any "sources" and "ids"."""

    texts: list[str]
    field: str | None = None
    marks: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)


def read_column(data: str, want: Want, reading: Reading) -> Column:
    """A text a line, or one field of a table. A folder of splits gives its test split."""
    layout, found = find(data, reading.data_config), []
    parts = layout.split("test")
    if not layout.is_whole:
        log.info(f"Reading the test split of {layout.name}.")
    for part in parts:
        if not isinstance(part, Path) or (is_aligned(part) and not layout.is_whole):
            opening = open_part(part, [want], reading.encoding)
        elif _is_table(source := Source.of_file(part, reading.encoding), want):
            opening = formats.open_table(source, [want])
        else:
            return Column(plain_lines(source))
        with opening as table:
            found.append(_column(table, want))
    texts = [text for column in found for text in column.texts]
    marks = {
        kind: [mark for column in found for mark in column.marks.get(kind, ())] for kind in _MARKS
    }
    return Column(texts, found[0].field, {k: m for k, m in marks.items() if len(m) == len(texts)})


def _is_table(source: Source, want: Want) -> bool:
    if formats.is_binary(source) or source.suffix in (*formats.JSON, *formats.DELIMITED, ".xlsx"):
        return True
    if source.suffix != ".txt" and source.opening().startswith('{"'):
        return True
    if source.suffix in (".source", ".target") or source.opening().startswith('{"'):
        return False
    if (found := find_layout(source, [want])) is None:
        return False
    # One usual word among a line's commas is prose. A header has a second, or tabs, or was named.
    separator, header = found
    names = [fields.plain(name) for name in header.names]
    sure = header.known > 1 or separator == "\t" or want.asked or {"chq", "faq", "id"} & set(names)
    return header.met == 1 and (header.filled > 1 or want.asked) and bool(sure)


def _column(table: Table, want: Want) -> Column:
    (name,) = table.choose([want])
    found = {kind: mark.candidates(table.fields) for kind, mark in _MARKS.items()}
    beside = {
        kind: names[0] for kind, names in found.items() if len(names) == 1 and names != [name]
    }
    texts, marks, faults = [], {kind: list[str]() for kind in beside}, Faults(table)
    for row in table.rows([name, *beside.values()]):
        try:
            texts.append(text_of(table, row, name, may_be_blank=True))
        except Unusable as fault:
            faults.add(row[0], fault)
            if faults.enough:
                break
        for kind, other in beside.items():
            with suppress(Unusable):
                marks[kind].append(text_of(table, row, other, may_be_blank=True))
    if faults.count:
        raise UserError(
            f"{faults.listing(whole=not faults.enough)}\nGive each row a text, which may be empty, "
            f"or name another field with {want.flag}."
        )
    return Column(texts, None if table.nameless else name, marks)


def plain_lines(source: Source) -> list[str]:
    if formats.is_binary(source):
        raise UserError(f"{source.name} is not a text a line. Name the file with --data.")
    lines = list(source.texts())
    try:
        is_record = isinstance(json.loads(next(filter(None, lines), "")), dict)
    except (ValueError, RecursionError):
        is_record = False
    if is_record:
        log.warning(
            f"{source.name} looks like JSON Lines, but each whole line is taken as a text. To read "
            "its fields, name a file that ends in .jsonl."
        )
    elif len(lines) > 1 and all("\t" in line for line in lines):
        log.warning(
            f"{source.name} has a tab in every line, but no known header, so each whole line is "
            "taken as a text. To read a column, name a file that ends in .tsv."
        )
    return lines


def read_for_scoring(
    predicted: str, expected: str, prediction_field: str | None, reading: Reading
) -> tuple[list[str], list[str]]:
    """Predictions and references, checked as far as they can be to belong together."""
    references = fields.target(reading.target_field)
    own = (["prediction"], fields.PREDICTIONS)
    wanted = fields.want(
        "prediction", "--prediction-field", prediction_field, *own, *references.tiers
    )
    ours, theirs = (
        read_column(predicted, wanted, reading),
        read_column(expected, references, reading),
    )
    if ours.field and not prediction_field and references.candidates([ours.field]):
        log.warning(
            f"{predicted} has no field 'prediction', so its {ours.field!r} is scored. If those "
            "are the references, name the right field with --prediction-field."
        )
    if len(ours.texts) != len(theirs.texts):
        raise UserError(
            f"{predicted} has {len(ours.texts):,} predictions and {expected} has "
            f"{len(theirs.texts):,} references. Give one a line, in the same order."
        )
    if kind := next((kind for kind in _MARKS if kind in ours.marks and kind in theirs.marks), None):
        here, there = ours.marks[kind], theirs.marks[kind]
        if row := next(
            (n for n, (a, b) in enumerate(zip(here, there, strict=True), 1) if a != b), 0
        ):
            fault = f"{predicted} and {expected} have different {kind}, first in record {row}."
            if sorted(here) == sorted(there):
                raise UserError(f"{fault} Put the records in the same order.")
            log.warning(f"{fault} Check that they belong together.")
    return ours.texts, theirs.texts
