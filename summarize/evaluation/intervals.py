"""How far a mean can be trusted: its interval over pairs, and its spread over seeds."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

_RESAMPLES = 1000
_SEED = 0
SIGNATURE = f"ci:bootstrap{_RESAMPLES}-seed{_SEED}"


def bootstrap_intervals(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The 95% interval of each column's mean, by the percentile bootstrap."""
    # RandomState, because NumPy promises that its numbers never change between releases.
    random, count = np.random.RandomState(_SEED), len(values)
    means = [
        np.bincount(random.randint(count, size=count), minlength=count) @ values / count
        for _ in range(_RESAMPLES)
    ]
    return np.percentile(means, [2.5, 97.5], axis=0).T


def spread(by_seed: Sequence[float], field: str) -> dict[str, Any]:
    """The mean of one score over seeds, under the name `field`, and its standard deviation."""
    deviation = stdev(by_seed) if len(by_seed) > 1 else None
    return {field: fmean(by_seed), "sd": deviation, "by_seed": list(by_seed)}
