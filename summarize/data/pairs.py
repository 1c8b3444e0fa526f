"""Pairs of a source and its summary, and a compact store for millions of them."""

import hashlib
import json
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from summarize.runtime.cache import StoredBytes, appending_array
from summarize.runtime.spool import SpooledBytes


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


def make_pair(source: str, references: Sequence[str]) -> Pair:
    if not references[1:]:
        return Pair(source, references[0])
    pair = PairWithReferences(source, references[0])
    pair.others = tuple(references[1:])
    return pair


class Preference(NamedTuple):
    """The summary that a pair's own is preferred to, which may be blank for a correction.

    A pair that `is_correction` has a summary that a person wrote to replace a model's.
    """

    rejected: str = ""
    is_correction: bool = False


class Store:
    """All the pairs that were read, as UTF-8: Python strings take up to four times the room.

    A `spooled` store moves its texts to a temporary file as they grow, and is not thread-safe.
    """

    def __init__(self, *, spooled: bool = False) -> None:
        # An opened store has `StoredBytes`, to which nothing is added.
        self._text: Any = SpooledBytes() if spooled else bytearray()
        self._ends, self._numbers = array("q", [0]), array("q")
        self._first_rows: list[int] = []
        self._origins: list[str] = []
        # By row, for the rows that have any: further references, --group-by and --id-field.
        self.more_references: dict[int, tuple[str, ...]] = {}
        self.groups: dict[int, Mapping[str, str]] = {}
        self.ids: dict[int, str] = {}
        self.preferences: dict[int, Preference] = {}
        # Whether sentence marks were taken out of the summaries.
        self.had_marks = False

    def __len__(self) -> int:
        return len(self._numbers)

    def begin(self, origin: str) -> None:
        """Set the origin of the pairs that are added from now on, such as "train.csv, line"."""
        self._first_rows.append(len(self))
        self._origins.append(origin)

    def add(
        self,
        texts: Sequence[str],
        number: int,
        id_: str | None = None,
        groups: Mapping[str, str] | None = None,
        preference: Preference | None = None,
    ) -> None:
        """Add a source and its references, as row `number` of the present origin."""
        if len(texts) > 2:
            self.more_references[len(self)] = tuple(texts[2:])
        if id_:
            self.ids[len(self)] = id_
        if groups:
            self.groups[len(self)] = groups
        if preference:
            self.preferences[len(self)] = preference
        for text in texts[:2]:
            self._text += text.encode()
            self._ends.append(len(self._text))
        self._numbers.append(number)

    def add_copy(
        self, other: "Store", row: int, references: Sequence[str], id_: str | None = None
    ) -> None:
        """Add the row of another store, with these references and this id."""
        if self._origins[-1:] != [origin := other._origin(row)]:
            self.begin(origin)
        rest = other.groups.get(row), other.preferences.get(row)
        self.add([other.text(row, 0), *references], other._numbers[row], id_, *rest)
        self.had_marks |= other.had_marks

    def text(self, row: int, side: int) -> str:
        return self._text[self._ends[2 * row + side] : self._ends[2 * row + side + 1]].decode()

    def references(self, row: int) -> tuple[str, ...]:
        return (self.text(row, 1), *self.more_references.get(row, ()))

    def place(self, row: int) -> str:
        return f"{self._origin(row)} {self._numbers[row]}"

    def _origin(self, row: int) -> str:
        return self._origins[bisect_right(self._first_rows, row) - 1]

    def sizes(self, rows: NDArray[np.integer]) -> NDArray[np.int64]:
        """Return the bytes of each row's source and of its summary."""
        return np.diff(self._ends).reshape(-1, 2)[rows]

    def save(self, rows: NDArray[np.integer], folder: Path) -> None:
        """Write some rows as a store of their own."""
        folder.mkdir(mode=0o700)
        with appending_array(folder / "text.npy", np.uint8) as file:
            for row in rows.tolist():
                file.write(self._text[self._ends[2 * row] : self._ends[2 * row + 2]])
        origins = np.searchsorted(self._first_rows, rows, side="right") - 1
        first_rows = np.flatnonzero(np.diff(origins, prepend=-1))
        np.save(folder / "ends.npy", np.append(0, self.sizes(rows).cumsum()))
        np.save(folder / "numbers.npy", np.asarray(self._numbers)[rows])
        by_row = self.more_references, self.groups, self.ids, self.preferences
        rest = {
            "first_rows": first_rows.tolist(),
            "origins": [self._origins[at] for at in origins[first_rows]],
            "by_row": [
                [(at, d[r]) for at, r in enumerate(rows.tolist()) if r in d] for d in by_row
            ],
            "had_marks": self.had_marks,
        }
        (folder / "rows.json").write_text(json.dumps(rest))

    @classmethod
    def open(cls, folder: Path) -> "Store":
        """Return a saved store, whose texts stay on the disk."""
        store, rest = cls(), json.loads((folder / "rows.json").read_bytes())
        store._text = StoredBytes(folder / "text.npy")
        store._ends = array("q", np.load(folder / "ends.npy").tobytes())
        store._numbers = array("q", np.load(folder / "numbers.npy").tobytes())
        store._first_rows, store._origins = rest["first_rows"], rest["origins"]
        references, store.groups, store.ids, preferences = map(dict, rest["by_row"])
        store.more_references = {row: tuple(texts) for row, texts in references.items()}
        store.preferences = {row: Preference(*one) for row, one in preferences.items()}
        store.had_marks = rest["had_marks"]
        return store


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
            old = part._store
            for row in part.rows.tolist():
                store.add_copy(old, row, old.references(row), old.ids.get(row))
        return cls(store)

    @classmethod
    def open(cls, folder: Path) -> "Pairs":
        return cls(Store.open(folder))

    def save(self, folder: Path) -> None:
        self._store.save(self.rows, folder)

    @property
    def size(self) -> int:
        """The bytes of the sources and their summaries."""
        return int(self._store.sizes(self.rows).sum())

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

    @property
    def source_list(self) -> Sequence[str]:
        """The sources as a sequence, which makes each string only when it is asked for."""
        return _Sources(self)

    def targets(self) -> Iterator[str]:
        return (self._store.text(row, 1) for row in map(int, self.rows))

    def references(self) -> Iterator[tuple[str, ...]]:
        return map(self._store.references, map(int, self.rows))

    def groups(self) -> Iterator[Mapping[str, str]]:
        return (self._store.groups.get(row, {}) for row in map(int, self.rows))

    def ids(self) -> Iterator[str | None]:
        return map(self._store.ids.get, map(int, self.rows))

    def rejected(self) -> Iterator[str]:
        """Yield the summary that each pair's own is preferred to, or "" if there is none."""
        return (preference.rejected for preference in self._preferences())

    def corrections(self) -> "Pairs":
        return self[np.fromiter((one.is_correction for one in self._preferences()), bool)]

    def _preferences(self) -> Iterator[Preference]:
        none = Preference()
        return (self._store.preferences.get(row, none) for row in self.rows.tolist())

    @property
    def had_marks(self) -> bool:
        return self._store.had_marks

    def for_training(self) -> "Pairs":
        """Return a pair for each reference of each source."""
        if not self._store.more_references:
            return self
        store = Store()
        for row in map(int, self.rows):
            for summary in self._store.references(row):
                store.add_copy(self._store, row, [summary])
        return Pairs(store)

    def place(self, index: int) -> str:
        return self._store.place(int(self.rows[index]))


class _Sources(Sequence[str]):
    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: Any) -> Any:
        found = self._pairs[index]
        return found.source_list if isinstance(found, Pairs) else found.chq


def sources_of(pairs: Sequence[Pair]) -> Sequence[str]:
    return pairs.source_list if isinstance(pairs, Pairs) else [pair.chq for pair in pairs]


def references_of(pairs: Sequence[Pair]) -> Iterator[tuple[str, ...]]:
    return pairs.references() if isinstance(pairs, Pairs) else (pair.references for pair in pairs)


def records(pairs: Pairs) -> Iterator[dict[str, Any]]:
    """Yield each pair as it is written to JSON Lines."""
    for id_, source, texts in zip(pairs.ids(), pairs.sources(), pairs.references(), strict=True):
        record = {"chq": source, "faq": list(texts) if texts[1:] else texts[0]}
        yield {"id": id_} | record if id_ else record


def digest(pairs: Sequence[Pair]) -> str:
    """Return the sha256 of the pairs as read, which does not depend on their file's format."""
    sha = hashlib.sha256()
    for pair, references in zip(pairs, references_of(pairs), strict=True):
        sha.update(json.dumps([pair.chq, *references]).encode() + b"\n")
    return sha.hexdigest()
