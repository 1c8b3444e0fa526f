"""Reading predictions and references to score, and checking that their rows line up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from summarize.config import Reading
from summarize.data import fields
from summarize.data.columns import find_column
from summarize.data.fields import Want
from summarize.data.reader import SEVERAL_REFERENCES
from summarize.data.values import as_text
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.spreadsheets import unguarded

_USUAL = {"sources": fields.source(None), "ids": fields.want("id", "", "id")}


class Mark(NamedTuple):
    """One field's values as hashes, to show whether two files have their rows in one order."""

    name: str
    hashes: list[int]
    numeric: bool

    @classmethod
    def of(cls, name: str, texts: Sequence[str]) -> "Mark":
        return cls(name, [hash(unguarded(text)) for text in texts], all(map(str.isdecimal, texts)))

    def has_the_values_of(self, other: "Mark") -> bool:
        """Whether both have the same values in any order, and those tell most rows apart."""
        # Any two counts from 1 have the same values, so those must share their name too.
        if self.numeric and fields.plain(self.name) != fields.plain(other.name):
            return False
        telling = 2 * len(set(self.hashes)) > len(self.hashes)
        return telling and sorted(self.hashes) == sorted(other.hashes)


@dataclass(frozen=True)
class Texts:
    """The predictions or the references in a file. A row of references may have several texts.

    From a table, `field` is the field that was read, and `others` has those that every row has.
    """

    name: str
    rows: Sequence[tuple[str, ...]]
    others: Mapping[str, Sequence[str]]
    field: str | None = None

    @property
    def firsts(self) -> list[str]:
        return [row[0] for row in self.rows]

    def usual(self, kind: str) -> Sequence[str] | None:
        """The file's "sources" or "ids", if exactly one field has a usual name for them."""
        names = _USUAL[kind].candidates(list(self.others))
        return self.others[names[0]] if len(names) == 1 else None


def _read(data: str, want: Want, reading: Reading, *, lists: bool) -> Texts:
    column, rows = find_column(data, want, reading), list[tuple[str, ...]]()
    others = defaultdict[str, list[str]](list)
    for texts, row in column.records(lists=lists):
        rows.append(tuple(texts))
        for name, value in row.items():
            if name != column.field:
                others[name].append(as_text(value))
    whole = {name: values for name, values in others.items() if len(values) == len(rows)}
    return Texts(data, rows, whole, column.field)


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
    """The references of all the files, row by row: each file adds one, or a list of them."""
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
    """Refuse files whose rows differ in number or order, and warn if their sources differ."""
    if len(ours.rows) != len(references.rows):
        raise UserError(
            f"{ours.name} has {len(ours.rows):,} {noun} and {references.name} has "
            f"{len(references.rows):,} references. Give one a line, in the same order."
        )
    both = f"{ours.name} and {references.name}"
    if found := _out_of_order(ours, references):
        raise UserError(
            f"{both} have the values of {found[0]!r} in different orders, first in record "
            f"{found[1]:,}. Put the records in the same order."
        )
    for kind in _USUAL:
        if (here := ours.usual(kind)) and (there := references.usual(kind)):
            here, there = (list(map(unguarded, texts)) for texts in (here, there))
            if at := first_difference(here, there):
                fault = f"{both} have different {kind}, first in record {at:,}."
                if sorted(here) == sorted(there):
                    raise UserError(f"{fault} Put the records in the same order.")
                log.warning(f"{fault} Check that they belong together.")
            break


def _out_of_order(ours: Texts, references: Texts) -> tuple[str, int] | None:
    """A field whose values both files have in different orders, and the first row to differ."""
    columns = {**references.others, references.field or "": references.firsts}
    here, there = ([Mark.of(*one) for one in found.items()] for found in (ours.others, columns))
    agreed = [a.hashes for a, b in product(here, there) if a.hashes == b.hashes]
    for a, b in product(here, there):
        if a.hashes not in agreed and b.hashes not in agreed and a.has_the_values_of(b):
            return a.name, first_difference(a.hashes, b.hashes)
    return None


def first_difference(ours: Sequence[object], theirs: Sequence[object]) -> int:
    """The first place at which two sequences differ, counted from 1, or 0 if they do not."""
    return next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=True), 1) if a != b), 0)
