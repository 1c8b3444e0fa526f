"""End training at random instants, resume it, and compare with a run left alone.

The faults take turns: SIGKILL, closing the terminal, and Ctrl-C on a pipe whose reader has gone.

python -m scripts.stress.kills --kills 20
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import CPU_PROCESSES, QUICK, flags, launcher, outcome, succeed, write_data

STEPS = 24
FAULTS = KILL, TERMINAL, PIPE = "SIGKILL", "closed terminal", "closed pipe"
SETTINGS = QUICK | {"epochs": 6, "dropout": 0.2, "lr": 1e-2, "save_every": 2, "validate_every": 3}


def arguments(model: Path, data: Path, out: Path) -> list[str]:
    return ["train", "--resume", *flags(SETTINGS | {"model": model, "data": data, "out": out})]


def command(launch: str, model: Path, data: Path, out: Path) -> list[str]:
    """`launch` is "alone", or the name of a launch configuration for two processes."""
    start = [sys.executable] if launch == "alone" else launcher(launch)
    return [*map(str, start), "-m", "summarize", *arguments(model, data, out)]


def doing(run: Path) -> str:
    if any(run.glob("checkpoints/.step-*")):
        return "saving a checkpoint"
    if (run / ".model.new").exists():
        return "saving the best model"
    record = run / "run.json"
    return json.loads(record.read_bytes())["state"] if record.exists() else "starting"


def steps_logged(run: Path) -> int:
    path = run / "metrics.jsonl"
    return path.read_bytes().count(b'"lr"') if path.exists() else 0


def _last_written(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


class Job:
    """A command in a session of its own, with its output on a pipe or on its terminal."""

    def __init__(self, line: list[str], *, on_terminal: bool) -> None:
        self._output, theirs = os.openpty() if on_terminal else os.pipe()
        os.set_blocking(self._output, False)
        self.said = b""

        def as_a_shell_starts_it() -> None:
            for number in (signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            os.login_tty(theirs) if on_terminal else os.setsid()

        self.process = psutil.Popen(
            line,
            env=os.environ | CPU_PROCESSES | {"TERM": "xterm"},
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            preexec_fn=as_a_shell_starts_it,
        )
        os.close(theirs)

    def is_running(self) -> bool:
        """It also reads the output, so that the command never waits to write."""
        status = self.process.poll()
        with suppress(OSError):
            self.said += os.read(self._output, 1 << 16)
        return status is None

    def close_output(self) -> None:
        """For a terminal, this makes the system send SIGHUP."""
        os.close(self._output)


def kill_when(
    line: list[str], run: Path, due: Callable[[], bool], delay: float = 0, fault: str = KILL
) -> int:
    """End a command by a fault, and give its exit status, which is 0 if it finished first.

    `due` is asked only once the command has written to `run`.
    """
    before = _last_written(run / "run.json")
    job = Job(line, on_terminal=fault == TERMINAL)
    process = job.process
    while job.is_running() and _last_written(run / "run.json") == before:
        time.sleep(0.02)  # Imports take seconds, and close watching would slow them.
    family = process.children(recursive=True) if job.is_running() else []
    while job.is_running() and not due():
        time.sleep(0.0005)
    time.sleep(delay)
    if not job.is_running():
        job.close_output()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, line, job.said)
        return 0
    if fault == KILL:
        for member in (*family, process):  # A launcher's workers would outlive it.
            with suppress(psutil.NoSuchProcess):
                member.kill()
    job.close_output()
    if fault == PIPE:  # Ctrl-C ends `tee` too, and sooner.
        os.killpg(process.pid, signal.SIGINT)
    status = process.wait()
    while any(map(_is_alive, family)):
        time.sleep(0.01)
    return int(status)


def steps_unsaved(run: Path) -> int:
    """The steps that a stopped run would have to make again."""
    if doing(run) in ("starting", "evaluating", "finished"):
        return 0
    saved = [int(path.name.removeprefix("step-")) for path in run.glob("checkpoints/step-*")]
    return steps_logged(run) - max(saved, default=0)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_at_random(
    line: list[str], run: Path, draw: random.Random, fault: str = KILL
) -> str | None:
    """What the run was doing when it was killed, or None if it finished."""
    step = draw.randint(steps_logged(run), STEPS)
    aim = draw.choice(["any", "any", "saving a checkpoint", "saving the best model"])

    def due() -> bool:
        if aim == "any":
            return steps_logged(run) >= step
        return steps_logged(run) >= step // 2 and doing(run) in (aim, "evaluating")

    killed = kill_when(line, run, due, draw.uniform(0, 0.15 if aim == "any" else 0.003), fault)
    return doing(run) if killed else None


def main() -> int:
    from summarize.batching.loaders import WORDS
    from summarize.models.tiny import FAMILIES, save_tiny, word_tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    draw, kills = random.Random(args.seed), Counter[tuple[str, str, str]]()
    runs = wrong = unsaved = 0
    cases = [("alone", family) for family in FAMILIES] + [("multi_gpu", "bart"), ("fsdp", "t5")]

    with tempfile.TemporaryDirectory() as scratch:
        folder, expected = Path(scratch), {}
        data = write_data(folder / "data", 13, 3, 7)
        models = {f: save_tiny(f, word_tokenizer(f, WORDS), folder / f) for f in FAMILIES}
        while kills.total() < args.kills:
            launch, family = case = cases[runs % len(cases)]
            if case not in expected:
                whole = folder / f"whole-{runs}"
                succeed(command(launch, models[family], data, whole), CPU_PROCESSES)
                expected[case] = outcome(whole)
            run, runs = folder / f"run-{runs}", runs + 1
            for _ in range(min(2, args.kills - kills.total())):
                fault, metrics = FAULTS[kills.total() % len(FAULTS)], run / "metrics.jsonl"
                line, before = command(launch, models[family], data, run), _last_written(metrics)
                if found := kill_at_random(line, run, draw, fault):
                    kills[fault, launch, found] += 1
                    if fault != KILL and _last_written(metrics) != before:
                        unsaved += steps_unsaved(run)
                if doing(run) == "finished":
                    break
            succeed(command(launch, models[family], data, run), CPU_PROCESSES)
            same = outcome(run) == expected[case]
            wrong += not same
            print(f"{launch}, {family}: {'the same' if same else 'DIFFERENT'}", flush=True)

    for case, count in sorted(kills.items()):
        print(f"{count:3} kills: {', '.join(case)}")
    print(f"{kills.total()} kills in {runs} runs, of which {wrong} ended differently")
    print(f"{unsaved} steps were left unsaved by a closed terminal or pipe")
    return int(wrong + unsaved > 0)


if __name__ == "__main__":
    sys.exit(main())
