"""Progress and warnings: on standard error, from the first process only."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECONDS_BETWEEN_LINES = 20


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


class _Handler(logging.Handler):
    """Writes messages to standard error, from the first process only."""

    def emit(self, record: logging.LogRecord) -> None:
        if is_first_process():
            label = "warning: " if record.levelno >= logging.WARNING else ""
            # sys.stderr is looked up each time, because a progress bar replaces it.
            print(label + printable(record.getMessage()), file=sys.stderr, flush=True)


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


Advance = Callable[[int, str], None]
_displays: list[Any] = []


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
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=300,
    )


def _plain_lines(label: str, total: int, start: int) -> Advance:
    """Report progress as a line every so often, for a log file."""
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
