"""A command's time and peak memory."""

import os
import resource
import subprocess
import sys
import time
from typing import NamedTuple


class Measured(NamedTuple):
    status: int
    messages: str
    seconds: float
    peak: int


def measure(*arguments: object, cap: int | None = None, until: str | None = None) -> Measured:
    """Run `summarize` under a `cap` on its address space, `until` a line starts with that text."""
    started, said = time.perf_counter(), []
    process = subprocess.Popen(
        [sys.executable, "-m", "summarize", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=(lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap))) if cap else None,
    )
    assert process.stderr
    for line in process.stderr:
        said.append(line)
        if until and line.startswith(until):
            process.kill()
            break
    seconds = time.perf_counter() - started
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Measured(process.returncode, "".join(said), seconds, usage.ru_maxrss * 1024)
