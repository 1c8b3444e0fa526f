"""Choosing metrics, and a user's own, through every command that scores."""

import json
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import sacrebleu

import summarize
from summarize import UserError, score
from summarize.evaluation import metrics
from summarize.evaluation.metrics.base import Column, Metric, PairScores
from tests.support import read_json, read_jsonl


def brevity(prediction, source):
    return 100 * len(source) / (len(source) + len(prediction))


class Costly(Metric):
    """Stands for a metric with a model, which reads only the sources."""

    name = "Costly"
    columns = (Column("costly", "Costly"),)
    needs_references, needs_sources, uses_model = False, True, True

    def score(self, predictions, references, sources):
        self.calls.append(len(predictions))
        table = np.array([[brevity(*texts)] for texts in zip(predictions, sources, strict=True)])
        return PairScores(table, "costly:1", pair_details=[{"start": s[:5]} for s in sources])


@pytest.fixture
def costly_calls(monkeypatch):
    monkeypatch.setitem(metrics.METRICS, "costly", Costly)
    monkeypatch.setattr(Costly, "calls", [], raising=False)
    return Costly.calls


def validations(run):
    return [line for line in read_jsonl(run / "metrics.jsonl") if "loss" not in line]


def test_an_own_metric_reaches_selection_files_tables_seeds_and_compare(cli, train):
    asked = {"select_by": "brevity", "seeds": [1, 2], "lr": 1e-2}
    seeds = train(metrics=["chrF", brevity], **asked)
    run = seeds / "seed-1"
    best = max(line["brevity"] for line in validations(run))
    assert read_json(run / "run.json")["best"]["brevity"] == best
    rows, scores = read_jsonl(run / "test/predictions.jsonl"), read_json(run / "test/scores.json")
    expected = [brevity(row["prediction"], row["chq"]) for row in rows]
    assert [row["brevity"] for row in rows] == expected
    assert scores["brevity"]["score"] == pytest.approx(fmean(expected))
    assert "|own:brevity|" in scores["signature"]
    for name in ("report.html", "test/by-length.csv", "model/README.md", "../seeds.md"):
        assert all(word in (run / name).read_text() for word in ("ROUGE-L", "chrF", "brevity"))
    found = json.loads(cli("compare", seeds, "--json", "--out", "c")[1])
    assert 0 < found["differences"][0]["brevity"]["p"] <= 1
    assert "brevity" in Path("c/differences.csv").read_text()

    _, out, err = cli("compare", run, run / "test/predictions.jsonl", "--json")
    assert "left out: brevity" in err
    assert json.loads(out)["differences"][0]["chrf"] == {"difference": 0, "ci95": [0, 0], "p": 1}
    with pytest.raises(UserError, match="were brevity, and are now none"):
        train(metrics="chrf", resume=True, seeds=[3], lr=1e-2)


def test_a_run_is_chosen_by_corpus_bleu_and_scored_again_as_it_was(cli, train, costly_calls):
    run = train(select_by="bleu", metrics="costly", no_stem=True, cut_references=2, lr=1e-2)
    # The model and two baselines on each split: no validation, and no cut, asks for it again.
    assert costly_calls == [3] * 3 + [7] * 3
    rows = read_jsonl(run / "val/predictions.jsonl")
    assert [row["start"] for row in rows] == [row["chq"][:5] for row in rows]
    bleu = sacrebleu.corpus_bleu([r["prediction"] for r in rows], [[r["faq"] for r in rows]]).score
    assert read_json(run / "run.json")["best"]["bleu"] == pytest.approx(bleu)
    assert max(line["bleu"] for line in validations(run)) == pytest.approx(bleu)

    assert cli("evaluate", "--model", run, "--cut-references", 2, "--out", "same")[0] == 0
    assert read_json(Path("same/scores.json")) == read_json(run / "test/scores.json")
    assert cli("evaluate", "--model", run, "--stem", "--metrics", "rouge", "--out", "plain")[0] == 0
    assert read_json(Path("plain/scores.json"))["signature"] == score(["a"], ["a"])["signature"]
    assert "--metrics rouge --stem" in read_json(Path("plain/evaluation.json"))["command"]

    status, _, err = cli("compare", run, "plain")
    assert (status, "pass --no-stem or --stem" in err) == (2, True)
    _, out, err = cli("compare", run, "plain", "--no-stem", "--json")
    assert "|stem:no|" in json.loads(out)["signature"]
    assert "left out: bleu, costly" in err
    found = json.loads(cli("compare", "same", "plain", "--metrics", "costly", "chrf", "--json")[1])
    assert [list(system) for system in found["systems"]] == [["name", "chrf", "costly"]] * 2
    with pytest.raises(UserError, match="--no-stem was True, and is now False"):
        train(resume=True, no_stem=False, lr=1e-2)


def test_the_command_of_a_run_with_only_its_own_metrics_can_be_run(train):
    report = (train(metrics=brevity, max_steps=1, no_test=True) / "val/report.md").read_text()
    assert "Command, without the metrics given in Python" in report
    assert "--metrics" not in report


def same(ours, /, theirs):
    return 100 * (ours == theirs)


class Same:
    name, signature = "same", "v2"

    def score(self, predictions, references):
        return np.array([100 * (p in r) for p, r in zip(predictions, references, strict=True)])


class Called:
    name = "same"

    def __call__(self, references, prediction, scale=100):
        return scale * (prediction in references)


@pytest.mark.parametrize("own", [same, partial(same), Same, Same(), Called])
def test_an_own_metric_is_a_function_or_a_class_of_one_pair_or_of_all(own):
    found = score(["a", "b", "c", "d"], ["a", ["x", "b"], "y", "z"], metrics=own)
    assert list(found) == ["count", "signature", "empty", "same"]
    assert found["same"]["score"] == 50
    assert found["signature"].startswith("own:same-v2|" if own is Same else "own:same")


def test_an_own_metric_follows_the_references_rule_and_may_need_no_reference():
    assert score(["b"], [["x", "b"]], metrics=same, references_rule="mean")["same"]["score"] == 50
    assert score(["a"], sources=["abc"], metrics=brevity)["brevity"]["score"] == 75


def count(prediction):
    return 1


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("rouge,chrf", "no metric 'rouge,chrf'.* rouge chrf bleu"),
        ([], "no metric to score by"),
        (brevity, "brevity needs the sources"),
        ([same, Same], "Two metrics are named same"),
        (count, "cannot be named 'count'"),
        (lambda predictions, reference: 1, r"takes \(predictions, reference\)"),
        (lambda predictions: 1.0, "a list of 2 numbers"),
        (lambda prediction: float(prediction), "gave nan for pair 2"),
        (lambda prediction: prediction, "gave '1' for pair 1"),
    ],
)
def test_a_metric_that_cannot_be_used_is_explained(asked, message):
    with pytest.raises(UserError, match=message):
        score(["1", "nan"], ["a", "b"], metrics=asked)


def test_a_wrong_metric_is_refused_before_the_data_is_read():
    with pytest.raises(UserError, match="no metric 'meteor'"):
        summarize.train(data="missing.jsonl", metrics=["meteor"])
