"""Seeded simulations. Each column is one experiment, and scores are as lumpy as real ROUGE."""

from itertools import product

import numpy as np
import pytest

from summarize.config.schema import Scoring
from summarize.evaluation.comparison import ranking
from summarize.evaluation.scores import ScoreTable, central_95
from summarize.evaluation.scoring import Scorer
from summarize.evaluation.significance import differences, paired_differences
from summarize.reporting.tables import Estimate

PAIRS, EXPERIMENTS = 500, 2000
TRUE_MEAN = 100 * (0.12 + 0.8 * 2 / 5)


def scores(draw):
    """8% are 0, 12% are 100, and the rest are skewed."""
    lot, between = draw.random((PAIRS, EXPERIMENTS)), draw.beta(2, 3, (PAIRS, EXPERIMENTS))
    return 100 * np.where(lot < 0.08, 0, np.where(lot < 0.2, 1, between))


def test_the_interval_covers_the_true_mean_95_times_in_100():
    low, high = ScoreTable((), scores(np.random.RandomState(1))).intervals().T
    covered = ((low <= TRUE_MEAN) & (high >= TRUE_MEAN)).mean()
    assert 0.93 <= covered <= 0.97
    print(f"covered: {covered:.2%}")


def test_equal_systems_are_called_different_5_times_in_100():
    draw = np.random.RandomState(2)
    agree = draw.random((PAIRS, EXPERIMENTS)) < 0.4  # As two seeds of one model often do.
    found = differences(np.where(agree, 0, scores(draw) - scores(draw)))
    by_p = np.mean([one.p < 0.05 for one in found])
    by_interval = np.mean([not one.low <= 0 <= one.high for one in found])
    assert 0.035 <= by_p <= 0.065
    assert by_interval == by_p
    print(f"different: {by_p:.2%}")


def test_the_interval_of_a_difference_holds_with_only_10_pairs():
    draw = np.random.RandomState(3)
    found = differences((scores(draw) - scores(draw))[:10] + 7)
    covered = np.mean([one.low <= 7 <= one.high for one in found])
    assert 0.935 <= covered <= 0.97
    print(f"covered with 10 pairs: {covered:.2%}")


def test_the_intervals_ends_are_where_p_crosses_the_level():
    gains = np.random.RandomState(4).exponential(10, (25, 1)) - 5
    (found,) = differences(gains)
    shifts = [found.low - 1e-6, found.low + 1e-6, found.high - 1e-6, found.high + 1e-6]
    assert [one.p < 0.05 for one in differences(gains - shifts)] == [True, False, False, True]


@pytest.mark.parametrize("pairs", [1, 2, 5, 6, 7, 12, 40])
def test_p_and_the_interval_agree_on_few_pairs_with_ties_and_outliers(pairs):
    draw = np.random.RandomState(pairs)
    gains = draw.choice(
        [0, 0.1, 0.2, -0.3, 10, -60], (pairs, 150), p=[0.2, 0.1, 0.1, 0.1, 0.45, 0.05]
    )
    found = differences(np.column_stack([gains, -gains, np.ones(pairs)]))
    assert [one.p < 0.05 for one in found] == [not one.low <= 0 <= one.high for one in found]
    assert all(one.low - 1e-9 <= one.mean <= one.high + 1e-9 for one in found)
    assert found[-1][1:3] == pytest.approx((1, 1) if pairs > 5 else (-100, 100))


def system(random, scorer, references, right):
    """The scores of a system that has this share of the references' words right."""
    texts = [[w if random.rand() < right else "no" for w in words] for words in references]
    return scorer([*map(" ".join, texts)], [*map(" ".join, references)]).table


@pytest.mark.parametrize(("draw", "seeds"), [(0, 1), (2, 2)])
def test_they_agree_for_corpus_level_scores_seeds_and_a_sweeps_verdict(draw, seeds):
    random, scorer = np.random.RandomState(draw), Scorer(Scoring(metrics=("rouge", "chrf", "bleu")))
    references = [[f"word{n}" for n in random.randint(30, size=size)] for size in (*[8] * 11, 90)]
    ours = [system(random, scorer, references, 0.8) for _ in range(seeds)]
    theirs = [system(random, scorer, references, 0.7)]
    found = paired_differences(ours, theirs)
    assert [one.p < 0.05 for one in found] == [not one.low <= 0 <= one.high for one in found]
    assert all(one.low <= one.mean <= one.high for one in found)
    _, second = ranking({1: ours, 2: theirs}, ours[0].columns[-1])
    assert second.is_within_noise == (found[-1].p >= 0.05) == (second.behind.high >= 0)


def test_with_many_pairs_bleus_interval_is_close_to_the_bootstraps():
    random, scorer = np.random.RandomState(5), Scorer(Scoring(metrics=("bleu",)))
    references = [[f"w{n}" for n in range(size)] for size in random.randint(5, 60, 200)]
    ours, theirs = (system(random, scorer, references, right) for right in (0.85, 0.6))
    (found,) = paired_differences([ours], [theirs])
    expected = central_95(ours.resampled() - theirs.resampled())[0]
    assert found[1:3] == pytest.approx(expected, abs=0.1 * np.ptp(expected))


def test_an_end_near_0_is_shown_on_its_side_of_it():
    assert Estimate(2, (0.032, 4.26), signed=True).parts("-") == ("+2.00", "(+0.03 to +4.3)")
    assert Estimate(-2, (-4, -0.004), signed=True).parts("-")[1] == "(-4.0 to -0.004)"


def test_p_is_that_of_trying_every_swap():
    gains = np.array([0.1, 0.2, -0.3, 0.0, 0.7, 0.4, 0.1, -0.1, 0.3, 0.2])
    tenths = np.rint(10 * gains)
    exact = np.mean([abs(tenths @ s) >= abs(tenths.sum()) for s in product((1, -1), repeat=10)])
    real, none, sure = differences(np.column_stack([gains, 0 * gains, 1 + 0 * gains]))
    assert real.p == pytest.approx(exact, abs=0.01)
    assert real.mean == pytest.approx(0.16)
    assert none == (0, 0, 0, 1)
    assert sure.p == pytest.approx(2 / 1024, abs=0.002)
