"""Data as corpora are published: lists, several references, marks, chats, templates, names."""

import copy
import json
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import summarize
from summarize.config.schema import Reading
from summarize.data import fields
from summarize.data.columns import read_column
from summarize.data.corpus.reader import Reader
from summarize.runtime.errors import UserError
from tests.data.writers import read, saved

SOURCES = [["The lift stalls.", "It is old!"], ["Permits cost more.", "Nobody knows why."]]
SUMMARIES = [["Old lift.", "It stalls."], ["Dear permits.", "Cause unknown."]]
PAIRS = [(" ".join(a), "\n".join(b)) for a, b in zip(SOURCES, SUMMARIES, strict=True)]


def jsonl(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    return saved(name, "".join(json.dumps(row) + "\n" for row in rows))


def parquet(name, rows):
    return saved(name, pandas.DataFrame(rows).to_parquet())


def references(path, **options):
    return list(Reader(Reading(**options)).pairs([Path(path)], scored=True).references())


@pytest.mark.parametrize("write", [jsonl, parquet])
def test_a_list_is_a_sources_sentences_and_a_list_of_one_is_the_summary(write):
    rows = [{"source": a, "target": [b]} for a, (_, b) in zip(SOURCES, PAIRS, strict=True)]
    assert read(write("a", rows)) == PAIRS
    turns = [{"source": ["A: hi", " ", "B: yes?", "no"], "target": ["x"]}] * 2
    assert read(write("b", turns))[0].chq == "A: hi\nB: yes? no"


def test_a_longer_list_of_summaries_needs_its_reading_named_only_in_training():
    rows = [{"text": a, "summary": b} for a, b in zip(SOURCES, SUMMARIES, strict=True)]
    for split in ("train", "val"):
        file = jsonl(f"d/{split}.jsonl", rows)
    with pytest.raises(UserError, match=r"line 1: .*--target-list references.*list sentences"):
        summarize.load_dataset("d")
    assert references(file) == list(map(tuple, SUMMARIES))
    load = partial(summarize.load_dataset, keep_leaks=True)
    assert load("d", target_list="sentences")[:2] == (PAIRS, PAIRS)
    train, val, _ = load("d", target_list="references")
    assert train == [(" ".join(a), b) for a, bs in zip(SOURCES, SUMMARIES, strict=True) for b in bs]
    assert [pair.references for pair in copy.deepcopy(val)] == list(map(tuple, SUMMARIES))
    assert [tuple(pair) for pair in val] == train[::2]
    again = load({"train": train, "val": val})[1]
    assert [pair.references for pair in again] == list(map(tuple, SUMMARIES))


def test_a_lone_file_is_split_before_its_references_become_pairs(cli):
    rows = [{"text": f"text {n}", "summary1": f"a{n}", "summary2": f"b{n}"} for n in range(60)]
    train, val, test = summarize.load_dataset(jsonl("a.jsonl", rows))
    assert len(train) == 2 * (60 - len(val) - len(test)) > 0
    assert {len(pair.references) for pair in (*val, *test)} == {2}
    assert not {pair.chq for pair in train} & {pair.chq for pair in (*val, *test)}
    assert cli("prepare", "a.jsonl", "--out", "d")[0] == 0
    for ours, theirs in zip(summarize.load_dataset("d"), (train, val, test), strict=True):
        assert [(p.chq, p.references) for p in ours] == [(p.chq, p.references) for p in theirs]


@pytest.mark.parametrize("name", ["summary{}", "Summary {}", "reference_{}", "ref{}", "faq-{}"])
def test_numbered_fields_are_references_in_their_order(name):
    rows = [{"text": "t", name.format(10): "c", name.format(2): "b", name.format(1): "a"}] * 25
    rows += [{"text": "t", name.format(1): "", name.format(2): None, name.format(11): "d"}]
    assert references(jsonl("a.jsonl", rows)) == [("a", "b", "c")] * 25 + [("d",)]
    with pytest.raises(UserError, match=r"line 1: .* are all blank"):
        references(jsonl("b.jsonl", [{"text": "t", name.format(1): "", name.format(2): " "}]))


def test_a_plain_name_beats_numbered_ones_and_two_series_are_refused():
    assert references(saved("a.csv", "text,summary,summary2\nt,a,b\n")) == [("a",)]
    with pytest.raises(UserError, match="could be any of target1, summary1"):
        references(saved("b.csv", "text,summary1,target1\nt,a,b\n"))


@pytest.mark.parametrize("asked", [None, "summary", ["summary1", "summary2"]])
def test_a_folders_splits_may_differ_in_their_references(asked):
    for split in ("train", "val"):
        jsonl(f"d/{split}.jsonl", [{"dialogue": split, "summary": "a"}])
    jsonl("d/test.jsonl", [{"dialogue": "u", "summary1": "b", "summary2": "c"}])
    train, _, test = summarize.load_dataset("d", target_field=asked)
    assert (train[0].references, test[0].references) == (("a",), ("b", "c"))
    with pytest.raises(UserError, match="no field 'sumary2'"):
        summarize.load_dataset("d", target_field=["summary1", "sumary2"])


def test_named_fields_are_references(cli):
    saved("a.csv", "text,short,long\n" + "".join(f"t{n},a,b b\n" for n in range(9)))
    saved("p.txt", "b b\n" * 9)
    out = cli("inspect", "--data", "a.csv", "--pairs", "--target-field", "long", "short")[1]
    assert json.loads(out.splitlines()[0]) == {"chq": "t0", "faq": ["b b", "a"]}
    score = ["score", "--json", "--predictions", "p.txt", "--references", "a.csv", "--target-field"]
    assert json.loads(cli(*score, "short", "long")[1])["rouge2"]["f1"] == 100
    assert "no field 'lang'" in cli(*score, "short", "lang")[2]
    assert cli("prepare", "a.csv", "--target-field", "long", "--out", "d")[0] == 0
    saved("q.txt", "a\n" * 9)
    assert (
        cli("compare", "p.txt", "q.txt", "--references", "a.csv", "--target-field", "long")[0] == 0
    )


MARKED = {
    "<t>": lambda parts: " ".join(f"<t> {part} </t>" for part in parts),
    "<S>": lambda parts: [f"<S> {part} </S>" for part in parts],
    "<s>": lambda parts: "".join(f"<s>{part}</s>" for part in parts),
    "<n>": "<n>".join,
    "<q>": " <q> ".join,
    "NEWLINE_CHAR": " NEWLINE_CHAR NEWLINE_CHAR ".join,
}


@pytest.mark.parametrize("mark", MARKED)
def test_marks_that_run_through_a_file_are_sentence_ends(mark, capsys):
    write = MARKED[mark]
    rows = [
        {"text": write(a), "summary": write(b)} for a, b in zip(SOURCES, SUMMARIES, strict=True)
    ]
    assert read(jsonl("a.jsonl", rows)) == PAIRS
    assert f"a.jsonl, in summary: {mark} marks the sentences" in capsys.readouterr().err
    assert references("a.jsonl") == [(summary,) for _, summary in PAIRS]
    if mark != "<S>":
        assert read("a.jsonl", keep_marks=True) == [tuple(row.values()) for row in rows]


def test_a_stray_mark_or_bracket_stays_text(capsys):
    odd = ["dose < 5 and <t 3", "is <s> a tag?", "use vector<t> here", "Yes. <n> No."]
    plain = [(f"text {n}", odd[n] if n < 4 else "Fine.") for n in range(30)]
    assert read(jsonl("a.jsonl", [{"chq": a, "faq": b} for a, b in plain])) == plain
    assert "<n> looks like a sentence mark, but" in capsys.readouterr().err
    rows = [{"chq": "q [SEP] context", "faq": f"<t> {text} </t>"} for text in odd[:2] + ["a"] * 9]
    assert read(jsonl("b.jsonl", rows))[:2] == [("q [SEP] context", text) for text in odd[:2]]


@pytest.mark.parametrize("mark", ["<t>", "<n>", "<q>"])
def test_marks_on_either_side_cost_no_score_and_show_in_the_signature(cli, mark):
    marked, plain = [MARKED[mark](s) for s in SUMMARIES], [" ".join(s[::-1]) for s in SUMMARIES]
    saved("marked.txt", "\n".join(marked)), saved("plain.txt", "\n".join(plain))
    for ours, theirs in (("marked", "plain"), ("plain", "marked")):
        files = ["--predictions", f"{ours}.txt", "--references", f"{theirs}.txt"]
        found = json.loads(cli("score", "--json", *files)[1])
        assert found["rouge1"]["f1"] == found["rougeLsum"]["f1"] == 100
        assert found["signature"].endswith("|marks:removed")
        texts = {"marked": marked, "plain": plain}
        assert summarize.score(texts[ours], texts[theirs]) == found
    assert json.loads(cli("score", "--json", "--keep-marks", *files)[1])["rouge1"]["f1"] < 100
    assert cli("compare", "marked.txt", "plain.txt", "--references", "plain.txt")[0] == 0


def turn(role, content):
    return {"role": role, "content": content}


CHATS = {
    "OpenAI": lambda a, b: {
        "messages": [turn("system", "Do"), turn("user", a), turn("assistant", b)]
    },
    "parts": lambda a, b: {
        "messages": [
            turn(r, [{"type": "text", "text": t}]) for r, t in (("user", a), ("assistant", b))
        ]
    },
    "ShareGPT": lambda a, b: {
        "id": 1,
        "conversations": [{"from": "human", "value": a}, {"from": "gpt", "value": b}],
    },
    "Gemini": lambda a, b: {
        "contents": [{"role": r, "parts": [{"text": t}]} for r, t in (("user", a), ("model", b))]
    },
    "TRL": lambda a, b: {"prompt": [turn("user", a)], "completion": [turn("assistant", b)]},
    "completion": lambda a, b: {"prompt": a, "completion": " " + b},
    "both": lambda a, b: {"prompt": "other", "messages": [turn("user", a), turn("assistant", b)]},
}


@pytest.mark.parametrize("kind", CHATS)
def test_a_chats_last_answer_is_its_summary(kind):
    rows = [CHATS[kind](*pair) for pair in PAIRS]
    assert read(jsonl("a.jsonl", rows)) == read(parquet("a.parquet", rows)) == PAIRS
    assert read(saved("a.json", json.dumps(rows, indent=1))) == PAIRS
    assert read(jsonl("one.jsonl", rows[:1])) == PAIRS[:1]
    assert summarize.load_dataset({"train": rows[:1], "val": rows[1:]})[0] == PAIRS[:1]


def test_earlier_turns_are_dropped_only_if_asked_and_a_chat_with_no_answer_is_unusable():
    roles = ["user", "assistant", "user", "user", "assistant", "user"]
    rows = [{"messages": [turn(role, f"t{n}") for n, role in enumerate(roles)]}] * 2
    with pytest.raises(UserError, match=r"line 1: .*earlier turns.*--source-field messages"):
        read(jsonl("a.jsonl", rows))
    assert read("a.jsonl", source_field="chq") == [("t2\n\nt3", "t4")] * 2
    rows = [CHATS["ShareGPT"](*pair) for pair in PAIRS]
    rows = [{"messages": row["conversations"]} for row in rows]
    asked = [{"messages": [turn("system", f"Task {n}"), *rows[0]["messages"]]} for n in (1, 2)]
    with pytest.raises(UserError, match="line 2: the chat has a system turn unlike"):
        read(jsonl("s.jsonl", asked))
    with pytest.raises(UserError, match="line 3: the chat has no answer"):
        read(jsonl("b.jsonl", [*rows, {"messages": [turn("user", "a")]}]))
    picture = [turn("user", [{"type": "image_url"}]), turn("assistant", "b")]
    with pytest.raises(UserError, match="line 3: the user's turn is not all text"):
        read(jsonl("c.jsonl", [*rows, {"messages": picture}]))


def test_beside_a_summary_a_chat_is_the_text_to_summarize():
    chat = [turn("user", "My cat coughs."), turn("assistant", "See a vet.")]
    file = jsonl("a.jsonl", [{"messages": chat, "summary": "Cough"}] * 2)
    with pytest.raises(UserError, match="--source-field"):
        read(file)
    expected = ("user: My cat coughs.\nassistant: See a vet.", "Cough")
    assert read(file, source_field="messages")[0] == expected
    talk = [{"speaker": "Ann", "text": "Hi"}, {"speaker": "Bo", "text": "Bye"}]
    assert read(jsonl("b.jsonl", [{"dialogue": talk, "summary": "s"}]))[0].chq == "Ann: Hi\nBo: Bye"
    for row, options in (
        ({"messages": chat}, {"source_field": "messages"}),  # Its answer would be in the source.
        ({"prompt": "Summarize:", "text": "a", "response": "b"}, {}),
    ):
        with pytest.raises(UserError, match="--target-field"):
            read(jsonl("c.jsonl", [row] * 2), **options)


def test_what_may_mislead_gets_a_warning(capsys):
    rows = [{"kind": "k", "text": "t" * n, "summary": "s"} for n in range(20)]
    summarize.load_dataset(jsonl("a.jsonl", rows), source_template="{kind}: {text}")
    err = capsys.readouterr().err
    assert "line 1: the field 'text' is blank. The template" in err


def test_a_models_control_tokens_in_its_predictions_cost_no_score():
    written = ["</s><s>One two.</s><pad><pad>", "</s><s>Three.</s><pad>", "</s><s>Four.</s>"]
    assert summarize.score(written, ["One two.", "Three.", "Four."])["rouge1"]["f1"] == 100


def test_a_template_only_fills_in_fields():
    row = {"Title": "T {text}", "abstract": ["A.", "B."], "n": 1.5, "no": None, "summary": "s"}
    file = jsonl("a.jsonl", [row] * 2)
    found = read(file, source_template=r"{{{title}}} {n}{no}\n{abstract}")
    assert found[0] == ("{T {text}} 1.5\nA. B.", "s")
    for template in ("{n.__class__}", "{abstract[0]}", "{n!r}", "{n:>9}", "{n} {0}"):
        with pytest.raises(UserError, match=r"no field .*--source-template"):
            read(file, source_template=template, target_field="summary")
    for template, cause in (("{n", "no partner"), ("{}", "no partner"), ("n", "names no field")):
        with pytest.raises(UserError, match=cause):
            read(file, source_template=template)
    with pytest.raises(UserError, match="Give one"):
        read(file, source_template="{n}", source_field="n")
    with pytest.raises(UserError, match="line 1: the field 'no' is blank"):
        read(file, source_template="Note: {no}", target_field="summary")


def folder_of(names):
    Path("d").mkdir()
    for name in names:
        Path("d", name).write_text(f"text,summary\n{name},s\n{name} again,s\n")


@pytest.mark.parametrize(
    "names",
    [
        ["X-TrainingSet.csv", "X-ValidationSet.csv", "X-TestSet-1-Chat-2023.csv"],
        ["x.train.csv", "x.dev.csv", "x.TEST.csv"],
        ["train.csv", "valid.csv", "task_test1.csv"],
        ["myTrainData.tsv", "devset.csv", "2023 testing.txt"],
    ],
)
def test_a_splits_word_may_be_anywhere_in_a_name(names, capsys):
    folder_of([*names, "latest.csv", "intervals.csv", "test_predictions.csv", "constraints.txt"])
    assert [pairs[0].chq for pairs in summarize.load_dataset("d")] == names
    unread = [line for line in capsys.readouterr().err.splitlines() if "Not reading" in line]
    assert not any(name in line for name in names for line in unread)


def test_several_candidates_are_listed_until_one_is_named(cli):
    folder_of(["A-Train.csv", "A-Dev.csv", "A-Test-1.csv", "A-Test-2.csv"])
    status, _, err = cli("inspect", "--pairs", "--data", "d")
    assert (status, "candidates: A-Test-1.csv, A-Test-2.csv" in err) == (2, True)
    status, out, err = cli("inspect", "--pairs", "--data", "d", "--test-data", "d/A-Test-2.csv")
    assert (status, "A-Test-2.csv" in out, "Not reading A-Test-1.csv in" in err) == (0, True, True)


def test_beside_exact_names_other_formats_and_doubts_stop_nothing(cli):
    folder_of(["train.csv", "val.csv", "test_results.json", "test1.csv", "test2.csv"])
    status, out, err = cli("inspect", "--pairs", "--data", "d")
    assert (status, len(out.splitlines())) == (0, 4)
    assert "Not reading test1.csv, test2.csv, test_results.json" in err
    Path("d/test2.csv").unlink()
    assert len(cli("inspect", "--pairs", "--data", "d")[1].splitlines()) == 6


def test_a_file_that_a_flag_names_is_never_said_to_be_unread(cli):
    folder_of(["train.csv", "train.tsv", "holdout.csv"])
    named = ["--val-data", "d/holdout.csv", "--test-data", Path("d/train.tsv").resolve()]
    status, out, err = cli("inspect", "--pairs", "--data", "d", *named)
    assert (status, len(out.splitlines()), "Not reading" in err) == (0, 6, False)


@pytest.mark.parametrize(
    "names",
    [
        ("{}.src", "{}.tgt"),
        ("{}.txt.src", "{}.txt.tgt.tagged"),
        ("{}.src.txt", "{}.trg.txt"),
        ("src-{}.txt", "tgt-{}.txt"),
        ("x.{}.source.bpe", "x.{}.target.bpe"),
        ("{}.article.txt", "{}.title.txt"),
        ("{}.document", "{}.summary"),
    ],
)
def test_line_aligned_files_under_their_usual_names(names, capsys):
    Path("d").mkdir()
    splits = ("train", "valid", "test")
    for split in splits:
        for name, side in zip(names, "ab", strict=True):
            saved("d/" + name.format(split), f"{side} {split}\n{side}, {split}2\n")
    expected = tuple([(f"a {s}", f"b {s}"), (f"a, {s}2", f"b, {s}2")] for s in splits)
    assert summarize.load_dataset("d") == expected
    assert "Not reading" not in capsys.readouterr().err
    assert [read("d/" + name.format("test")) for name in names] == [expected[2]] * 2


def test_half_of_a_pair_names_the_other_and_tables_are_no_halves():
    with pytest.raises(UserError, match=r"has no news\.tgt beside it"):
        read(saved("news.src", "a\n"))
    saved("x.tgt.csv", "text,summary\nc,d\n")
    assert read(saved("x.src.csv", "text,summary\na,b\n")) == [("a", "b")]


def test_a_list_that_a_csv_holds_as_text_is_read_only_if_named(capsys):
    pandas.DataFrame({"text": SOURCES, "summary": ["a", "b"]}).to_csv("a.csv")
    with pytest.raises(UserError, match="'text' are lists that were saved as text"):
        read("a.csv")
    assert read("a.csv", source_field="text")[0].chq == str(SOURCES[0])
    assert "line 2: this text looks like a list" in capsys.readouterr().err


KEYS = ["text", "summary", "summary1", "summary2", "id", "messages", "role", "content", "prompt"]
LEAVES = [None, True, 1, 1.5, "", " ", "a.", "user", "assistant", "<t> a </t>", "<n>", '[{"role"']
VALUES = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=8,
)
ROWS = st.lists(st.dictionaries(st.sampled_from(KEYS), VALUES), min_size=1, max_size=3)
OPTIONS = {
    "source_template": st.just("{text} {id}"),
    "target_field": st.sampled_from(["summary", ("summary1", "summary2")]),
    "target_list": st.sampled_from(["references", "sentences"]),
    "id_field": st.just("id"),
    "skip_invalid": st.just(True),
}


@given(ROWS, st.fixed_dictionaries({}, optional=OPTIONS))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_records_give_texts_or_a_message(rows, options):
    file, reading = jsonl("a.jsonl", rows), Reading(**options)
    with suppress(UserError):
        assert all(text.strip() for row in references(file, **options) for text in row)
    for want in fields.for_pairs(reading):
        with suppress(UserError):
            assert all(isinstance(text, str) for text in read_column(file, want, reading))
