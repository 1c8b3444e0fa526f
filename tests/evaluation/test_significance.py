"""Seeded simulations. Each column is one experiment, and scores are as lumpy as real ROUGE."""

from itertools import product

import numpy as np
import pytest

from summarize.evaluation.intervals import bootstrap_intervals
from summarize.evaluation.significance import differences

PAIRS, EXPERIMENTS = 500, 2000
TRUE_MEAN = 100 * (0.12 + 0.8 * 2 / 5)


def scores(draw):
    """8% are 0, 12% are 100, and the rest are skewed."""
    lot, between = draw.random((PAIRS, EXPERIMENTS)), draw.beta(2, 3, (PAIRS, EXPERIMENTS))
    return 100 * np.where(lot < 0.08, 0, np.where(lot < 0.2, 1, between))


def test_the_interval_covers_the_true_mean_95_times_in_100():
    low, high = bootstrap_intervals(scores(np.random.RandomState(1))).T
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
    assert 0.035 <= by_interval <= 0.07
    print(f"different by p: {by_p:.2%}; by the interval: {by_interval:.2%}")


def test_p_is_that_of_trying_every_swap():
    gains = np.array([0.1, 0.2, -0.3, 0.0, 0.7, 0.4, 0.1, -0.1, 0.3, 0.2])
    tenths = np.rint(10 * gains)
    exact = np.mean([abs(tenths @ s) >= abs(tenths.sum()) for s in product((1, -1), repeat=10)])
    real, none, sure = differences(np.column_stack([gains, 0 * gains, 1 + 0 * gains]))
    assert real.p == pytest.approx(exact, abs=0.01)
    assert real.mean == pytest.approx(0.16)
    assert none == (0, 0, 0, 1)
    assert sure.p == pytest.approx(2 / 1024, abs=0.002)
