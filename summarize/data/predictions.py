"""Reading predictions, references and sources, and checking that their rows line up."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

from summarize.config import Reading
from summarize.data import fields
from summarize.data.columns import find_column
from summarize.data.fields import Want
from summarize.data.layout import locate
from summarize.data.pairs import Pairs, Store
from summarize.data.reader import SEVERAL_REFERENCES, repeated
from summarize.data.rows import as_id
from summarize.data.values import as_text
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.spreadsheets import unguarded

_USUAL = {"sources": fields.source(Reading()), "ids": fields.want("id", "", "id")}
_LIKE_AN_ID = re.compile(r"(?i:(?:.*[ _-])?(?:id|uid|uuid|guid|idx))|.*[a-z](?:Id|ID)")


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
    """A file's predictions, references or sources. A row may have several references, or none.

    From a table, `fields` are those that were read, `others` has the rest of those that every row
    has, and `id_field` is the one of them that --id-field names. `is_joined` says that ids have
    put the rows in their order. `groups` has those fields of --group-by that the file has.
    """

    name: str
    rows: Sequence[tuple[str, ...]]
    others: Mapping[str, Sequence[str]]
    fields: Sequence[str] = ()
    id_field: str | None = None
    had_marks: bool = False
    is_joined: bool = False
    noun: str = "references"
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def firsts(self) -> list[str]:
        return [row[0] if row else "" for row in self.rows]

    @property
    def ids(self) -> list[str] | None:
        return list(map(as_id, self.others[self.id_field])) if self.id_field else None

    def usual(self, kind: str) -> Sequence[str] | None:
        """The file's "sources" or "ids", if exactly one field has a usual name for them."""
        names = _USUAL[kind].candidates(list(self.others))
        return self.others[names[0]] if len(names) == 1 else None

    def with_likely_ids(self) -> "Texts":
        """These texts, with a field that is named like an id and tells them apart as their id."""
        likely = (name for name in self.others if _LIKE_AN_ID.fullmatch(name[-40:]))
        telling = (name for name in likely if not repeated(self.others[name]))
        return replace(self, id_field=self.id_field or min(telling, key=len, default=None))

    def take(self, order: Sequence[int]) -> "Texts":
        others, groups = (
            {name: [values[at] for at in order] for name, values in columns.items()}
            for columns in (self.others, self.groups)
        )
        return replace(self, rows=[self.rows[at] for at in order], others=others, groups=groups)


def _read(data: str, want: Want, reading: Reading, noun: str, group_by: Sequence[str]) -> Texts:
    column, rows = find_column(data, want, reading), list[tuple[str, ...]]()
    others = defaultdict[str, list[str]](list)
    labels: dict[str, list[str | None]] = {name: [] for name in group_by}
    for texts, row in column.records():
        rows.append(tuple(texts))
        for name, value in row.items():
            # Sources stay as they are written too, to be checked against the other files'.
            if name not in column.fields or noun == "sources":
                others[name].append(as_text(value))
        for name, values in labels.items():
            values.append(_label(row, name))
        if (name := column.id_field or "") and not as_id(as_text(row.get(name))):
            raise UserError(f"{data}, record {len(rows):,}: {name!r} is blank. Give each an id.")
    whole = {name: values for name, values in others.items() if len(values) == len(rows)}
    id_field = column.id_field if column.id_field in whole else None
    groups = {
        name: [value or "" for value in values]
        for name, values in labels.items()
        if any(value is not None for value in values)
    }
    return Texts(
        data, rows, whole, column.fields, id_field, column.had_marks, noun=noun, groups=groups
    )


def _label(row: Mapping[str, Any], name: str) -> str | None:
    """A row's value of a --group-by field, which our own files keep under `groups`."""
    for record in (row, row.get("groups")):
        if isinstance(record, Mapping) and (found := fields.named(name, list(record))):
            return as_text(record[found[0]]).strip()
    return None


