"""What is held out is not trained on: by a field of splits, by group, and by source."""

import json
import re
from pathlib import Path

import pandas
import pytest

import summarize
from summarize import UserError, load_dataset
from summarize.batching.loaders import rule_pairs
from summarize.config.schema import Config
from summarize.data.corpus.splits import Corpus
from tests.data.test_published import jsonl, parquet
from tests.support import read_json, read_jsonl, steps, write_pairs
from tests.training.test_resume import crashed


def table(count=120, **columns):
    """Rows whose summary is their number. Each column is a function of that number."""
    return [
        {"text": f"text {n}", "summary": str(n)} | {k: make(n) for k, make in columns.items()}
        for n in range(count)
    ]


def csv(name, rows):
    pandas.DataFrame(rows).to_csv(name, index=False)
    return name


def numbers(splits):
    return [[int(pair.faq) for pair in split] for split in splits]


def load(**settings):
    return Corpus(Config(**settings)).load()


THIRDS = [list(range(at, 120, 3)) for at in range(3)]


@pytest.mark.parametrize(
    ("write", "name", "values"),
    [
        (csv, "split", ["train", "val", "test"]),
        (jsonl, "Data_Split", ["TRAINING", " Dev ", "Testing"]),
        (parquet, "subset", ["train_set", "validation", "held-out"]),
        (csv, "Usage", ["Train", "valid", "eval"]),
        (jsonl, "set", ["train", "eval", "test1"]),
    ],
)
def test_a_field_of_splits_is_followed(cli, write, name, values):
    file = write("a", table(**{name: lambda n: values[n % 3]}))
    assert numbers(load_dataset(file)) == THIRDS
    assert cli("prepare", file, "--out", "d")[0] == 0
    assert numbers(load_dataset("d")) == THIRDS
    assert load_dataset(file, infer_splits=False) == load_dataset(table())


@pytest.mark.parametrize(
    ("write", "name", "test", "train"),
    [
        (csv, "is_test", True, False),
        (jsonl, "isTest", True, False),
        (csv, "is_train", 0, 1),
        (csv, "holdout", "yes", "no"),
        (csv, "Usage", "PublicTest", "Training"),
    ],
)
def test_a_field_that_marks_the_test_rows_is_followed(write, name, test, train):
    file = write("a", table(**{name: lambda n: train if n % 3 else test}))
    assert numbers(load_dataset(file))[2] == THIRDS[0]


@pytest.mark.parametrize("other", ["", "validation"])
def test_test_rows_beside_no_training_rows_are_refused(other):
    with pytest.raises(UserError, match="--no-infer-splits"):
        load_dataset(table(subset=lambda n: other if n % 3 else "test"))


def test_a_field_of_splits_holds_however_the_file_is_named(cli):
    rows = table(meta=lambda n: {"split": ["train", "val", "test"][n % 3]})
    file, other = jsonl("a.jsonl", rows), jsonl("b.jsonl", table(150)[120:])
    assert numbers(load_dataset(rows)) == THIRDS
    assert numbers(load(data=file, val_data=file, test_data=file).named.values()) == THIRDS
    assert numbers([load(data=file, val_data=other).train]) == THIRDS[:1]
    assert numbers([load(data=other, extra_data=file).extra]) == THIRDS[:1]
    train, val, test = numbers(load(data=file, folds=2, fold=1).named.values())
    assert (sorted(train + val), test) == (sorted(THIRDS[0] + THIRDS[1]), THIRDS[2])
    out = cli("inspect", "--data", file, "--pairs")[1]
    assert [int(json.loads(line)["faq"]) for line in out.splitlines()] == [
        n for s in THIRDS for n in s
    ]


def test_validation_is_carved_from_the_rows_for_training_and_one_value_says_nothing():
    train, val, test = numbers(load_dataset(table(split=lambda n: "train" if n < 90 else "test")))
    assert (sorted(train + val), bool(val), test) == ([*range(90)], True, [*range(90, 120)])
    assert load_dataset(table(split=lambda _: "train")) == load_dataset(table())
    assert load_dataset(table(server=lambda n: ["dev", "test"][n % 2])) == load_dataset(table())


@pytest.mark.parametrize(
    ("values", "fault"),
    [
        (["train", "test", ""], "line 4: the field 'split' gives the splits, but holds ''"),
        ([0, 1, 2], "line 2: the field 'split' gives the splits, but holds '0'"),
        (["dev", "test", "test"], "gives no row to the train split"),
    ],
)
def test_a_field_of_splits_that_cannot_be_followed_is_refused(values, fault):
    with pytest.raises(UserError, match=f"{fault}.*--no-infer-splits"):
        load_dataset(csv("a.csv", table(split=lambda n: values[n % 3])))


