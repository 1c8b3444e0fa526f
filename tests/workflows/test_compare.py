import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from summarize.runtime.files import json_line, write_json, write_lines
from tests.reporting.made import evaluation, sheet
from tests.support import read_json, read_jsonl

ROWS = [{"chq": f"s{n}", "faq": f"a b c{n}", "prediction": "a b"[: n % 4]} for n in range(30)]


def by_pair(folder):
    return np.array([row["rougeL"] for row in read_jsonl(Path(folder, "predictions.jsonl"))])


def figures(cli, *arguments):
    status, out, err = cli("compare", *arguments, "--json")
    assert status == 0, err
    return json.loads(out)


def test_evaluations_and_files_are_set_against_the_first(cli):
    evaluation("a", ROWS, report=False)
    Path("right.txt").write_text("".join(row["faq"] + "\n" for row in ROWS))
    found = figures(cli, "a", "right.txt", "a/predictions.jsonl", "--out", "c")
    assert (
        found["systems"][0]["rougeL"]["ci95"] == read_json(Path("a/scores.json"))["rougeL"]["ci95"]
    )
    better, same = (one["rougeL"] for one in found["differences"])
    assert better["difference"] == pytest.approx(100 - by_pair("a").mean())
    assert 0 < better["ci95"][0] < better["difference"] < better["ci95"][1]
    assert (better["p"], same) == (1e-4, {"difference": 0, "ci95": [0, 0], "p": 1})
    assert (found["settings"], read_json(Path("c/comparison.json"))) == ({}, found)
    assert [row["p"] for row in sheet("c/differences.csv")] == ["0.0001"] * 4 + ["1.0"] * 4
    out = cli("compare", "a", "right.txt", "a/predictions.jsonl")[1]
    assert f"right.txt is {better['difference']:.2f} points above a (p < 0.0001)." in out
    assert "a/predictions.jsonl cannot be told from a (p = 1.0000)." in out
    assert out.count("< 0.0001 |") == Path("c/report.md").read_text().count("< 0.0001 |") == 4


def test_a_verdict_of_no_difference_names_the_scores_that_do_differ(cli):
    texts = {"references": "a b c d {}", "one": "a b x y {}", "other": "d c a b {}"}
    for name, text in texts.items():
        Path(f"{name}.txt").write_text("\n".join(text.format(f"w{n}") for n in range(20)))
    out = cli("compare", "one.txt", "other.txt", "--references", "references.txt")[1]
    assert "cannot be told from one.txt (p = 1.0000). They do differ in ROUGE-1." in out


def test_seeds_of_one_configuration_count_as_one_system(cli, train):
    several, other = train(out="s", seeds=[1, 2], lr=1e-2), train(out="o", lr=1e-4, beams=3)
    found = figures(cli, other, several)
    assert found == figures(cli, other, several / "seed-1", several / "seed-2")
    assert [system["name"] for system in found["systems"]] == [str(other), str(several)]
    assert found["settings"] == {"lr": [1e-4, 1e-2], "seed": [42, [1, 2]], "beams": [3, 2]}
    spread = read_json(several / "seeds.json")["scores"]["test"]["rougeL"]
    assert found["seeds"][0]["rougeL"] == {k: pytest.approx(v) for k, v in spread.items()}
    gain = spread["f1"] - by_pair(other / "test").mean()
    assert found["differences"][0]["rougeL"]["difference"] == pytest.approx(gain)
    alone = figures(cli, several, "--split", "val")
    assert (len(alone["systems"]), len(alone["seeds"]), alone["count"]) == (2, 1, 3)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[1:], "a has 30, and b has 29"),
        (ROWS[::-1], "are in another order, first in record 1"),
        ([*ROWS[:-1], ROWS[-1] | {"faq": "x"}], "differ, first in record 30"),
        ([*ROWS[:-1], ROWS[-1] | {"faq": [ROWS[-1]["faq"], "x"]}], "first in record 30"),
    ],
)
def test_other_references_are_refused(cli, rows, message):
    evaluation("a", ROWS, report=False), evaluation("b", rows, report=False)
    status, out, err = cli("compare", "a", "b")
    assert (status, out, message in err, Path("runs").exists()) == (2, "", True, False)
    assert cli("compare", "a/predictions.jsonl", "b/predictions.jsonl")[0] == 2


