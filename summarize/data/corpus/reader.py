"""The one reader: tables become pairs, and every row that cannot is accounted for."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from summarize.config.schema import Reading
from summarize.data import fields
from summarize.data.corpus import guesses, rows
from summarize.data.corpus.layout import HALVES, Given, Part
from summarize.data.corpus.split_fields import Grouped, Hints, hash_of
from summarize.data.fields import Want
from summarize.data.findings import Finding
from summarize.data.formats import chats, open_table
from summarize.data.formats.lines import read_aligned, sides
from summarize.data.formats.nested import with_nested, with_outer_names
from summarize.data.formats.objects import read_object
from summarize.data.pairs import Pair, Pairs, Store
from summarize.data.source import Source
from summarize.data.table import (
    Row,
    Table,
    Unusable,
    is_blank,
    label_of,
    text_of,
    value_of,
)
from summarize.runtime.errors import UserError
from summarize.runtime.logging import doubt, log


class Labels:
    """Reads each row's values of the --group-by fields, and checks that the data has them."""

    def __init__(self, asked: Sequence[str]) -> None:
        self.names = asked
        self._wants = {name: fields.want("group", "--group-by", name) for name in asked}
        self._seen: list[str] = []
        # Rows that are alike share one mapping.
        self._known: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = {}

    def of(self, table: Table) -> dict[str, str]:
        """For each --group-by field that the table has, its name there."""
        self._seen = [] if table.nameless else list(table.fields)
        return {
            name: table.choose([want])[0]
            for name, want in self._wants.items()
            if want.candidates(self._seen)
        }

    def read(self, row: Row, names: Mapping[str, str]) -> Mapping[str, str]:
        """A row's label for each of the fields that `of` found."""
        found = tuple((asked, label_of(row, name)) for asked, name in names.items())
        return self._known.setdefault(found, dict(found))

    def check(self, splits: Mapping[str, Pairs]) -> None:
        """Refuse a field that none of the scored splits has, and warn if only some have it."""
        for name in self._wants:
            without = [
                s for s, pairs in splits.items() if not any(name in g for g in pairs.groups())
            ]
            if len(without) == len(splits):
                raise UserError(
                    f"The pairs to score have no field {name!r} (found: "
                    f"{fields.listed(self._seen)}). Name another with --group-by."
                )
            for split in without:
                log.warning(f"The {split} pairs have no field {name!r}, so they are not grouped.")


