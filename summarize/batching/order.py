"""Which rows make each batch of each epoch."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral

import numpy as np

from summarize.data.tokens.ragged import Ints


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
    """An order whose epochs have the first `main` rows, and are filled up from the `extra` ones.

    The extra rows are taken in turn, so that none comes twice before all have come once.
    """

    main: int
    extra: range

    def rows(self, epoch: int, batch: int) -> Ints:
        rows = super().rows(epoch, batch)
        is_extra = rows >= self.main
        turns = epoch * (self.size - self.main) + rows[is_extra] - self.main
        shuffled = _permutation(len(self.extra), self.seed, 0)
        rows[is_extra] = self.extra.start + shuffled[turns % len(self.extra)]
        return rows
