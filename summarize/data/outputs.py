"""Anyone's predictions and references, checked as far as they can be to belong together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from summarize.config import Reading
from summarize.data import fields
from summarize.data.columns import find_column
from summarize.data.fields import Want
from summarize.data.reader import SEVERAL_REFERENCES
from summarize.data.values import as_text
from summarize.errors import UserError
from summarize.messages import log

# What shows that two files' rows belong together.
_MARKS = {"sources": fields.source(None), "ids": fields.want("id", "", "id")}


@dataclass(frozen=True)
class Texts:
    """`rows` has one text for each prediction, or one or more for each reference.

    From a table, `field` is the one that was read, `others` are the first row's other fields, and
    `marks` has any "sources" and "ids".
    """

    name: str
    rows: Sequence[tuple[str, ...]]
    marks: Mapping[str, Sequence[str]]
    field: str | None = None
    others: Sequence[str] = ()

    @property
    def firsts(self) -> list[str]:
        return [row[0] for row in self.rows]


def _read(data: str, want: Want, reading: Reading, *, lists: bool) -> Texts:
    column, rows, others = find_column(data, want, reading), list[tuple[str, ...]](), list[str]()
    names, marks = dict[str, str](), {kind: list[str]() for kind in _MARKS}
    for texts, row in column.records(lists=lists):
        if not rows:
            others = [name for name in row if name != column.field]
            found = {kind: mark.candidates(others) for kind, mark in _MARKS.items()}
            names = {kind: ours[0] for kind, ours in found.items() if len(ours) == 1}
        rows.append(tuple(texts))
        for kind, name in names.items():
            marks[kind] += [as_text(row[name]).strip()] if name in row else []
    whole = {kind: found for kind, found in marks.items() if len(found) == len(rows)}
    return Texts(data, rows, whole, column.field, others)


def read_predictions(data: str, field: str | None, reading: Reading) -> Texts:
    references = fields.target(reading.target_field)
    tiers = (["prediction"], fields.PREDICTIONS, *references.tiers)
    want = fields.want("prediction", "--prediction-field", field, *tiers)
    found = _read(data, want, reading, lists=False)
    if found.field and not field and references.candidates([found.field]):
        log.warning(
            f"{data} has no field 'prediction', so its {found.field!r} is scored. If those "
            "are the references, name the right field with --prediction-field."
        )
    return found


def read_references(files: Sequence[str], reading: Reading) -> Texts:
    """Each file gives every source one more reference, or a list of them."""
    want = fields.target(reading.target_field)
    found = [_read(file, want, reading, lists=True) for file in files]
    for one in found:
        if several := sum(len(row) > 1 for row in one.rows):
            log.info(f"{one.name}: {several:,} {SEVERAL_REFERENCES}")
    for one in found[1:]:
        check_together(found[0], one, "references")
    # A blank line stands for a source that has no reference in that file.
    rows = [
        tuple(text for row in together for text in row if text) or ("",)
        for together in zip(*(one.rows for one in found), strict=True)
    ]
    if blank := rows.count(("",)):
        log.warning(f"{blank:,} of {len(rows):,} references are blank, and score 0.")
    return replace(found[0], rows=rows)


def check_together(ours: Texts, references: Texts, noun: str = "predictions") -> None:
    if len(ours.rows) != len(references.rows):
        raise UserError(
            f"{ours.name} has {len(ours.rows):,} {noun} and {references.name} has "
            f"{len(references.rows):,} references. Give one a line, in the same order."
        )
    if kind := next((k for k in _MARKS if k in ours.marks and k in references.marks), None):
        here, there = ours.marks[kind], references.marks[kind]
        if at := first_difference(here, there):
            fault = (
                f"{ours.name} and {references.name} have different {kind}, first in record {at}."
            )
            if sorted(here) == sorted(there):
                raise UserError(f"{fault} Put the records in the same order.")
            log.warning(f"{fault} Check that they belong together.")


def first_difference(ours: Sequence[object], theirs: Sequence[object]) -> int:
    """Counted from 1. It is 0 if there is none."""
    return next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=True), 1) if a != b), 0)
