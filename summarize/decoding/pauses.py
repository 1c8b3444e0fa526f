"""The points at which the caller of a search may do other work, or give the search up."""

from collections.abc import Callable
from contextvars import ContextVar

# What runs at each pause. It may decode other sources with the same model, or raise.
at_pause: ContextVar[Callable[[], None]] = ContextVar("at_pause", default=lambda: None)


def pause(*_: object) -> None:
    """Run the caller's `at_pause`. Arguments are ignored, so that this is also a forward hook."""
    at_pause.get()()
