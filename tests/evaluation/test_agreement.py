"""The scripts behind the tables of agreement in docs/faithfulness.md and docs/results.md."""

import json
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from scripts import checker_accuracy
from summarize.evaluation.metrics.faithfulness import Signs
from tests.support import ROOT


@pytest.mark.skipif("PUBLISHED" not in os.environ, reason="PUBLISHED names no folder of real data")
def test_the_documented_rows_that_need_no_model_are_what_the_script_prints(monkeypatch, capsys):
    folder = Path(os.environ["PUBLISHED"], "mts-judgements")
    monkeypatch.setattr(sys, "argv", ["script", str(folder), "--metrics", "chrf"])
    runpy.run_path(str(ROOT / "scripts" / "metric_agreement.py"), run_name="__main__")
    rows = [list(map(str.strip, row.split("|"))) for row in capsys.readouterr().out.splitlines()]
    manual = (ROOT / "docs" / "faithfulness.md").read_text(encoding="utf-8")
    documented = [row[1] for row in rows if f"| {row[1]} | {row[2]} | {row[5]} |" in manual]
    assert documented == ["chrF", "No model: shortness"]


@pytest.mark.parametrize(("sign", "concordance"), [(1, "100 (100 to 100)"), (-1, "0 (0 to 0)")])
def test_confidence_that_follows_the_score_or_opposes_it(
    sign, concordance, tmp_path, monkeypatch, capsys
):
    words = ["one", "two", "three", "four"]
    rows = [
        {
            "chq": "the same source",
            "faq": " ".join(words),
            "prediction": " ".join(words[:right] + ["wrong"] * (4 - right)),
            "confidence": sign * right,
        }
        for right in [1, 2, 3, 4] * 10
    ]
    file = tmp_path / "scored.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    monkeypatch.setattr(sys, "argv", ["script", str(file)])
    runpy.run_path(str(ROOT / "scripts" / "confidence_agreement.py"), run_name="__main__")
    *_, by_confidence, by_shortness = (
        [cell.strip() for cell in line.split("|")[2:-1]]
        for line in capsys.readouterr().out.splitlines()
    )
    assert by_confidence == [concordance, *["100.0", "75.0", "50.0", "25.0"][::sign]]
    assert by_shortness[0] == "50 (50 to 50)"


def test_the_fit_finds_the_sentences_weights_from_judgements_of_whole_summaries():
    draw, weights = np.random.RandomState(0), np.array([2.0, 0.5, -1.0, -1.5])
    signs = np.concatenate([np.ones((4000, 3, 1)), draw.normal(size=(4000, 3, 3))], axis=2)
    supported = (draw.logistic(size=(4000, 3)) < signs @ weights).all(axis=1)

    class Known:
        def signs(self, pairs, report):
            return [(None, [Signs(*one) for one in each]) for each in signs]

    rows = [checker_accuracy.Judged("", "", one) for one in supported]
    assert checker_accuracy.fit(Known(), rows) == pytest.approx(weights, abs=0.15)
