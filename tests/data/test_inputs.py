"""No command writes over a file that it reads."""

import shutil
import sys
from pathlib import Path

import pytest

from summarize import load_dataset
from tests.runs.test_folders import files
from tests.support import ROOT, write_workbook

PREDICT = "predict --model tiny --max-target-length 3"
AGAIN = "lost-evaluation/predictions.jsonl"


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    shutil.copytree(ROOT / "tests/stored/version-1", tmp_path, dirs_exist_ok=True)
    texts = ["lines/test.source", "lines/test.target", "lines/val.src", "lines/val.tgt"]
    for name in (*texts, "docs/a.txt", "docs/b.md", "article.txt", "summary.txt", "tiny/vocab.txt"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("word1\n")
    Path("link.txt").symlink_to("article.txt")
    Path("hard.txt").hardlink_to("article.txt")
    Path("c").mkdir()
    Path("c/scores.csv").write_text("prediction\na\nb\nc\n")
    write_workbook(Path("c/book.xlsx"), []).rename("c/val.json")
    shutil.copytree("pairs", "halves")
    Path("halves/train.jsonl").rename("halves/contrast.noperturb")
    shutil.copytree("pairs", "linked")
    Path("linked/val.jsonl").unlink()
    Path("linked/val.jsonl").symlink_to("../lost-seeds/seed-2/val/predictions.jsonl")


@pytest.mark.parametrize(
    "line",
    [
        f"{PREDICT} --data pairs --out pairs/test.jsonl",
        f"{PREDICT} --data pairs --out pairs/test.jsonl --overwrite",
        f"{PREDICT} --data pairs --out pairs/train.jsonl",
        f"{PREDICT} --data lines --out lines/test.target",
        f"{PREDICT} --data lines --out lines/val.tgt",
        f"{PREDICT} --data lines/test.source --out lines/test.target",
        f"{PREDICT} --data lines/val.src --out lines/val.tgt",
        f"{PREDICT} --data docs --out docs/b.md",
        f"{PREDICT} --document article.txt --out article.txt",
        f"{PREDICT} --data article.txt --out link.txt",
        f"{PREDICT} --data link.txt --out hard.txt",
        f"{PREDICT} --out article.txt",
        f"{PREDICT} --text a --out tiny/vocab.txt",
        "predict --model export --text a --out export/model.bin",
        f"evaluate --model tiny --data {AGAIN} --out lost-evaluation --overwrite",
        "compare finished c/scores.csv --out c --overwrite",
        "prepare pairs/train.jsonl --out pairs --overwrite",
        "prepare meqsum --from c/val.json --out c --overwrite",
        "negatives --data pairs/train.jsonl --val-data pairs/val.jsonl --out pairs --overwrite",
        "negatives --data halves --out halves --overwrite",
        "train --model tiny --data linked --out lost-seeds/seed-2 --overwrite",
        "train --model tiny --data linked --out lost-seeds --seeds 1 --overwrite",
    ],
)
def test_an_out_that_is_read_is_refused(cli, monkeypatch, line):
    before = files()
    with Path("article.txt").open() as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        status, _, err = cli(*line.split())
    assert (status, "would replace the input" in err) == (2, True), err
    assert {path: data for path, data in files().items() if path.name != ".lock"} == before


def test_a_runs_training_data_is_not_replaced_by_its_evaluation(cli):
    config = Path("finished/config.toml")
    config.write_text(config.read_text().replace('data = "pairs"', f'data = "{AGAIN}"'))
    line = "evaluate --model finished --data pairs --out lost-evaluation --overwrite"
    assert f"would replace the input, {AGAIN}" in cli(*line.split())[2]


def test_a_file_beside_the_input_is_replaced_and_negatives_are_written_beside_theirs(cli):
    assert cli(*f"{PREDICT} --data article.txt --out summary.txt --overwrite".split())[0] == 0
    assert Path("summary.txt").read_text() != "word1\n"
    assert cli(*f"{PREDICT} --data docs/a.txt --out docs/b.md --overwrite".split())[0] == 0
    before = load_dataset("pairs")
    assert cli("negatives", "--data", "pairs", "--out", "pairs")[0] == 0
    assert list(map(sorted, load_dataset("pairs"))) == list(map(sorted, before))
