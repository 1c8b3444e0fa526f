"""The one way in which rows are cut into batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from numbers import Integral
from typing import Generic, TypeVar

import numpy as np

from summarize.data.tokens.ragged import Ints

B = TypeVar("B")


def require_integer(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, not {value!r}")


@lru_cache(maxsize=2)
def _permutation(size: int, seed: int, epoch: int) -> Ints:
    # RandomState, because NumPy promises that its numbers never change between releases.
    return np.random.RandomState([seed, epoch]).permutation(size)


@dataclass(frozen=True)
class Order:
    """Which rows make each batch: a pure function of these fields and the epoch.

    With `shard=(i, n)`, only every n-th row of the epoch's order is taken, from the i-th on.
    """

    size: int
    batch_size: int
    shuffle: bool = False
    drop_last: bool = False
    seed: int = 0
    shard: tuple[int, int] = (0, 1)

    def __post_init__(self) -> None:
        require_integer("batch_size", self.batch_size, 1)
        require_integer("seed", self.seed, 0)
        require_flag("shuffle", self.shuffle)
        require_flag("drop_last", self.drop_last)
        if not 0 <= self.shard[0] < self.shard[1]:
            raise ValueError(f"shard must be (i, n) with 0 <= i < n, not {self.shard!r}")

    def __len__(self) -> int:
        rows = len(range(self.shard[0], self.size, self.shard[1]))
        return rows // self.batch_size if self.drop_last else -(-rows // self.batch_size)

    def rows(self, epoch: int, batch: int) -> Ints:
        first, stride = self.shard
        start = first + batch * self.batch_size * stride
        stop = min(start + self.batch_size * stride, self.size)
        if self.shuffle:
            return _permutation(self.size, self.seed, epoch)[start:stop:stride].copy()
        return np.arange(start, stop, stride)


@dataclass(frozen=True, kw_only=True)
class Mixture(Order):
    """An order whose epochs have the first `own` rows, and the next few of the `extra` ones.

    Those are taken in turn, so that none comes twice before all have come once.
    """

    own: int
    extra: range

    def rows(self, epoch: int, batch: int) -> Ints:
        rows = super().rows(epoch, batch)
        is_extra = rows >= self.own
        turns = epoch * (self.size - self.own) + rows[is_extra] - self.own
        shuffled = _permutation(len(self.extra), self.seed, 0)
        rows[is_extra] = self.extra.start + shuffled[turns % len(self.extra)]
        return rows


class Batches(ABC, Generic[B]):
    """The base of the public loaders: iteration, length and indexing.

    Each `iter()` is the next epoch.
    """

    def __init__(self, order: Order, reshuffle: bool = True) -> None:
        require_flag("reshuffle", reshuffle)
        self._order = order
        self._reshuffle = reshuffle
        self._epoch = 0

    @abstractmethod
    def _take(self, rows: Ints) -> B: ...

    def set_epoch(self, epoch: int) -> None:
        """Choose the order that indexing and the next `iter()` follow."""
        require_integer("epoch", epoch, 0)
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, index: int) -> B:
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no batch {index} among {len(self)}")
        return self._take(self._order.rows(self._epoch, index % len(self)))

    def __iter__(self) -> Iterator[B]:
        epoch = self._epoch
        self._epoch += self._reshuffle
        return (self._take(self._order.rows(epoch, batch)) for batch in range(len(self)))

    def stream(self) -> Iterator[B]:
        """Yield batches epoch after epoch, without end."""
        if not len(self):
            raise ValueError("there are no batches to stream")
        return (batch for _ in count() for batch in self)
