"""Sentences, evidence and passages: the part of faithfulness that needs no model."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from summarize.evaluation.evidence import Source
from summarize.evaluation.judges.base import windows
from summarize.evaluation.metrics.faithfulness import claims

VISIT = "Dr. Lee saw her 🙂 today. She takes 20 mg of lisinopril. It rained. Her father had gout."
TEXTS = st.lists(st.sampled_from([*"ab .\n:!\x1f。文🙂", "1. ", "PLAN", "x" * 170, " y" * 90])).map(
    "".join
)
CHAT = """Ann: I baked a plum cake. It is on the table.
Bob Lee: Thanks. I will walk the dog.
[doctor] Do you smoke?
Ann: No."""


def evidence(text, sentence, room):
    source = Source(text)
    return source.evidence(sentence, [len(quote.split()) for quote in source.quotes()], room)


def passage(text, sentence):
    return text[slice(*Source(text).passage(sentence))]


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
        start, end = Source(source).passage(claim.text)
        assert 0 <= start <= end <= min(len(source), start + 300)
        assert (start < end) == bool(source.strip())


@given(TEXTS, TEXTS, st.integers(1, 400))
def test_evidence_is_the_whole_source_if_that_fits_and_never_nothing(sentence, source, room):
    assert "".join(evidence(source, sentence, 10**6).split()) == "".join(source.split())
    found = evidence(source, sentence, room)
    assert bool(found) == bool(source.strip())
    assert len(found.split()) <= room or found in Source(source).quotes()


def test_evidence_joins_distant_parts_and_keeps_a_questions_answer_and_the_speakers():
    filler = "\nEve: So. Well then. Right.\n" * 50
    source = filler.join(["", "Bob: Hi. Hm. Oh. I have gout. Ah.", "Eve: Smoker?\nBob: No.", ""])
    assert evidence(source, "He is a smoker with gout.", 14) == (
        "Bob: Oh. I have gout. Ah. Eve: Right. Eve: Smoker? Bob: No."
    )


def test_evidence_has_a_later_correction_too():
    source = "Take 5 mg of warfarin. " + "It rained. " * 50 + "Make that 3 mg of warfarin."
    found = evidence(source, "She takes 5 mg of warfarin.", 16)
    assert found.startswith("Take 5 mg")
    assert found.endswith("3 mg of warfarin.")


@pytest.mark.parametrize(
    ("sentence", "count"),
    [
        ("She takes 20mg of Lisinopril", 0),
        ("She takes 40 mg of lisinopril.", 2),
        ("Her father takes lisinopril.", 2),
        ("Warfarin.", 1),
        ("Gout.", 0),
    ],
)
def test_new_pairs_of_words_are_counted(sentence, count):
    assert Source(VISIT).new_pairs(sentence) == count


@pytest.mark.parametrize(
    ("sentence", "share"),
    [
        ("Ann baked a plum cake for Bob Lee.", 0),
        ("Bob Lee baked a plum cake for Ann.", 3 / 4),
        ("The doctor will walk the dog.", 3 / 4),
        ("Annabel will walk the dog.", 0),
    ],
)
def test_words_in_the_wrong_speakers_mouth_are_counted(sentence, share):
    assert Source(CHAT).said_by_others(sentence) == share


def test_the_passage_is_the_shortest_with_the_words():
    assert passage(VISIT, "It rained and her father had gout.") == VISIT[-31:]
    assert passage("He is well. " * 40 + "He has gout.", "Gout.") == "He has gout."


@given(st.integers(0, 3000), st.integers(8, 500))
def test_windows_cover_everything_at_a_linear_cost(length, size):
    found = windows(length, size, size // 4)
    assert (found[0].start, found[-1].stop) == (0, length)
    assert {len(window) for window in found} == {min(length, size)}
    assert all(one.stop - other.start >= size // 4 for one, other in pairwise(found))
    assert sum(map(len, found)) <= length * 4 / 3 + size
