"""Sentences, word counts and passages: the part of faithfulness that needs no model."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from summarize.evaluation.judges.base import windows
from summarize.evaluation.metrics.faithfulness import Source, claims

VISIT = "Dr. Lee saw her 🙂 today. She takes 20 mg of lisinopril. It rained. Her father had gout."
TEXTS = st.lists(st.sampled_from([*"ab .\n:!\x1f。文🙂", "1. ", "PLAN", "x" * 170, " y" * 90])).map(
    "".join
)


def judged(source, sentence, verdicts=None):
    (claim,) = claims(sentence)
    found = Source(source).support(claim, verdicts or {(0, len(source)): 0.9})
    return found | {"passage": source[slice(*found["passage"])]}


def test_headings_and_list_numbers_go_with_the_next_sentence():
    summary = " PLAN\n1.  Rest.  2) Take 2.5 mg.\nDiet:\n- no salt\nNKDA"
    assert [(summary[slice(*span)], text) for span, text in claims(summary)] == [
        ("PLAN\n1.  Rest.", "PLAN Rest."),
        ("2) Take 2.5 mg.", "Take 2.5 mg."),
        ("Diet:\n- no salt", "Diet: no salt"),
        ("NKDA", "NKDA"),
    ]


@given(TEXTS, TEXTS)
def test_no_character_goes_unjudged_and_every_passage_is_short(summary, source):
    found = claims(summary)
    spans = "".join(summary[slice(*claim.span)] for claim in found)
    assert "".join(spans.split()) == "".join(summary.split())
    for claim in found:
        support = Source(source).support(claim, {(0, len(source)): 1.0})
        start, end = support["passage"]
        assert 0 <= start <= end <= min(len(source), start + 300)
        assert (start < end) == bool(source.strip())
        assert 0 <= support["score"] <= 100


@pytest.mark.parametrize(
    ("sentence", "overlap"),
    [
        ("She takes 20mg of Lisinopril", (1, 1)),
        ("She takes 40 mg of lisinopril.", (1 / 2, 1 / 3)),
        ("Her father takes lisinopril.", (1, 1 / 3)),
        ("Warfarin.", (1 / 2, 1 / 2)),
    ],
)
def test_new_words_and_new_neighbours_are_counted(sentence, overlap):
    assert Source(VISIT).overlap(sentence) == overlap


def test_the_best_window_counts():
    copied = judged(VISIT, "Her father had gout.", {(0, 50): 0.05, (40, len(VISIT)): 0.7})
    assert (copied["score"], copied["supported"]) == (pytest.approx(90), True)


@pytest.mark.parametrize(
    ("sentence", "probability", "supported"),
    [
        ("Her father takes lisinopril.", 0.05, False),
        ("Her father takes lisinopril.", 0.15, True),
        ("The patient is on a drug.", 0.3, False),
        ("The patient is on a drug.", 0.6, True),
    ],
)
def test_a_low_score_or_the_models_plain_no_is_flagged(sentence, probability, supported):
    assert judged(VISIT, sentence, {(0, len(VISIT)): probability})["supported"] == supported


def test_without_words_nothing_is_supported():
    assert judged(VISIT, "...")["score"] == judged(" ", "Gout.")["score"] == 0


def test_the_passage_is_the_shortest_with_the_words_or_else_where_the_model_believes():
    assert judged(VISIT, "It rained and her father had gout.")["passage"] == VISIT[-31:]
    source = "He is well. " * 40 + "He has hypertension."
    verdicts = {(0, 480): 0.1, (480, len(source)): 0.9}
    assert judged(source, "High blood pressure.", verdicts)["passage"] == "He has hypertension."


@given(st.integers(0, 3000), st.integers(8, 500))
def test_windows_cover_everything_at_a_linear_cost(length, size):
    found = windows(length, size, size // 4)
    assert (found[0].start, found[-1].stop) == (0, length)
    assert {len(window) for window in found} == {min(length, size)}
    assert all(one.stop - other.start >= size // 4 for one, other in pairwise(found))
    assert sum(map(len, found)) <= length * 4 / 3 + size