SEVERAL_REFERENCES = (
    "rows have several summaries. Each is a reference, and by default the best counts."
)
_SEVERAL_PAIRS = "rows have several summaries. In training, each makes a pair."
_LIST_AS_TEXT = re.compile(r"""\[["']{2}]""")
_FAULTS_NAMED = 5
_FAULTS_COUNTED = 1000
_LONGEST_NAME = 30
_SPREADSHEET_ERRORS = {"#NAME?", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"}
Keep = Callable[[Mapping[str, Any], Sequence[str]], None]


class Entry(NamedTuple):
    """What a usable row gives. `group` is its value of --split-by."""

    row: Row
    source: str
    summaries: list[str]
    id: str | None
    group: str | None


@contextmanager
def open_part(
    part: Part | Source, wants: Sequence[Want], encoding: str | None, others: Iterable[str] = ()
) -> Iterator[Table]:
    """Open a file, a pair of line-aligned files or a Python object as a table.

    `others` name the fields that are read beside the `wants`, since any may be a nested one.
    """
    with ExitStack() as stack:
        if isinstance(part, Given):
            table = read_object(*part)
        elif isinstance(part, Path) and (both := sides(part)):
            table = read_aligned(*(Source.of_file(side, encoding) for side in both))
        else:
            source = Source.of_file(part, encoding) if isinstance(part, Path) else part
            table = stack.enter_context(open_table(source, list(map(with_outer_names, wants))))
        names = [*(name for want in wants for name in want.names), *others]
        yield chats.as_pairs(with_nested(table, names), wants)


def inherit(reading: Reading, own: Reading | None) -> Reading:
    """Complete `reading` with what a run was told of its lists and marks."""
    names = {"target_list", "keep_marks"} - reading.model_fields_set
    return reading.model_copy(update=own.model_dump(include=names)) if own else reading


class Faults:
    """A table's unusable rows: the first few by place, and a count of all."""

    def __init__(self, table: Table) -> None:
        self._table, self._named, self.count = table, list[str](), 0

    def add(self, number: int, fault: Unusable) -> None:
        self.count += 1
        if self.count <= _FAULTS_NAMED:
            self._named.append(f"{self._table.place(number)}: {fault.cause}.")

    @property
    def enough(self) -> bool:
        return self.count >= _FAULTS_COUNTED

    def listing(self, whole: bool = True) -> str:
        rest = self.count - len(self._named)
        more = [f"And {'' if whole else 'at least '}{rest:,} more."] if rest else []
        return "\n".join(self._named + more)


class Reader:
    """Reads tables as pairs, and keeps the findings about rows that it skipped.

    `own` is how a model's training data was read. Its field names are tried first.
    """

    def __init__(
        self, reading: Reading, own: Reading | None = None, group_by: Sequence[str] | None = None
    ) -> None:
        self.labels = Labels(group_by or ())
        self.reading, self._own = inherit(reading, own), own
        self._wants = fields.for_pairs(reading, own)
        # For each table that was read, the fields of its source and of its summaries.
        self._names: list[tuple[tuple[str, ...], tuple[str, ...]]] = []
        self._one_summary, self._takes_predictions = True, False
        self.findings: list[Finding] = []

    def for_extra_data(self) -> "Reader":
        """A reader of files that may have this one's fields, usual ones, or those of `predict`."""
        own = self.reading.model_copy(update=self.field_names)
        kept = own.model_dump(include={"encoding", "skip_invalid", "infer_splits"})
        other = Reader(Reading(**kept), own)
        summary = other._wants[1]
        other._wants[1] = replace(summary, tiers=(*summary.tiers, ("prediction",)))
        other.findings, other._takes_predictions = self.findings, True
        return other

    def lenient(self) -> "Reader":
        """A reader that tries this one's fields and then the usual ones, and skips what it must."""
        names = dict.fromkeys(["source_field", "source_template", "target_field", "id_field"])
        reading = self.reading.model_copy(update=names | {"skip_invalid": True})
        return Reader(reading, self._own or self.reading)

    @property
    def field_names(self) -> dict[str, Any]:
        """The settings that name the fields that were read, if all tables agree on them."""
        spelt = {tuple(tuple(map(fields.plain, side)) for side in both) for both in self._names}
        if len(spelt) != 1:
            return {}
        (source, *_), summaries = self._names[0]
        # Numbered fields are found again, with any that only later records have.
        names = {"target_field": summaries[0]} if self._one_summary else {}
        return names if self.reading.source_template else {"source_field": source} | names

    def check_target_fields(self) -> None:
        """Refuse a name in --target-field that none of the tables has. Each may lack some."""
        read = [name for _, summaries in self._names for name in summaries]
        for name in self.reading.target_fields if self._wants[1].together and read else ():
            if not fields.named(name, read):
                raise UserError(f"The data has no field {name!r}. Take it out of --target-field.")

    def pairs(self, parts: Sequence[Part], *, scored: bool = False) -> Pairs:
        """Read all pairs. In those that are only `scored`, a list of summaries needs no flag."""
        return self.grouped(parts, scored=scored).pairs

    def grouped(
        self,
        parts: Sequence[Part],
        by: str | None = None,
        keep: Keep | None = None,
        *,
        scored: bool = False,
        marked: bool = False,
        drawn: bool = False,
    ) -> Grouped:
        """Read pairs with the hash of the field `by`, in the tables that have it.

        If splits may be `drawn`, all must have it, and without it the sources are hashed. If the
        pairs may be `marked`, a field of splits is read. `keep` is given each usable row whole,
        and the names of the fields that its pair replaces.
        """
        store, groups, ends, labels = Store(), array("Q"), [], []
        infer = self.reading.infer_splits
        hints = Hints(splits=infer and marked, groups=infer and not by)
        named = [*filter(None, [rows.id_name(self.reading, self._own), by]), *self.labels.names]
        for part in parts:
            with open_part(part, self._wants, self.reading.encoding, named) as table:
                labels.append(table.label)
                store.begin(f"{table.label}, {table.unit}")
                labelled, before = self.labels.of(table), len(store.more_references)
                sources, summaries = self._choose(table, scored)
                texts = [*sources.names, *summaries.names]
                hinting = hints.of(table, texts, sources.names if sources.template else ())
                # Only pairs that may be scored need an id.
                with_ids = scored or drawn or hints.marks
                id_field = rows.id_field(table, self.reading, self._own) if with_ids else None
                want = fields.want("group", "--split-by", by)
                group = table.choose([want])[0] if by and drawn else None
                loosely = want.candidates(table.fields)[:1] if by and not drawn else []
                others = [*filter(None, [id_field, group]), *labelled.values(), *loosely, *hinting]
                wanted = None if keep else [*texts, *others]
                for entry in self._usable(table, wanted, sources, summaries, id_field, group):
                    if entry.summaries[1:]:
                        store.more_references[len(store)] = tuple(entry.summaries[1:])
                    if labelled:
                        store.groups[len(store)] = self.labels.read(entry.row, labelled)
                    if entry.id:
                        store.ids[len(store)] = entry.id
                    store.add([entry.source, entry.summaries[0]], entry.row[0])
                    key = label_of(entry.row, loosely[0]) if loosely else entry.group
                    groups.append(hash_of(key or entry.source) if key or drawn else 0)
                    hints.add(entry.row, groups[-1])
                    if keep and not isinstance(cells := entry.row[1], Unusable):
                        keep(cells, summaries.names if sources.template else texts)
                store.had_marks |= summaries.had_marks
                if several := len(store.more_references) - before:
                    use = SEVERAL_REFERENCES if scored else _SEVERAL_PAIRS
                    log.info(f"{table.label}: {several:,} {use}")
            ends.append(len(store))
        if not len(store):
            raise UserError(f"{labels[0]} holds no pairs. Add some, or name other data.")
        if again := repeated(store.ids.values()):
            log.warning(
                f"{labels[0]} repeats the ids {fields.listed(again)}, so `score` and `compare` "
                "cannot join on them."
            )
        found = hints.grouped(Pairs(store), np.asarray(groups, np.uint64), labels[0])
        if len(parts) == 2 and isinstance(parts[0], Path) and parts[0].name.lower() in HALVES:
            return _once_each(found, ends[0], [Path(label).name for label in labels])
        return found

    def _usable(
        self,
        table: Table,
        wanted: Sequence[str] | None,
        sources: rows.Sources,
        summaries: rows.Summaries,
        id_field: str | None,
        group: str | None,
    ) -> Iterator[Entry]:
        """The usable rows. Unusable ones stop the reading, or with --skip-invalid are counted."""
        faults, empty, skipping = Faults(table), 0, self.reading.skip_invalid
        oddity = None
        for row in table.rows(wanted):
            number, content = row
            try:
                entry = Entry(
                    row,
                    sources(row),
                    summaries(row),
                    rows.id_of(row, id_field) if id_field else None,
                    _group_of(table, row, group) if group else None,
                )
            except Unusable as fault:
                if not isinstance(content, Unusable) and all(map(is_blank, content.values())):
                    empty += 1
                    continue
                faults.add(number, fault)
                if faults.enough and not skipping:
                    break
                continue
            if oddity is None and (oddity := self._oddity(entry.source, entry.summaries[0])):
                log.warning(
                    f"{table.place(number)}: {oddity} It is read as a pair, as are any more."
                )
            yield entry

        if faults.count and not skipping:
            raise UserError(
                f"{faults.listing(whole=not faults.enough)}\nCorrect or remove such rows, or pass "
                "--skip-invalid to go on without them."
            )
        if faults.count:
            facts = {"subject": "rows" if faults.count > 1 else "row"}
            self.findings.append(skipped := Finding("skipped", faults.count, facts, [table.label]))
            log.warning(f"{skipped.text()}\n{faults.listing()}")
        if empty:
            log.info(f"{table.label}: skipped {empty:,} with neither a source nor a summary.")

    def _oddity(self, source: str, target: str) -> str | None:
        """Why a usable row may still not be a real pair, if there is a reason."""
        for text in (source, target):
            if text[0] == "#" and text in _SPREADSHEET_ERRORS:
                return f"{text} is what a spreadsheet shows where a text was lost."
            if text[0] == "[" and _LIST_AS_TEXT.fullmatch(text[:2] + text[-2:]):
                return "this text looks like a list. If it is one, save the data as JSON Lines."
        short = len(source) <= _LONGEST_NAME >= len(target)
        if short and self._wants[0].candidates([source]) and self._wants[1].candidates([target]):
            return "this row looks like a header. If it is, remove it or the rows above it."
        return None

    def _choose(self, table: Table, scored: bool) -> tuple[rows.Sources, rows.Summaries]:
        """Find the table's fields, and say which they are if that was a guess."""
        source, summary = table.choose(self._wants)
        if self._takes_predictions and "prediction" in table.fields and _is_empty(table, summary):
            summary = "prediction"
        sources = rows.Sources(table, source, self.reading, self._own)
        summaries = rows.Summaries(table, self._wants[1], summary, self.reading, scored=scored)
        if table.nameless:
            return sources, summaries
        self._check(table, sources, summaries)
        chosen = tuple(sources.names), tuple(summaries.names)
        as_asked = all(one.asked for one in self._wants) and chosen[1] == self.reading.target_fields
        if not as_asked and chosen not in (*self._names, (("chq",), ("faq",))):
            shown = (" and ".join(map(repr, names)) for names in chosen)
            log.info("{}: the source is {}, and the summary {}.".format(table.label, *shown))
        self._names.append(chosen)
        self._one_summary &= summaries.is_one_field and not self._wants[1].together
        return sources, summaries

    def _check(self, table: Table, sources: rows.Sources, summaries: rows.Summaries) -> None:
        """Refuse fields that are likely to make wrong pairs."""
        source, texts = sources.names[0], [*sources.names, *summaries.names]
        if both := set(sources.names) & set(summaries.names):
            fault = f"{table.label}: {min(both)!r} is both the source and the summary."
            if sources.template:
                doubt(f"{fault} Take it out of --source-template.")
            else:
                log.warning(fault)
        if not sources.template and self._wants[0].is_guess(source):
            guesses.check_source(table, source, summaries.names)
        for want, name in zip(self._wants, (source, summaries.names[0]), strict=True):
            if want.is_guess(name):
                guesses.check_not_lists(table, name)
        if self._takes_predictions and summaries.names == ["prediction"]:
            guesses.check_unreviewed(table, texts)


def _is_empty(table: Table, name: str) -> bool:
    """Whether no row has anything in this field."""
    contents = (content for _, content in table.rows([name]))
    return all(isinstance(row, Unusable) or is_blank(row.get(name)) for row in contents)


def repeated(ids: Iterable[str]) -> list[str]:
    return [one for one, count in Counter(ids).items() if count > 1]


def _group_of(table: Table, row: Row, name: str) -> str:
    """The row's value of --split-by as text, also where it is a date or a number."""
    value = value_of(row[1], name)
    value = value.value if isinstance(value, Unusable) else value
    return text_of(table, row, name) if isinstance(value, str) or is_blank(value) else str(value)


def _once_each(both: Grouped, cut: int, names: list[str]) -> Grouped:
    """Join the two halves of a split, without the second's copies of pairs in the first."""
    known: set[Pair] = set(both.pairs[:cut])
    new = np.array([True] * cut + [pair not in known for pair in both.pairs[cut:]], bool)
    again = f"; {(~new).sum()} in both count once" if not new.all() else ""
    log.info(f"Reading both {names[0]} ({cut}) and {names[1]} ({len(new) - cut}){again}.")
    return both[new]
