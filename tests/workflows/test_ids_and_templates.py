"""What a run carries from its data to its outputs: ids, and the template of its sources."""

import json
import shutil
from pathlib import Path

import pandas
import pytest

import summarize
from summarize.batching.loaders import rule_pairs
from summarize.decoding import summarizer
from summarize.evaluation.result import Prediction
from tests.support import QUICK, read_json, read_jsonl

TEMPLATE = "{kind} word1 {dialogue}"


def table(count, seed):
    frame = pandas.DataFrame(rule_pairs(count, seed), columns=["dialogue", "note"])
    ids = [f"D{seed}-{n * 7 % count}" for n in range(count)]
    return frame.assign(visit_id=ids, kind=[f"drug{n % 3}" for n in range(count)])


@pytest.fixture(scope="module")
def clinic(tiny, tmp_path_factory):
    """A folder with data, a run that was given its ids, and one that was not."""
    folder = tmp_path_factory.mktemp("clinic")
    (folder / "data").mkdir()
    for seed, (name, count) in enumerate({"Training": 13, "Validation": 3, "Test": 9}.items()):
        table(count, seed).to_csv(folder / f"data/Clinic-{name}Set.csv", index=False)
    settings = QUICK | {"model": tiny["bart"], "data": folder / "data", "max_steps": 1}
    settings |= {"source_template": TEMPLATE, "target_field": "note"}
    summarize.train(**settings, id_field="visit_id", out=folder / "run")
    summarize.train(**settings, out=folder / "without")
    return folder


@pytest.fixture
def echo(monkeypatch):
    """Makes each summary its source, as the model was given it."""

    def repeat(engine, sources, *_):
        text = engine.codec.vocabulary.decode
        return [Prediction(text(sources[row].tolist())) for row in range(len(sources))]

    monkeypatch.setattr(summarizer, "decode", repeat)


TEST = table(9, 2)
FILLED = [TEMPLATE.format(**row) for row in TEST.to_dict("records")]


def test_ids_and_filled_sources_reach_the_predictions_and_the_report(cli, clinic):
    rows = read_jsonl(clinic / "run/test/predictions.jsonl")
    assert [(row["id"], row["chq"]) for row in rows] == list(
        zip(TEST.visit_id, FILLED, strict=True)
    )
    assert "D2-7" in (clinic / "run/report.html").read_text()
    assert cli("report", clinic / "run", "--no-examples", "--out", "bare")[0] == 0
    assert "D2-7" not in Path("bare/report.html").read_text()
    for at, data in enumerate([[], ["--data", clinic / "data"]]):
        assert cli("evaluate", "--model", clinic / "run", *data, "--out", f"e{at}")[0] == 0
        assert read_jsonl(Path(f"e{at}/predictions.jsonl")) == rows


def test_the_model_itself_keeps_its_template(cli, clinic, echo):
    shutil.copytree(clinic / "run/model", "model")
    assert cli("export", "--model", "model", "--out", "export")[0] == 0
    file = clinic / "data/Clinic-TestSet.csv"
    for model in ("model", "export", clinic / "run"):
        lines = cli("predict", "--model", model, "--data", file)[1].splitlines()
        assert [line.split("\t")[-1] for line in lines] == FILLED
        assert lines[0].startswith("D2-0\t") == (model == clinic / "run")
        assert summarize.Summarizer.load(model)(TEST.to_dict("records")) == FILLED
    cli("evaluate", "--model", "model", "--data", file, "--target-field", "note", "--out", "e")
    assert [row["chq"] for row in read_jsonl(Path("e/predictions.jsonl"))] == FILLED
    assert (
        cli("predict", "--model", "model", "--data", "e/predictions.jsonl")[1].splitlines()
        == FILLED
    )


