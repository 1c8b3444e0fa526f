import io
import json
import shlex
import shutil
import subprocess
from pathlib import Path
from statistics import fmean

import pytest
from huggingface_hub import ModelCard
from rich.console import Console

import summarize
from summarize.batching.loaders import rule_pairs
from summarize.reporting.breakdowns import marks_sentence
from summarize.reporting.terminal import preview
from summarize.runs.evaluation import REPORT_FILES, EvaluationFolder
from summarize.runtime.logging import printable
from tests.reporting.made import AWKWARD, awkward, evaluation, sheet
from tests.support import QUICK, ROOT, flags, outcome, read_json, read_jsonl


def fact(folder, name):
    lines = (folder / "report.md").read_text().splitlines()
    return next(line for line in lines if line.startswith(f"- {name}:")).split("`")[1].strip()


def test_the_tables_are_the_means_of_their_pairs():
    rows = [
        {"chq": "w " * (n + 1), "faq": "a b c", "prediction": "a b c"[: n % 7], "ward": 9 + n % 2}
        for n in range(20)
    ]
    rows[0] |= {"ward": None, "cut_off": True}
    folder = evaluation("e", rows)
    f1 = [row["rougeL"] for row in read_jsonl(folder / "predictions.jsonl")]

    def found(name, key):
        return [(r[key], int(r["Pairs"]), float(r["ROUGE-L"])) for r in sheet(folder / name)]

    def mean(values):
        return len(values), pytest.approx(fmean(values))

    assert found("by-length.csv", "Source words") == [
        ("1 to 10", *mean(f1[:10])),
        ("11 to 20", *mean(f1[10:])),
    ]
    assert found("by-group.csv", "Value") == [
        ("(blank)", *mean(f1[:1])),
        ("9", *mean(f1[2::2])),
        ("10", *mean(f1[1::2])),
    ]
    assert [bool(row["ROUGE-L low"]) for row in sheet(folder / "by-group.csv")] == [0, 0, 1]
    scores, model = read_json(folder / "scores.json")["rougeL"], sheet(folder / "scores.csv")[0]
    ends = ("", " low", " high")
    assert [float(model[f"ROUGE-L{end}"]) for end in ends] == [scores["f1"], *scores["ci95"]]
    assert [int(row["Summaries"]) for row in sheet(folder / "checks.csv")][-4:] == [3, 1, 0, 17]
    assert [row["Most"] for row in sheet(folder / "lengths.csv")] == ["3", "3"]
    for name in ("report.md", "report.tex", "report.html"):
        assert f"{fmean(f1[10:]):.2f} " in (folder / name).read_text()
    assert "3 of 20 summaries are empty" in (folder / "report.md").read_text()
    assert "1 of 20 summaries reached the length limit" in (folder / "report.md").read_text()


def test_beyond_50_groups_the_rest_are_counted_together():
    rows = [{"chq": "a", "faq": "a", "prediction": "a", "ward": n % 60} for n in range(70)]
    found = sheet(evaluation("e", rows) / "by-group.csv")
    assert (len(found), found[-1]["Value"]) == (51, "10 smaller groups together")
    assert sum(int(row["Pairs"]) for row in found) == 70


def test_users_text_stays_text_in_markdown_csv_and_latex(capsys):
    folder = awkward()
    assert "an apostrophe now starts 1 of its texts" in capsys.readouterr().err
    expected = {f"'{text}" if text == "=1+1" else printable(text) for text in AWKWARD}
    assert {row["Value"] for row in sheet(folder / "by-group.csv")} == expected
    markdown, latex = ((folder / name).read_text() for name in ("report.md", "report.tex"))
    assert f"- Constant summary: ` {AWKWARD[0]} `" in markdown
    assert "| `` 50% & $x_1$ #{a}^~ \\input{b} -- *`c`\\| ``" in markdown
    assert r"& 50\% \& \$x\_1\$ \#\{a\}\textasciicircum{}" in latex
    assert r"\input{b}" not in latex
    assert not any("\x1b" in (folder / name).read_text() for name in REPORT_FILES)


