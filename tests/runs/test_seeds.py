from pathlib import Path

import numpy as np
import pytest

import summarize
from summarize import UserError
from tests.support import QUICK, flags, outcome, read_json
from tests.training.test_resume import crashed


def test_each_seed_is_an_ordinary_run_and_the_summary_has_their_mean_and_spread(
    cli, train, tiny, data
):
    line = ("train", "--model", tiny["t5"], "--data", data, *flags(QUICK), "--seeds", 3, 1, 2)
    status, out, _ = cli(*line)
    folder = Path("runs/latest")
    assert outcome(folder / "seed-1") == outcome(train("t5", seed=1))
    each = [read_json(folder / f"seed-{s}/test/scores.json")["rouge1"]["f1"] for s in (3, 1, 2)]
    assert len(set(each)) > 1
    assert read_json(folder / "seeds.json")["scores"]["test"]["rouge1"] == {
        "f1": pytest.approx(np.mean(each)),
        "sd": pytest.approx(np.std(each, ddof=1)),
        "by_seed": each,
    }
    assert (status, f"{np.mean(each):.2f}" in out, "Standard deviation" in out) == (0, True, True)
    assert cli(*line, "--resume")[:2] == (0, out)
    assert "already holds seed-3" in cli(*line, "--out", folder)[2]
    assert "seed-1" in cli("predict", "--model", folder, "--text", "a")[2]


def test_resuming_finishes_one_seed_and_starts_the_rest_alike(train):
    crashed(train, 6, seeds=[1, 2], save_every=2)
    with pytest.raises(UserError, match="--seeds"):
        train(resume=True)
    run = summarize.train(out="run", seeds=[1, 2], resume=True)
    assert outcome(run.path / "seed-2") == outcome(train(out="alone", seed=2))
    assert len(run.scores["val"]["rougeL"]["by_seed"]) == 2
