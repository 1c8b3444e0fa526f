"""Several references for one source."""

import json
from pathlib import Path

import summarize
from summarize.batching.loaders import rule_pairs
from tests.support import read_json, read_jsonl, write_pairs


def test_score_takes_several_files_or_a_list_in_one(cli):
    Path("p.txt").write_text("a b\nc d\n")
    Path("1.txt").write_text("a x\nc d\n")
    Path("2.txt").write_text("a b\n\n")
    write_pairs(Path("r.jsonl"), [("s", ["a x", "a b"]), ("t", "c d")])
    expected = summarize.score(["a b", "c d"], [["a x", "a b"], "c d"])
    assert expected["rougeL"]["f1"] == 100
    for files in (["1.txt", "2.txt"], ["1.txt", "--references", "2.txt"], ["r.jsonl"]):
        out = cli("score", "--json", "--predictions", "p.txt", "--references", *files)[1]
        found = json.loads(out)
        assert (found.pop("unsupported", None) is None) == (files != ["r.jsonl"])
        assert found == expected
    Path("2.txt").write_text("a\n")
    err = cli("score", "--predictions", "p.txt", "--references", "1.txt", "2.txt")[2]
    assert "1.txt has 2 references and 2.txt has 1" in err


def test_validation_and_test_pairs_may_have_several_and_training_pairs_may_not(cli, train):
    rows = [(source, ["word9 word8", target]) for source, target in rule_pairs(6, 7)]
    file = write_pairs(Path("m.jsonl"), rows)
    run = train(val_data=file, test_data=file, epochs=4, lr=1e-2)
    found = read_jsonl(run / "test/predictions.jsonl")
    assert [(row["chq"], row["faq"]) for row in found] == rows
    scores = read_json(run / "test/scores.json")
    sources, references = zip(*rows, strict=True)
    predictions = [row["prediction"] for row in found]
    assert scores.pop("leaked") == ["6 of 6 test sources are validation sources."]
    assert scores == summarize.score(predictions, references, sources=sources)
    assert read_json(run / "run.json")["best"]["rougeL"] == scores["rougeL"]["f1"]
    assert "differ" not in cli("evaluate", "--model", run)[2]
    write_pairs(file, [(source, [texts[0], "other"]) for source, texts in rows])
    assert "differ from the 6 that the run used" in cli("evaluate", "--model", run)[2]
    assert "line 1: the field 'faq' is a list" in cli("train", "--data", file)[2]


def test_a_file_that_is_read_twice_gives_its_notices_once(cli):
    Path("both.txt").write_text("It rained.<n>We left.\nIt snowed.<n>We stayed.\n")
    status, _, err = cli("score", "--predictions", "both.txt", "--references", "both.txt")
    assert (status, err.count("<n> marks the sentences")) == (0, 1)