@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs LaTeX")
def test_the_latex_compiles_and_prints_users_text():
    awkward()
    Path("p.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{e/report.tex}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "p"], check=True, capture_output=True)
    assert "Overfull" not in Path("p.log").read_text(errors="replace")
    text = subprocess.check_output(["pdftotext", "-layout", "p.pdf", "-"], text=True)
    assert all(part in text for part in (*AWKWARD[:3], "=1+1", "50% & $x", r"\input{b} --"))


def test_without_examples_no_file_of_the_report_or_the_model_holds_the_datas_text(cli, tiny):
    lines = (
        {"chq": f"{source} zebra ж", "faq": f"{target} quokka", "ward": f"okapi{n % 2}"}
        for n, (source, target) in enumerate(rule_pairs(60, 0))
    )
    Path("d.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    settings = flags(QUICK | {"model": tiny["t5"], "data": "d.jsonl", "max_steps": 2})

    def leaked(*paths):
        text = "".join(path.read_text() for path in paths if path.exists())
        return [word for word in ("zebra", "quokka", "okapi", "ж") if word in text]

    def report(folder):
        return [Path(folder, sub, name) for sub in ("", "val", "test") for name in REPORT_FILES]

    assert cli("train", *settings, "--out", "r", "--group-by", "ward", "--no-examples")[0] == 0
    assert cli("evaluate", "--model", "r", "--out", "e", "--no-examples")[0] == 0
    assert leaked(*report("r"), *report("e"), Path("r/model/README.md")) == []
    assert "Group 2" in Path("r/report.html").read_text()
    assert cli("report", "r")[0] == cli("report", "e")[0] == 0
    assert leaked(*report("r"), *report("e")) == []
    assert cli("report", "r", "--out", "whole")[0] == 0
    assert len(leaked(Path("whole/report.html"))) == 4
    assert cli("report", "r", "--no-examples", "--out", "safe")[0] == 0
    assert cli("compare", "r", "e", "--no-examples", "--out", "c")[0] == 0
    assert leaked(*Path("safe").iterdir(), *Path("c").iterdir()) == []
    assert "already holds report.html" in cli("report", "r", "--out", "safe")[2]


def test_the_reports_command_repeats_the_run_or_the_evaluation(cli, train):
    run = train(recipe="best", rerank=False, length_penalty=-0.5, prefix="word1 'a' ")
    assert cli(*shlex.split(fact(run / "test", "Command"))[1:], "--out", "again")[0] == 0
    assert outcome(Path("again")) == outcome(run)
    assert (Path("again") / "config.toml").read_text() == (run / "config.toml").read_text()
    cli("evaluate", "--model", "run", "--split", "val", "--beams", 3, "--no-rerank", "--out", "e")
    assert cli(*shlex.split(fact(Path("e"), "Command"))[1:], "--out", "f")[0] == 0
    assert read_json(Path("f/evaluation.json")) == read_json(Path("e/evaluation.json"))


def test_the_model_before_fine_tuning_is_scored_with_the_runs_settings(cli, train, tiny, data):
    run = train(score_pretrained=True, epochs=4, lr=1e-2)
    decoding = flags({k: QUICK[k] for k in ("beams", "max_target_length", "prefix")})
    cli("evaluate", "--model", tiny["bart"], "--data", data, *decoding, "--out", "base")
    cli("evaluate", "--model", run, "--score-pretrained", "--out", "e")
    expected = read_json(Path("base/scores.json"))
    assert expected != read_json(run / "test/scores.json")
    del expected["unsupported"]  # A baseline has no marks.
    for folder in (run / "test", Path("e")):
        before = read_json(folder / "evaluation.json")["baselines"]["pretrained"]
        assert before["scores"] == expected
    assert "Before fine-tuning" in (run / "report.html").read_text()
    assert "is not a run" in cli("evaluate", "--model", run / "model", "--score-pretrained")[2]


def test_cut_references_give_a_second_labelled_score(cli, trained):
    out = cli("evaluate", "--model", trained, "--cut-references", 2, "--out", "e")[1]
    assert "Model, references cut to 2 tokens" in out
    scores, rows = read_json(Path("e/scores.json")), read_jsonl(Path("e/predictions.jsonl"))
    second = scores.pop("cut_references")
    assert scores == read_json(trained / "test/scores.json")
    short = [" ".join(row["faq"].split()[:2]) for row in rows]  # A word is a token here.
    expected = summarize.score([row["prediction"] for row in rows], short)
    assert second["rougeL"] == expected["rougeL"] != scores["rougeL"]
    assert second["signature"].endswith("|cut:2-tokens")
    both = ("--predictions", "e/predictions.jsonl", "--references", "e/predictions.jsonl")
    scored = json.loads(cli("score", *both, "--cut-references", 2, "--json")[1])["cut_references"]
    assert (scored["rougeL"], scored["unit"]) == (expected["rougeL"], "words")


def test_a_missing_group_field_stops_a_run_before_it_starts(cli, tiny, data, trained):
    status, _, err = cli("train", "--data", data, "--model", tiny["t5"], "--group-by", "ward")
    assert (status, "no field 'ward' (found: chq, faq)" in err, Path("runs").exists()) == (2, 1, 0)
    err = cli("train", "--resume", "--out", trained, "--cut-references", 3)[2]
    assert "--cut-references has no effect" in err


def test_the_model_card_is_one_that_the_hub_reads(trained, train):
    card, record = ModelCard.load(trained / "model/README.md"), read_json(trained / "run.json")
    scores = read_json(trained / "test/scores.json")
    listed = {result.metric_name: result.metric_value for result in card.data.eval_results}
    assert listed["ROUGE-L"] == round(scores["rougeL"]["f1"], 2)
    assert card.data.pipeline_tag == "summarization"
    assert all(split["sha256"] in card.text for split in record["data"].values())
    assert all(text in card.text for text in (scores["signature"], "## Limits", "| lr "))
    assert str(trained.parents[1]) not in card.content
    reranked = ModelCard.load(train(rerank=True) / "model/README.md")
    assert (reranked.data.eval_results, "reranked beams" in reranked.text) == (None, True)


def test_marks_and_passages_left_out_are_saved_counted_and_kept_private(cli):
    rows = [
        {"chq": "5 mg", "faq": "5 mg", "prediction": "Oliver has 5 g", "ward": "a"},
        {"chq": "gout", "faq": "gout", "prediction": "gout", "ward": "a", "left_out": ["Aged 93."]},
    ]
    folder = evaluation("e", rows)
    first, second = read_jsonl(folder / "predictions.jsonl")
    assert first["unsupported"] == [
        {"text": "Oliver", "start": 0, "end": 6, "kind": "name"},
        {"text": "5 g", "start": 11, "end": 14, "kind": "unit"},
    ]
    assert ("left_out" in first, second["left_out"], second["unsupported"]) == (0, ["Aged 93."], [])
    scores = read_json(folder / "scores.json")
    by_kind = {"number": 0, "unit": 1, "name": 1, "word": 0}
    assert scores["unsupported"] == {"summaries": 1, "percent": 50, "by_kind": by_kind}
    line, page = marks_sentence(EvaluationFolder(folder)), (folder / "report.html").read_text()
    assert "1 of 2 summaries (50.0%)" in line and line.endswith("a passage out of 1.")
    assert line in page and "Aged 93." in page
    assert cli("report", folder, "--no-examples", "--out", "r")[0] == 0
    sent = "".join(file.read_text() for file in Path("r").iterdir())
    assert line in sent and "Oliver" not in sent and "Aged 93." not in sent


def test_the_preview_is_short_shows_a_mark_and_cannot_drive_the_terminal():
    rows = [{"chq": "gout " * 999, "faq": "a", "prediction": "gout", "ward": "a"}] * 9
    rows[2] = rows[2] | {"chq": "\x1b[2J [/bold]", "prediction": "\x9b Takes 77 mg"}
    console = Console(file=io.StringIO(), width=100, force_terminal=True, color_system="standard")
    console.print(preview(EvaluationFolder(evaluation("e", rows, report=False))))
    shown = console.file.getvalue()
    assert all(text in shown for text in ("\\x1b[2J [/bold]", "\x1b[7m77\x1b[0m", "77 (number)"))
    assert "\x1b[2J" not in shown and "\x9b" not in shown
    assert shown.count("…") == 2 and len(shown.splitlines()) < 30


def test_a_released_run_gets_a_report_and_a_card_and_keeps_its_figures(cli):
    stored = ROOT / "tests/stored/version-1"
    run = shutil.copytree(stored / "finished", Path("r"))
    assert cli("report", run)[:2] == (0, "Report: r/report.html\n")
    assert "Unsupported: 0 of" in (run / "report.html").read_text()
    for name in ("scores.json", "evaluation.json", "predictions.jsonl"):
        assert (run / "test" / name).read_bytes() == (stored / "finished/test" / name).read_bytes()
    (card := run / "model/README.md").write_text(mine := card.read_text() + "Mine.")
    cli("report", run)
    assert card.read_text() == mine
    assert cli("compare", run, stored / "finished")[0] == 0
    assert "has no scores yet" in cli("report", stored / "with-checkpoint")[2]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("predictions.jsonl", "", "has 0 lines, but 7 pairs were scored"),
        ("predictions.jsonl", '{"chq": "a"}', "predictions.jsonl, line 1 is damaged"),
        ("scores.json", "{", "scores.json is damaged"),
        ("evaluation.json", '{"format_version": 2}', "Upgrade summarize"),
    ],
)
def test_a_damaged_file_is_named(cli, name, text, message):
    (awkward() / name).write_text(text)
    status, _, err = cli("report", "e")
    assert (status, message in err) == (2, True)
