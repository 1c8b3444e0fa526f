"""What scoring needs of a launch's `Processes`, whose own module would bring torch with it."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")


class Sharing(Protocol):
    """Processes that deal rows out among themselves, and all get every result."""

    def share_out(self, order: Sequence[int], work: Callable[[list[int]], Sequence[T]]) -> list[T]:
        """The results of `work`, by row number."""


class _Alone:
    def share_out(self, order: Sequence[int], work: Callable[[list[int]], Sequence[T]]) -> list[T]:
        return list(work(sorted(order)))


ALONE: Sharing = _Alone()
