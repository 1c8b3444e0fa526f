"""Flags in, tables out. The only place that exits."""

import io
import os
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

from summarize.cli.parser import parse_arguments
from summarize.runtime.errors import UserError
from summarize.runtime.launcher import in_process_group, place
from summarize.runtime.logging import print_stderr
from summarize.runtime.processes import abandon
from summarize.runtime.signals import Interrupted

_SECONDS_FOR_THE_FIRST_PROCESS = 15


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Run one command, and exit: with 2 for a mistake that the user can put right."""
    _prepare_streams()
    status = _run(sys.argv[1:] if argv is None else argv)
    _release_streams()
    if status and in_process_group():
        abandon(status)
    sys.exit(status)


def _run(argv: Sequence[str]) -> int:
    try:
        arguments = parse_arguments(argv)
        from summarize.cli import commands  # After parsing, so that --help is instant.

        status = getattr(commands, arguments.pop("command"))(arguments)
        sys.stdout.flush()
    except UserError as error:
        return _fail(str(error))
    except BrokenPipeError:  # As in `summarize predict | head`.
        return 141
    except OSError as error:
        if error.errno is None:
            raise
        file = f"{error.filename}: " if error.filename else ""
        return _fail(f"{file}{error.strerror}. Check the path, its permissions and the free space.")
    except Interrupted as stop:
        return 128 + stop.number
    except KeyboardInterrupt:
        print_stderr("Interrupted.")
        return 130
    return status or 0


def _fail(message: str) -> int:
    """Print the error, once on each machine, and return the exit status."""
    if place("LOCAL_RANK"):
        # The machine's first process usually has the same message, and when it exits the launcher
        # ends this one. If this process is still alive afterwards, the error is its alone.
        time.sleep(_SECONDS_FOR_THE_FIRST_PROCESS)
    print_stderr(f"error: {message}")
    return 2


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed from the start, as by `2>&-`.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", encoding="utf-8"))
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        # Results are UTF-8 in any locale. Only a terminal has to be given what it can show.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def _release_streams() -> None:
    """Drop what cannot be written. Python would try again at exit, and change the status to 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
