"""Whether two systems' scores on the same pairs differ by more than chance."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from summarize.evaluation.intervals import bootstrap_intervals, central_95
from summarize.evaluation.table import Column, ScoreTable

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


def paired_differences(
    ours: Sequence[ScoreTable], theirs: Sequence[ScoreTable]
) -> list[Difference]:
    """Test each column of two systems. Each has a table for each seed, and scores their mean."""
    here, there = (np.mean([table.values for table in one], axis=0) for one in (ours, theirs))
    found = differences(here - there)
    if corpus_level := ours[0].corpus_level:
        gains = mean_figures(ours) - mean_figures(theirs)
        intervals = central_95(mean_resampled(ours) - mean_resampled(theirs)).tolist()
        for at, column in corpus_level:
            p = _corpus_p_value(column, ours, theirs, gains[at])
            found[at] = Difference(gains[at].item(), intervals[at][0], intervals[at][1], p)
    return found


def leads(ours: ScoreTable, theirs: ScoreTable) -> list[bool]:
    """For each column, whether the paired 95% interval of `ours` less `theirs` lies above 0."""
    return (central_95(ours.resampled() - theirs.resampled())[:, 0] > 0).tolist()


def mean_figures(seeds: Sequence[ScoreTable]) -> NDArray[np.float64]:
    return np.mean([table.figures() for table in seeds], axis=0)


def mean_resampled(seeds: Sequence[ScoreTable]) -> NDArray[np.float64]:
    return np.mean([table.resampled() for table in seeds], axis=0)


def _swaps(count: int) -> Iterator[NDArray[np.uint8]]:
    """Which of so many pairs each flip swaps, as [flip, pair], in parts that fit in memory."""
    random, at_once = np.random.RandomState(0), max(1, _SIGNS_AT_ONCE // count)
    for done in range(0, FLIPS, at_once):
        drawn = random.randint(256, size=(min(at_once, FLIPS - done), count // 8 + 1), dtype="u1")
        yield np.unpackbits(drawn, axis=1, count=count)


def _p_values(gains: NDArray[np.float64]) -> NDArray[np.float64]:
    """The paired randomization test, two-sided: each pair's two scores are swapped or not."""
    total, extreme = gains.sum(axis=0), np.zeros(gains.shape[1])
    # Sums that differ only by rounding are ties, and ties count as extreme.
    observed = np.abs(total) - 1e-9 * np.abs(gains).sum(axis=0)
    for swapped in _swaps(len(gains)):
        extreme += (np.abs(total - 2 * (swapped @ gains)) >= observed).sum(axis=0)
    return (extreme + 1) / (FLIPS + 1)


def _corpus_p_value(
    column: Column, ours: Sequence[ScoreTable], theirs: Sequence[ScoreTable], gain: float
) -> float:
    """The same test for a corpus-level score: each pair's statistics are swapped or not."""
    # Each seed swaps with one of the other system's, and all of a system's seeds weigh alike.
    matches, gains = math.lcm(len(ours), len(theirs)), np.zeros(FLIPS)
    for at in range(matches):
        here, there = (one[at % len(one)].statistics[column.key] for one in (ours, theirs))
        excess = (here - there).astype(np.float64)
        moved = np.vstack([swapped @ excess for swapped in _swaps(len(here))])
        gains += column.of_sums(here.sum(axis=0) - moved)
        gains -= column.of_sums(there.sum(axis=0) + moved)
    return (int((np.abs(gains / matches) >= abs(gain) - 1e-9).sum()) + 1) / (FLIPS + 1)
