"""Whether two systems' scores on the same pairs differ by more than chance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from summarize.evaluation.intervals import bootstrap_intervals

FLIPS = 9999
_SIGNS_AT_ONCE = 1 << 22


class Difference(NamedTuple):
    """A mean difference between two systems, with its 95% interval and p-value."""

    mean: float
    low: float
    high: float
    p: float


def differences(gains: NDArray[np.float64]) -> list[Difference]:
    """Test each column of `gains[pair, column]`: one system's scores less the other's."""
    figures = np.column_stack([gains.mean(axis=0), bootstrap_intervals(gains), _p_values(gains)])
    return [Difference(*row) for row in figures.tolist()]


def _p_values(gains: NDArray[np.float64]) -> NDArray[np.float64]:
    """The paired randomization test, two-sided: each pair's two scores are swapped or not."""
    random, count, total = np.random.RandomState(0), len(gains), gains.sum(axis=0)
    # Sums that differ only by rounding are ties, and ties count as extreme.
    observed = np.abs(total) - 1e-9 * np.abs(gains).sum(axis=0)
    extreme, at_once = np.zeros(gains.shape[1]), max(1, _SIGNS_AT_ONCE // count)
    for done in range(0, FLIPS, at_once):
        drawn = random.randint(256, size=(min(at_once, FLIPS - done), count // 8 + 1), dtype="u1")
        swapped = np.unpackbits(drawn, axis=1, count=count)
        extreme += (np.abs(total - 2 * (swapped @ gains)) >= observed).sum(axis=0)
    return (extreme + 1) / (FLIPS + 1)
