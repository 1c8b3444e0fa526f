"""No --out puts other results where a run or an evaluation would show them as its own."""

import shutil
from pathlib import Path

import pytest

from tests.support import QUICK, ROOT, flags, read_json

TRAIN = " ".join(["train --data pairs --model tiny", *flags(QUICK | {"prefix": "a"})])


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def stored(tmp_path):
    shutil.copytree(ROOT / "tests/stored/version-1", tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize(
    "line",
    [
        "evaluate --model tiny --data pairs --overwrite --out finished/test",
        "evaluate --model methods-finished --overwrite --out finished/val",
        "evaluate --model methods-finished --overwrite --out link",
        "evaluate --model methods-finished --overwrite --out finished/model/../test",
        "evaluate --model finished --overwrite --out finished/model",
        "evaluate --model finished --overwrite --out lost-seeds/seed-1/test",
        "evaluate --model with-checkpoint --out with-checkpoint/test",
        "report methods-finished --overwrite --out finished/test",
        "report finished --overwrite --out finished/val",
        "compare finished methods-finished --out with-checkpoint/test",
        "predict --model tiny --text a --out finished/test/predictions.jsonl",
        "predict --model tiny --text a --out finished/metrics.jsonl",
        "predict --model tiny --text a --out finished/model/README.md",
        "export --model finished --out with-checkpoint/test",
        "prepare pairs/train.jsonl --out finished/test",
        "negatives --data pairs --out with-checkpoint/checkpoints",
        f"{TRAIN} --out with-checkpoint/test",
        f"{TRAIN} --seeds 1 2 --out finished/model",
    ],
)
def test_a_runs_own_files_take_nothing_else(cli, line):
    Path("link").symlink_to("finished/test")
    before = files()
    status, _, err = cli(*line.split())
    assert (status, "belongs to the run" in err) == (2, True), err
    assert files() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate --model finished --split val --overwrite --out finished/test", "own test pairs"),
        ("evaluate --model finished --data lost-pairs --overwrite --out finished/test", "own test"),
        ("report finished --overwrite --out lost-evaluation", "is an evaluation"),
        ("predict --model tiny --text a --out lost-evaluation/predictions.jsonl", "the evaluation"),
    ],
)
def test_an_evaluation_keeps_to_its_own_pairs_and_report(cli, line, message):
    before = files()
    status, _, err = cli(*line.split())
    assert (status, message in err) == (2, True), err
    assert files() == before


@pytest.mark.parametrize(
    ("line", "name", "message"),
    [
        (TRAIN, "run.json", "not ours"),
        (f"{TRAIN} --seeds 1", "seed-1/run.json", "not ours"),
        (f"{TRAIN} --seeds 1", "seeds.json", "seeds.json would be lost"),
        (f"{TRAIN} --seeds 1", "seeds.md", "seeds.md would be lost"),
        (TRAIN, "sweep.json", "is a sweep"),
        ("evaluate --model finished", "sweep.json", "is a sweep"),
        ("evaluate --model finished", "comparison.json", "is a comparison"),
        ("compare finished methods-finished", "sweep.json", "is a sweep"),
        ("report finished", "comparison.json", "is a comparison"),
        ("average lost-seeds", "config.json", "not an averaged model"),
    ],
)
def test_overwrite_replaces_only_what_the_same_command_wrote(cli, line, name, message):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text('{"mine": 1}')
    before = files()
    status, _, err = cli(*line.split(), "--out", "out", "--overwrite")
    assert (status, message in err) == (2, True), err
    assert files() == before


@pytest.mark.parametrize(
    "line",
    [
        "evaluate --model finished --overwrite --out finished/test",
        "evaluate --model finished/model --data pairs/test.jsonl --overwrite --out finished/test",
        "evaluate --model copy --data pairs --split val --overwrite --out finished/val",
        "evaluate --model methods-finished --out finished/other",
        "evaluate --model tiny --data pairs --out test",
        "report finished --overwrite --out finished/test",
        "predict --model tiny --text a --out finished/test/mine.jsonl",
    ],
)
def test_a_runs_own_results_and_other_places_in_its_folder_are_allowed(cli, line):
    shutil.copytree("finished/model", "copy")
    Path("run.json").write_text("Another tool's file.")
    before = files()
    status, _, err = cli(*line.split())
    assert status == 0, err
    assert files() != before


def test_a_run_that_skipped_its_test_split_can_be_given_its_scores(cli, train):
    run = train(no_test=True, max_steps=1)
    assert cli("evaluate", "--model", run, "--out", run / "test")[0] == 0
    assert read_json(run / "test/scores.json")["count"] == 7
