import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from summarize.batching.loaders import rule_pairs
from summarize.workflows import smoke
from tests.support import (
    QUICK,
    ROOT,
    flags,
    read_json,
    read_jsonl,
    succeed,
    write_pairs,
    write_workbook,
)


def test_train_prints_results_to_stdout_and_progress_to_stderr(cli, tiny, data):
    status, out, err = cli(
        "train", "--data", data, "--model", tiny["bart"], "--out", "r", *flags(QUICK)
    )
    assert status == 0
    assert all(
        text in out
        for text in ("ROUGE-Lsum", "| Model", "| First", "| One constant", "r/report.html")
    )
    assert all(text in err for text in ("step 8/8", "loss", "tokens/s", "left"))
    assert "\x1b" not in err
    assert "\r" not in err


def test_train_shows_which_settings_were_chosen_and_which_fitted(cli, tiny, data):
    def table(*more):
        err = cli("train", "--data", data, "--model", tiny["bart"], "--out", "r", *more)[2]
        rows = (line.split("|")[1:-1] for line in err.splitlines() if line.startswith("| --"))
        return {name.strip(): (value.strip(), origin.strip()) for name, value, origin in rows}

    found = table("--max-steps", 1, "--recipe", "qfcl")
    assert found["--max-steps"] == ("1", "you")
    assert found["--max-source-length"] == ("512", "fitted")
    assert found["--beams"] == ("4", "recipe")
    assert not {"--seed", "--patience", "--temperature", "--out"} & found.keys()


@pytest.mark.parametrize(
    ("is_terminal", "more", "shown"),
    [(True, [], True), (True, ["--no-examples"], False), (False, [], False)],
)
def test_train_shows_examples_only_on_a_terminal(tiny, data, is_terminal, more, shown):
    ours, theirs = pty.openpty() if is_terminal else os.pipe()
    command = [sys.executable, "-m", "summarize", "train", "--data", data, "--model", tiny["bart"]]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "400", "START_WARM": "1", "FORCE_COLOR": "1"}
    with subprocess.Popen([*command, *flags(QUICK), *more], stdout=theirs, env=env) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert (process.returncode, b"Unsupported: " in screen) == (0, True)
    source = json.loads((data / "test.json").read_text().splitlines()[0])["chq"]
    assert (source in screen.decode()) == shown


def test_on_a_terminal_progress_is_a_bar(tiny, data):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "summarize",
        "train",
        "--data",
        data,
        "--model",
        tiny["bart"],
        *flags(QUICK),
    ]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120", "START_WARM": "1"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=env) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert process.returncode == 0
    assert all(text in screen.decode() for text in ("━", "8/8", "loss", "tokens/s"))


def test_evaluate_repeats_a_runs_test_scores_and_prints_its_settings(cli, trained):
    status, out, err = cli("evaluate", "--model", trained, "--out", "e")
    assert (status, "One constant" in out) == (0, True)
    assert 'prefix="word1 word2 "' in err
    assert "beams=4" in err
    assert read_json(Path("e/scores.json")) == read_json(trained / "test/scores.json")
    assert cli("evaluate", "--model", trained, "--out", "e")[0] == 2
    assert (
        "beams=1"
        in cli("evaluate", "--model", trained, "--out", "e", "--overwrite", "--beams", 1)[2]
    )


def test_evaluate_uses_all_of_a_lone_file_and_warns_of_rows_trained_on(cli, trained, tmp_path):
    file = write_pairs(tmp_path / "f.jsonl", [*rule_pairs(2, seed=0), ("word1 drug1", "drug1")])
    assert (
        "2 of 3 evaluated sources are training sources"
        in cli("evaluate", "--model", trained, "--data", file, "--out", "e")[2]
    )
    assert read_json(Path("e/scores.json"))["count"] == 3
    status, out, _ = cli("evaluate", "--model", trained / "model", "--data", file)
    assert (status, "| First" in out, "constant" in out) == (0, True, False)


def test_predict_keeps_the_order_of_every_kind_of_input(cli, trained, monkeypatch):
    rows = read_jsonl(trained / "test/predictions.jsonl")
    lines, expected = ("".join(f"{row[k]}\n\n" for row in rows) for k in ("chq", "prediction"))
    predict = ("predict", "--model", trained)
    assert cli(*predict, "--text", rows[0]["chq"])[1] == rows[0]["prediction"] + "\n"
    Path("in.txt").write_text(lines)
    assert cli(*predict, "--data", "in.txt")[1] == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    assert cli(*predict, "--out", "new/out.txt")[:2] == (0, "")
    assert Path("new/out.txt").read_text() == expected
    cli(*predict, "--data", trained.parent / "data/test.json", "--out", "out.jsonl")
    assert read_jsonl(Path("out.jsonl")) == [
        {k: row[k] for k in ("chq", "faq", "prediction", "unsupported")} for row in rows
    ]
    assert cli(*predict, "--data", "in.txt", "--out", "in.txt")[0] == 2


def test_a_line_break_in_a_prediction_does_not_shift_the_lines(cli, trained, monkeypatch):
    monkeypatch.setattr(
        "summarize.data.tokens.vocabulary.TransformersVocabulary.decode", lambda *_: "a\nb\u2028c"
    )
    assert cli("predict", "--model", trained, "--text", "word1\nword2")[1] == "a b c\n"


def test_score_prints_what_scores_json_holds(cli, trained):
    file = trained / "test/predictions.jsonl"
    for references in (file, trained.parent / "data/test.json"):
        out = cli("score", "--predictions", file, "--references", references, "--json")[1]
        assert json.loads(out) == read_json(trained / "test/scores.json")


