"""Real processes, really killed. `python -m scripts.stress.kills` does it twenty times."""

import random
import shlex
import signal
import time
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

import summarize
from scripts.stress.kills import (
    SETTINGS,
    arguments,
    command,
    doing,
    kill_at_random,
    kill_when,
    steps_logged,
)
from tests.support import (
    CPU_PROCESSES,
    finish,
    in_one_launch,
    outcome,
    read_json,
    start,
    steps,
    succeed,
    weights,
)


def test_kills_in_saves_and_at_random_resume_to_the_same_run(tiny, data):
    run = Path("run")
    line = command("alone", tiny["bart"], data, run)
    assert kill_when(line, run, lambda: steps_logged(run) > 6 and doing(run).startswith("saving"))
    assert len(summarize.Summarizer.load(run)(["word1"])) == 1
    assert kill_at_random(line, run, random.Random(0)) is not None
    with FileLock(run / ".lock", timeout=60):  # A warm process dies just after its stand-in.
        pass
    summarize.train(out=run, resume=True)
    whole = summarize.train(**SETTINGS, model=tiny["bart"], data=data, out="whole")
    assert outcome(run) == outcome(whole.path)


def test_two_killed_processes_resume_to_the_same_run(tiny, data):
    run, whole = Path("run"), Path("whole")
    line = command("multi_gpu", tiny["t5"], data, run)
    assert kill_when(line, run, lambda: steps_logged(run) > 6)
    assert doing(run) != "finished"
    jobs = [arguments(tiny["t5"], data, out) for out in (run, whole)]
    assert "Resuming after step" in succeed(in_one_launch(jobs), CPU_PROCESSES)[1]
    assert outcome(run) == outcome(whole)


def signal_one_worker(line, run, step):
    launch = start(line, CPU_PROCESSES)
    while launch.poll() is None and steps_logged(run) < step:
        time.sleep(0.02)
    workers = psutil.Process(launch.pid).children()
    next(w for w in workers if w.environ().get("RANK") == "1").send_signal(signal.SIGTERM)
    status, _, err = finish(launch)
    assert (status != 0, err.count("Saved after step")) == (True, 1), err
    return shlex.split(err.split("To go on, run:")[1].splitlines()[1])


def test_a_signal_to_one_process_stops_all_and_any_number_can_go_on(tiny, data):
    """From two sharded processes, through the command that they print, to one process."""
    run, longer = Path("run"), {"dropout": 0, "epochs": 9, "lr": 1e-3, "validate_every": 100}
    longer |= {"optimizer": "adafactor", "source_window": 8}
    changes = [f"--{name.replace('_', '-')}={value}" for name, value in longer.items()]
    line = [*command("fsdp", tiny["t5"], data, run), *changes, "--save-every=1000"]
    printed = signal_one_worker(line, run, 3)
    signal_one_worker(["env", *printed], run, steps_logged(run) + 3)
    summarize.train(out=run, resume=True)

    record = read_json(run / "run.json")
    assert [r["parallelism"] for r in (record, *record["resumed"])] == ["fsdp", "fsdp", "none"]
    whole = summarize.train(**SETTINGS | longer, model=tiny["t5"], data=data, out="whole").path
    assert steps(run, "loss") == pytest.approx(steps(whole, "loss"), rel=1e-4)
    assert (weights(run) - weights(whole)).norm() < 1e-5 * weights(whole).norm()