def test_data_that_cannot_fill_the_template_is_never_taken_in_silence(cli, clinic, echo, capsys):
    TEST[["dialogue"]].to_csv("a.csv")
    predict = ["predict", "--model", clinic / "run"]
    status, _, err = cli(*predict, "--data", "a.csv")
    assert (status, "has no field 'kind'" in err) == (2, True)
    out = cli(*predict, "--data", "a.csv", "--source-field", "dialogue")[1]
    assert out.splitlines() == list(TEST.dialogue)
    assert cli(*predict, "--text", "drug1", "--source-template", "word2 {x}")[1] == "word2 drug1\n"
    status, _, err = cli(*predict, "--text", "drug1")
    assert (status, "Give the fields kind, dialogue" in err) == (2, True)
    model = summarize.Summarizer.load(clinic / "run")
    assert model(FILLED) == FILLED
    assert "each text must be a whole one" in capsys.readouterr().err
    with pytest.raises(summarize.UserError, match="index 0: no field 'kind'"):
        model([{"dialogue": "drug1"}])
    for wrong in (TEST, {"kind": "a", "dialogue": "b"}):
        with pytest.raises(TypeError, match="Pass"):
            model(wrong)


def test_predict_writes_ids_and_the_names_of_documents(cli, trained, echo):
    predict, prefix = ["predict", "--model", trained, "--prefix", ""], "drug1 word2"
    Path("a.csv").write_text("key,text\n007,drug1\n")
    assert cli(*predict, "--data", "a.csv", "--id-field", "key")[1] == "007\tdrug1\n"
    cli(*predict, "--data", "a.csv", "--id-field", "key", "--out", "a.jsonl")
    assert read_jsonl(Path("a.jsonl"))[0]["id"] == "007"

    Path("notes").mkdir()
    Path("notes/blood-test.txt").write_bytes(b"\xef\xbb\xbfdrug1\r\n\r\nword2\r\n")
    Path("notes/visit.MD").write_text("drug2", encoding="utf-16")
    Path("notes/scan.png").write_bytes(b"\x89PNG")
    _, out, err = cli(*predict, "--data", "notes")
    assert out == f"blood-test.txt\t{prefix}\nvisit.MD\tdrug2\n"
    assert "Not reading scan.png" in err
    cli(*predict, "--data", "notes", "--out", "n.jsonl")
    first = {"file": "blood-test.txt", "chq": "drug1\n\nword2", "prediction": prefix}
    assert read_jsonl(Path("n.jsonl"))[0] == first | {"unsupported": []}
    cli(*predict, "--data", "notes", "--out", "n.csv")
    assert pandas.read_csv("n.csv").drop(columns="unsupported").to_dict("records")[0] == first
    assert cli(*predict, "--document", "notes/blood-test.txt")[1] == prefix + "\n"


def test_documents_named_like_splits_are_documents_beside_others(cli, trained, echo):
    predict = ["predict", "--model", trained, "--prefix", "", "--data", "notes"]
    Path("notes").mkdir()
    for name, text in {
        "train.txt": "drug1",
        "test.txt": "drug2\nword2",
        "README.md": "can",
    }.items():
        Path("notes", name).write_text(text)
    assert cli(*predict)[1] == "drug2\nword2\n"
    Path("notes/bus.txt").write_text("drug3")
    assert cli(*predict)[1].splitlines() == [
        *("README.md\tcan", "bus.txt\tdrug3", "test.txt\tdrug2 word2", "train.txt\tdrug1")
    ]
    status, _, err = cli("score", "--predictions", "notes/test.txt", "--references", "notes")
    assert (status, "holds other documents" in err) == (2, True)


def test_predict_reads_json_lines_and_chats_from_a_txt_file(cli, trained, echo):
    chat = {"messages": [{"role": "user", "content": "drug1"}]}
    for row, flags in (
        ({"text": ["drug1"]}, []),
        ({"x": "drug1"}, ["--source-field", "x"]),
        (chat, []),
    ):
        Path("a.txt").write_text((json.dumps(row) + "\n") * 2)
        out = cli("predict", "--model", trained, "--prefix", "", "--data", "a.txt", *flags)[1]
        assert out == "drug1\ndrug1\n"


def test_evaluate_takes_out_the_marks_that_a_model_writes(cli, trained, monkeypatch):
    from summarize.workflows import evaluate

    Path("a.csv").write_text("text,summary\ndrug1,One. Two.\ndrug2,One. Two.\n")
    monkeypatch.setattr(evaluate, "decode", lambda *_: [Prediction("One.<n>Two.")] * 2)
    cli("evaluate", "--model", trained, "--data", "a.csv", "--out", "e")
    scores = read_json(Path("e/scores.json"))
    assert (scores["rouge2"]["f1"], scores["signature"][-14:]) == (100, "|marks:removed")


