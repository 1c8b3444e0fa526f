import json
from pathlib import Path

import numpy as np
import pytest

from summarize.evaluation import metrics
from summarize.evaluation.metrics.base import Column, Metric, PairScores
from tests.support import read_json, read_jsonl


class Brevity(Metric):
    name = "Brevity"
    columns = (Column("brevity", "Brief"),)

    def score(self, predictions, references):
        return PairScores(np.array([[100 / (1 + len(text))] for text in predictions]), "brevity:1")


@pytest.fixture
def with_brevity(trained, monkeypatch):
    monkeypatch.setattr(metrics, "METRICS", [*metrics.METRICS, Brevity()])


def test_a_new_metric_reaches_selection_files_tables_seeds_and_compare(cli, train, with_brevity):
    seeds = train(select_by="brevity", seeds=[1, 2], lr=1e-2)
    run = seeds / "seed-1"
    checks = [line["brevity"] for line in read_jsonl(run / "metrics.jsonl") if "loss" not in line]
    assert read_json(run / "run.json")["best"]["brevity"] == max(checks)
    rows, scores = read_jsonl(run / "test/predictions.jsonl"), read_json(run / "test/scores.json")
    expected = [100 / (1 + len(row["prediction"])) for row in rows]
    assert [row["brevity"] for row in rows] == expected
    assert scores["brevity"]["score"] == pytest.approx(np.mean(expected))
    assert "|brevity:1|" in scores["signature"]
    for name in ("report.html", "test/by-length.csv", "model/README.md", "../seeds.md"):
        assert "Brief" in (run / name).read_text(), name
    found = json.loads(cli("compare", seeds, "--json", "--out", "c")[1])
    assert 0 < found["differences"][0]["brevity"]["p"] <= 1
    assert "Brief" in Path("c/differences.csv").read_text()


def test_scores_saved_before_a_metric_was_added_still_open(cli, trained, with_brevity):
    assert cli("report", trained, "--out", "r")[0] == 0
    assert "Brief" not in Path("r/report.html").read_text()
    assert cli("compare", trained, trained / "test")[0] == 0
