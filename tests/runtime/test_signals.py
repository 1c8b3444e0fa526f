"""A closed log, a closed terminal, and `nohup`."""

import errno
import io
import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

import summarize
from scripts.stress.kills import (
    PIPE,
    SETTINGS,
    TERMINAL,
    Job,
    command,
    kill_when,
    steps_logged,
    steps_unsaved,
)
from tests.support import launcher, outcome, read_json, succeed
from tests.training.test_resume import at_step


def test_a_closed_pipe_and_a_closed_terminal_cost_no_step(tiny, data):
    run = Path("run")
    line = [*command("alone", tiny["bart"], data, run), "--save-every=1000"]
    for fault, step, status in ((PIPE, 2, 130), (TERMINAL, 1, 129)):
        step += steps_logged(run)
        assert kill_when(line, run, lambda n=step: steps_logged(run) >= n, fault=fault) == status
        assert (read_json(run / "run.json")["state"], steps_unsaved(run)) == ("training", 0)
    summarize.train(out=run, resume=True)
    whole = summarize.train(**SETTINGS, model=tiny["bart"], data=data, out="whole")
    assert outcome(run) == outcome(whole.path)


class Broken(io.StringIO):
    def __init__(self, number):
        super().__init__()
        self.number, self.attempts = number, 0

    def isatty(self):
        return self.number == errno.EIO

    def write(self, _=""):
        self.attempts += 1
        raise OSError(self.number, os.strerror(self.number))

    flush = write


@pytest.mark.parametrize("number", [errno.EPIPE, errno.EIO, errno.ENOSPC], ids=errno.errorcode.get)
def test_a_run_finishes_with_a_log_that_cannot_be_written(train, monkeypatch, number):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", log := Broken(number))
    assert read_json(train(max_steps=2) / "run.json")["state"] == "finished"
    assert log.attempts


def test_a_command_works_with_no_standard_error_at_all():
    Path("p.txt").write_text("a\n")
    line = '"$0" -m summarize score --predictions p.txt --references none.txt 2>&-; echo $?'
    assert succeed(["sh", "-c", line, sys.executable])[0] == "2\n"


def test_under_nohup_a_run_goes_on(train):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)  # This is all that `nohup` does.
    try:
        with at_step(1, lambda: signal.raise_signal(signal.SIGHUP)):
            run = train(max_steps=2)
    except KeyboardInterrupt:
        pytest.fail("SIGHUP stopped the run")
    finally:
        signal.signal(signal.SIGHUP, before)
    assert read_json(run / "run.json")["state"] == "finished"


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid")
@pytest.mark.parametrize(("start", "survives"), [("nohup", False), ("setsid", True)])
def test_a_launch_outlives_its_terminal_under_setsid_and_not_under_nohup(start, survives):
    """As docs/gpus.md says. The launcher is real, and the workers only wait."""
    worker = (
        "echo $PPID > new$RANK; mv new$RANK launcher; until [ -e go ]; do sleep 0.1; done; :>done"
    )
    launch = [*map(str, launcher()), "--no_python", "sh", "-c", worker]
    job = Job(["sh", "-c", f'{start} "$@" > log 2>&1 & wait', "sh", *launch], on_terminal=True)
    while job.is_running() and not Path("launcher").exists():
        time.sleep(0.02)
    workers = psutil.Process(int(Path("launcher").read_text())).children()
    job.close_output()
    job.process.wait()
    if survives:
        Path("go").touch()
    try:
        assert psutil.wait_procs(workers, timeout=60)[1] == []
        assert Path("done").exists() == survives
    finally:
        Path("go").touch()