@pytest.mark.parametrize(
    "names",
    [("train", "validate", "test"), ("train", "eval", "hold-out"), ("trn", "dev", "x_eval")],
)
def test_other_words_name_a_folders_splits(names):
    splits = {name: table()[at::3] for at, name in enumerate(names)}
    for name, rows in (splits | {"eval_config": [{"lr": 1}]}).items():
        jsonl(f"d/{name}.jsonl", rows)
    assert numbers(load_dataset("d")) == THIRDS
    if names[0] == "train":
        assert numbers(load_dataset(splits)) == THIRDS


@pytest.mark.parametrize("name", ["customer_id", "Patient", "docId", "store_id", "author", "PATID"])
@pytest.mark.parametrize("groups", [10, 40])
def test_rows_of_one_customer_stay_together(cli, name, groups):
    more = {"id": str, "visit_id": lambda n: n % (2 * groups), "category_id": lambda n: n % 11}
    file = csv("a.csv", table(**{name: lambda n: f"c{n % groups}"}, **more))
    found = [{n % groups for n in split} for split in numbers(load_dataset(file))]
    assert (sum(map(len, found)), all(found)) == (groups, True)
    assert cli("prepare", file, "--out", "d")[0] == 0
    assert load_dataset("d") == load_dataset(file)
    fold = load(data=file, folds=3, fold=2)
    assert sum(len({n % groups for n in s}) for s in numbers(fold.named.values())) == groups
    assert load(data=file).drawn["by"] == name


def test_fields_that_tie_no_rows_together_move_no_pair():
    more = {"patient_id": str, "user": lambda n: n % 3, "title": lambda n: min(n, 117)}
    more |= {"split_payment": lambda n: ["yes", "no"][n % 2], "is_urgent": lambda n: n % 2}
    more |= {"is_valid": lambda n: n > 5, "invalid": lambda n: n <= 5}
    assert load_dataset(table(**more, client=lambda _: "a")) == load_dataset(table())