def score(cli, *flags):
    return cli("score", "--json", "--predictions", "p.csv", "--references", "r.jsonl", *flags)


def test_score_joins_on_ids_and_names_those_that_do_not_match(cli):
    rows = [{"ID": n, "summary": text} for n, text in enumerate(["a", "b", "c"], 7)]
    Path("r.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("p.csv").write_text("id,prediction\n9,c\n7.0,a\n8,b\n")
    assert json.loads(score(cli, "--id-field", "ID")[1])["rouge1"]["f1"] == 100
    Path("p.csv").write_text("id,prediction\n9,c\n7,a\n8,b\n")
    assert "join them with --id-field" in score(cli)[2]
    Path("p.csv").write_text("id,prediction\n9,c\n9,a\n5,b\n")
    status, _, err = score(cli, "--id-field", "ID")
    assert status == 2
    for line in ("p.csv repeats 1: 9", "p.csv lacks 2: 7, 8", "r.jsonl lacks 1: 5"):
        assert line in err
    Path("p.csv").write_text("prediction\na\nb\nc\n")
    assert "p.csv: no field 'ID'" in score(cli, "--id-field", "ID")[2]


@pytest.mark.parametrize("orient", ["index", "columns"])
def test_the_keys_of_a_json_object_are_ids(cli, orient):
    frame = pandas.DataFrame({"summary": ["a", "b", "c"]}, index=["x1", "x2", "x3"])
    frame.to_json("r.json", orient=orient)
    frame[::-1].rename(columns={"summary": "prediction"}).to_json("p.json", orient=orient)
    files = ["score", "--json", "--predictions", "p.json", "--references", "r.json"]
    assert "in different orders" in cli(*files)[2]
    assert json.loads(cli(*files, "--id-field", "id")[1])["rouge1"]["f1"] == 100
    Path("r.json").write_text('["a", "b", "c"]')
    assert "in another order" in cli(*files)[2]


@pytest.mark.parametrize("run", ["run", "without"])
@pytest.mark.parametrize("flags", [[], ["--id-field", "visit_id"]])
def test_compare_joins_a_shuffled_file_to_a_run(cli, clinic, run, flags):
    right = TEST.rename(columns={"note": "prediction"})[["visit_id", "prediction"]]
    right.sample(frac=1, random_state=0).to_csv("p.csv", index=False)
    _, out, err = cli("compare", clinic / run, "p.csv", "--json", *flags)
    assert "by their place" not in err
    assert json.loads(out)["systems"][1]["rouge1"]["f1"] == 100
    right[1:].to_csv("p.csv", index=False)
    assert "p.csv lacks 1: D2-0" in cli("compare", clinic / run, "p.csv", *flags)[2]


def test_compare_refuses_ids_that_it_cannot_join_and_joins_two_evaluations(cli, clinic):
    pandas.DataFrame({"id": [3, 1, 2, 9, 8, 7, 6, 5, 4], "prediction": "a"}).to_csv(
        "p.csv", index=False
    )
    status, _, err = cli("compare", clinic / "without", "p.csv")
    assert (status, "has none to join them on" in err) == (2, True)
    TEST[::-1].to_csv("reversed.csv")
    cli("evaluate", "--model", clinic / "run", "--data", "reversed.csv", "--out", "e")
    for other in ("e", "e/predictions.jsonl"):
        found = json.loads(cli("compare", clinic / "run", other, "--json")[1])
        assert found["differences"][0]["rouge1"]["ci95"] == [0, 0]


def test_a_column_is_not_scored_against_itself(cli):
    Path("a.csv").write_text("Reference Summary,Automatic Summary\na b,a c\n")
    files = ["--predictions", "a.csv", "--references", Path("a.csv").resolve()]
    status, _, err = cli("score", *files)
    assert (status, "--prediction-field" in err, "Automatic Summary" in err) == (2, True, True)
    out = cli("score", "--json", *files, "--prediction-field", "Automatic Summary")[1]
    assert json.loads(out)["rouge1"]["f1"] == 50