def read_sources(data: str, reading: Reading, group_by: Sequence[str] = ()) -> Texts:
    """The sources in a file, as `train` would read them."""
    found = _read(data, fields.source(reading), reading, "sources", group_by)
    if blank := found.rows.count(("",)):
        log.warning(f"{blank:,} of {len(found.rows):,} sources are blank, and support nothing.")
    return found


def file_with_sources(read: Sequence[Texts | None], reading: Reading) -> str | None:
    """The first of the files that were read for other texts which has the sources too."""
    want = fields.source(reading)
    return next((one.name for one in read if one and want.candidates([*one.others])), None)


def read_predictions(
    data: str,
    asked: str | None,
    reading: Reading,
    references: Sequence[str] = (),
    group_by: Sequence[str] = (),
) -> Texts:
    """The predictions in a file, which may also be one of the files of `references`."""
    summaries = fields.target(reading)
    tiers = (["prediction"], fields.PREDICTIONS, *summaries.tiers)
    want = fields.want("prediction", "--prediction-field", asked, *tiers)
    found = _read(data, want, reading, "predictions", group_by)
    if longer := next((at for at, row in enumerate(found.rows, 1) if row[1:]), None):
        raise UserError(
            f"{data}, record {longer:,} has a list of predictions. Give each row one, or pass "
            "--target-list sentences if they are its sentences."
        )
    if not found.fields or (asked and reading.target_field):
        return found
    every = [*found.fields, *found.others]
    are_references = found.fields[0] in (*summaries.candidates(every), *summaries.group(every))
    if are_references and any(_is_same_file(data, file) for file in references):
        raise UserError(
            f"The field {found.fields[0]!r} of {data} would be scored against itself. Name the "
            f"predictions with --prediction-field (found: {fields.listed(every)})."
        )
    if are_references and not asked:
        log.warning(
            f"{data} has no field 'prediction', so its {found.fields[0]!r} is scored. If those "
            "are the references, name the right field with --prediction-field."
        )
    return found


def _is_same_file(one: str, other: str) -> bool:
    here, there = locate(one), locate(other)
    return here.samefile(there) if here and there else one == other


def read_references(files: Sequence[str], reading: Reading, group_by: Sequence[str] = ()) -> Texts:
    """The references of all the files, row by row: each file adds one, or a list of them."""
    found = [_read(file, fields.target(reading), reading, "references", group_by) for file in files]
    found[1:] = [joined(one, found[0]) for one in found[1:]]
    for one in found:
        if several := sum(len(row) > 1 for row in one.rows):
            log.info(f"{one.name}: {several:,} {SEVERAL_REFERENCES}")
    for one in found[1:]:
        check_together(found[0], one)
    # A blank line stands for a source that has no reference in that file.
    rows = [
        tuple(text for row in together for text in row if text) or ("",)
        for together in zip(*(one.rows for one in found), strict=True)
    ]
    if blank := rows.count(("",)):
        log.warning(f"{blank:,} of {len(rows):,} references are blank, and score 0.")
    return replace(found[0], rows=rows, had_marks=any(one.had_marks for one in found))


def joined(ours: Texts, theirs: Texts) -> Texts:
    """Our rows in the order of theirs, if both have ids."""
    order = order_by_id(ours, theirs)
    return ours if order is None else ours.take(order)


def lined_up(ours: Texts, theirs: Texts) -> Texts:
    """Our rows as they go with theirs: joined if both have ids, and checked."""
    check_together(ours := joined(ours, theirs), theirs)
    return ours


def as_pairs(
    predictions: Texts, references: Texts | None, sources: Texts, group_by: Sequence[str]
) -> Pairs:
    """The pairs that files in one order make, with the ids and groups that any of them has."""
    files = [one for one in (sources, references, predictions) if one]
    groups = {name: values for one in reversed(files) for name, values in one.groups.items()}
    if lacking := [name for name in group_by if name not in groups]:
        found = list(dict.fromkeys(name for one in files for name in one.others))
        raise UserError(
            f"None of the files has a field {lacking[0]!r} (found: {fields.listed(found)}). Name "
            "another with --group-by."
        )
    (store := Store()).begin(f"{sources.name}, record")
    store.ids = dict(enumerate(sources.ids or ()))
    for at, source in enumerate(sources.firsts):
        first, *more = references.rows[at] if references else [""]
        store.add([source, first], at + 1)
        store.more_references |= {at: tuple(more)} if more else {}
        store.groups |= {at: {name: groups[name][at] for name in group_by}} if group_by else {}
    return Pairs(store)