@pytest.mark.parametrize(
    "columns",
    [{"patient": lambda n: n % 3}, {"patient": lambda n: n % 20, "doc_id": lambda n: n // 6}],
)
def test_groups_that_cannot_be_kept_together_are_refused(columns):
    with pytest.raises(UserError, match=r"share their patient.*--split-by"):
        load_dataset(table(**columns))
    assert sum(map(len, load_dataset(table(**columns), split_by="patient"))) == 120


def test_of_other_ids_that_cross_the_narrowest_is_kept_together():
    rows = table(agent_id=lambda n: n % 11, order_id=lambda n: n // 2)
    assert sum(len({n // 2 for n in split}) for split in numbers(load_dataset(rows))) == 60


def test_given_splits_that_share_patients_give_a_leaked_score(cli, train):
    pairs = enumerate(rule_pairs(36, 3))
    rows = [
        {"text": s, "summary": t, "patient_nbr": n % 12, "doc_id": n % 30} for n, (s, t) in pairs
    ]
    jsonl("d/train.jsonl", rows[:30])
    jsonl("d/val.jsonl", [row | {"patient_nbr": 99} for row in rows[30:33]])
    jsonl("d/test.jsonl", [rows[33], rows[34], rows[35] | {"patient_nbr": 98}])
    run = train(data="d", max_steps=1)
    assert cli("evaluate", "--model", run, "--out", "e")[0] == 0
    leak = "2 of 3 test pairs are about a customer, patient or document of the training pairs."
    for folder in (run / "test", Path("e")):
        assert leak in read_json(folder / "scores.json")["leaked"]
    assert load(data="d").group_leaks["val"] == []
    _, out, err = cli("inspect", "--data", "d", "--model", run, "--json")
    (warning,) = [text for text in json.loads(out)["warnings"] if "share a customer" in text]
    assert (warning.startswith("2 of 3 test pairs"), err.count(warning)) == (True, 1)
    assert len(load(data="d", split_by="patient_nbr").train) == 26


def test_one_document_with_several_questions_stays_in_one_split():
    rows = table(input=lambda n: f"report {n % 30}", ask=str)
    splits = load_dataset(rows, source_template="{ask} {input}")
    assert sum(len({n % 30 for n in split}) for split in numbers(splits)) == 30


def test_split_by_also_keeps_given_splits_apart():
    rows = table(12, patient=lambda n: n // 2)
    given = {"train": rows[:7], "val": rows[7:9], "test": table(12)[9:]}
    assert numbers(load_dataset(given, split_by="patient"))[0] == [*range(6)]
    with pytest.raises(UserError, match="no field 'patent'"):
        load_dataset(given, split_by="patent")


@pytest.fixture
def leaky():
    """Training has 0 to 9, of which 8 is in validation and 9 in test. So is validation's 11."""
    rows = table(14)
    jsonl("d/train.jsonl", [*rows[:9], rows[9] | {"text": "TEXT  9!"}])
    jsonl("d/val.jsonl", [rows[10], rows[8], rows[11]])
    jsonl("d/test.jsonl", [rows[12], rows[9], rows[11]])
    jsonl("more.jsonl", rows[10:])
    return {"data": "d", "extra_data": "more.jsonl"}


@pytest.mark.parametrize(
    "more", [{}, {"no_test": True}, {"max_val_samples": 1, "max_test_samples": 1}]
)
def test_pairs_whose_source_is_held_out_are_left_out_and_counted(leaky, more):
    splits = load(**leaky, **more)
    assert numbers([splits.train, splits.extra]) == [[*range(8)], [13]]
    assert [(one.kind, one.count) for one in splits.findings] == [("left_out", 2), ("left_out", 3)]
    kept = load(**leaky, **more, keep_leaks=True)
    assert (len(kept.train), len(kept.extra), kept.findings) == (10, 4, [])
    assert (list(splits.val), list(splits.test)) == (list(kept.val), list(kept.test))


def test_no_route_trains_on_a_held_out_source(cli, leaky):
    assert numbers(load_dataset("d")) == [[*range(8)], [10, 8, 11], [12, 9, 11]]
    assert numbers([load(data="d", train_on_val=True).train]) == [[*range(9), 10, 8]]
    for fold in (1, 2):
        splits = load(**leaky, folds=2, fold=fold)
        learnt, val, test = numbers([splits.learnt, splits.val, splits.test])
        assert set(learnt).isdisjoint(val + test)
    assert cli("negatives", "--data", "d", "--out", "n")[0] == 0
    assert sorted(numbers(load_dataset("n", keep_leaks=True))[0]) == [*range(8)]
    with pytest.raises(UserError, match=r"All training pairs share .*--keep-leaks"):
        load(data="more.jsonl", val_data="more.jsonl")


def test_a_run_counts_what_it_left_out_and_is_evaluated_with_no_leak(cli, train):
    pairs = rule_pairs(12, 5)
    for name, part in {"train": pairs[:9], "val": pairs[9:10], "test": pairs[8:]}.items():
        write_pairs(Path(f"d/{name}.jsonl"), part)
    run = train(data="d", epochs=1, train_on_val=True)
    report = (run / "test/report.md").read_text()
    assert (sum(steps(run, "pairs")), "Left out 1 of 9 training pairs" in report) == (8, True)
    status, _, err = cli("evaluate", "--model", run)
    assert (status, re.findall("inflated|not checked", report + err)) == (0, [])


@pytest.mark.parametrize("data", ["all.jsonl", "d"])
def test_a_run_from_before_these_defaults_keeps_its_pairs_and_its_split(cli, train, data):
    pairs = rule_pairs(60, 0)
    rows = [
        {"input": p.chq, "output": p.faq, "instruction": str(n), "patient": n % 12}
        | {"split": ["train", "val", "test"][n % 3]}
        for n, p in enumerate(pairs)
    ]
    jsonl("all.jsonl", rows), jsonl("d/train.jsonl", rows[:40])
    jsonl("d/validate.jsonl", rows[40:50]), jsonl("d/test.jsonl", rows[30:])
    before = {"keep_leaks": True, "infer_splits": False, "source_field": "input"}
    expected = load_dataset(data, **before)
    crashed(train, 2, data=data, max_steps=2, **before)

    def forget():
        saved = Path("run/config.toml")
        saved.write_text(
            re.sub(f"(?m)^(format_version|{'|'.join(before)}) = .*\n", "", saved.read_text())
        )

    forget()
    run = summarize.train(out="run", resume=True).path
    assert read_json(run / "run.json")["data"]["train"]["pairs"] == len(expected[0])
    forget()
    status, _, err = cli("evaluate", "--model", run, "--split", "val", "--out", "e")
    assert (status, re.findall("differ from|not checked", err)) == (0, [])
    assert [row["chq"] for row in read_jsonl(Path("e/predictions.jsonl"))] == [
        pair.chq for pair in expected[1]
    ]
