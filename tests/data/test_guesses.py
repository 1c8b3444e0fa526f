"""A field with a usual name is not taken on trust."""

import io

import pytest

from summarize import UserError
from summarize.config.schema import Config, Reading
from summarize.data import fields
from summarize.data.columns import read_column
from summarize.data.corpus.splits import Corpus
from summarize.data.formats import lines
from summarize.data.source import Source
from tests.data.test_published import jsonl
from tests.data.writers import read, saved

STORIES = [
    f"The lift in block {n} stalls whenever it is full, and nobody has come to mend it since May."
    for n in range(30)
]


@pytest.mark.parametrize("label", ["Daily notes", "https://example.org/notes/{}", "Lift number {}"])
def test_a_label_is_not_taken_for_the_source_beside_a_long_text(label):
    rows = [
        {"source": label.format(n), "story": s, "summary": "Lift."} for n, s in enumerate(STORIES)
    ]
    file = jsonl("a.jsonl", rows)
    with pytest.raises(UserError, match=r"'source' has a usual name.*'story'.*--source-field"):
        read(file)
    with pytest.raises(UserError, match="'story'"):
        read_column(file, fields.source(Reading()), Reading())
    assert read(file, source_field="story")[0].chq == STORIES[0]
    assert read(file, source_field="source")[0].chq == label.format(0)


def test_a_whole_source_needs_no_flag_beside_longer_fields():
    rows = [{"text": s * 2, "html": f"<p>{s}</p>" * 9, "summary": "Lift."} for s in STORIES]
    assert len(read(jsonl("a.jsonl", rows))) == 30
    rows = [{"text": "Lift.", "vector": [0.25] * 99, "url": "a/" * 99, "summary": "L"}] * 2
    assert len(read(jsonl("b.jsonl", rows))) == 2


@pytest.mark.parametrize("name", ["instruction", "Query", "prompt"])
def test_a_task_that_differs_between_rows_is_not_dropped(name):
    rows = [{name: f"Sum up: {story}", "input": story, "output": "Lift."} for story in STORIES]
    assert len(read(jsonl("a.jsonl", rows))) == 30
    rows[-1][name] = "Say when."
    with pytest.raises(UserError, match=f"'{name}' differs between the rows"):
        read(jsonl("a.jsonl", rows))
    found = read("a.jsonl", source_template=f"{{{name}}}\\n{{input}}")
    assert found[-1].chq == f"Say when.\n{STORIES[-1]}"


@pytest.mark.parametrize(
    ("table", "refused"),
    [
        ("text,prediction,mine\na,It works.,\nb,It works.,It stalls.\n", "mine"),
        ("text,Edited summary,prediction\na,It stalls.,It works.\n", "Edited summary"),
        (
            "text,topic,prediction,confidence,unsupported,ok\na,a lift,It works.,-1,It works,y\n",
            "",
        ),
    ],
)
def test_predictions_are_not_learnt_beside_their_corrections(table, refused):
    data = jsonl("a.jsonl", [{"text": story, "summary": "Lift."} for story in STORIES])
    corpus = Corpus(Config(data=data, extra_data=saved("more.csv", table)))
    if refused:
        with pytest.raises(UserError, match=f"'{refused}' may hold better ones"):
            corpus.load()
    else:
        assert list(corpus.load().extra) == [("a", "It works.")]


def test_unknown_fields_are_blamed_before_a_quote_that_is_text():
    saved("a.csv", 'n\tsaid\tgist\n0\tIt fits.\tFits\n1\t"Dry" it is not.\tWet\n')
    with pytest.raises(UserError, match=r"found: n, said, gist\).*--source-field"):
        read("a.csv")
    assert read("a.csv", source_field="said", target_field="gist")[1] == ('"Dry" it is not.', "Wet")


def test_a_template_may_not_hold_the_summary():
    with pytest.raises(UserError, match="'gist' is both the source and the summary"):
        read(saved("a.csv", "a,gist\nx,y\n"), source_template="{a} {gist}", target_field="gist")


def test_json_lines_in_a_pipe_are_not_summarized_as_text():
    source = Source.of_stream("Standard input", io.BytesIO(b'{"text": "a"}\n'))
    with pytest.raises(UserError, match="is JSON Lines"):
        lines.read_lines(source, fields.source(Reading()))
