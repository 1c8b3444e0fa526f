"""Anyone's predictions get a whole evaluation, with references or without."""

import csv
import json
from pathlib import Path

import pytest
import sacrebleu

from summarize import score
from tests.reporting.made import sheet
from tests.support import read_json, read_jsonl

ROWS = [
    {
        "visit": f"v{n}",
        "talk": f"The patient takes {n} mg of aspirin. " + "It helps a lot. " * (n % 5),
        "summary": f"The patient takes {n} mg of aspirin daily.",
        "ward": "AB"[n % 2],
    }
    for n in range(24)
]
GOOD = [f"The patient takes {n} mg" + " of aspirin" * (n % 3) for n in range(24)]
POOR = [f"The patient takes {n + 50} mg" for n in range(24)]
SOURCES = ("--sources", "visits.csv", "--source-field", "talk")


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    with Path("visits.csv").open("w", newline="") as file:
        csv.writer(file).writerows([ROWS[0].keys(), *(row.values() for row in ROWS)])
    for name, texts in (("good", GOOD), ("poor", POOR)):
        Path(f"{name}.txt").write_text("\n".join(texts))


def figures(cli, *arguments):
    status, out, err = cli(*arguments, "--json")
    assert status == 0, err
    return json.loads(out)


def test_a_runs_predictions_get_the_evaluation_that_the_run_has(cli, trained):
    theirs, data = trained / "test", trained.parent / "data"
    files = ("--predictions", theirs / "predictions.jsonl", "--references", data)
    assert figures(cli, "score", *files, "--out", "e") == read_json(theirs / "scores.json")
    for name in ("scores.json", "scores.csv", "by-length.csv", "lengths.csv"):
        assert Path("e", name).read_bytes() == (theirs / name).read_bytes()
    ours, own = (read_json(folder / "evaluation.json") for folder in (Path("e"), theirs))
    for key in ("data_sha256", "baselines"):
        assert ours[key] == own[key]
    found = figures(cli, "compare", trained, "e")
    assert (found["differences"][0]["rougeL"]["p"], found["settings"]) == (1, {})


def test_sources_in_a_temporary_file_give_the_same_evaluation(cli, monkeypatch):
    rows = [{"visit": r["visit"], "prediction": p} for r, p in zip(ROWS, GOOD, strict=True)]
    write("p.jsonl", rows)
    write("s.jsonl", [row | {"talk": row["talk"] + "It’s 😀."} for row in ROWS[::-1]])
    files = ("--predictions", "p.jsonl", "--references", "visits.csv", "--sources", "s.jsonl")
    asked = ("--source-field", "talk", "--id-field", "visit")
    figures(cli, "score", *files, *asked, "--out", "held")
    monkeypatch.setattr("summarize.runtime.spool._BYTES_IN_MEMORY", 100)
    figures(cli, "score", *files, *asked, "--out", "spooled")
    assert read_jsonl(Path("spooled/predictions.jsonl"))[5]["chq"] == ROWS[5]["talk"] + "It’s 😀."
    for file in Path("held").iterdir():
        assert file.read_bytes() == Path("spooled", file.name).read_bytes(), file.name


def test_files_are_joined_by_id_and_each_group_is_scored_as_a_corpus(cli):
    rows = [{"visit": r["visit"], "prediction": p} for r, p in zip(ROWS, GOOD, strict=True)]
    write("p.jsonl", [rows[0] | {"run": "x"}, *rows[:0:-1]])
    write("s.jsonl", [{"visit": r["visit"], "talk": r["talk"].split(". ")[:1]} for r in ROWS[::-1]])
    files = ("--predictions", "p.jsonl", "--references", "visits.csv", "--sources", "s.jsonl")
    asked = ("--source-field", "talk", "--id-field", "visit", "--metrics", "bleu", "overlap")
    status, out, err = cli("score", *files, *asked, "--group-by", "ward", "run", "--out", "e")
    assert (status, "First 8 words" in out, "warning" in err) == (0, True, False), err
    line = read_jsonl(Path("e/predictions.jsonl"))[3]
    assert (line["id"], line["prediction"], line["overlap"]) == ("v3", GOOD[3], 100)
    assert line["chq"] == "The patient takes 3 mg of aspirin"

    groups = {row["Value"]: row for row in sheet("e/by-group.csv")}
    assert [groups[name]["Pairs"] for name in ("A", "B", "x", "(blank)")] == ["12", "12", "1", "23"]
    references = [row["summary"] for row in ROWS[1::2]]
    assert float(groups["B"]["BLEU"]) == sacrebleu.corpus_bleu(GOOD[1::2], [references]).score
    interval = [float(groups["B"][f"BLEU {end}"]) for end in ("low", "high")]
    assert interval == score(GOOD[1::2], references, metrics="bleu")["bleu"]["ci95"]

    command = read_json(Path("e/evaluation.json"))["command"].split()[1:]
    assert figures(cli, *command) == read_json(Path("e/scores.json"))
    assert cli("report", "e", "--no-examples", "--out", "r")[0] == 0
    assert "aspirin" in Path("e/report.html").read_text()
    assert "aspirin" not in "".join(file.read_text() for file in Path("r").iterdir())


def test_a_metric_in_a_file_of_ones_own_gets_a_report_and_a_comparison(cli):
    Path("mine.py").write_text("def words(prediction):\n    return len(prediction.split())\n")
    for name in ("good", "poor"):
        command = "score", "--predictions", f"{name}.txt", *SOURCES, "--out", name
        assert cli(*command, "--metrics", "mine:words")[0] == 0
    assert read_json(Path("poor/scores.json"))["words"]["score"] == 5
    assert "--metrics mine:words" in read_json(Path("poor/evaluation.json"))["command"]
    assert figures(cli, "compare", "good", "poor")["differences"][0]["words"]["p"] < 0.01
    status, _, err = cli(*command, "--metrics", "mine:word")
    assert (status, "Cannot import the metric mine:word" in err) == (2, True)


