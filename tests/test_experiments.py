import sys
from pathlib import Path

import tomli_w

from scripts.experiments import figures
from scripts.experiments.__main__ import main
from tests.support import QUICK, read_json


def test_the_experiments_keep_their_figures_and_are_not_run_twice(tiny, data, monkeypatch, capsys):
    Path("c.toml").write_text(tomli_w.dumps(QUICK))
    line = ["--data", data, "--model", tiny["t5"], "--config", "c.toml", "--figures", "f.jsonl"]
    monkeypatch.setattr(sys, "argv", ["experiments", "smoothing", "8-beams", *map(str, line)])
    main()
    tables = capsys.readouterr().out
    score = read_json(Path("runs/experiments/smoothing/test/scores.json"))["rougeL"]["f1"]
    assert f"| {score:.2f}" in next(row for row in tables.splitlines() if "smoothing" in row)
    assert [part.count("--beams 8") for part in tables.split("\nval\n")] == [0, 1]
    Path("runs").rename("gone")
    main()
    assert (capsys.readouterr().out, Path("runs").exists()) == (tables, False)


def test_a_difference_is_paired():
    def system(scores):
        return {"data_sha256": "", "rougeL": sum(scores) / len(scores), "rougeL_by_pair": scores}

    assert figures.difference(system([2, 52, 92]), system([0, 50, 90])) == "+2.00 (+2.0 to +2.0)"
