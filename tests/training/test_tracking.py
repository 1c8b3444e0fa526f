import pytest
from accelerate.tracking import TensorBoardTracker
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from summarize import UserError
from summarize.training import tracking
from summarize.training.trainer import Trainer
from tests.support import read_jsonl, steps


def read_back(run, tag):
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    return [(event.step, pytest.approx(event.value)) for event in events.Scalars(tag)]


def test_tensorboard_gets_each_step_once_also_after_a_crash(train, monkeypatch, tmp_path):
    validate = Trainer._validate

    def crash(self, state, stop):
        if state.step == 8:
            raise KeyError
        validate(self, state, stop)

    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.setattr(Trainer, "_validate", crash)
        train(track="tensorboard", save_every=5)
    run = train(resume=True)
    for key in ("loss", "lr"):
        assert read_back(run, f"train/{key}") == list(enumerate(steps(run, key), 1))
    checks = [line for line in read_jsonl(run / "metrics.jsonl") if "loss" not in line]
    assert read_back(run, "val/rougeL") == [(line["step"], line["rougeL"]) for line in checks]
    logged = b"".join(
        path.read_bytes() for path in run.glob("tensorboard/**/*.*") if path.is_file()
    )
    assert (b"batch_size" in logged, str(tmp_path.parent).encode() in logged) == (True, False)
    train(track="tensorboard", overwrite=True, max_steps=2)
    assert len(list(run.glob("tensorboard/events.*"))) == 1


def test_a_tracker_that_fails_does_not_end_the_run(train, monkeypatch, capsys):
    monkeypatch.setattr(TensorBoardTracker, "log", lambda *_: 1 / 0)
    assert len(steps(train(track="tensorboard"), "loss")) == 8
    assert capsys.readouterr().err.count("tensorboard failed") == 1


def test_a_missing_tracker_is_named_before_training(train, monkeypatch, tmp_path):
    monkeypatch.setattr(tracking, "find_spec", lambda _: None)
    with pytest.raises(UserError, match="pip install wandb"):
        train(track="wandb")
    assert not (tmp_path / "run").exists()