def test_the_share_of_marked_summaries_is_given_whenever_there_are_sources(cli):
    share, poor = "Unsupported: 24 of 24 summaries (100.0%)", ("--predictions", "poor.txt")
    write("both.jsonl", [{"source": row["talk"], "summary": row["summary"]} for row in ROWS])
    write("alone.jsonl", [{"summary": row["summary"]} for row in ROWS])
    write("broken.jsonl", [{"source": None, "summary": row["summary"]} for row in ROWS])
    assert share in cli("score", *poor, *SOURCES)[1]
    assert share in cli("score", *poor, "--references", "both.jsonl")[1]
    assert share in cli("score", *poor, "--references", "both.jsonl", "--out", "o")[1]
    for name in ("alone.jsonl", "broken.jsonl"):
        status, out, _ = cli("score", *poor, "--references", name)
        assert (status, "Unsupported" in out) == (0, False)


def test_without_references_the_sources_alone_give_a_report_and_a_comparison(cli):
    for name in ("good", "poor"):
        status, _, err = cli("score", "--predictions", f"{name}.txt", *SOURCES, "--out", name)
        assert (status, "pass visits.csv as --references too" in err) == (0, True), err
    scores = read_json(Path("poor/scores.json"))
    assert scores == score(POOR, sources=[row["talk"] for row in ROWS])
    assert scores["overlap"]["score"] == 50
    assert list(read_jsonl(Path("poor/predictions.jsonl"))[0]) == [
        "chq",
        "prediction",
        "overlap",
        "unsupported",
    ]
    checks = {row["Heuristic"]: row["Summaries"] for row in sheet("poor/checks.csv")}
    assert checks["A number that is not in the source"] == "24"
    assert checks["Cut off at the length limit"] == ""
    assert [row["Words"] for row in sheet("poor/lengths.csv")] == ["Summaries"]
    assert cli("report", "poor", "--out", "r")[0] == 0
    assert "score 50.0 in Source overlap" in Path("r/report.html").read_text()

    saved = figures(cli, "compare", "good", "poor")["differences"][0]["overlap"]
    assert saved["difference"] < 0 and saved["p"] < 0.01
    for systems in (["good", "poor.txt"], ["good.txt", "poor.txt", *SOURCES]):
        assert figures(cli, "compare", *systems)["differences"][0]["overlap"] == saved

    # References may come later: from a flag, or from another system.
    references = ("--references", "visits.csv")
    rouge = score(POOR, [row["summary"] for row in ROWS])["rougeL"]["f1"]
    assert (
        cli("score", "--predictions", "good.txt", *references, *SOURCES[2:], "--out", "e")[0] == 0
    )
    for systems in (["poor", "good", *references], ["poor", "e"]):
        found = figures(cli, "compare", *systems)["systems"][0]
        assert found["rougeL"]["f1"] == pytest.approx(rouge)

    own = [{"prediction": p, "summary": r["summary"]} for r, p in zip(ROWS, POOR, strict=True)]
    write("own.jsonl", own)
    assert "rougeL" in figures(cli, "compare", "own.jsonl", "good.txt", *SOURCES)["systems"][1]

    write("other.jsonl", [{"source": "other " + row["talk"]} for row in ROWS])
    assert (
        cli("score", "--predictions", "good.txt", "--sources", "other.jsonl", "--out", "o")[0] == 0
    )
    status, _, err = cli("compare", "good", "o")
    assert (status, "The sources of good and o differ" in err) == (2, True)


@pytest.mark.parametrize(
    ("summary", "share"), [("", 0), ("cats", 100), ("dog", 0), ("Two cats sat down", 200 / 3)]
)
def test_overlap_is_the_share_of_word_pairs_that_the_source_has(summary, share):
    assert score([summary], sources=["2 cat sat."])["overlap"]["score"] == pytest.approx(share)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Pass --references FILE, --sources FILE, or both"),
        ("--references poor.txt --out e", "needs the sources. Pass --sources"),
        ("--references poor.txt --metrics overlap", "needs the sources. Pass --sources"),
        ("--sources poor.txt --metrics chrf --out e", "chrF needs the references"),
        ("--sources poor.txt --cut-references 3", "needs the references"),
        ("--sources one.txt --out e", "24 predictions and one.txt has 1 sources"),
        ("--sources one.txt --references poor.txt", "1 sources and poor.txt has 24 references"),
        ("--sources visits.csv --out e", "with --source-field"),
        ("--sources poor.txt --group-by ward", "Pass --out"),
        ("--sources poor.txt --group-by ward --out e", "None of the files has a field 'ward'"),
        ("--sources old/predictions.jsonl --out old", "--overwrite"),
        ("--sources old/predictions.jsonl --out old --overwrite", "would replace the input"),
    ],
)
def test_a_mistake_is_explained_and_writes_nothing(cli, arguments, message):
    Path("one.txt").write_text("a")
    Path("old").mkdir()
    write("old/predictions.jsonl", [{"chq": text} for text in POOR])
    status, _, err = cli("score", "--predictions", "good.txt", *arguments.split())
    assert (status, message in err, Path("e").exists()) == (2, True, False), err


def test_sources_in_another_order_than_the_predictions_are_refused(cli):
    rows = [{"talk": r["talk"], "prediction": p} for r, p in zip(ROWS, GOOD, strict=True)]
    write("p.jsonl", rows[::-1])
    status, _, err = cli("score", "--predictions", "p.jsonl", *SOURCES)
    assert (status, "in different orders" in err) == (2, True)
