"""The one reader: tables become pairs, and every row that cannot is accounted for."""

import hashlib
import unicodedata
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from summarize.config import Reading
from summarize.data import fields
from summarize.data.fields import Want
from summarize.data.findings import Finding
from summarize.data.formats import aligned, open_table
from summarize.data.formats.objects import read_object
from summarize.data.labels import Labels
from summarize.data.layout import HALVES, Part
from summarize.data.pairs import Pair, Pairs, Store
from summarize.data.source import Source
from summarize.data.table import Row, Table, Unusable, is_blank, text_of, texts_of, value_of
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

SEVERAL_REFERENCES = "rows have a list of summaries. Each is a reference, and the best counts."
_FAULTS_NAMED = 5
_FAULTS_COUNTED = 1000
_LONGEST_NAME = 30
_SPREADSHEET_ERRORS = {"#NAME?", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"}
Keep = Callable[[Mapping[str, Any], Sequence[str]], None]


class Grouped(NamedTuple):
    """Pairs, and which of them must stay in one split."""

    pairs: Pairs
    # For each pair, 64 bits that are the same for all pairs that must stay in one split.
    groups: NDArray[np.uint64]


@contextmanager
def open_part(part: Part, wants: Sequence[Want], encoding: str | None) -> Iterator[Table]:
    """Open a file, a pair of line-aligned files or a Python object as a table."""
    if not isinstance(part, Path):
        yield read_object(*part)
    elif aligned.is_aligned(part):
        yield aligned.read_aligned(*(Source.of_file(p, encoding) for p in aligned.sides(part)))
    else:
        with open_table(Source.of_file(part, encoding), wants) as table:
            yield table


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

    `own` has the field names that a run was trained with, which are tried first.
    """

    def __init__(
        self, reading: Reading, own: Reading | None = None, group_by: Sequence[str] | None = None
    ) -> None:
        self.labels = Labels(group_by or ())
        self._reading, self._wants = reading, fields.for_pairs(reading, own)
        self._names: list[tuple[str, ...]] = []
        self.findings: list[Finding] = []

    @property
    def field_names(self) -> dict[str, str]:
        """The names of the source and summary fields, if all tables that were read agree."""
        if len({tuple(map(fields.plain, names)) for names in self._names}) != 1:
            return {}
        return dict(zip(("source_field", "target_field"), self._names[0], strict=True))

    def pairs(self, parts: Sequence[Part], *, scored: bool = False) -> Pairs:
        """Read pairs. Those that are `scored` and not trained on may have several references."""
        return self._read(parts, self._wants, None, None, scored).pairs

    def grouped(self, parts: Sequence[Part], by: str | None, keep: Keep | None = None) -> Grouped:
        """Read pairs for splitting, each with the hash of its source or of the field `by`.

        `keep` is given each usable row whole, and the names of its source and summary.
        """
        group = [fields.want("group", "--split-by", by)] if by else []
        return self._read(parts, self._wants + group, array("Q"), keep, False)

    def _read(
        self,
        parts: Sequence[Part],
        wants: list[Want],
        groups: "array[int] | None",
        keep: Keep | None,
        scored: bool,
    ) -> Grouped:
        store, ends, labels = Store(), [], []
        for part in parts:
            with open_part(part, wants[:2], self._reading.encoding) as table:
                labels.append(table.label)
                store.begin(f"{table.label}, {table.unit}")
                labelled, before = self.labels.of(table), len(store.more_references)
                for row, texts, more in self._usable(table, wants, keep, scored, labelled):
                    if more:
                        store.more_references[len(store)] = more
                    if labelled:
                        store.groups[len(store)] = self.labels.read(row, labelled)
                    store.add(texts[:2], row[0])
                    if groups is not None:
                        groups.append(_hash(texts[2] if len(texts) > 2 else texts[0]))
                if several := len(store.more_references) - before:
                    log.info(f"{table.label}: {several:,} {SEVERAL_REFERENCES}")
            ends.append(len(store))
        if not len(store):
            raise UserError(f"{labels[0]} holds no pairs. Add some, or name other data.")
        found = Grouped(Pairs(store), np.asarray(groups or [], np.uint64))
        if len(parts) == 2 and isinstance(parts[0], Path) and parts[0].name.lower() in HALVES:
            return _once_each(found, ends[0], [Path(label).name for label in labels])
        return found

    def _usable(
        self,
        table: Table,
        wants: list[Want],
        keep: Keep | None,
        scored: bool,
        labelled: Mapping[str, str],
    ) -> Iterator[tuple[Row, list[str], tuple[str, ...]]]:
        """Each row, with the texts of `wants`, and any references after the first."""
        names = self._choose(table, wants)
        faults, empty, skipping = Faults(table), 0, self._reading.skip_invalid
        doubt = None
        for row in table.rows(None if keep else [*names, *labelled.values()]):
            number, content = row
            try:
                source = text_of(table, row, names[0])
                target, *more = (
                    texts_of(table, row, names[1]) if scored else [text_of(table, row, names[1])]
                )
                texts = [source, target, *(_group_of(table, row, name) for name in names[2:])]
            except Unusable as fault:
                if not isinstance(content, Unusable) and all(map(is_blank, content.values())):
                    empty += 1
                    continue
                faults.add(number, fault)
                if faults.enough and not skipping:
                    break
                continue
            if doubt is None and (doubt := self._doubt(*texts[:2])):
                log.warning(
                    f"{table.place(number)}: {doubt} It is read as a pair, as are any more."
                )
            if keep and not isinstance(content, Unusable):
                keep(content, names[:2])
            yield row, texts, tuple(more)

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

    def _doubt(self, source: str, target: str) -> str | None:
        """Why a usable row may still not be a real pair, if there is a reason."""
        for text in (source, target):
            if text[0] == "#" and text in _SPREADSHEET_ERRORS:
                return f"{text} is what a spreadsheet shows where a text was lost."
        short = len(source) <= _LONGEST_NAME >= len(target)
        if short and self._wants[0].candidates([source]) and self._wants[1].candidates([target]):
            return "this row looks like a header. If it is, remove it or the rows above it."
        return None

    def _choose(self, table: Table, wants: list[Want]) -> list[str]:
        names = table.choose(wants[:2]) + (table.choose(wants[2:]) if wants[2:] else [])
        if not table.nameless:
            chosen = tuple(names[:2])
            if names[0] == names[1]:
                log.warning(f"{table.label}: {names[0]!r} is both the source and the summary.")
            guessed = not all(one.asked for one in wants[:2]) and chosen != ("chq", "faq")
            if guessed and chosen not in self._names:
                log.info(
                    f"{table.label}: the source is {names[0]!r}, and the summary {names[1]!r}."
                )
            self._names.append(chosen)
        return names


def _group_of(table: Table, row: Row, name: str) -> str:
    """The row's value of --split-by as text, also where it is a date or a number."""
    value = value_of(row[1], name)
    value = value.value if isinstance(value, Unusable) else value
    return text_of(table, row, name) if isinstance(value, str) or is_blank(value) else str(value)


def _hash(text: str) -> int:
    """Hash a text for drawing splits. Users' splits depend on this: it must never change."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return int.from_bytes(hashlib.sha256(plain.encode()).digest()[:8], "big")


def _once_each(both: Grouped, cut: int, names: list[str]) -> Grouped:
    """Join the two halves of a split, without the second's copies of pairs in the first."""
    known: set[Pair] = set(both.pairs[:cut])
    new = np.array([True] * cut + [pair not in known for pair in both.pairs[cut:]], bool)
    again = f"; {(~new).sum()} in both count once" if not new.all() else ""
    log.info(f"Reading both {names[0]} ({cut}) and {names[1]} ({len(new) - cut}){again}.")
    return Grouped(both.pairs[new], both.groups[new] if len(both.groups) else both.groups)
