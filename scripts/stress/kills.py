"""Kill training with SIGKILL at random instants, resume it, and compare with a run left alone.

python -m scripts.stress.kills --kills 50
"""

import argparse
import json
import os
import random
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


def _last_written(run: Path) -> int | None:
    record = run / "run.json"
    return record.stat().st_mtime_ns if record.exists() else None


def kill_when(line: list[str], run: Path, due: Callable[[], bool], delay: float = 0) -> bool:
    """Kill the launcher and its workers, which would outlive it. False if they ended first.

    `due` is asked only once the command has written to `run`.
    """
    before = _last_written(run)
    with tempfile.TemporaryFile() as said:
        process = psutil.Popen(line, env=os.environ | CPU_PROCESSES, stdout=said, stderr=said)
        while process.poll() is None and _last_written(run) == before:
            time.sleep(0.02)  # Imports take seconds, and close watching would slow them.
        family = process.children(recursive=True) if process.poll() is None else []
        looked = time.monotonic()
        while process.poll() is None and not due():
            if time.monotonic() - looked > 0.5:  # Too slow to do at the instant itself.
                family, looked = process.children(recursive=True), time.monotonic()
            time.sleep(0.0005)
        time.sleep(delay)
        if (status := process.poll()) is not None:
            said.seek(0)
            if status:
                raise subprocess.CalledProcessError(status, line, said.read())
            return False
        for member in (*family, process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
        while any(map(_is_alive, family)):
            time.sleep(0.01)
    return True


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_at_random(line: list[str], run: Path, draw: random.Random) -> str | None:
    """What the run was doing when it was killed, or None if it finished."""
    step = draw.randint(steps_logged(run), STEPS)
    aim = draw.choice(["any", "any", "saving a checkpoint", "saving the best model"])

    def due() -> bool:
        if aim == "any":
            return steps_logged(run) >= step
        return steps_logged(run) >= step // 2 and doing(run) in (aim, "evaluating")

    killed = kill_when(line, run, due, draw.uniform(0, 0.15 if aim == "any" else 0.003))
    return doing(run) if killed else None


def main() -> int:
    from summarize.batching.synthetic import WORDS
    from summarize.models.tiny import FAMILIES, save_tiny, word_tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    draw, kills, runs, wrong = random.Random(args.seed), Counter[tuple[str, str]](), 0, 0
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
                if found := kill_at_random(command(launch, models[family], data, run), run, draw):
                    kills[launch, found] += 1
            succeed(command(launch, models[family], data, run), CPU_PROCESSES)
            same = outcome(run) == expected[case]
            wrong += not same
            print(f"{launch}, {family}: {'the same' if same else 'DIFFERENT'}", flush=True)

    for (launch, found), count in sorted(kills.items()):
        print(f"{count:3} kills: {launch}, {found}")
    print(f"{kills.total()} kills in {runs} runs, of which {wrong} ended differently")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
