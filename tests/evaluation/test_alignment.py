"""Rows that are out of step are refused, and a weak system is not."""

import json
import random
from pathlib import Path

import pytest

from summarize import UserError, load_dataset, score
from summarize.evaluation.alignment import misplaced

THINGS = "pump gate oven clock ferry crane piano boiler ladder tractor printer freezer".split()  # noqa: SIM905
PLACES = "hall yard attic cellar garage lobby porch dock quay annex vault depot".split()  # noqa: SIM905
REFERENCES = [f"The {a} in the {b} is broken again." for a, b in zip(THINGS, PLACES, strict=True)]
PREDICTIONS = [f"A broken {a} ({b})" for a, b in zip(THINGS, PLACES, strict=True)]
SOURCES = [f"Dear all, please take note. {text} Thank you." for text in REFERENCES]


def lines(name, texts):
    Path(name).write_text("".join(text + "\n" for text in texts))
    return name


def table(name, **columns):
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return lines(name, map(json.dumps, rows))


@pytest.fixture
def run(cli):
    """Score, and return the JSON or the refusal."""

    def run(predictions, references, *more):
        given = ["--references", references] if references else []
        status, out, err = cli("score", "--json", "--predictions", predictions, *given, *more)
        assert status in (0, 2), err
        return err if status else json.loads(out)

    return run


def rouge(found):
    assert isinstance(found, dict), found
    return found["rouge1"]["f1"]


RIGHT = pytest.approx(100 * 2 * 3 / (4 + 8))
DISORDERS = {
    "shifted": lambda texts: [*texts[1:], texts[0]],
    "reversed": lambda texts: texts[::-1],
    "sorted": sorted,
    "shuffled": lambda texts: random.Random(1).sample(texts, len(texts)),
    "shifted from the fourth": lambda texts: [*texts[:3], *texts[4:], ""],
}


@pytest.mark.parametrize("disorder", DISORDERS.values(), ids=DISORDERS)
def test_lines_in_another_order_are_refused_by_score_compare_and_python(cli, run, disorder):
    lines("right.txt", PREDICTIONS), lines("r.txt", REFERENCES)
    assert "another order" in run(lines("p.txt", disorder(PREDICTIONS)), "r.txt")
    status, _, err = cli("compare", "right.txt", "p.txt", "--references", "r.txt")
    assert (status, "predictions of p.txt are in another order" in err) == (2, True)
    with pytest.raises(UserError, match=r"another order than the references.*check_order=False"):
        score(disorder(PREDICTIONS), REFERENCES)
    assert rouge(score(disorder(PREDICTIONS), REFERENCES, check_order=False)) < 45


def test_a_shift_is_found_in_a_small_part_of_a_long_file_and_in_any_script():
    draw = random.Random(0)
    references = ["".join(chr(0x4E00 + draw.randrange(900)) for _ in range(20)) for _ in range(600)]
    predictions = [text[5:12] for text in references]
    assert misplaced(predictions, references) is None
    found = misplaced([*predictions[:580], "", "", *predictions[580:-2]], references)
    assert (found.shift, found.rows[0]) == (-2, (582, 580))
    assert misplaced(sorted(predictions), references).shift is None


@pytest.mark.parametrize("count", [1, 2, 4, 8, 40])
def test_a_weak_system_is_never_taken_for_a_misplaced_one(count):
    train, _, test = load_dataset("sample")
    sources, references = map(list, zip(*list(test)[:count], strict=True))
    draw, known = random.Random(count), [pair.faq for pair in train]
    words = " ".join(known).split()
    for predictions in (
        [known[0]] * count,
        [""] * count,
        [text[:30] for text in sources],
        draw.sample(known, count),
        [" ".join(draw.choices(words, k=8)) for _ in sources],
    ):
        assert misplaced(predictions, references) is misplaced(predictions, sources) is None


def test_rows_that_share_a_source_are_not_misplaced():
    references = [f"{text} {more}" for text in REFERENCES for more in ("Call us.", "Wait.")]
    predictions = [f"{text} {more}" for text in PREDICTIONS for more in ("Hm.", "Oh.")]
    assert misplaced(predictions, references) is None


