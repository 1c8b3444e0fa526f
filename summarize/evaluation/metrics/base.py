"""The base classes of metrics, with and without a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from summarize.config.schema import Scoring
from summarize.evaluation.scores import Column, ScoreTable
from summarize.runtime.logging import progress

if TYPE_CHECKING:
    from summarize.evaluation.judges.base import Judge, Progress
    from summarize.runtime.processes import Processes

T = TypeVar("T")
J = TypeVar("J", bound="Judge")
# For each pair, its one or more references.
References = Sequence[Sequence[str]]
# A prediction, and the reference or the source that it is judged against.
TextPair = tuple[str, str]
# Pairs are judged this many at a time, which bounds the memory for their tokens and states.
_CHUNK = 128


@dataclass(frozen=True)
class PairScores:
    """One metric's scores as [pair, column], from 0 to 100, where higher is better."""

    table: NDArray[np.float64]
    # The versions and options behind the scores. It goes into the model card, so it has no path.
    signature: str
    # Further tables of the same shape, such as precision, of which only the means are reported.
    details: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    # For each corpus-level column, by its key: the counts that it is made of, as [pair, count].
    statistics: Mapping[str, NDArray[np.int64]] = field(default_factory=dict)
    # For each pair, further keys for its line of predictions.jsonl.
    pair_details: Sequence[Mapping[str, Any]] = ()


class Metric(ABC):
    """A way to score predictions against their references, their sources, or both.

    An instance lasts a whole command, so it can keep a model. `device` is the value of --device.
    """

    name: str
    columns: Sequence[Column]
    needs_references = True
    needs_sources = False
    # A metric that runs a model is slow, so validation leaves it out unless it chooses the model.
    uses_model = False

    def __init__(
        self, settings: Scoring, device: str = "auto", processes: "Processes | None" = None
    ) -> None:
        self.settings, self.device, self.processes = settings, device, processes

    def check(self, references: References, sources: Sequence[str]) -> None:  # noqa: B027
        """Load the metric's model, if any, so that a fault shows before training or decoding."""

    @abstractmethod
    def score(
        self, predictions: Sequence[str], references: References, sources: Sequence[str]
    ) -> PairScores:
        """Score each prediction. References or sources that are not needed may be empty lists.

        Every process of a launch calls this with all the pairs, and must get all the scores.
        """

    def summary(self, scores: PairScores) -> dict[str, Any]:
        """Return the metric's part of scores.json: each column's score and 95% interval."""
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

    def share_out(self, count: int, work: Callable[[list[int]], Sequence[T]]) -> list[T]:
        """Return a result for each of `count` rows. Each process calls `work` with its share."""
        if self.processes is None:
            return list(work(list(range(count))))
        return self.processes.share_out(range(count), work)

    def map_rows(self, count: int, work: Callable[[int], T]) -> list[T]:
        """Return `work(row)` for each of `count` rows, which the processes share."""
        return self.share_out(count, lambda rows: list(map(work, rows)))


class ModelMetric(Metric, Generic[J]):
    """A metric with a model, which is opened on first use and then kept.

    The model may depend on the texts, so `score` begins with `choose_judge`.
    """

    uses_model = True
    judge: J

    @abstractmethod
    def model_for(self, references: References, sources: Sequence[str]) -> str:
        """Return the name of the model that was asked for, or of the default for these texts."""

    @abstractmethod
    def open(self, name: str) -> J:
        """Import the judge's module, and torch with it, and load the model."""

    def check(self, references: References, sources: Sequence[str]) -> None:
        self.choose_judge(references, sources)

    def choose_judge(self, references: References, sources: Sequence[str]) -> None:
        """Set `judge` to the model for these texts, and load it unless it is loaded."""
        name = self.model_for(references, sources)
        if not hasattr(self, "judge") or self.judge.name != name:
            self.judge = self.open(name)

    def judged(
        self, pairs: Sequence[TextPair], work: Callable[[list[TextPair], "Progress"], Sequence[T]]
    ) -> list[T]:
        """Return the result of `work` for each pair. A repeated pair is judged only once."""
        distinct = sorted(set(pairs), key=lambda pair: (-len(pair[1]), *reversed(pair)))

        def judge_share(rows: list[int]) -> list[T]:
            found: list[T] = []
            with progress(self.name, len(rows)) as advance:

                def report(share: float) -> None:
                    advance(len(found) + int(share * min(_CHUNK, len(rows) - len(found))), "")

                for at in range(0, len(rows), _CHUNK):
                    found += work([distinct[row] for row in rows[at : at + _CHUNK]], report)
            return found

        by_pair = dict(zip(distinct, self.share_out(len(distinct), judge_share), strict=True))
        return [by_pair[pair] for pair in pairs]
