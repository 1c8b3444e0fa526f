"""Rows of token ids of unequal length, held end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer]


@dataclass(frozen=True)
class Ragged:
    """Rows of unequal length: all their `ids` end to end, and each row's length."""

    ids: Ints
    lengths: Ints

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Self:
        lengths = np.array([len(row) for row in rows], dtype=np.int64)
        return cls(np.fromiter(chain.from_iterable(rows), np.int32, lengths.sum()), lengths)

    @classmethod
    def join(cls, *parts: "Ragged") -> Self:
        ids, lengths = zip(*((part.ids, part.lengths) for part in parts), strict=True)
        return cls(np.concatenate(ids), np.concatenate(lengths))

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> Ints:
        return self.ids[self.starts[row] : self.starts[row] + self.lengths[row]]

    def take(self, rows: Ints | Sequence[int]) -> "Ragged":
        index = np.asarray(rows, dtype=np.int64)
        lengths = self.lengths[index]
        places = np.repeat(self.starts[index], lengths) + positions(lengths)
        return Ragged(self.ids[places], lengths)

    def longest_first(self) -> list[int]:
        """Return the rows' numbers, sorted by falling length."""
        return np.argsort(-self.lengths, kind="stable").tolist()

    def shared_length(self) -> int:
        """Return how many ids all the rows begin with."""
        openings = self.ids[self.starts[:, None] + np.arange(self.lengths.min())]
        return int(np.logical_and.accumulate((openings == openings[0]).all(axis=0)).sum())

    def mask(self) -> NDArray[np.bool_]:
        """Return which cells of the padded rows are real: pad and end may share one id."""
        return np.arange(self.lengths.max(initial=0)) < self.lengths[:, None]

    def padded(self, fill: int) -> Ints:
        mask = self.mask()
        table = np.full(mask.shape, fill, dtype=np.int64)
        table[mask] = self.ids
        return table


def positions(lengths: Ints) -> Ints:
    """Return each token's place in its own row."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
