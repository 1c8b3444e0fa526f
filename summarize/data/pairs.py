"""Pairs of a source and its summary, and a compact store for millions of them."""

import hashlib
import json
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Pair(NamedTuple):
    """A source text (`chq`) and its summary (`faq`)."""

    chq: str
    faq: str

    @property
    def references(self) -> tuple[str, ...]:
        """All of the source's summaries, of which `faq` is the first."""
        return (self.faq,)


class PairWithReferences(Pair):
    """A pair whose source has further summaries. It still unpacks as two texts."""

    others: tuple[str, ...] = ()

    @property
    def references(self) -> tuple[str, ...]:
        return (self.faq, *self.others)


def pair_with(source: str, references: Sequence[str]) -> Pair:
    if not references[1:]:
        return Pair(source, references[0])
    pair = PairWithReferences(source, references[0])
    pair.others = tuple(references[1:])
    return pair


class Store:
    """All the pairs that were read, as UTF-8: Python strings take up to four times the room."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._ends, self._numbers = array("q", [0]), array("q")
        self._first_rows: list[int] = []
        self._origins: list[str] = []
        # By row, for the rows that have any: further references, --group-by and --id-field.
        self.more_references: dict[int, tuple[str, ...]] = {}
        self.groups: dict[int, Mapping[str, str]] = {}
        self.ids: dict[int, str] = {}
        # Whether sentence marks were taken out of the summaries.
        self.had_marks = False

    def __len__(self) -> int:
        return len(self._numbers)

    def begin(self, origin: str) -> None:
        """The pairs added from now on come from `origin`, such as "train.csv, line"."""
        self._first_rows.append(len(self))
        self._origins.append(origin)

    def add(self, pair: Sequence[str], number: int) -> None:
        for text in pair:
            self._text += text.encode()
            self._ends.append(len(self._text))
        self._numbers.append(number)

    def text(self, row: int, side: int) -> str:
        return self._text[self._ends[2 * row + side] : self._ends[2 * row + side + 1]].decode()

    def place(self, row: int) -> str:
        return f"{self._origin(row)} {self._numbers[row]}"

    def _origin(self, row: int) -> str:
        return self._origins[bisect_right(self._first_rows, row) - 1]

    def copy_row(self, other: "Store", row: int) -> None:
        """Add one of another store's pairs, with all that is known of it."""
        if self._origins[-1:] != [origin := other._origin(row)]:
            self.begin(origin)
        for name in ("more_references", "groups", "ids"):
            if row in getattr(other, name):
                getattr(self, name)[len(self)] = getattr(other, name)[row]
        self.add([other.text(row, 0), other.text(row, 1)], other._numbers[row])
        self.had_marks |= other.had_marks

    def one_for_each_reference(self, rows: Iterable[int]) -> "Store":
        """A new store in which each reference of these rows makes a pair."""
        new = Store()
        new.had_marks = self.had_marks
        for row in rows:
            if new._origins[-1:] != [origin := self._origin(row)]:
                new.begin(origin)
            for summary in (self.text(row, 1), *self.more_references.get(row, ())):
                if row in self.groups:
                    new.groups[len(new)] = self.groups[row]
                new.add([self.text(row, 0), summary], self._numbers[row])
        return new


class Pairs(Sequence[Pair]):
    """A sequence of pairs: some rows of a `Store`, each with the place where it was read."""

    def __init__(self, store: Store | None = None, rows: NDArray[np.integer] | None = None) -> None:
        self._store = Store() if store is None else store
        self.rows = np.arange(len(self._store)) if rows is None else rows

    @classmethod
    def join(cls, *parts: "Pairs") -> "Pairs":
        if len(filled := [part for part in parts if part]) == 1:
            return filled[0]
        store = Store()
        for part in filled:
            for row in part.rows.tolist():
                store.copy_row(part._store, row)
        return cls(store)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        """An integer gives a pair; a slice, a mask or an array of integers gives pairs."""
        if isinstance(index, slice | np.ndarray):
            return Pairs(self._store, self.rows[index])
        row = int(self.rows[index])
        return Pair(self._store.text(row, 0), self._store.text(row, 1))

    def __iter__(self) -> Iterator[Pair]:
        return map(Pair, self.sources(), self.targets())

    def sources(self) -> Iterator[str]:
        return (self._store.text(row, 0) for row in map(int, self.rows))

    def targets(self) -> Iterator[str]:
        return (self._store.text(row, 1) for row in map(int, self.rows))

    def references(self) -> Iterator[tuple[str, ...]]:
        """Each pair's summary, then any others that its source has."""
        store = self._store
        return (
            (store.text(row, 1), *store.more_references.get(row, ())) for row in map(int, self.rows)
        )

    def groups(self) -> Iterator[Mapping[str, str]]:
        return (self._store.groups.get(row, {}) for row in map(int, self.rows))

    def ids(self) -> Iterator[str | None]:
        return map(self._store.ids.get, map(int, self.rows))

    @property
    def had_marks(self) -> bool:
        return self._store.had_marks

    def for_training(self) -> "Pairs":
        """These pairs, with one more for each further reference."""
        if not self._store.more_references:
            return self
        return Pairs(self._store.one_for_each_reference(map(int, self.rows)))

    def place(self, index: int) -> str:
        return self._store.place(int(self.rows[index]))


def references_of(pairs: Sequence[Pair]) -> Iterator[tuple[str, ...]]:
    return pairs.references() if isinstance(pairs, Pairs) else (pair.references for pair in pairs)


def as_record(source: str, references: Sequence[str]) -> dict[str, Any]:
    """A pair as it is written to JSON Lines, and read back."""
    return {"chq": source, "faq": list(references) if references[1:] else references[0]}


def records(pairs: Pairs) -> Iterator[dict[str, Any]]:
    found = map(as_record, pairs.sources(), pairs.references())
    return ({"id": id_} | r if id_ else r for id_, r in zip(pairs.ids(), found, strict=True))


def digest(pairs: Sequence[Pair]) -> str:
    """The sha256 of the pairs as read, so that saving a file differently does not change it."""
    sha = hashlib.sha256()
    for pair, references in zip(pairs, references_of(pairs), strict=True):
        sha.update(json.dumps([pair.chq, *references]).encode() + b"\n")
    return sha.hexdigest()
