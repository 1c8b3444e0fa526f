from math import inf, nan
from pathlib import Path

import pytest

import summarize
from summarize.decoding.engine import TorchEngine
from summarize.training.state import Best
from tests.support import read_json, read_jsonl
from tests.training.test_resume import crashed


@pytest.mark.parametrize(
    ("select_by", "values", "step", "without_gain"),
    [
        ("loss", [nan, 9.0], 2, 0),
        ("loss", [nan, inf, nan, 9.0, 10.0], 4, 1),
        ("loss", [9.0, nan, inf], 1, 2),
        ("loss", [nan, nan], 2, 1),
        ("loss", [2.0, 1.0, 1.0], 3, 1),
        ("rougeL", [nan, 0.0], 2, 0),
        ("rougeL", [1.0, 2.0, nan, 1.0], 2, 2),
        ("last", [1.0, nan], 2, 1),
    ],
)
def test_any_finite_figure_beats_one_that_is_not(select_by, values, step, without_gain):
    best = Best()
    for at, value in enumerate(values, 1):
        best.offer(at, value, select_by)
    assert (best.step, best.without_gain) == (step, without_gain)


def test_a_first_loss_of_nan_is_beaten_after_resuming_and_costs_no_patience(
    train, monkeypatch, capsys
):
    with monkeypatch.context() as patch:
        patch.setattr(TorchEngine, "log_probabilities", lambda _, rows, __: [nan] * len(rows))
        crashed(train, 2, select_by="loss", validate_every=1, save_every=1, patience=1, max_steps=3)
    assert "val_loss is nan" in capsys.readouterr().err
    run = summarize.train(out="run", resume=True).path
    checks = [line for line in read_jsonl(run / "metrics.jsonl") if "val_loss" in line]
    assert [line["step"] for line in checks] == [1, 2, 3]
    best = min(checks[1:], key=lambda line: line["val_loss"])
    assert read_json(run / "run.json")["best"] == {k: best[k] for k in ("step", "val_loss")}
    assert "<svg" in Path("run/report.html").read_text()
