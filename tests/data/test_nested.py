"""A field's name with dots, wherever a field is named."""

import json
from pathlib import Path

import pandas
import pytest

import summarize
from summarize.config.schema import Config, Reading
from summarize.data.corpus.rows import filled
from summarize.data.corpus.splits import Corpus
from summarize.data.fields import Template
from tests.data.test_published import jsonl, parquet
from tests.data.writers import read, saved

ROWS = [
    {
        "visit": {"Notes": [f"note {n}", "more"], "ward": f"w{n % 2}", "who": {"key": n // 3}},
        "answers": [{"text": "first"}, {"text": f"gist {n}"}],
    }
    for n in range(90)
]
NAMES = {"source_field": "visit.notes.0", "target_field": "answers.1.text"}
PAIRS = [(f"note {n}", f"gist {n}") for n in range(90)]


def csv_of_json(name, rows):
    return saved(name, pandas.DataFrame(rows).map(json.dumps).to_csv(index=False))


@pytest.mark.parametrize("write", [jsonl, parquet, csv_of_json])
@pytest.mark.parametrize("count", [1, 3])
def test_dots_lead_into_objects_and_lists(write, count):
    file = write("a", ROWS[:count])
    assert read(file, **NAMES) == PAIRS[:count]
    found = read(
        file, source_template="{visit.ward}: {visit.notes}", target_field="answers.-1.text"
    )
    assert found[0] == ("w0: note 0\nmore", "gist 0")


def test_a_field_that_really_has_the_name_wins():
    row = {"a.b": "whole", "a": {"b": "inner", "c.d": {"e": "gist"}, "c": {"d": {"e": "no"}}}}
    found = read(jsonl("a.jsonl", [row] * 2), source_field="a.b", target_field="a.c.d.e")
    assert found[0] == ("whole", "gist")


def test_a_wrong_path_is_refused_with_those_that_are_there():
    file = jsonl("a.jsonl", [*ROWS[:2], ROWS[2] | {"answers": []}])
    with pytest.raises(summarize.UserError, match=r"found: .*answers\.0\.text.*--target-field"):
        read(file, **NAMES | {"target_field": "answers.0.txt"})
    with pytest.raises(summarize.UserError, match=r"line 3: no field 'answers\.1\.text'"):
        read(file, **NAMES)


def test_ids_groups_and_a_callers_dicts_may_be_nested():
    more = {"id_field": "answers.1.text", "group_by": "visit.ward", "split_by": "visit.who.key"}
    splits = Corpus(Config(data=str(parquet("a.parquet", ROWS)), **NAMES, **more)).load()
    numbers = [int(pair.chq[5:]) for pair in splits.test]
    assert numbers == [n for n in range(90) if n // 3 in {at // 3 for at in numbers}] != []
    assert list(splits.test.ids()) == [f"gist {n}" for n in numbers]
    assert list(splits.test.groups()) == [{"visit.ward": f"w{n % 2}"} for n in numbers]
    assert Reading(**splits.field_names) == Reading(**NAMES)
    assert filled(ROWS[:1], Template("{visit.ward} {visit.notes.0}")) == ["w0 note 0"]


def test_score_reads_nested_predictions_and_joins_on_nested_ids(cli):
    texts = ["The lift stalls.", "Permits cost more.", "A gate is shut."]
    rows = [{"meta": {"n": n}, "out": [{"text": text}]} for n, text in enumerate(texts)]
    jsonl("r.jsonl", [{"meta": {"n": n}, "summary": text} for n, text in enumerate(texts)])
    files = ["--predictions", jsonl("p.jsonl", rows[::-1]), "--references", Path("r.jsonl")]
    names = ["--prediction-field", "out.0.text", "--id-field", "meta.n"]
    assert json.loads(cli("score", "--json", *files, *names)[1])["rouge1"]["f1"] == 100
