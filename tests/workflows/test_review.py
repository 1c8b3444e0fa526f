"""The reviewer's loop: a sheet is written, a person fills in some rows, and `train` reads it."""

import csv
import io
import shutil
import tomllib
from pathlib import Path

import pytest

from summarize import UserError
from summarize.batching.loaders import rule_pairs
from summarize.config.schema import Config
from summarize.data.corpus.splits import Corpus
from summarize.evaluation.result import Prediction
from summarize.reporting import review
from tests.support import read_json, read_jsonl, steps, write_pairs, write_workbook

HEADER = ["source", "prediction", "unsupported", "corrected", "split"]


def read_sheet(path="review.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_sheet(rows, corrections, path="review.csv", encoding="utf-8", delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(row | {"corrected": corrections.get(at, "")} for at, row in enumerate(rows))
    Path(path).write_bytes(text.getvalue().encode(encoding))
    return path


def sheet_of(*summaries):
    sheet = review.ReviewSheet(Path("review.csv"))
    for source, summary, confidence in summaries:
        sheet.add([source], [Prediction(summary, confidence=confidence)])
    sheet.write()
    return read_sheet()


def test_marked_summaries_come_first_and_then_the_least_confident(monkeypatch):
    monkeypatch.setattr(review, "_MOST_ROWS", 3)
    rows = sheet_of(
        ("Take 5 mg.", "Take it.", -0.2),
        ("Take 6 mg.", "Take 60 mg.", -0.1),
        (" ", "", None),
        ("Take 7 mg.", "Take that.", -0.15),
        ("Take 8 mg.", "Take this.", -0.9),
    )
    assert list(rows[0]) == HEADER
    assert [row["prediction"] for row in rows] == ["Take 60 mg.", "Take this.", "Take it."]
    assert (rows[0]["unsupported"], rows[0]["corrected"]) == ("60 (number)", "")


@pytest.mark.parametrize("saved_as", [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t"), None])
def test_texts_stay_text_in_the_sheet_and_come_back_as_they_were(data, saved_as):
    source = '=SUM(A1) said the café\'s "sign",\nso it stalls.'
    rows = sheet_of(
        (source, "- works", -3), ("Fine as it is.", "Fine.", -2), ("Unread.", "No.", -1)
    )
    assert (rows[0]["source"], rows[0]["prediction"]) == (f"'{source}", "'- works")
    path = save_sheet(rows, {0: "'- stalls", 1: "Fine. Really."}, "b.csv", *saved_as or ())
    if saved_as is None:
        path = write_workbook(Path("b.xlsx"), [[*row.values()] for row in read_sheet(path)], HEADER)
    splits = Corpus(Config(data=data, extra_data=path)).load()
    assert list(splits.extra) == [(source, "- stalls"), ("Fine as it is.", "Fine. Really.")]
    assert list(splits.extra.rejected()) == ["- works", "Fine."]


def test_a_copied_summary_is_approved_and_a_verdict_or_a_blank_is_not(data):
    rows = sheet_of(("It stalls.", "Stalls.", -2), ("It works.", "Works.", -1))

    def read(corrections):
        return Corpus(Config(data=data, extra_data=save_sheet(rows, corrections))).load().extra

    assert (list(found := read({1: "Works."})), [*found.rejected()]) == (
        [("It works.", "Works.")],
        [""],
    )
    for verdict in (
        "OK",
        "correct.",
        "✓",
        "-",
        "Looks good to me!",
        "n/a",
        "no change needed",
        "it's fine",
    ):
        with pytest.raises(UserError, match=r"review.csv, line 3: .*a verdict"):
            read({0: "It stalls often.", 1: verdict})
    with pytest.raises(UserError, match="never taken as approved"):
        read({0: " "})


def test_corrected_validation_sources_are_learnt_and_no_longer_validated(cli, train, data):
    first = train()
    assert cli("evaluate", "--model", first, "--split", "val", "--review", "review.csv")[0] == 0
    rows, scored = read_sheet(), read_jsonl(first / "val/predictions.jsonl")
    assert {(row["source"], row["prediction"], row["split"]) for row in rows} == {
        (row["chq"], row["prediction"], "val") for row in scored
    }
    rows[1]["prediction"] = "word7"
    second = train(out="second", model=first, extra_data=save_sheet(rows, {1: "drug1 drug2"}))
    counts = {split: one["pairs"] for split, one in read_json(second / "run.json")["data"].items()}
    assert counts == {"train": 13, "extra": 1, "val": 2, "test": 7, "rejected": 1}
    assert sum(step["preference"] > 0 for step in steps(second, "losses")) == 2
    assert cli("evaluate", "--model", second, "--split", "val", "--out", "again")[0] == 0
    assert read_json(Path("again/scores.json")) == read_json(second / "val/scores.json")


def test_a_run_that_is_trained_further_on_its_data_reads_the_same_fields(train, data):
    first = train(source_template="word1 {chq}")
    other = shutil.copytree(data, "other")
    runs = [train(out=out, model=first, data=path) for out, path in (("a", data), ("b", other))]
    found = [
        tomllib.loads((run / "config.toml").read_text()).get("source_template") for run in runs
    ]
    assert found == ["word1 {chq}", None]


def test_a_run_that_is_trained_further_on_its_file_splits_it_alike(train):
    rows = [f"word{n % 20} word{n // 20},drug{n % 7},ward{n % 17}" for n in range(80)]
    Path("lone.csv").write_text("\n".join(["text,summary,ward", *rows, ",drug1,ward1"]))
    first = train(data="lone.csv", split_by="ward", skip_invalid=True, max_steps=1)
    further = train(out="further", model=first, data="lone.csv", max_steps=1)
    assert read_json(further / "run.json")["data"] == read_json(first / "run.json")["data"]
    assert read_json(further / "split.json")["by"] == "ward"


def test_short_pairs_do_not_lower_the_limit_of_a_model_that_is_trained_further(train):
    first = train(max_target_length=48)
    cases = {"fresh": {}, "further": {"model": first}}
    runs = [train(out=out, max_target_length=None, **more) for out, more in cases.items()]
    runs.append(train(out="asked", model=first, max_target_length=16))
    limits = [read_json(run / "model/summarize.json")["max_target_length"] for run in runs]
    assert limits == [32, 48, 16]


def test_corrections_of_test_sources_are_refused_however_they_come(cli, train, data):
    first = train()
    assert "will refuse" in cli("evaluate", "--model", first, "--review", "review.csv")[2]
    rows, fixes = read_sheet(), {0: "drug1 drug2", 1: "drug3 drug4"}
    with pytest.raises(UserError, match="line 2 corrects a summary of the test split"):
        train(out="a", extra_data=save_sheet(rows, fixes), skip_invalid=True)

    unmarked = save_sheet([row | {"split": ""} for row in rows], fixes)
    with pytest.raises(UserError, match=r"2 of the corrected row.* of the test split.*line 2"):
        train(out="a", extra_data=unmarked, keep_leaks=True, no_test=True)
    with pytest.raises(UserError, match=r"2 of the corrected row.* of run's test split"):
        train(out="a", model=first, data=unmarked, val_data=data / "val.json")


def test_predict_writes_a_sheet_that_trains_alone_and_is_never_replaced(cli, train, data):
    first = train(source_template="word1 {chq}")
    texts = write_pairs(Path("new.jsonl"), pairs := rule_pairs(5, 9))
    command = ["predict", "--model", first, "--data", texts, "--review", "review.csv"]
    status, out, _ = cli(*command)
    rows = read_sheet()
    assert status == 0
    assert sorted(row["prediction"] for row in rows) == sorted(out.splitlines())
    assert {row["source"] for row in rows} == {f"word1 {source}" for source, _ in pairs}

    filled = Path(save_sheet(rows, {0: "drug1 drug2", 3: "drug3 drug4"})).read_bytes()
    status, _, messages = cli(*command, "--overwrite")
    assert (status, Path("review.csv").read_bytes()) == (2, filled)
    assert "no review replaces it" in messages
    settings = {"val_data": data / "val.json", "source_template": "word1 {chq}", "model": first}
    second = train(out="second", data="review.csv", **settings)
    assert read_json(second / "run.json")["data"]["train"]["pairs"] == 2
    assert steps(second, "losses")[0].keys() == {"cross_entropy", "preference"}