def test_id_field_has_the_last_word_and_other_ids_lower_the_bar(run):
    ids = [f"n{at}" for at in range(12)]
    files = (
        table("p.jsonl", id=ids, pred=PREDICTIONS[::-1]),
        table("r.jsonl", id=ids, faq=REFERENCES),
    )
    assert "another order" in run(*files)
    assert rouge(run(*files, "--id-field", "id")) == pytest.approx(100 / 6)
    table("p.jsonl", id=["b", "a"], prediction=["Oven cold", "Gate stuck"])
    assert "another order" in run("p.jsonl", lines("r.txt", ["Stuck gate", "Cold oven"]))
    assert rouge(run("p.jsonl", lines("r.txt", ["Cold oven", "Stuck gate"]))) == 100


def test_files_of_other_pairs_are_refused(run):
    table("r.jsonl", id=["a", "b"], text=SOURCES[:2], summary=REFERENCES[:2])
    assert "different ids" in run(table("p.jsonl", id=["b", "c"], pred=["x", "y"]), "r.jsonl")
    for sources in ([SOURCES[0], "Nothing alike"], SOURCES[1:3]):
        assert "different sources" in run(table("p.jsonl", chq=sources, pred="xy"), "r.jsonl")
    table("p.jsonl", chq=[f"summarize: {text[:50]}" for text in SOURCES[:2]], pred=PREDICTIONS[:2])
    assert rouge(run("p.jsonl", "r.jsonl")) == RIGHT


def test_sources_in_another_order_are_refused(run):
    lines("p.txt", PREDICTIONS), lines("r.txt", REFERENCES), lines("s.txt", SOURCES[::-1])
    for references in ("r.txt", None):
        assert "another order" in run("p.txt", references, "--sources", "s.txt")
    with pytest.raises(UserError, match="another order than the sources"):
        score(PREDICTIONS, sources=SOURCES[::-1])
    table("p.jsonl", key=["a", "b"], pred="xy"), table("s.jsonl", key=["b", "a"], text="uv")
    assert "different orders" in run("p.jsonl", lines("r.txt", "xy"), "--sources", "s.jsonl")


def test_sources_are_found_in_any_file_that_was_given(run):
    lines("p.txt", PREDICTIONS), lines("r.txt", REFERENCES), lines("s.txt", SOURCES)
    overlap = ("--metrics", "overlap")
    expected = run("p.txt", None, "--sources", "s.txt")
    assert run(table("p.jsonl", article=SOURCES, prediction=PREDICTIONS), None) == expected
    table("r.jsonl", document=SOURCES, summary=REFERENCES)
    assert run("p.txt", "r.txt", "r.jsonl", *overlap) == expected
    table("r.jsonl", document=[None] * 12, summary=REFERENCES)
    assert run("p.jsonl", "r.jsonl", *overlap) == expected
    table("r.jsonl", mail=[{"parts": [text]} for text in SOURCES], summary=REFERENCES)
    assert run("p.txt", "r.jsonl", *overlap, "--source-field", "mail.parts.0") == expected
    assert "has a field 'post'" in run("p.txt", "r.jsonl", "--source-field", "post")
    turns = [
        [{"role": "user", "content": source}, {"role": "assistant", "content": reference}]
        for source, reference in zip(SOURCES, REFERENCES, strict=True)
    ]
    assert run("p.txt", table("r.jsonl", messages=turns), *overlap) == expected


@pytest.mark.parametrize("form", ["{}||{}", "{}\t{}", "d-{} ||| {}", "{}|{}", "note {}.txt\t{}"])
def test_an_id_before_each_line_joins_the_rows_and_is_not_scored(run, form):
    ours, theirs = ([form.format(*row) for row in enumerate(t)] for t in (PREDICTIONS, REFERENCES))
    assert rouge(run(lines("p.txt", ours[::-1]), lines("r.txt", theirs))) == RIGHT
    assert rouge(score(ours[::-1], theirs)) == RIGHT
    assert rouge(run(lines("p.txt", ours), lines("plain.txt", REFERENCES))) == RIGHT
    assert "p.txt lacks 1" in run(lines("p.txt", ours[1:]), "r.txt")


@pytest.mark.parametrize(
    "form",
    ["{}. {}", "{},{}", "D{}: {}", "[{}] {}", "Summary {}: {}", "utt_{} {}", "H-{}\t-0.3\t{}"],
)
def test_what_may_be_an_id_or_a_column_is_refused_unless_it_is_kept(run, form):
    (
        lines("p.txt", [form.format(*row) for row in enumerate(PREDICTIONS)]),
        lines("r.txt", REFERENCES),
    )
    assert "--keep-marks" in run("p.txt", "r.txt")
    assert rouge(run("p.txt", "r.txt", "--keep-marks")) < 50


