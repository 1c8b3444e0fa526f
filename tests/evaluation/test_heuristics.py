import pytest

from summarize.data.pairs import Pair
from summarize.evaluation.heuristics import common_phrasing, examine


@pytest.mark.parametrize(
    ("source", "summary", "failed", "new"),
    [
        ("my KNEES were hurting", "Why does my knee hurt?", [], []),
        ("i take aspirin", "What is the treatment with warfarin?", ["new_words"], ["warfarin"]),
        ("dose 2.5mg or 1,000 mg", "2.5 mg or 1000mg?", [], []),
        ("dose 2.5mg, 2 or 5 times", "25 mg or 5.2 mg?", ["new_numbers"], ["25", "5.2"]),
        ("Twenty six, fifteen or fifty-two", "26, 15, 52 or 50", ["new_numbers"], ["50"]),
        ("two pills", "2 pills or three?", ["new_numbers"], ["three"]),
        ("боль в колене", "Боль в спине", ["new_words"], ["спине"]),
        ("gout", " ", ["empty"], []),
        ("gout and flu", "gout and flu and flu and flu", ["repetitive"], []),
        ("type 1 diabetes or type 2 diabetes", "Type 1 diabetes or type 2 diabetes?", [], []),
    ],
)
def test_each_heuristic(source, summary, failed, new):
    (found,) = examine([source], [summary], [False], ["treatment"])
    assert found.failed == failed
    assert [summary[start:end] for start, end in found.new] == new


def test_one_summary_for_three_sources_counts_but_not_for_one_source_three_times():
    sources = ["a x", "a y", "a z", "b", "b", "b"]
    found = examine(sources, ["a", "A", " a", "b", "b", "b"], [False] * 5 + [True], [])
    assert [one.failed for one in found] == [["same"]] * 3 + [[], [], ["cut_off"]]


def test_phrasing_is_what_summaries_bring_but_no_common_disease_and_no_number():
    train = [Pair("I have diabetes", "Treatments for type 2 diabetes")] * 3
    assert common_phrasing([*train, Pair("x", "rare")]) == ["for", "treatment", "type"]
