"""The base classes of metrics, with and without a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from summarize.config.schema import Scoring
from summarize.evaluation.scores import Column, ScoreTable
from summarize.runtime.logging import progress

T = TypeVar("T")


class Sharing(Protocol):
    """Processes that deal rows out among themselves, and all get every result."""

    def share_out(self, order: Sequence[int], work: Callable[[list[int]], Sequence[T]]) -> list[T]:
        """The results of `work`, by row number."""


class _Alone:
    def share_out(self, order: Sequence[int], work: Callable[[list[int]], Sequence[T]]) -> list[T]:
        return list(work(sorted(order)))


ALONE: Sharing = _Alone()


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


if TYPE_CHECKING:
    from summarize.evaluation.judges.base import Judge, Report

J = TypeVar("J", bound="Judge")
# Pairs are judged this many at a time, which bounds the memory for their tokens and states.
_CHUNK = 128


class Texts(NamedTuple):
    """A prediction, and the reference or the source that it is judged against."""

    prediction: str
    against: str


class ModelMetric(Metric, Generic[J]):
    """A metric with a model, which is opened on first use and then kept.

    The model may depend on the texts, so `score` begins with `choose_judge`.
    """

    uses_model = True
    judge: J

    @abstractmethod
    def model_for(self, references: Sequence[Sequence[str]], sources: Sequence[str]) -> str:
        """The name of the model that was asked for, or of the default for these texts."""

    @abstractmethod
    def open(self, name: str) -> J:
        """Import the judge's module, and torch with it, and load the model."""

    def check(self, references: Sequence[Sequence[str]], sources: Sequence[str]) -> None:
        self.choose_judge(references, sources)

    def choose_judge(self, references: Sequence[Sequence[str]], sources: Sequence[str]) -> None:
        """Make `judge` the model for these texts, unless it is already."""
        name = self.model_for(references, sources)
        if not hasattr(self, "judge") or self.judge.name != name:
            self.judge = self.open(name)

    def shared_out(
        self, pairs: Sequence[Texts], work: Callable[[list[Texts], "Report"], Sequence[T]]
    ) -> list[T]:
        """The result of `work` for each pair, from one process, and only once if it repeats."""
        distinct = sorted(set(pairs), key=lambda pair: (-len(pair.against), *reversed(pair)))

        def own_share(rows: list[int]) -> list[T]:
            found: list[T] = []
            with progress(self.name, len(rows)) as advance:

                def report(share: float) -> None:
                    advance(len(found) + int(share * min(_CHUNK, len(rows) - len(found))), "")

                for at in range(0, len(rows), _CHUNK):
                    found += work([distinct[row] for row in rows[at : at + _CHUNK]], report)
            return found

        results = self.processes.share_out(range(len(distinct)), own_share)
        by_pair = dict(zip(distinct, results, strict=True))
        return [by_pair[pair] for pair in pairs]