def order_by_id(ours: Texts, theirs: Texts) -> list[int] | None:
    """For each of their rows, ours with that id. Missing and repeated ids are an error."""
    if (here := ours.ids) is None or (there := theirs.ids) is None:
        return None
    faults = []
    for one, own, other in ((ours, here, there), (theirs, there, here)):
        present = set(own)
        lacking = [id_ for id_ in dict.fromkeys(other) if id_ not in present]
        for verb, ids in (("repeats", repeated(own)), ("lacks", lacking)):
            faults += [f"  {one.name} {verb} {len(ids):,}: {fields.listed(ids)}\n"] if ids else []
    if faults:
        raise UserError(
            f"The ids of {ours.name} and {theirs.name} do not match:\n{''.join(faults)}"
            "Give each id one row in each."
        )
    places = {id_: at for at, id_ in enumerate(here)}
    return [places[id_] for id_ in there]


def check_together(ours: Texts, references: Texts) -> None:
    """Refuse files whose rows differ in number or order, and warn if their sources differ."""
    if len(ours.rows) != len(references.rows):
        raise UserError(
            f"{ours.name} has {len(ours.rows):,} {ours.noun} and {references.name} has "
            f"{len(references.rows):,} {references.noun}. Give one a line, in the same order."
        )
    both = f"{ours.name} and {references.name}"
    if found := _out_of_order(ours, references):
        raise UserError(
            f"{both} have the values of {found[0]!r} in different orders, first in record "
            f"{found[1]:,}. Put the records in the same order, or join them with --id-field."
        )
    for kind in _USUAL:
        if kind == "ids" and ours.id_field and references.id_field:
            break  # They were joined, perhaps on another field than this.
        if (here := ours.usual(kind)) and (there := references.usual(kind)):
            here, there = (list(map(unguarded, texts)) for texts in (here, there))
            if at := first_difference(here, there):
                fault = f"{both} have different {kind}, first in record {at:,}."
                if sorted(here) == sorted(there):
                    raise UserError(f"{fault} Put the records in the same order.")
                log.warning(f"{fault} Check that they belong together.")
            return
    ours = ours.with_likely_ids()
    shown = [*references.others.values(), references.firsts]
    is_checked = (
        ours.is_joined
        or references.id_field
        or any(values in shown for values in ours.others.values())
    )
    if ours.ids and not is_checked and not ascend(ours.ids):
        log.warning(
            f"The ids of {ours.name} ({ours.id_field!r}) are not in order, and {references.name} "
            "has none like them, so rows are matched by their place. Check that this is right."
        )


def ascend(ids: list[str]) -> bool:
    """Whether ids are in order, as texts or as numbers."""
    return ids in (sorted(ids), sorted(ids, key=lambda id_: (len(id_), id_)))


def _out_of_order(ours: Texts, references: Texts) -> tuple[str, int] | None:
    """A field whose values both files have in different orders, and the first row to differ."""
    columns = {**references.others, "".join(references.fields[:1]): references.firsts}
    here, there = ([Mark.of(*one) for one in found.items()] for found in (ours.others, columns))
    agreed = [a.hashes for a, b in product(here, there) if a.hashes == b.hashes]
    for a, b in product(here, there):
        if a.hashes not in agreed and b.hashes not in agreed and a.has_the_values_of(b):
            return a.name, first_difference(a.hashes, b.hashes)
    return None


def first_difference(ours: Sequence[object], theirs: Sequence[object]) -> int:
    """The first place at which two sequences differ, counted from 1, or 0 if they do not."""
    return next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=True), 1) if a != b), 0)
