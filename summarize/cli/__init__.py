"""Flags in, tables out. The only place that exits."""

import io
import os
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

from summarize.cli.parser import parse_arguments
from summarize.runtime.errors import UserError
from summarize.runtime.logging import printable
from summarize.runtime.signals import Interrupted

_SECONDS_FOR_THE_FIRST_PROCESS = 15


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Run one command, and exit: with 2 for a mistake that the user can put right."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        # Results are UTF-8 in any locale. Only a terminal has to be given what it can show.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        from summarize.cli import commands  # After parsing, so that --help is instant.

        status = getattr(commands, arguments.pop("command"))(arguments)
        sys.stdout.flush()
    except UserError as error:
        _fail(str(error))
    except BrokenPipeError:
        # As in `summarize predict | head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        if error.errno is None:
            raise
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror}. Check the path, its permissions and the free space.")
    except Interrupted as stop:
        sys.exit(128 + stop.number)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    sys.exit(status or 0)


def _fail(message: str) -> NoReturn:
    """Print the error, once on each machine, and exit."""
    if os.environ.get("LOCAL_RANK", "0") not in ("0", "-1"):
        # The machine's first process usually has the same message, and when it exits the launcher
        # ends this one. If this process is still alive afterwards, the error is its alone.
        time.sleep(_SECONDS_FOR_THE_FIRST_PROCESS)
    print(f"error: {printable(message)}", file=sys.stderr, flush=True)
    if "TORCHELASTIC_RUN_ID" in os.environ:
        os._exit(2)  # An orderly exit would wait for processes that are waiting for this one.
    sys.exit(2)
