"""Whether two systems' scores differ by more than chance, and how well two rankings agree.

The paired randomization test gives the p-value, and its interval is the differences that the same
swaps do not reject. So p is below 0.05 exactly when the interval leaves out 0.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from summarize.evaluation.scores import Column, ScoreTable, central_95

FLIPS = 9999
LEVEL = 0.05
# The most swaps that may go as far as the data while p stays below the level.
_TAIL = round(LEVEL * (FLIPS + 1)) - 2
_SIGNS_AT_ONCE = 1 << 22
# Up to five pairs reject no difference at all. The interval is then the whole scale.
_SCALE = 100.0


class Difference(NamedTuple):
    """A mean difference between two systems, with its 95% interval and p-value."""

    mean: float
    low: float
    high: float
    p: float

    @property
    def is_significant(self) -> bool:
        return self.p < LEVEL


def differences(gains: NDArray[np.float64]) -> list[Difference]:
    """Test each column of `gains[pair, column]`: one system's scores less the other's."""
    count, means = len(gains), gains.mean(axis=0)
    moved = np.vstack([swapped @ gains for swapped in _swaps(count)])
    shares = _shares(np.ones(count))
    return [
        _test(mean, mean - 2 * moved[:, at] / count, shares, np.abs(gains[:, at]).max())
        for at, mean in enumerate(means.tolist())
    ]


def paired_differences(
    ours: Sequence[ScoreTable], theirs: Sequence[ScoreTable]
) -> list[Difference]:
    """Test each column of two systems. Each has a table for each seed, and scores their mean."""
    here, there = (np.mean([table.values for table in one], axis=0) for one in (ours, theirs))
    found = differences(here - there)
    for at, column in ours[0].corpus_level:
        gain = (mean_figures(ours) - mean_figures(theirs))[at].item()
        swapped = _swapped_corpus_gains(column, ours, theirs)
        # In a corpus-level score, a pair weighs about as much as it has n-grams.
        sizes = sum(table.statistics[column.key].sum(axis=1) for table in (*ours, *theirs))
        found[at] = _test(gain, swapped, _shares(np.maximum(sizes, 1)), np.abs(swapped).max())
    return found


def leads(ours: ScoreTable, theirs: ScoreTable) -> list[bool]:
    """Return, by column, whether the paired bootstrap interval of `ours - theirs` is above 0."""
    return (central_95(ours.resampled() - theirs.resampled())[:, 0] > 0).tolist()


def mean_figures(seeds: Sequence[ScoreTable]) -> NDArray[np.float64]:
    return np.mean([table.figures() for table in seeds], axis=0)


def _swaps(count: int) -> Iterator[NDArray[np.uint8]]:
    """Yield which of `count` pairs each flip swaps, as [flip, pair], in parts to spare memory."""
    random, at_once = np.random.RandomState(0), max(1, _SIGNS_AT_ONCE // count)
    for done in range(0, FLIPS, at_once):
        drawn = random.randint(256, size=(min(at_once, FLIPS - done), count // 8 + 1), dtype="u1")
        yield np.unpackbits(drawn, axis=1, count=count)


def _shares(weights: NDArray[Any]) -> NDArray[np.float64]:
    """Return the share of the pairs that each flip swaps, given each pair's integer weight."""
    weights = weights.astype(np.float64)
    return np.concatenate([swapped @ weights for swapped in _swaps(len(weights))]) / weights.sum()


def _test(
    gain: float, swapped: NDArray[np.float64], shares: NDArray[np.float64], size: float
) -> Difference:
    """Test a `gain`, given what each flip makes of it and the share of the pairs that it swaps.

    Swapping a share s of the pairs takes 2s times their own gain off the whole. So each flip tells
    the gain of the pairs that it swaps, and that of the rest. The two-sided p-value counts those
    that are not on the whole's side of 0, and the interval's ends are their quantiles. `size` is
    the largest gain of any pairs.
    """
    taken, parts = np.r_[gain - swapped, gain + swapped], np.r_[shares, 1 - shares]
    # Gains that differ only by rounding are ties, and ties count as extreme.
    taken[np.abs(taken) <= 1e-11 * max(size, 1)] = 0
    gains = np.sort(taken[parts > 0] / (2 * parts[parts > 0]))
    # A flip that swaps no pair, or all, goes as far as the data whatever the true gain is.
    idle = len(parts) - len(gains)
    extreme = idle + int(min((gains <= 0).sum(), (gains >= 0).sum()))
    p = min(1.0, (extreme + 1) / (FLIPS + 1))
    reach = max(_SCALE, float(size)) if size else 0.0
    ends = gains[[_TAIL - idle, idle - _TAIL - 1]] if idle <= _TAIL else [0 - reach, reach]
    low, high = np.clip(ends, 0 - reach, reach).tolist()
    return Difference(gain, low, high, p)


def _swapped_corpus_gains(
    column: Column, ours: Sequence[ScoreTable], theirs: Sequence[ScoreTable]
) -> NDArray[np.float64]:
    """Return the gain in a corpus-level score after each flip of the pairs' statistics."""
    # Each seed swaps with one of the other system's, and all of a system's seeds weigh alike.
    matches, gains = math.lcm(len(ours), len(theirs)), np.zeros(FLIPS)
    for at in range(matches):
        here, there = (one[at % len(one)].statistics[column.key] for one in (ours, theirs))
        excess = (here - there).astype(np.float64)
        moved = np.vstack([swapped @ excess for swapped in _swaps(len(here))])
        gains += column.of_sums(here.sum(axis=0) - moved)
        gains -= column.of_sums(there.sum(axis=0) + moved)
    return gains / matches


def concordance(guesses: NDArray[Any], truth: NDArray[Any]) -> float:
    """How often, in 100, the better of two summaries by `truth` has the higher guess.

    A tied guess counts half. Where `truth` is only true or false, this is the AUC.
    """
    better = truth[:, None] > truth
    return float(50 * (1 + np.sign(guesses[:, None] - guesses)[better].mean()))
