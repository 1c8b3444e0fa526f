"""What a metric is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from summarize.evaluation.intervals import bootstrap_intervals
from summarize.evaluation.sharing import Sharing


class Column(NamedTuple):
    """One of a metric's scores, such as ROUGE-2."""

    # Its name in scores.json, in predictions.jsonl and for --select-by.
    key: str
    heading: str
    # The name of its mean within scores.json.
    field: str = "score"
    # Whether it is also shown where there is little room: in charts, and beside each example.
    prominent: bool = True

    def mean(self, summary: Mapping[str, Any]) -> float:
        return summary[self.key][self.field]

    def interval(self, summary: Mapping[str, Any]) -> list[float]:
        return summary[self.key]["ci95"]


@dataclass(frozen=True)
class PairScores:
    """One metric's scores as [pair, column], from 0 to 100, where higher is better.

    `signature` names all that the scores depend on. `details` are further tables of the same
    shape, such as precision, of which only the means are reported.
    """

    table: NDArray[np.float64]
    signature: str
    details: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)


class Metric(ABC):
    """A way to score predictions against their references."""

    name: str
    columns: Sequence[Column]

    @abstractmethod
    def score(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> PairScores:
        """Score each prediction against its one or more references."""

    def score_shared(
        self, predictions: Sequence[str], references: Sequence[Sequence[str]], processes: Sharing
    ) -> PairScores:
        """The same on every process of a launch. A slow metric shares the pairs out among them."""
        return self.score(predictions, references)

    def summary(self, scores: PairScores) -> dict[str, Any]:
        """The metric's part of scores.json: each column's mean and 95% interval."""
        means, intervals = scores.table.mean(axis=0), bootstrap_intervals(scores.table)
        details = {name: table.mean(axis=0) for name, table in scores.details.items()}
        return {
            column.key: {
                column.field: means[at].item(),
                **{name: found[at].item() for name, found in details.items()},
                "ci95": intervals[at].tolist(),
            }
            for at, column in enumerate(self.columns)
        }
