"""A score that is known to be leaked says so wherever it goes, and no other does."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from summarize.batching.loaders import rule_pairs
from summarize.evaluation.comparison import pooled
from summarize.reporting import charts, tables
from summarize.reporting.sweep import SweepResult
from summarize.runs.evaluation import REPORT_FILES, EvaluationFolder
from summarize.runs.run import Run
from summarize.runtime.files import write_json
from tests.reporting.made import evaluation, sheet
from tests.support import ROOT, read_json, write_data, write_pairs

ROWS = [{"chq": f"s{n}", "faq": "a b c", "prediction": "a b", "ward": n % 2} for n in range(8)]
LEAK = "3 of 8 test sources are training sources."
WARNING = f"{LEAK[:-1]}: scores are inflated. Compare private.csv, line 2 with t.csv, line 9."


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    monkeypatch.setattr(charts, "_svg", lambda *_, **__: "<svg></svg>")


def silent(folder, sentence):
    """The report's files that lack the sentence."""
    files = (file for name in REPORT_FILES if (file := Path(folder, name)).exists())
    return [file.name for file in files if sentence not in file.read_text(encoding="utf-8")]


def test_an_evaluation_of_pairs_that_were_seen_says_so_in_every_file(cli, trained):
    write_pairs(Path("seen.jsonl"), [*rule_pairs(2, 0), *rule_pairs(1, 1), ("drug1", "drug1")])
    flags = ("--data", "seen.jsonl", "--cut-references", 2, "--out", "e")
    out = cli("evaluate", "--model", trained, *flags)[1]
    said = [
        "2 of 4 evaluated sources are training sources.",
        "1 of 4 evaluated sources are validation sources.",
    ]
    assert read_json(Path("e/scores.json"))["leaked"] == said
    assert f"Leaked (Model, Model, references cut to 2 tokens): {said[0]}" in out
    assert silent("e", said[0]) == []
    assert [bool(row["Leaked"]) for row in sheet("e/scores.csv")] == [True, True, False, False]
    assert Path("e/report.tex").read_text().count(said[0]) == 4  # In each table's caption.

    cli("evaluate", "--model", trained / "model", *flags, "--overwrite")
    assert "of an earlier run" in read_json(Path("e/scores.json"))["leaked"][0]


def test_a_held_out_score_has_no_word_of_it(trained):
    files = [trained / "report.html", trained / "model/README.md", *(trained / "test").iterdir()]
    assert [file.name for file in files if "leaked" in file.read_text().lower()] == []


def test_a_leak_is_on_the_card_and_outlives_the_training_data(cli, train):
    run = train(data=write_data(Path("d"), 8, 3, 0), train_on_val=True, no_test=True, max_steps=1)
    said = "The model was trained on these pairs."
    assert read_json(run / "val/scores.json")["leaked"] == [said]
    card = ModelCard.load(run / "model/README.md")
    assert (card.data.eval_results, card.text.count(said)) == (None, 1)
    shutil.rmtree("d")
    cli("evaluate", "--model", run, "--data", run / "val/predictions.jsonl", "--out", "e")
    assert read_json(Path("e/scores.json"))["leaked"] == [said]


def test_a_split_of_the_runs_own_file_is_its_held_out_pairs(cli, train):
    run = train(data=write_pairs(Path("all.jsonl"), rule_pairs(40, 0)), max_steps=1)
    cli("evaluate", "--model", run, "--data", "all.jsonl", "--split", "test", "--out", "e")
    assert read_json(Path("e/scores.json")) == read_json(run / "test/scores.json")


def test_a_file_that_names_its_rows_splits_is_evaluated_on_one(cli, trained):
    splits = ["train", "train", "dev", "test", "test", "test"]
    pairs = [*rule_pairs(2, 0), *rule_pairs(4, 9)]
    lines = (f"{p.chq},{p.faq},{split}\n" for p, split in zip(pairs, splits, strict=True))
    Path("all.csv").write_text("chq,faq,split\n" + "".join(lines))
    cli("evaluate", "--model", trained, "--data", "all.csv", "--out", "e")
    scores = read_json(Path("e/scores.json"))
    assert (scores["count"], "leaked" in scores) == (3, False)


def test_a_stored_run_with_only_the_wording_says_so_and_its_card_keeps_its_text(cli):
    run = Run(shutil.copytree(ROOT / "tests/stored/version-1/finished", Path("r")))
    near = WARNING.replace("3 of 8", "1,003 of 2,000").replace("are tr", "are near copies of tr")
    warnings = [WARNING, near.replace("are inflated", "may be inflated")]
    details = run.path / "test/evaluation.json"
    write_json(details, read_json(details) | {"warnings": warnings})
    run.model_card.write_text("Mine.")
    said = [LEAK, "1,003 of 2,000 test sources are near copies of training sources."]
    assert (run.scores["test"]["leaked"], "leaked" in run.scores["val"]) == (said, False)
    assert [cli("report", "r")[0] for _ in range(2)] == [0, 0]
    assert silent("r/test", LEAK) == silent("r", LEAK) == []
    card = run.model_card.read_text()
    assert (card[:5], card.count(LEAK), "private.csv" in card) == ("Mine.", 1, False)


@pytest.mark.parametrize("leaked", ["b", "b/predictions.jsonl"])
def test_a_comparison_names_the_leaked_system(cli, leaked):
    evaluation("a", ROWS, report=False), evaluation("b", ROWS, [WARNING], report=False)
    out = cli("compare", "a", leaked, "--metrics", "chrf", "--out", "c")[1]
    assert out.count(f"Leaked ({leaked}): {LEAK}") == 1 and "rests on leaked scores" in out
    assert silent("c", LEAK) == []
    assert [row["Leaked"] for row in sheet("c/scores.csv")] == ["", LEAK]
    assert [row["Leaked"] for row in sheet("c/differences.csv")] == [LEAK]
    found = json.loads(cli("compare", leaked, "a", "--json")[1])
    assert [system.get("leaked") for system in found["systems"]] == [[LEAK], None]
    assert found["differences"][0]["leaked"] == ["The first system's score is leaked."]


def test_a_sweep_names_the_leaked_trials():
    leaked = EvaluationFolder(evaluation("b", ROWS, [WARNING], report=False)).score_table
    clean = replace(leaked, leaks=())
    scores = {1: [pooled([clean, clean])], 2: [pooled([clean, leaked])]}
    result = SweepResult({1: {"lr": 0.1}, 2: {"lr": 0.2}}, scores, leaked.columns[2], 2)
    assert tables.plain(result.table).endswith(f"Leaked (Trial 2): {LEAK}")
    assert result.html({}).count(LEAK) == 2
    tables.write_csv(result.table, Path("sweep.csv"))
    assert [row["Leaked"] for row in sheet("sweep.csv")] == ["", LEAK]
