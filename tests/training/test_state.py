from functools import partial
from math import inf, nan
from pathlib import Path

import pytest

import summarize
from summarize.decoding.torch_engine import TorchEngine
from summarize.evaluation.result import Prediction
from summarize.training import validation
from summarize.training.checkpoints import TrainState
from summarize.training.validation import Best
from tests.support import outcome, read_json, read_jsonl, steps, write_pairs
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
        best.offer(at, value, [], select_by, lambda *_: True)
    assert (best.step, best.without_gain) == (step, without_gain)


def test_the_last_model_is_kept_on_request_with_its_own_score():
    best = Best()
    kept = [best.offer(i, v, [], "last", lambda *_: True) for i, v in enumerate([5, 6, 4], 1)]
    assert (kept, best.step, best.value) == ([True, True, True], 3, 4)


def test_a_checkpoint_without_each_pairs_scores_goes_by_its_figure_until_that_is_beaten():
    saved = {"step": 1, "value": 5.0, "without_gain": 0}
    best = TrainState.of({"step": 1, "validated": 1, "best": saved, "optimizer": {}}).best
    values = enumerate([4.9, 5.1, 4.9], 2)
    kept = [best.offer(i, v, [v], "rougeL", lambda *_: False) for i, v in values]
    assert kept == [False, True, True]


@pytest.fixture
def scripted(train, monkeypatch):
    """Trains with a validation at each step, whose 40 summaries are right or wrong by a script.

    A step's script is how many of the first 20 go wrong, and how many of the last 20 come right.
    """
    right, wrong = "word1 word2 word3 word4", "word5 word6 word7 word8"
    file = write_pairs(Path("forty.jsonl"), [(f"drug1 {n}", right) for n in range(40)])

    def run(script, **settings):
        def are_right():
            lost, won = script[len(steps(Path(settings.get("out", "run")), "step")) - 1]
            return [n >= lost for n in range(20)] + [n < won for n in range(20)]

        def predictions(*_):
            return [Prediction(right if good else wrong) for good in are_right()]

        def sums(*_):
            return [-1.0 if good else -9.0 for good in are_right()]

        monkeypatch.setattr(validation, "predict", predictions)
        monkeypatch.setattr(TorchEngine, "log_probabilities", sums)
        given = {"val_data": file, "no_test": True, "validate_every": 1, "max_steps": len(script)}
        return train(**given | settings)

    return run


def kept(run):
    return [line["best"] for line in read_jsonl(run / "metrics.jsonl") if "val_loss" in line]


# Each is within noise of the one before. The last two are not within noise of the first.
DECLINE = [(0, 0), (2, 1), (4, 2), (6, 2), (9, 2), (11, 2)]


@pytest.mark.parametrize("select_by", ["rougeL", "loss", "bleu"])
def test_a_later_model_is_kept_within_noise_and_a_slow_decline_is_caught(scripted, select_by):
    run = scripted(DECLINE, select_by=select_by)
    assert kept(run) == [True, True, True, True, False, False]
    assert read_json(run / "run.json")["best"]["step"] == 4


def test_the_same_lead_counts_only_if_the_pairs_agree_on_it(scripted):
    assert kept(scripted([(0, 0), (6, 0)])) == [True, False]
    assert kept(scripted([(0, 0), (18, 12)], out="noisy")) == [True, True]


def test_noise_costs_no_patience_and_resuming_remembers_the_leader(scripted):
    script = [*DECLINE, (0, 20)]
    whole = scripted(script, patience=2, out="whole")
    assert kept(whole) == [True, True, True, True, False, False]
    crashed(partial(scripted, script), 4, patience=2, save_every=1)
    assert outcome(scripted(script, patience=2, resume=True)) == outcome(whole)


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


def test_a_figure_by_an_earlier_method_of_scoring_does_not_hold_the_lead():
    best = Best()
    best.offer(1, 90, [90], "faithfulness", lambda *_: True)
    kept = []
    for step, value in ((2, 60), (3, 50)):
        best.follow("another")
        kept.append(best.offer(step, value, [value], "faithfulness", lambda *_: True))
    assert (kept, best.step) == ([True, False], 2)
