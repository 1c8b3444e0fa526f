"""Progress and warnings: on standard error, from the first process only."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECONDS_BETWEEN_LINES = 20


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that data cannot drive a terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def _is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if _is_first_process():
            label = "warning: " if record.levelno >= logging.WARNING else ""
            # sys.stderr is looked up each time, because a progress bar replaces it.
            print(label + printable(record.getMessage()), file=sys.stderr, flush=True)


log = logging.getLogger("summarize")
log.addHandler(_Handler())
log.propagate = False
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)

Advance = Callable[[int, str], None]


@contextmanager
def progress(label: str, total: int) -> Iterator[Advance]:
    """Yield `advance(done, note)`: a bar on a terminal, an occasional plain line elsewhere."""
    if not (sys.stderr.isatty() and _is_first_process() and log.isEnabledFor(logging.INFO)):
        yield _plain_lines(label, total)
        return

    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn(label),
        bars.BarColumn(bar_width=20),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.description}"),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=300,
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, note: bar.update(task, completed=done, description=note)


def _plain_lines(label: str, total: int) -> Advance:
    started = last_line = time.monotonic()

    def advance(done: int, note: str) -> None:
        nonlocal last_line
        now = time.monotonic()
        if done and (now - last_line >= _SECONDS_BETWEEN_LINES or (note and done in (1, total))):
            last_line = now
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            log.info("  ".join(filter(None, [f"{label} {done}/{total}", note, f"{left} left"])))

    return advance