def test_score_keeps_empty_lines_and_refuses_unequal_counts(cli):
    Path("p.txt").write_bytes("a\u2028b\r\n\r\n".encode())
    Path("r.txt").write_text("a b\nc")
    _, out, err = cli("score", "--predictions", "p.txt", "--references", "r.txt")
    assert ("50.00" in out, "1 of 2 summaries are empty" in err) == (True, True)
    Path("r.txt").write_text("a\nb\nc\n")
    assert (
        "p.txt has 2 predictions and r.txt has 3"
        in cli("score", "--predictions", "p.txt", "--references", "r.txt")[2]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --data sample --epoch 3", "Did you mean --epochs?"),
        ("train --data sample --batch-size x", "--batch-size should be a valid integer"),
        ("train --data sample --select-by meteor", "'rougeL'"),
        ("train --data nowhere", "There is no file or folder nowhere"),
        ("train --data .", "has no train split"),
        ("train", "--data"),
        ("train --config none.toml", "Cannot read none.toml"),
        ("evaluate --model ./m", "pass --data"),
        ("score --predictions a.csv --references a.csv", "There is no file or folder a.csv"),
        ("trian", "invalid choice"),
    ],
)
def test_a_mistake_exits_2_with_its_remedy(cli, arguments, message):
    status, out, err = cli(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err


def test_light_commands_and_bad_data_never_import_torch(tmp_path):
    Path("t.txt").write_text("a\n")
    write_workbook(tmp_path / "b.xlsx", [(f"f{n}", "q", "s") for n in range(1000)])
    commands = [
        "--help",
        "train --help",
        "score --predictions t.txt --references t.txt",
        "score --predictions t.txt --references t.txt --sources t.txt --metrics chrf bleu --out s",
        "compare t.txt t.txt --references t.txt",
        f"report {ROOT}/tests/stored/version-1/finished --out r",
        "prepare meqsum --from b.xlsx --out d",
        "prepare b.xlsx --split-by File --out e",
        "inspect --data b.xlsx --pairs",
        "train --data t.txt",
    ]
    program = f"""
import sys
from summarize.cli import main
for command in {commands}:
    try:
        main(command.split())
    except SystemExit as stop:
        print("status", stop.code)
print("status", "torch" in sys.modules)
"""
    out, _ = succeed([sys.executable, "-c", program])
    assert [line[7:] for line in out.splitlines() if line.startswith("status")] == [
        *"0000000002",
        "False",
    ]


def test_smoke_fails_when_a_model_does_not_learn(cli, monkeypatch):
    monkeypatch.setitem(smoke._SETTINGS, "max_steps", 2)
    status, out, _ = cli("smoke", "--device", "cpu")
    assert (status, out.count("FAIL tiny")) == (1, 3)
    assert "found 1 process on cpu" in out


def test_score_says_when_it_may_be_scoring_the_references_or_the_wrong_rows(cli):
    def score(rows, *more):
        Path("p.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return cli("score", "--predictions", "p.jsonl", "--references", references, *more)

    references = write_pairs(Path("r.jsonl"), [("x", "a"), ("y", "b")])
    rows = [{"chq": "x", "faq": "a", "mine": "a"}, {"chq": "y", "faq": "b", "mine": "no"}]
    assert "--prediction-field" in score(rows)[2]
    _, out, err = score(rows, "--prediction-field", "mine")
    assert ("50.00" in out, err) == (True, "")
    status, _, err = score(rows[::-1])
    assert (status, "same order" in err) == (2, True)
    status, _, err = score([rows[0], rows[1] | {"chq": "z"}])
    assert (status, "record 2" in err) == (2, True), err


def test_json_lines_read_as_plain_text_are_pointed_out(cli, trained):
    Path("in.txt").write_text('{"unknown": "word1"}\n')
    assert "looks like JSON Lines" in cli("predict", "--model", trained, "--data", "in.txt")[2]


def test_a_run_knows_its_field_names_and_notices_changed_data(cli, train):
    Path("d").mkdir()
    for name in ("d/train.jsonl", "d/val.jsonl", "d/test.jsonl", "new.jsonl"):
        Path(name).write_text('{"text": "drug1", "gist": "drug1"}\n')
    run = train(data="d", source_field="text", target_field="gist", keep_leaks=True)
    for command in ("evaluate", "predict"):
        assert cli(command, "--model", run, "--data", "new.jsonl")[0] == 0
    assert "differ" not in cli("evaluate", "--model", run)[2]
    Path("d/test.jsonl").write_text('{"text": "drug2", "gist": "drug2"}\n')
    assert "differ from the 1 that the run used" in cli("evaluate", "--model", run)[2]
    assert "is a run" in cli("evaluate", "--model", run, "--out", run)[2]


def test_the_file_that_a_run_was_split_from_is_not_taken_for_its_test_split(cli, train):
    rows = [json.dumps({"Long": pair.chq, "Short": pair.faq}) for pair in rule_pairs(40, 0)]
    Path("all.jsonl").write_text("\n".join(rows))
    run = train(data="all.jsonl", source_field="Long", target_field="Short", epochs=1)
    given = ("--model", run, "--data", "all.jsonl")
    _, _, err = cli("evaluate", *given, "--out", "e")
    assert "leave out --data" in err
    assert "--split" not in err + read_json(Path("e/evaluation.json"))["command"]
    assert cli("evaluate", *given, "--split", "test", "--out", "own")[0] == 0
    assert read_json(Path("own/scores.json")) == read_json(run / "test/scores.json")
    assert json.loads(cli("inspect", *given, "--json")[1])["splits"]["all"]["pairs"] == 40
