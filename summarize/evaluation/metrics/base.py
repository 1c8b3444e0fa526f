"""What a metric is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.config import Scoring
from summarize.evaluation.sharing import ALONE, Sharing
from summarize.evaluation.table import Column, ScoreTable

__all__ = ["Column", "Metric", "PairScores"]


@dataclass(frozen=True)
class PairScores:
    """One metric's scores as [pair, column], from 0 to 100, where higher is better."""

    table: NDArray[np.float64]
    # All that the scores depend on. It goes into the model card, so it holds no path.
    signature: str
    # Further tables of the same shape, such as precision, of which only the means are reported.
    details: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    # For each corpus-level column, by its key: the counts that it is made of, as [pair, count].
    statistics: Mapping[str, NDArray[np.int64]] = field(default_factory=dict)
    # For each pair, further keys for its line of predictions.jsonl.
    pair_details: Sequence[Mapping[str, Any]] = ()


class Metric(ABC):
    """A way to score predictions against their references, their sources, or both.

    One is made for a whole command, so it can keep a model. `device` is --device as it was given.
    """

    name: str
    columns: Sequence[Column]
    needs_references = True
    needs_sources = False
    # A metric that runs a model is slow, so validation leaves it out unless it chooses the model.
    uses_model = False

    def __init__(self, settings: Scoring, device: str = "auto", processes: Sharing = ALONE) -> None:
        self.settings, self.device, self.processes = settings, device, processes

    def check(  # noqa: B027 (only a metric that `uses_model` needs it)
        self, references: Sequence[Sequence[str]], sources: Sequence[str]
    ) -> None:
        """Load the model for such texts, so that a fault shows before any training or decoding."""

    @abstractmethod
    def score(
        self,
        predictions: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[str],
    ) -> PairScores:
        """Score each prediction. References or sources that it does not need may be empty lists.

        Every process of a launch calls this with all the pairs, and must get all the scores.
        """

    def summary(self, scores: PairScores) -> dict[str, Any]:
        """The metric's part of scores.json: each column's score and 95% interval."""
        table = ScoreTable(self.columns, scores.table, scores.statistics)
        figures, intervals = table.figures(), table.intervals()
        details = {name: found.mean(axis=0) for name, found in scores.details.items()}
        return {
            column.key: {
                column.field: figures[at].item(),
                **{name: found[at].item() for name, found in details.items()},
                "ci95": intervals[at].tolist(),
            }
            for at, column in enumerate(self.columns)
        }
