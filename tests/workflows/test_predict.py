import io
import json
import sys
from pathlib import Path

import pytest
import torch
import transformers

from summarize.batching.loaders import rule_pairs
from summarize.data import source
from summarize.decoding.summarizer import Stream
from summarize.evaluation.result import Prediction
from summarize.workflows import predict as streaming
from tests.reporting.made import sheet
from tests.support import read_jsonl

TEXTS = [pair.chq for pair in rule_pairs(7, 3)]


def write(rows):
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "in.jsonl"


def without_marks(rows):
    return [
        {k: v for k, v in row.items() if k not in ("unsupported", "left_out", "cut_off")}
        for row in rows
    ]


def test_marks_are_written_in_every_format(cli, trained, monkeypatch):
    written = [
        Prediction("Oliver takes 9 mg.", True),
        Prediction("A cough.", left_out=("Aged 9.",)),
    ]
    monkeypatch.setattr(Stream, "__call__", lambda *_: written)
    predict = ("predict", "--model", trained, "--data", write([{"chq": "5 mg"}, {"chq": "cough"}]))
    _, out, err = cli(*predict)
    assert out == "Oliver takes 9 mg.\nA cough.\n"
    assert "1 of 2 summaries (50.0%)" in err and "took a passage out of 1." in err
    cli(*predict, "--out", "o.jsonl"), cli(*predict, "--out", "o.csv")
    first, second = read_jsonl(Path("o.jsonl"))
    assert first["unsupported"][1] == {"text": "9", "start": 13, "end": 14, "kind": "number"}
    assert (first["cut_off"], "cut_off" in second) == (True, False)
    assert ("left_out" in first, second["left_out"], second["unsupported"]) == (0, ["Aged 9."], [])
    assert [row["unsupported"] for row in sheet("o.csv")] == [
        "Oliver (name); 9 (number)",
        "Aged 9. (left out)",
    ]


def test_chunks_give_what_one_pass_gives_and_warn_once(cli, trained, monkeypatch):
    text = "\n".join([*TEXTS, "", *TEXTS]) + "\n"
    Path("in.txt").write_text(text)
    predict = ("predict", "--model", trained, "--max-source-length", 5)
    _, whole, warnings = cli(*predict, "--data", "in.txt")
    sizes, call = [], Stream.__call__
    monkeypatch.setattr(Stream, "__call__", lambda s, t: sizes.append(len(t)) or call(s, t))
    monkeypatch.setattr(streaming, "_RECORDS_AT_ONCE", 4)
    monkeypatch.setattr(source, "_HELD_IN_MEMORY", 10)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert cli(*predict) == (0, whole, warnings)
    assert sizes == [4, 4, 4, 3]
    assert "14 of 14 sources were cut" in warnings


def test_a_bad_last_row_is_found_before_the_model_is_loaded(cli):
    file = write([{"chq": "a"}] * 5000 + [{"chq": None}])
    status, out, err = cli("predict", "--model", "./none", "--data", file, "--out", "o.jsonl")
    assert (status, out, "in.jsonl, line 5001" in err, Path("o.jsonl").exists()) == (2, "", 1, 0)


def test_a_files_name_as_the_text_is_refused(cli, trained):
    status, _, err = cli("predict", "--model", trained, "--text", write([{"chq": "word1"}]))
    assert (status, "use --data or --document" in err) == (2, True)
    assert cli("predict", "--model", trained, "--text", "word1 " * 1000)[0] == 0


def test_a_file_is_replaced_only_with_overwrite(cli, trained):
    Path("o.txt").write_text("mine")
    Path("link.txt").symlink_to("o.txt")
    for name in ("o.txt", "link.txt"):  # Refused before the model is looked for.
        status, _, err = cli("predict", "--model", "./none", "--text", "a", "--out", name)
        assert (status, "--overwrite" in err, Path("o.txt").read_text()) == (2, True, "mine")
    predict = ("predict", "--model", trained, "--text", TEXTS[0])
    Path("empty.txt").touch()
    cli(*predict, "--out", "o.txt", "--overwrite"), cli(*predict, "--out", "empty.txt")
    assert Path("o.txt").read_text() == Path("empty.txt").read_text() == cli(*predict)[1]


