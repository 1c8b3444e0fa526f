"""Each pair's scores, their means, and the intervals of those means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_RESAMPLES = 1000
_SEED = 0
SIGNATURE = f"ci:bootstrap{_RESAMPLES}-seed{_SEED}"


def resampled_sums(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return the sum of each column of `values[pair, column]` in each bootstrap resample."""
    # RandomState, because NumPy promises that its numbers never change between releases.
    random, count = np.random.RandomState(_SEED), len(values)
    values = values.astype(np.float64, copy=False)
    draws = (random.randint(count, size=count) for _ in range(_RESAMPLES))
    return np.array([np.bincount(drawn, minlength=count) @ values for drawn in draws])


def central_95(resampled: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the 95% interval of each column of `resampled[resample, column]`."""
    return np.percentile(resampled, [2.5, 97.5], axis=0).T


def spread(by_seed: Sequence[float], field: str) -> dict[str, Any]:
    """Return a score's mean over seeds, under the key `field`, and its standard deviation."""
    deviation = stdev(by_seed) if len(by_seed) > 1 else None
    return {field: fmean(by_seed), "sd": deviation, "by_seed": list(by_seed)}


class Column(NamedTuple):
    """One of a metric's scores, such as ROUGE-2."""

    # The name in scores.json, in predictions.jsonl and for --select-by.
    key: str
    heading: str
    # The key of the figure within scores.json.
    field: str = "score"
    # Whether the column is also shown in charts and beside each example, where room is short.
    prominent: bool = True
    # A corpus-level score is this function of the pairs' summed statistics, and not a mean.
    of_statistics: Callable[[list[int]], float] | None = None
    # Names the way of scoring, where that has changed between releases.
    method: str = ""

    def mean(self, summary: Mapping[str, Any]) -> float:
        return summary[self.key][self.field]

    def interval(self, summary: Mapping[str, Any]) -> list[float]:
        return summary[self.key]["ci95"]

    @property
    def statistics_key(self) -> str:
        """The name of a corpus-level score's statistics in predictions.jsonl."""
        return f"{self.key}_statistics"

    def of_sums(self, sums: NDArray[Any]) -> NDArray[np.float64]:
        """Return the corpus-level score for each row of summed statistics."""
        assert self.of_statistics
        return np.array(list(map(self.of_statistics, sums.astype(np.int64).tolist())))


@dataclass(frozen=True)
class ScoreTable:
    """One system's scores as [pair, column], with the statistics of its corpus-level columns.

    `leaks` has a sentence for each way in which the system is known to have seen the pairs.
    """

    columns: Sequence[Column]
    values: NDArray[np.float64]
    statistics: Mapping[str, NDArray[np.int64]] = field(default_factory=dict)
    leaks: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Any) -> "ScoreTable":
        """Return the table of some pairs, chosen by a mask or by their numbers."""
        statistics = {key: counts[rows] for key, counts in self.statistics.items()}
        return ScoreTable(self.columns, self.values[rows], statistics, self.leaks)

    @property
    def corpus_level(self) -> list[tuple[int, Column]]:
        return [(at, column) for at, column in enumerate(self.columns) if column.of_statistics]

    def figures(self) -> NDArray[np.float64]:
        """Return each column's score for all the pairs."""
        found = self.values.mean(axis=0)
        for at, column in self.corpus_level:
            (found[at],) = column.of_sums(self.statistics[column.key].sum(axis=0, keepdims=True))
        return found

    def resampled(self) -> NDArray[np.float64]:
        """Return the figures as [resample, column]. Tables of one length draw the same pairs."""
        found = resampled_sums(self.values) / len(self)
        for at, column in self.corpus_level:
            found[:, at] = column.of_sums(resampled_sums(self.statistics[column.key]))
        return found

    def intervals(self) -> NDArray[np.float64]:
        return central_95(self.resampled())