def test_sources_of_another_count_are_refused(cli):
    evaluation("a", ROWS, report=False), evaluation("b", ROWS, report=False)
    Path("s.txt").write_text("".join(row["chq"] + "\n" for row in ROWS[:-1]))
    status, _, err = cli("compare", "a", "b", "--sources", "s.txt")
    assert (status, "s.txt has 29 sources and a has 30 pairs" in err) == (2, True)


def amend(file, **changes):
    write_json(Path(file), read_json(Path(file)) | changes)


def test_a_refusal_has_all_that_differs(cli):
    for name, rows in {"a": ROWS, "b": ROWS[1:], "c": ROWS[2:]}.items():
        evaluation(name, rows, report=False)
    scoring = {"no_stem": True, "sentences": "lines"}
    amend("b/evaluation.json", scoring=scoring, decoding={"beams": 1, "engine": "ctranslate2-int8"})
    status, _, err = cli("compare", "a", "b", "c")
    said = ["--no-stem", "--sentences lines", "b has 29", "c has 28", "beams: 4, 1, 4", "int8"]
    assert (status, [text for text in said if text not in err]) == (2, [])
    err = cli("compare", "a", "gone", "lost")[2]
    assert "gone is not a run" in err and "lost is not a run" in err


def test_scores_of_another_release_of_a_metric_are_made_afresh(cli):
    evaluation("a", ROWS, report=False), evaluation("b", ROWS, report=False)
    amend("b/scores.json", signature="rouge-score:0.0.4")
    lines = (row | {"rougeL": 1.0} for row in read_jsonl(Path("b/predictions.jsonl")))
    write_lines(Path("b/predictions.jsonl"), map(json_line, lines))
    found = figures(cli, "a", "b")
    assert found["differences"][0]["rougeL"] == {"difference": 0, "ci95": [0, 0], "p": 1}
    assert found["signature"] == read_json(Path("a/scores.json"))["signature"]


def test_a_run_is_compared_with_its_export_and_all_that_differs_is_listed(cli, trained):
    pytest.importorskip("ctranslate2")
    cli("export", "--model", trained, "--out", "x")
    assert "x is a model, and has no scores" in cli("compare", trained, "x")[2]
    held_out = ("--data", trained / "test/predictions.jsonl")
    assert cli("evaluate", "--model", "x", *held_out, "--beams", 2, "--out", "e")[0] == 0
    found = figures(cli, "e", trained)
    assert found["signature"] == read_json(trained / "test/scores.json")["signature"]
    assert found["settings"].pop("model")[0] == "x"
    assert found["settings"] == {"engine": ["ctranslate2-float32", "torch"], "beams": [2, 4]}


def test_a_runs_decoding_is_that_of_its_scores_and_other_sources_are_named(cli, trained):
    shutil.copytree(trained, "again")
    decoding = read_json(trained / "test/evaluation.json")["decoding"]
    amend("again/test/evaluation.json", decoding=decoding | {"beams": 1})
    assert figures(cli, trained, "again")["settings"] == {"beams": [4, 1]}
    evaluation("a", ROWS, report=False)
    evaluation("b", [row | {"chq": row["chq"].replace("s", "title")} for row in ROWS], report=False)
    assert list(figures(cli, "a", "b")["settings"]) == ["sources"]


