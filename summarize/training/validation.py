"""Scoring the model on the validation pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from summarize.batching.batch import Batch
from summarize.config.schema import ResolvedConfig
from summarize.data.pairs import Pairs
from summarize.data.tokens.codec import Codec
from summarize.decoding.reranking import Reranker
from summarize.decoding.summarizer import predict
from summarize.decoding.torch_engine import TorchEngine
from summarize.evaluation.metrics import HEADLINE
from summarize.evaluation.result import Prediction
from summarize.evaluation.scores import Column, ScoreTable
from summarize.evaluation.scoring import Scorer, Scores
from summarize.evaluation.significance import leads
from summarize.runtime.machine import Machine
from summarize.runtime.signals import Interrupted, StopSignals
from summarize.training.checkpoints import ByPair

_LOSS = "val_loss"


class Validation(NamedTuple):
    """One validation's figures by name, its summaries, and the criterion's parts for each pair."""

    figures: dict[str, float]
    predictions: list[Prediction]
    by_pair: ByPair


class Validator:
    """Decodes and scores the validation pairs, shared out over the processes.

    `criterion` names the figure that chooses the best model.
    """

    def __init__(
        self,
        pairs: Pairs,
        tokens: Batch,
        codec: Codec,
        reranker: Reranker | None,
        config: ResolvedConfig,
        machine: Machine,
        scorer: Scorer,
    ) -> None:
        self.pairs, self._tokens, self._reranker = pairs, tokens, reranker
        # In float32, as `evaluate` and plain transformers will decode the saved model.
        self._machine = replace(machine, precision="fp32")
        self._engine: TorchEngine | None = None
        self.codec, self.max_tokens = codec, config.hardware.max_tokens
        self.criterion = {"loss": _LOSS, "last": HEADLINE.key}.get(
            config.learning.select_by, config.learning.select_by
        )
        self._scorer = scorer.for_validation(self.criterion)
        columns = (column for metric in self._scorer.metrics for column in metric.columns)
        self._column = next((c for c in columns if c.key == self.criterion), Column(_LOSS, "Loss"))

    def engine(self, model: Any) -> TorchEngine:
        """The engine that decodes `model`, which must be the same object at every call."""
        if self._engine is None:  # It checks itself when it is made, so it is made once.
            settings = self.codec, self._machine, self.max_tokens, self._reranker
            self._engine = TorchEngine(model, *settings)
        self._engine.max_tokens = min(self._engine.max_tokens, self.max_tokens)
        return self._engine

    def __call__(self, model: Any, stop: StopSignals) -> Validation | None:
        """Validate, or return None if a signal comes: a launcher leaves no time to finish."""
        engine, processes = self.engine(model), self._machine.processes

        def unless_stopped(work: Callable[[Batch], list[Any]]) -> list[Any]:
            def share(rows: list[int]) -> list[Any]:
                try:
                    with stop.deferred(False):
                        return work(self._tokens.take(rows))
                except Interrupted:
                    return [None] * len(rows)

            return processes.share_out(self._tokens.sources.longest_first(), share)

        if None in (predictions := unless_stopped(lambda own: predict(engine, own.sources))):
            return None
        if None in (
            sums := unless_stopped(lambda own: engine.log_probabilities(own.sources, own.targets))
        ):
            return None
        scores = self._scores(predictions)
        figures = scores.figures() | {_LOSS: -sum(sums) / self._tokens.target_tokens}
        if self.criterion == _LOSS:
            # Both validations divide by the same tokens, so the sums alone say which is ahead.
            by_pair = sums
        elif self._column.of_statistics:
            by_pair = scores.table.statistics[self.criterion].tolist()
        else:
            by_pair = scores.by_pair(self.criterion).tolist()
        figures, by_pair = self._agreed((figures, by_pair))
        return Validation(figures, predictions, by_pair)

    def leads(self, ours: ByPair, theirs: ByPair) -> bool:
        """Whether one validation is ahead of another by more than the paired noise."""
        return self._agreed(leads(self._table(ours), self._table(theirs))[0])

    def _table(self, by_pair: ByPair) -> ScoreTable:
        column, parts = self._column, np.array(by_pair)
        if column.of_statistics:
            return ScoreTable([column], np.zeros((len(parts), 1)), {column.key: parts})
        return ScoreTable([column], parts[:, None])

    def _scores(self, predictions: Sequence[Prediction]) -> Scores:
        references, sources = list(self.pairs.references()), list(self.pairs.sources())
        return self._scorer([p.text for p in predictions], references, sources)

    def _agreed(self, own: Any) -> Any:
        """The first process's result, so that processes cannot part ways over rounding."""
        return self._machine.processes.gather(own)[0]

    @staticmethod
    def shown(figures: Mapping[str, float]) -> str:
        return "  ".join(f"{name} {value:.2f}" for name, value in figures.items())
