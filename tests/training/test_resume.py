"""Stopping and resuming in one process. test_kills.py ends real ones."""

import os
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import summarize
from summarize import UserError
from summarize.decoding.torch_engine import TorchEngine
from summarize.training.step import StepMetrics
from tests.support import QUICK, ROOT, flags, outcome, read_json, steps, weights, write_pairs

DROPOUT = {"dropout": 0.2, "select_by": "loss"}


class Crash(BaseException):
    pass


def crash():
    raise Crash


@contextmanager
def at_step(number, action):
    """Act when that step has been made, before it is logged."""
    original = StepMetrics._asdict

    def hooked(step):
        if step.step == number:
            action()
        return original(step)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(StepMetrics, "_asdict", hooked)
        yield


def crashed(train, step, **settings):
    with at_step(step, crash), pytest.raises(Crash):
        train(**settings)


@pytest.mark.parametrize(
    ("family", "step"), [("bart", 1), ("bart", 5), ("bart", 8), ("t5", 5), ("flan-t5", 8)]
)
def test_a_resumed_run_ends_as_one_that_never_stopped(train, family, step):
    crashed(train, step, family=family, save_every=3, **DROPOUT)
    run = summarize.train(out="run", resume=True).path
    assert outcome(run) == outcome(train(family, "whole", **DROPOUT))
    assert not (run / "checkpoints").exists()


def test_adafactor_a_schedule_windows_and_extra_data_resume_exactly(train, data):
    settings = {"optimizer": "adafactor", "schedule": "cosine", "warmup": 0.3, "source_window": 8}
    settings |= {"extra_data": data / "test.json", "extra_epochs": 2, "extra_share": 0.2}
    settings["keep_leaks"] = True
    crashed(train, 5, save_every=3, **settings, **DROPOUT)
    saved = sum(path.stat().st_size for path in Path("run/checkpoints").rglob("exp_avg*"))
    assert saved < Path("run/checkpoints/step-00000003/weights.safetensors").stat().st_size / 4
    run = summarize.train(out="run", resume=True).path
    assert outcome(run) == outcome(train(out="whole", **settings, **DROPOUT))


def test_a_checkpoint_by_time_holds_no_pickle_and_replaces_the_last(train):
    crashed(train, 6, save_minutes=1e-9)
    assert sorted(str(path) for path in Path("run/checkpoints").rglob("*.*")) == [
        f"run/checkpoints/step-00000005/{name}"
        for name in (
            *("best.safetensors", "exp_avg.safetensors", "exp_avg_sq.safetensors"),
            *("state.json", "weights.safetensors"),
        )
    ]


def test_the_best_model_and_the_patience_are_those_of_the_checkpoint(train, early_best):
    settings = early_best | {"patience": 3, "epochs": 4}
    whole = train(out="whole", **settings)
    last = steps(whole, "step")[-1]
    crashed(train, last, save_every=last - 2, **settings)
    Path("run/model/model.safetensors").unlink()
    Path("run/model/model.safetensors").write_text("a later best, from steps that were lost")
    assert outcome(train(resume=True, **settings)) == outcome(whole)
    assert last < 16


def test_another_max_tokens_and_moved_data_change_only_rounding(train, data):
    crashed(train, 6, save_every=2, dropout=0)
    moved = shutil.copytree(data, "moved")
    run, whole = train(resume=True, max_tokens=1, data=moved), train(out="whole", dropout=0)
    assert (weights(run) - weights(whole)).norm() < 1e-5 * weights(whole).norm()


def test_changed_settings_and_data_are_refused_together_and_nothing_is_touched(train, data):
    crashed(train, 6, save_every=2)
    before = {path: path.read_bytes() for path in Path("run").rglob("*.*")}
    other = write_pairs(Path("v.jsonl"), [("a", "b")] * 3)
    with pytest.raises(UserError) as refusal:
        train(resume=True, lr=0.5, dropout=0.3, val_data=other, max_train_samples=5)
    assert str(refusal.value).splitlines()[1:-1] == [
        "  --max-train-samples was not set, and is now 5",
        "  --lr was 0.001, and is now 0.5",
        "  --dropout was not set, and is now 0.3",
        "  the train data had 13 pairs, and has 5",
        "  the val data has other texts, or another order",
    ]
    assert {path: path.read_bytes() for path in Path("run").rglob("*.*")} == before


