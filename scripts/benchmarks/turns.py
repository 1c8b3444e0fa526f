"""Systems in processes of their own, taking turns, so that a busy spell hits them all alike."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import torch

# Set it to "forkserver" to import the libraries once for all systems. That starts sooner, but a
# forked process's resident size leaves out the libraries' code, so publish no CPU figures made so.
START_METHOD = "BENCH_START_METHOD"
_LIBRARIES = ["summarize.workflows.train", "transformers.trainer_seq2seq"]


@dataclass
class Result:
    """For each round, its seconds and the amount of work done in it."""

    seconds: list[float] = field(default_factory=list)
    work: list[float] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    peak_gib: float = 0.0

    @property
    def rate(self) -> float:
        return sum(self.work) / sum(self.seconds)

    def ratio_to(self, other: "Result") -> str:
        """The ratio of the overall rates, and the least and greatest among the rounds."""
        rounds = np.divide(self.work, self.seconds) / np.divide(other.work, other.seconds)
        return f"{self.rate / other.rate:.2f}× ({rounds.min():.2f}–{rounds.max():.2f})"


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class Clock:
    """A system calls `begin` and `end` around each round. With a pipe, it waits its turn."""

    def __init__(self, pipe: Connection | None = None) -> None:
        self._pipe, self._began = pipe, 0.0
        self.result = Result()

    def begin(self) -> None:
        now()
        if self._pipe:
            self._pipe.send(None)
            self._pipe.recv()
        self._began = now()

    def end(self, work: float) -> None:
        self.result.seconds.append(now() - self._began)
        self.result.work.append(work)
        self.result.peak_gib = _peak_bytes() / 2**30


Systems = Mapping[str, Callable[[Clock], None]]


def _peak_bytes() -> int:
    if torch.cuda.is_initialized():
        # Not what is allocated, which would leave out the memory that CUDA graphs keep.
        return torch.cuda.max_memory_reserved()
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss would include what the parent held when it started this process.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def _serve(pipe: Connection) -> None:
    sys.stdout = sys.stderr  # Standard output is for the tables.
    system, clock = pipe.recv(), Clock(pipe)
    system(clock)
    pipe.send(clock.result)


def without(systems: Systems, words: Sequence[str]) -> Systems:
    """Return the systems whose names hold none of these words."""
    return {name: one for name, one in systems.items() if not any(w in name for w in words)}


def measure(systems: Systems, rounds: int, device: str, apart: bool = False) -> dict[str, Result]:
    """With `apart` or on a GPU, one system follows another: large ones do not fit together."""
    if device != "cuda" and not apart:
        return take_turns(systems, rounds)
    results: dict[str, Result] = {}
    for name, system in systems.items():
        started = time.perf_counter()
        try:
            results |= take_turns(
                {name: system}, rounds, "forkserver" if device == "cuda" else "spawn"
            )
        except EOFError:
            print(f'\n"{name}" failed, and is left out.', flush=True)
        print(f"{name}: {time.perf_counter() - started:.0f} s in all", file=sys.stderr)
    return results


def take_turns(systems: Systems, rounds: int, start_method: str = "spawn") -> dict[str, Result]:
    context = multiprocessing.get_context(os.environ.get(START_METHOD, start_method))
    context.set_forkserver_preload(_LIBRARIES)
    pipes, processes = {}, []
    try:
        for name in systems:
            pipes[name], theirs = context.Pipe()
            processes.append(context.Process(target=_serve, args=(theirs,)))
            processes[-1].start()
            theirs.close()
        # Only now, or each process would have to finish its imports before the next could start.
        for name, system in systems.items():
            pipes[name].send(system)
        results = {name: pipe.recv() for name, pipe in pipes.items()}
        for number in range(rounds):
            print(f"round {number + 1} of {rounds}", file=sys.stderr)
            for name, pipe in pipes.items():
                pipe.send(None)
                results[name] = pipe.recv()
        return results
    finally:
        for process in processes:
            process.kill()
            process.join()
