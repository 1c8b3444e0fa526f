"""What the metrics that run a model share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from summarize.evaluation.metrics.base import Metric
from summarize.runtime.logging import progress

if TYPE_CHECKING:
    from summarize.evaluation.judges.base import Judge, Report

T = TypeVar("T")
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
