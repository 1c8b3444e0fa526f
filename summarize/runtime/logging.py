"""Progress and warnings on standard error, and plain-text forms of tables and settings."""

import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TextIO, cast

from summarize.runtime.errors import UserError
from summarize.runtime.launcher import place

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECONDS_BETWEEN_LINES = 20
Advance = Callable[[int, str], None]
# The one live display of progress bars, while there is one.
_displays: list[Any] = []
_is_known = ContextVar("is_known", default=False)


def aligned(rows: list[list[str]]) -> str:
    """Return a Markdown table, padded so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def literal(value: Any) -> str:
    """Return a setting's value, with a text in quotes so that its spaces show."""
    return json.dumps(value, ensure_ascii=False)


def describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={literal(value)}" for name, value in settings.items())


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def is_first_process() -> bool:
    return place("RANK") == 0


class _StandardError:
    """Standard error, on which a write never fails.

    A closed pipe, a closed terminal or a full disk must cost the message and not the run.
    """

    def __init__(self) -> None:
        self._stream = sys.stderr

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._stream.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def print_stderr(text: str) -> None:
    """Write a line to standard error, with control characters spelt out. This never fails."""
    # sys.stderr is looked up each time, because a progress bar replaces it.
    print(printable(text), file=_StandardError(), flush=True)


class _Handler(logging.Handler):
    """Writes messages to standard error, from the first process only."""

    def emit(self, record: logging.LogRecord) -> None:
        if is_first_process():
            label = "warning: " if record.levelno >= logging.WARNING else ""
            print_stderr(label + record.getMessage())


log = logging.getLogger("summarize")
log.addHandler(_Handler())
log.propagate = False
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide progress and warnings for a while."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def recording(records: list[logging.LogRecord]) -> Iterator[None]:
    """Add each message to `records`, also one that the caller's level hides."""
    level = log.level

    def keep(record: logging.LogRecord) -> bool:
        records.append(record)
        return record.levelno >= level

    log.setLevel(logging.INFO)
    log.addFilter(keep)
    try:
        yield
    finally:
        log.removeFilter(keep)
        log.setLevel(level)


@contextmanager
def progress(label: str, total: int, start: int = 0) -> Iterator[Advance]:
    """Yield `advance(done, note)`: a bar on a terminal, an occasional plain line elsewhere."""
    if not (sys.stderr.isatty() and is_first_process() and log.isEnabledFor(logging.INFO)):
        yield _plain_lines(label, total, start)
        return

    with ExitStack() as stack:
        # Validation decodes while training's bar is up, and one terminal takes one display.
        if not _displays:
            _displays.append(stack.enter_context(_new_display()))
            stack.callback(_displays.clear)
        display = _displays[0]
        task = display.add_task(label, total=total, completed=start, note="")
        yield lambda done, note: display.update(task, completed=done, note=note)
        display.refresh()
        display.remove_task(task)


def _new_display() -> Any:
    from rich import progress as bars
    from rich.console import Console

    return bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(bar_width=16),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.fields[note]}"),
        bars.TimeRemainingColumn(),
        console=Console(file=cast(TextIO, _StandardError())),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=300,
    )


def _plain_lines(label: str, total: int, start: int) -> Advance:
    """Return an `advance` that logs a line every so often, for a log file."""
    started = last_line = time.monotonic()

    def advance(done: int, note: str) -> None:
        nonlocal last_line
        now = time.monotonic()
        due = now - last_line >= _SECONDS_BETWEEN_LINES or (note and done in (start + 1, total))
        if done > start and due:
            last_line = now
            left = timedelta(seconds=round((now - started) * (total - done) / (done - start)))
            log.info("  ".join(filter(None, [f"{label} {done}/{total}", note, f"{left} left"])))

    return advance


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, as in "1 pair" and "2,000 pairs"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def refuse_or_warn(message: str) -> None:
    """Raise `UserError` with the cause and the remedy. Within `rereading_data`, only warn."""
    if not _is_known.get():
        raise UserError(message)
    log.warning(message, extra={"refusal": True})


@contextmanager
def rereading_data(is_known: bool = True) -> Iterator[None]:
    """Read a run's own data again. The caller checks the pairs against the run's hashes."""
    token = _is_known.set(is_known)
    try:
        yield
    finally:
        _is_known.reset(token)
