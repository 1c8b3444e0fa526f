import pytest

from summarize.evaluation.baselines import Baseline, below_baseline
from summarize.evaluation.scoring import Scorer

NOTE = "the patient has a dry cough and a mild fever since last Monday night"


def said(summary, cut=0, key="constant", is_ours=True, hit_limit=0, prompted=False):
    scores, floor = (Scorer()([text], [NOTE]) for text in (summary, NOTE.rsplit(" ", 2)[0]))
    how = cut, is_ours, hit_limit, prompted
    found = below_baseline(scores, [Baseline(key, "One text", floor)], [summary], [NOTE], *how)
    return "".join(finding.text() for finding in found)


@pytest.mark.parametrize(
    ("summary", "cut", "cause"),
    [
        ("the patient has a cough " * 3, 0, "repeat themselves"),
        ("dry cough", 0, "stop early: they average 2 words, and the references 14"),
        (" ".join(f"word{n}" for n in range(40)), 0, "run on"),
        ("the patient says that all is well at home and at work", 1, "Most sources were cut"),
        ("the patient says that all is well at home and at work", 0, "learnt too little"),
    ],
)
def test_a_model_below_a_baseline_is_told_the_likely_cause(summary, cut, cause):
    assert "of a baseline with no model (one text)" in said(summary, cut)
    assert cause in said(summary, cut, is_ours=False)
    assert "--" not in said(summary, cut, is_ours=False) != said(summary, cut)


def test_short_summaries_that_end_at_the_limit_are_not_said_to_stop_early():
    assert "Raise --max-target-length" in said("dry cough", hit_limit=1)


def test_only_a_model_with_a_prompt_is_told_to_change_it():
    assert "--prompt" in said("dry cough", prompted=True)
    assert "--prompt" not in said("dry cough")


def test_a_better_model_hears_nothing_and_the_pretrained_one_is_no_floor():
    assert said(NOTE) == said("dry cough", key="pretrained") == ""
