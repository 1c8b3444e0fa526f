"""Refusing data that may have been misread, unless a run has used it so already."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

_is_known = ContextVar("is_known", default=False)


def doubt(message: str) -> None:
    """Raise `UserError` with the cause and the remedy. Within `known_data`, only warn."""
    if not _is_known.get():
        raise UserError(message)
    log.warning(message)


@contextmanager
def known_data(is_known: bool = True) -> Iterator[None]:
    """Read a run's own data again. The caller checks the pairs against the run's hashes."""
    token = _is_known.set(is_known)
    try:
        yield
    finally:
        _is_known.reset(token)