def test_one_line_starts_a_run_and_leaves_a_finished_one_alone(cli, tiny, data):
    line = ("train", "--data", data, "--model", tiny["t5"], *flags(QUICK), "--resume")
    status, out, _ = cli(*line)
    record = Path("runs/latest/run.json").read_bytes()
    assert cli(*line)[:2] == cli("train", "--resume")[:2] == (status, out) == (0, out)
    assert Path("runs/latest/run.json").read_bytes() == record
    assert "--seed was 42" in cli(*line, "--seed", 1)[2]
    assert "only one" in cli(*line, "--overwrite")[2]


@pytest.mark.parametrize(
    ("number", "status", "step"),
    [(signal.SIGINT, 130, 3), (signal.SIGTERM, 143, 4), (signal.SIGINT, 130, 8)],
)
def test_a_signal_saves_and_prints_the_command_that_resumes(
    cli, train, tiny, data, number, status, step
):
    before = signal.getsignal(number)
    line = flags(QUICK | DROPOUT | {"data": data, "model": tiny["bart"], "out": "run"})
    with at_step(step, lambda: os.kill(os.getpid(), number)):
        found, _, err = cli("train", *line)
    assert (found, f"Saved after step {step}" in err) == (status, True)
    assert signal.getsignal(number) == before
    assert cli(*err.splitlines()[-1].split("-m summarize")[1].split())[0] == 0
    assert outcome(Path("run")) == outcome(train(out="whole", **DROPOUT))


@pytest.mark.parametrize(("call", "state"), [(1, "training"), (3, "evaluating")])
def test_a_signal_does_not_wait_for_decoding_to_end(train, monkeypatch, capsys, call, state):
    whole, search, calls = train(out="whole", **DROPOUT), TorchEngine._search, []

    def signalled(self, sources):
        calls.append("began")
        if calls.count("began") == call:
            signal.raise_signal(signal.SIGTERM)
        calls.append("went on")
        return search(self, sources)

    monkeypatch.setattr(TorchEngine, "_search", signalled)
    with pytest.raises(KeyboardInterrupt):
        train(**DROPOUT)
    assert (calls[-1], read_json(Path("run/run.json"))["state"]) == ("began", state)
    assert outcome(train(resume=True)) == outcome(whole)
    assert "Resuming" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["resume", "overwrite"])
def test_a_second_run_in_the_same_folder_is_refused(train, flag):
    def second():
        with pytest.raises(UserError, match="Another run is using"):
            train(**{flag: True})
        crash()

    with at_step(2, second), pytest.raises(Crash):
        train()
    assert steps(train(**{flag: True}), "step") == list(range(1, 9))


def test_a_damaged_or_newer_checkpoint_is_refused(train):
    crashed(train, 4, save_every=2)
    (saved,) = Path("run/checkpoints").iterdir()
    os.truncate(saved / "exp_avg.safetensors", 5000)
    with pytest.raises(UserError, match=r"exp_avg\.safetensors is missing or damaged"):
        train(resume=True)
    (saved / "state.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="Upgrade summarize"):
        train(resume=True)


@pytest.mark.parametrize("name", ["with-checkpoint", "without-checkpoint"])
def test_a_version_1_run_opens_and_resumes(cli, name):
    shutil.copytree(ROOT / "tests/stored/version-1", ".", dirs_exist_ok=True)
    assert cli("predict", "--model", name, "--text", "word1")[0] == 0
    assert cli("evaluate", "--model", name)[0] == 0
    status, _, err = cli("train", "--resume", "--out", name)
    assert (status, "Resuming after step 6" in err) == (0, name == "with-checkpoint")
    finished = Path("finished")
    assert steps(Path(name), "loss") == pytest.approx(steps(finished, "loss"), rel=1e-4)
    assert torch.allclose(weights(Path(name)), weights(finished), atol=1e-4)
    assert "finished already" in cli("train", "--resume", "--out", finished)[2]
