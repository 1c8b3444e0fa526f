import csv
import json
import shutil
import signal
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w

import summarize
from summarize.batching.loaders import rule_pairs
from summarize.config.schema import Config
from summarize.data.corpus.splits import Corpus
from summarize.runtime.errors import UserError
from summarize.workflows import sweep as workflow
from summarize.workflows.sweep import Grid
from tests.runs.test_base_model import retrain
from tests.support import (
    QUICK,
    WORKER,
    finish,
    read_json,
    read_jsonl,
    start,
    write_data,
    write_pairs,
)

AXES = {"lr": [1e-5, 1e-2], "no_repeat_ngram_size": [0, 1]}


def worker(file, out):
    job = ["sweep", "--config", str(file), "--folds", "3", "--out", str(out)]
    return start([sys.executable, WORKER, ".", json.dumps([job])], {"START_WARM": "1"})


@pytest.fixture
def file(tiny):
    data = write_data(Path("data"), 14, 4, 0)
    (data / "test.json").write_text("a test split that cannot be read {")
    fixed = QUICK | {"model": str(tiny["t5"]), "data": "data", "validate_every": 99}
    (path := Path("sweep.toml")).write_text(tomli_w.dumps(fixed | AXES))
    return path


def test_a_sweep_ranks_its_trials_alike_alone_and_with_workers_that_are_killed(cli, file):
    status, out, err = cli("sweep", "--config", file, "--folds", 3, "--out", "one")
    assert (status, "4 trial(s) of 2 trained model(s)" in err, "for one worker" in err) == (0, 1, 1)
    rows = list(csv.DictReader(Path("one/sweep.csv").read_text("utf-8-sig").splitlines()))
    assert [row["lr"] for row in rows] == ["0.01", "0.01", "1e-05", "1e-05"]
    assert [rows[0]["Verdict"], rows[3]["Verdict"]] == ["leads", "behind"]
    assert "The effect of no_repeat_ngram_size" in Path("one/report.html").read_text()
    for row in rows:
        number = int(row["Trial"])
        pattern = f"trial-{number}-*/val" if number % 2 else f"*/trial-{number}"
        lines = [
            r for p in Path("one/runs").glob(pattern) for r in read_jsonl(p / "predictions.jsonl")
        ]
        assert sorted(r["chq"] for r in lines) == sorted(
            p.chq for p in [*rule_pairs(14, 0), *rule_pairs(4, 1)]
        )
        assert float(row["ROUGE-L"]) == pytest.approx(np.mean([r["rougeL"] for r in lines]))
        if row["no_repeat_ngram_size"] == "1":
            assert all(len(w := r["prediction"].split()) == len(set(w)) for r in lines)
    kept = sorted(path.parent.name for path in Path("one/runs").glob("*/model"))
    assert kept == [f"trial-3-fold-{fold}-seed-42" for fold in (1, 2, 3)]
    assert (
        "keeps only its leader's"
        in cli("evaluate", "--model", "one/runs/trial-1-fold-1-seed-42", "--split", "val")[2]
    )
    best = tomllib.loads(Path("one/best.toml").read_text())
    assert {name: str(best[name]) for name in AXES} == {name: rows[0][name] for name in AXES}
    assert summarize.train(config="one/best.toml", no_test=True, max_steps=1).scores["val"]

    assert cli("sweep", "--config", file, "--folds", 3, "--out", "one")[:2] == (0, out)
    assert "differs in folds" in cli("sweep", "--config", file, "--folds", 2, "--out", "one")[2]

    killed = worker(file, "two")
    while len(list(Path("two/runs").glob("*/metrics.jsonl"))) < 2:
        assert killed.poll() is None, finish(killed)
        time.sleep(0.01)
    killed.send_signal(signal.SIGKILL)
    finish(killed)
    ended = [finish(one) for one in [worker(file, "two"), worker(file, "two")]]
    assert [status for status, _, _ in ended] == [0, 0], ended
    assert sum(err.count("\nRun: ") for _, _, err in ended) <= 5
    assert Path("two/sweep.csv").read_text() == Path("one/sweep.csv").read_text()


@pytest.mark.parametrize(
    "axis",
    ['extra_data = [[], ["mroe.csv"]]', 'source_field = ["chq", "mroe"]', "model = [{}, './mroe']"],
)
def test_a_mistyped_value_of_an_axis_is_found_before_any_run(cli, file, axis):
    settings = tomllib.loads(file.read_text())
    settings |= tomllib.loads(axis.format(repr(settings["model"])))
    file.write_text(tomli_w.dumps(settings))
    status, _, err = cli("sweep", "--config", file, "--out", "s")
    assert (status, "mroe" in err, Path("s").exists()) == (2, True, False)


@pytest.fixture
def sweep(cli, tiny, monkeypatch):
    """Runs a sweep of two one-step trials into `s`."""
    monkeypatch.setattr("summarize.evaluation.scores._RESAMPLES", 10)
    write_data(Path("data"), 4, 2, 0)
    shutil.copytree(tiny["t5"], "m")
    settings = QUICK | {"model": "m", "data": "data", "max_steps": 1, "lr": [1e-5, 1e-2]}
    Path("two.toml").write_text(tomli_w.dumps(settings))
    return lambda *more: cli("sweep", "--config", "two.toml", "--out", "s", *more)


