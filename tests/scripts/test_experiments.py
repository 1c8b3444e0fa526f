import sys
from itertools import chain
from pathlib import Path
from statistics import fmean

import pytest
import tomli_w

from scripts.experiments import figures
from scripts.experiments.__main__ import main
from scripts.experiments.measure import shuffled
from scripts.trials.__main__ import main as trials
from summarize import load_dataset
from tests.support import QUICK, ROOT, read_json, read_jsonl


def test_the_experiments_keep_their_figures_and_are_not_run_twice(tiny, data, monkeypatch, capsys):
    Path("c.toml").write_text(tomli_w.dumps(QUICK))
    line = ["--data", data, "--model", tiny["t5"], "--config", "c.toml", "--figures", "f.jsonl"]
    monkeypatch.setattr(sys, "argv", ["experiments", "smoothing", "8-beams", *map(str, line)])
    main()
    tables = capsys.readouterr().out
    score = read_json(Path("runs/experiments/smoothing/test/scores.json"))["rougeL"]["f1"]
    assert f"| {score:.2f}" in next(row for row in tables.splitlines() if "smoothing" in row)
    assert [part.count("--beams 8") for part in tables.split("validation split")] == [0, 1]
    Path("runs").rename("gone")
    main()
    assert (capsys.readouterr().out, Path("runs").exists()) == (tables, False)


def test_seeds_are_averaged_and_scored_on_other_data(tiny, data, monkeypatch, capsys):
    Path("c.toml").write_text(tomli_w.dumps(QUICK | {"lr": 1e-2, "epochs": 6}))
    Path("m.csv").write_text("CHQ,NLM Question,Summary\nword1,drug1 word2,about drug1\n")
    line = ["--data", data, "--model", tiny["t5"], "--config", "c.toml", "--figures", "f.jsonl"]
    monkeypatch.setattr(sys, "argv", ["experiments", "best", "--mediqa", "m.csv", *map(str, line)])
    main()
    spread = read_json(Path("runs/experiments/best/seeds.json"))["scores"]["test"]["rougeL"]
    assert spread["sd"] > 0
    assert f"| {spread['f1']:.2f} ± {spread['sd']:.2f}" in capsys.readouterr().out
    found = figures.read(Path("f.jsonl"))["best"]
    assert fmean(found["test"]["rougeL_by_pair"]) == pytest.approx(spread["f1"], abs=0.01)
    assert len(found["mediqa"]["rougeL_by_seed"]) == 3
    (row,) = read_jsonl(Path("runs/experiments/best/seed-3/mediqa/predictions.jsonl"))
    assert row["chq"] == "drug1 word2"


def test_a_random_split_deals_the_same_pairs_into_the_same_sizes(data):
    own, dealt = load_dataset(data), shuffled(str(data))
    assert [len(dealt[name]) for name in ("data", "val_data", "test_data")] == [13, 3, 7]
    assert sorted(chain(*dealt.values())) == sorted(chain(*own))
    assert set(dealt["test_data"]) != set(own[2])
    assert dealt == shuffled(str(data))


def test_the_manuals_tables_are_those_of_the_kept_figures(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["script"])
    main()
    trials()
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    manual = (ROOT / "docs/results.md").read_text(encoding="utf-8").splitlines()
    assert rows
    assert [row for row in rows if row not in manual] == []


def test_a_difference_is_paired():
    def system(scores):
        return {"data_sha256": "", "rougeL": sum(scores) / len(scores), "rougeL_by_pair": scores}

    assert figures.difference(system([2, 52, 92]), system([0, 50, 90])) == "+2.00 (+2.0 to +2.0)"
