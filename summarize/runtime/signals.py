"""Ctrl-C, SIGTERM and SIGHUP, held back while a run has work that is not yet saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

# A launcher passes on a signal that its processes may have had already.
_ECHO_SECONDS = 1.0


class Interrupted(KeyboardInterrupt):
    """Raised for Ctrl-C, SIGTERM or SIGHUP. `number` is the signal."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


def _stop_signals() -> Iterator[signal.Signals]:
    yield from (signal.SIGINT, signal.SIGTERM)
    # A closing terminal sends SIGHUP. `nohup` has it ignored, so that the run goes on.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        yield signal.SIGHUP


class StopSignals:
    """Catches Ctrl-C, SIGTERM and SIGHUP while it is entered.

    Each raises `Interrupted` at once, except inside `deferred`, where it only sets `number`. A
    second Ctrl-C never waits.
    """

    def __init__(self) -> None:
        self.number = 0
        self._caught_at = 0.0
        self._deferring = False
        self._old_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _stop_signals():
                # A handler that Python did not install could not be put back, so it stays.
                if signal.getsignal(number) is not None:
                    self._old_handlers[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._old_handlers.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _: object) -> None:
        if not self.number:
            self.number, self._caught_at = number, time.monotonic()
            self._raise_if_due()
        elif number == signal.SIGINT and time.monotonic() - self._caught_at > _ECHO_SECONDS:
            raise KeyboardInterrupt

    def _raise_if_due(self) -> None:
        if self.number and not self._deferring:
            raise Interrupted(self.number)

    @contextmanager
    def deferred(self, deferring: bool = True) -> Iterator[None]:
        """Hold signals back, or with False let them through. A held one is raised later."""
        before, self._deferring = self._deferring, deferring
        try:
            self._raise_if_due()
            yield
        finally:
            self._deferring = before
        self._raise_if_due()