def after_each_run(monkeypatch, action):
    def train(given, real=workflow.run_training):
        real(given)
        action()

    monkeypatch.setattr(workflow, "run_training", train)


def stop():
    raise KeyboardInterrupt


def models():
    return len(list(Path("s/runs").glob("*/model/model.safetensors")))


def test_kept_models_and_edits_outlast_the_same_command(sweep, monkeypatch):
    with monkeypatch.context() as patch:
        after_each_run(patch, stop)
        assert sweep("--keep-weights")[0] == 130
    assert (sweep()[0], models()) == (0, 2)

    best, sheet = Path("s/best.toml"), Path("s/sweep.csv")
    first = best.read_text(), sheet.read_text()
    best.write_text(edited := first[0].replace("epochs = 2", "epochs = 9"))
    sheet.write_text("mine")
    status, out, err = sweep()
    assert (status, best.read_text(), sheet.read_text()) == (0, edited, "mine")
    assert ("--epochs 2" in out, err.count("may hold your edits")) == (True, 2)
    best.unlink(), sheet.unlink()
    assert "your edits" not in sweep()[2]
    assert (best.read_text(), sheet.read_text()) == first

    # Earlier releases recorded only the plan.
    record = {"format_version": 1, "plan": read_json(Path("s/sweep.json"))["plan"]}
    Path("s/sweep.json").write_text(json.dumps(record))
    best.write_text(edited)
    assert (sweep()[0], models(), best.read_text()) == (0, 2, edited)

    shutil.rmtree("s/runs")
    assert "differs in seed" in sweep("--seed", 1)[2]


def test_old_trials_are_never_mixed_with_new(sweep, monkeypatch):
    file = Path("data/contrast.noperturb")
    pairs = file.read_text()
    with monkeypatch.context() as patch:
        after_each_run(patch, lambda: write_pairs(file, rule_pairs(4, 9)))
        assert "training pairs have changed during the sweep" in sweep()[2]
    status, _, err = sweep()
    assert (status, "training pairs have changed since s/runs/trial-1" in err) == (2, True)
    assert models() == 1
    file.write_text(pairs)
    assert (sweep()[0], models()) == (0, 1)
    retrain(Path("m"))
    assert "model's files have changed" in sweep()[2]


def test_a_sweep_json_is_replaced_only_if_its_sweep_failed_before_any_run(sweep, monkeypatch):
    Path("s").mkdir()
    (record := Path("s/sweep.json")).write_text('{"method": "bayes"}')
    assert (sweep()[0], record.read_text()) == (2, '{"method": "bayes"}')
    record.unlink()
    assert "fp16" in sweep("--precision", "fp16")[2]
    assert read_json(record)["plan"]["precision"] == "fp16"

    def starting(_):
        assert "differs in seed" in sweep("--seed", 1)[2]
        stop()

    monkeypatch.setattr(workflow, "run_training", starting)
    assert sweep()[0] == 130
    assert "precision" not in read_json(record)["plan"]


def test_lists_are_axes_unless_a_setting_takes_a_list():
    given = {"data": "sample", "seed": [1, 2], "metrics": ["rouge", "chrf"], "extra_share": 0.5}
    given |= {"beams": [1, 4], "length_penalty": [1, 2], "extra_data": [[], ["a", "b"]]}
    grid = Grid.of(given)
    assert (list(grid.axes), grid.seeds) == (["beams", "length_penalty", "extra_data"], [1, 2])
    assert (len(grid.trials), len(grid.models)) == (6, 2)
    assert "extra_share" not in grid.settings(grid.trials[0])
    assert grid.settings(grid.trials[1])["extra_data"] == ["a", "b"]
    assert Grid.of({"seed": [1, 2], "seeds": [3]}).seeds == [3]
    assert Grid.of({"rerank": [False, True]}).models[0][0].values == {"rerank": True}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"lr": [1e-3, -1]}, "--lr should be greater than 0"),
        ({"lr": []}, "needs some values"),
        ({"lr": [0.001, 1e-3]}, "each only once"),
        ({"data": ["a", "b"]}, "cannot be an axis"),
        ({"learning_rate": [1, 2]}, "lr"),
        ({"train_on_val": True}, "does not take --train-on-val"),
        ({"epochs": [*range(1, 200)], "beams": [*range(1, 200)]}, "past the limit"),
    ],
)
def test_a_bad_grid_is_refused(given, cause):
    with pytest.raises(UserError, match=cause):
        Grid.of(given)


def test_folds_keep_groups_together_and_leave_a_lone_files_test_pairs_out():
    rows = [{"chq": f"source {n}", "faq": "a", "patient": n // 4} for n in range(160)]
    Path("all.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def patients(**more):
        splits = Corpus(Config(data="all.jsonl", split_by="patient", **more)).load()
        return {
            name: {int(p.chq.split()[1]) // 4 for p in pairs}
            for name, pairs in splits.named.items()
        }

    usual, folds = patients(), [patients(folds=3, fold=fold) for fold in (1, 2, 3)]
    assert sorted(p for fold in folds for p in fold["val"]) == sorted(usual["train"] | usual["val"])
    for fold in folds:
        assert fold["test"] == usual["test"]
        assert fold["train"] == (usual["train"] | usual["val"]) - fold["val"]
    with pytest.raises(UserError, match="from 1 to K"):
        patients(folds=3, fold=4)
