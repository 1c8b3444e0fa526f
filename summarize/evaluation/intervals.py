"""How far a mean can be trusted: its interval over pairs, and its spread over seeds."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

_RESAMPLES = 1000
_SEED = 0
SIGNATURE = f"ci:bootstrap{_RESAMPLES}-seed{_SEED}"


def resampled_sums(values: NDArray[Any]) -> NDArray[np.float64]:
    """The sum of each column of `values[pair, column]` in each of the bootstrap's resamples."""
    # RandomState, because NumPy promises that its numbers never change between releases.
    random, count = np.random.RandomState(_SEED), len(values)
    values = values.astype(np.float64, copy=False)
    draws = (random.randint(count, size=count) for _ in range(_RESAMPLES))
    return np.array([np.bincount(drawn, minlength=count) @ values for drawn in draws])


def central_95(resampled: NDArray[np.float64]) -> NDArray[np.float64]:
    """The interval of each column of `resampled[resample, column]`."""
    return np.percentile(resampled, [2.5, 97.5], axis=0).T


def bootstrap_intervals(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The 95% interval of each column's mean, by the percentile bootstrap."""
    return central_95(resampled_sums(values) / len(values))


def spread(by_seed: Sequence[float], field: str) -> dict[str, Any]:
    """The mean of one score over seeds, under the name `field`, and its standard deviation."""
    deviation = stdev(by_seed) if len(by_seed) > 1 else None
    return {field: fmean(by_seed), "sd": deviation, "by_seed": list(by_seed)}