@pytest.mark.parametrize(
    "written",
    [
        "Foot@@ bridge shut .",
        "foot ##bridge shut .",
        "▁Foot bridge ▁shut .",
        "ĠFoot bridge Ġshut .",
        "Foot bridge</w> shut</w> .</w>",
        "Foot￭ bridge shut ￭.",
        "<think>One line,\non the bridge.</think>\n\nFootbridge shut.",
        "One line, on the bridge.</think>Footbridge shut.",
        "<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>Footbridge shut.",
        "<think>Hm.</think><answer>Footbridge shut.</answer>",
        "<summary>\nFootbridge shut.\n</summary>",
        "Footbridge shut.<|im_end|>\n<|endoftext|>",
    ],
)
def test_what_a_model_or_a_toolkit_left_in_costs_no_score(run, written):
    found = run(table("p.jsonl", prediction=[written]), lines("r.txt", ["Footbridge shut."]))
    assert (rouge(found), found["signature"].endswith("|marks:removed")) == (100, True)
    assert score([written], ["Footbridge shut."]) == found
    assert rouge(run("p.jsonl", "r.txt", "--keep-marks")) < 100


def test_unfinished_reasoning_is_an_empty_summary_and_ordinary_text_stays():
    assert score(["<think>The bridge is shut, so"], ["The bridge is shut."])["empty"] == 1
    for texts in (
        [
            "## Plan\nRest.",
            "Use the <think> tag.",
            "See @@ -1 +1 @@ here",
            "Ġanni ġie d-dar illum.",
        ],
        ["54-year-old man.", "3 days of cough.", "2.5 mg daily."],
        ["1. Rest.", "1. Fluids.", "1. Return."],
    ):
        assert "marks" not in score(texts, texts)["signature"]


def test_one_file_may_hold_predictions_under_a_summarys_name_beside_the_references(run):
    table("a.jsonl", target=REFERENCES, output=PREDICTIONS)
    assert rouge(run("a.jsonl", "a.jsonl", "--prediction-field", "output")) == RIGHT
    table("a.jsonl", summary1=REFERENCES, summary2=PREDICTIONS)
    assert "against itself" in run("a.jsonl", "a.jsonl", "--prediction-field", "summary2")


def test_a_summarys_field_is_taken_for_predictions_only_if_it_can_be_nothing_else(cli, run):
    table("r.jsonl", text=SOURCES, summary=REFERENCES)
    assert rouge(run(table("p.jsonl", text=SOURCES, summary=PREDICTIONS), "r.jsonl")) == RIGHT
    table("p.jsonl", summary=[text.upper() for text in REFERENCES])
    assert "holds the references of r.jsonl. Name the predictions" in run("p.jsonl", "r.jsonl")
    assert cli("compare", "p.jsonl", "p.jsonl", "--references", "r.jsonl")[0] == 2
    assert rouge(run("p.jsonl", "r.jsonl", "--prediction-field", "summary")) == 100
    table("p.jsonl", summary=PREDICTIONS, bart=PREDICTIONS)
    assert "any of summary, bart" in run("p.jsonl", "r.jsonl")


def test_nested_predictions_are_joined_by_id(run):
    answers = [{"choices": [{"text": text}]} for text in PREDICTIONS]
    table("p.jsonl", id=PLACES, key=THINGS[::-1], body=answers[::-1])
    table("r.jsonl", key=THINGS, summary=REFERENCES)
    flags = "--id-field", "key", "--prediction-field", "body.choices.0.text"
    assert rouge(run("p.jsonl", "r.jsonl", *flags)) == RIGHT


def test_a_pair_with_no_reference_is_refused(run):
    assert "r.txt, record 2: the reference is blank" in run(
        lines("p.txt", "abc"), lines("r.txt", ["a", "", "c"])
    )


@pytest.mark.parametrize("seed", range(5))
def test_texts_from_one_form_are_refused_if_shuffled_and_scored_if_only_wrong(seed):
    draw = random.Random(seed)
    faults = "stalls leaks hums smokes rattles freezes flickers creaks".split()  # noqa: SIM905
    cases = draw.sample([(a, b, c) for a in THINGS for b in PLACES for c in faults], 120)
    sources = [
        f"Hello, the {a} in our {b} {c}. Nobody answers your phone line. Please send someone soon."
        for a, b, c in cases[:60]
    ]
    summaries = [" ".join(case) for case in cases]
    assert misplaced(draw.sample(summaries[:60], 60), sources)
    assert misplaced(summaries[:60], sources) is misplaced(summaries[60:], sources) is None