def test_plain_files_need_references_and_their_names_stay_text(cli):
    names = ["=1+1", "[bold]\x1b[2J.txt"]
    for name in (*names, "r.txt"):
        Path(name).write_text("a\nb\n")
    assert "Pass --references" in cli("compare", *names)[2]
    status, out, _ = cli("compare", *names, "--references", "r.txt", "--out", "c")
    assert (status, "\x1b" in out, "| [bold]\\x1b[2J.txt " in out) == (0, False, True)
    assert sheet("c/scores.csv")[0]["F1 (95% interval)"] == "'=1+1"
    assert "only one system" in cli("compare", "r.txt")[2]
    assert "nowhere is not a run" in cli("compare", "r.txt", "nowhere")[2]
    assert "already holds" in cli("compare", *names, "--references", "r.txt", "--out", "c")[2]


def test_a_setting_that_one_evaluation_leaves_out_still_differs(cli, train):
    run = train(rerank=True)
    cli("evaluate", "--model", run, "--out", "a", "--precision", "bf16")
    cli("evaluate", "--model", run, "--out", "b", "--no-rerank")
    assert figures(cli, "a", "b")["settings"] == {
        "rerank": [True, False],
        "precision": ["bf16", None],
    }
    assert set(figures(cli, run, "b")["settings"]) == {"rerank"}
    found = figures(cli, run, "b", train(out="other", max_steps=1))["settings"]
    assert found["model"][1] == f"as trained in {run}"


@pytest.mark.parametrize("kept", [["ticket"], ["Message"], ["Subject"], ["Message", "Subject"]])
def test_predicts_own_csv_is_taken_back_and_a_sorted_one_is_refused(cli, trained, kept):
    rows = [{"ticket": n, "Message": f"- drug{n}", "Subject": f"=drug{n}"} for n in range(5)]
    Path("t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    source, target = ("--source-field", "Message"), ("--target-field", "Subject")
    cli("predict", "--model", trained, "--data", "t.jsonl", *source, "--out", "p.csv")
    cli("evaluate", "--model", trained, "--data", "t.jsonl", *source, *target, "--out", "e")
    assert figures(cli, "e", "p.csv", *target)["differences"][0]["rouge1"]["p"] == 1
    with Path("sorted.csv").open("w") as file:
        writer = csv.DictWriter(file, [*kept, "prediction"], extrasaction="ignore")
        writer.writeheader(), writer.writerows(sheet("p.csv")[::-1])
    commands = [("score", "--predictions", "sorted.csv", "--references", "t.jsonl", *target)]
    commands += [] if kept == ["ticket"] else [("compare", "e", "sorted.csv")]
    for command in commands:
        status, _, err = cli(*command)
        assert (status, f"{kept[0]!r} in different orders" in err) == (2, True)


def test_the_systems_warnings_are_carried_over(cli):
    for name in "ab":
        evaluation(name, ROWS[1:4], warnings=["It leaks."], report=False)
    err = cli("compare", "a", "b", "--out", "c")[2]
    for text in (err, Path("c/report.html").read_text(), Path("c/report.md").read_text()):
        assert ("a, b: It leaks." in text, "fewer than 30 pairs" in text) == (True, True)


def test_given_references_replace_a_files_own(cli):
    evaluation("a", ROWS, report=False)
    Path("r.txt").write_text("".join(row["prediction"] + " b\n" for row in ROWS))
    assert "name only their files" in cli("compare", "a", "a", "--references", "r.txt")[2]
    found = figures(cli, *["a/predictions.jsonl"] * 2, "--references", "r.txt")
    assert found["systems"][0]["rougeL"]["f1"] > by_pair("a").mean()


def test_two_runs_evaluated_under_one_link_are_told_apart(cli, train):
    for name in ("first run", "second"):
        Path("latest").symlink_to(train(out=name))
        cli("evaluate", "--model", "latest", "--out", f"of {name}")
        Path("latest").unlink()
    assert "latest" not in Path("of first run/report.md").read_text()
    assert figures(cli, "of first run", "of second")["settings"] == {
        "model": ["first run", "second"]
    }