def test_a_file_that_comes_while_decoding_is_not_replaced(cli, trained, monkeypatch):
    def decode(*_):
        Path("o.txt").write_text("mine")
        return [Prediction("a")]

    monkeypatch.setattr(Stream, "__call__", decode)
    assert cli("predict", "--model", trained, "--text", "a", "--out", "o.txt")[0] == 2
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"o.txt": "mine"}


def test_the_inputs_other_fields_are_kept(cli, trained):
    rows = [
        {"id": 7, "text": TEXTS[0], "prediction": "old", "tags": ["é", 1.5]},
        {"id": -1, "text": " ", "prediction": None, "late": '=1+1,"\n'},
    ]
    predict = ("predict", "--model", trained, "--data", write(rows))
    summary = cli(*predict)[1].splitlines()[0]
    assert (
        "'prediction' is written as 'original_prediction'" in cli(*predict, "--out", "o.jsonl")[2]
    )
    assert without_marks(read_jsonl(Path("o.jsonl"))) == [
        rows[0] | {"original_prediction": "old", "chq": TEXTS[0], "prediction": summary},
        rows[1] | {"original_prediction": None, "chq": "", "prediction": ""},
    ]
    for name, delimiter in (("o.csv", ","), ("o.tsv", "\t")):
        assert "an apostrophe now starts 1 of its texts" in cli(*predict, "--out", name)[2]
        header = ("id", "text", "original_prediction", "tags", "late", "prediction")
        assert [list(row.items()) for row in without_marks(sheet(name, delimiter))] == [
            list(zip(header, ("7", TEXTS[0], "old", '["é", 1.5]', "", summary), strict=True)),
            list(zip(header, ("-1", " ", "", "", "'=1+1,\"\n", ""), strict=True)),
        ]


def test_candidates_are_the_beams_of_transformers_in_order(cli, trained):
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained / "model")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(trained / "model")
    with torch.no_grad():
        inputs = tokenizer("word1 word2 " + TEXTS[0], return_tensors="pt")
        ids = model.generate(**inputs, num_beams=6, num_return_sequences=6)
    expected = [text.strip() for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]
    predict = ("predict", "--model", trained, "--text", TEXTS[0], "--candidates", 6)
    _, out, err = cli(*predict)
    assert (out, "beams=6" in err) == ("\t".join(expected) + "\n", True)
    cli(*predict, "--out", "o.jsonl"), cli(*predict, "--out", "o.csv")
    row = {"chq": TEXTS[0], "prediction": expected[0]}
    assert without_marks(read_jsonl(Path("o.jsonl"))) == [row | {"candidates": expected}]
    assert without_marks(sheet("o.csv")) == [
        row | {f"candidate_{n}": expected[n - 1] for n in range(2, 7)}
    ]
    assert "needs as many beams" in cli(*predict, "--beams", 5)[2]


@pytest.mark.parametrize("kind", ["reranked", "exported"])
def test_the_first_candidate_is_the_summary(cli, train, trained, kind):
    model = train(rerank=True, beams=4) if kind == "reranked" else "x"
    if kind == "exported":
        pytest.importorskip("ctranslate2")
        cli("export", "--model", trained, "--out", model)
    predict = ("predict", "--model", model, "--data", write({"chq": text} for text in TEXTS))
    ranked = [line.split("\t") for line in cli(*predict, "--candidates", 3)[1].splitlines()]
    assert [found[0] for found in ranked] == cli(*predict)[1].splitlines()
    assert {len(found) for found in ranked} == {3}


def test_blank_texts_keep_their_rows_and_are_named(cli, trained):
    Path("new.csv").write_text("id,text\n1,word1 word2\n2, \n3,word3\n4,\n")
    status, out, err = cli("predict", "--model", trained, "--data", "new.csv")
    assert (status, [bool(line) for line in out.splitlines()]) == (0, [True, False, True, False])
    assert "2 of 4 texts are blank, and get no summary. The first is text 2." in err
