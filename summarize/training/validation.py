"""Scoring the model on the validation pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from summarize.batching.batch import Batch
from summarize.config import ResolvedConfig
from summarize.data.pairs import Pairs
from summarize.data.tokens.codec import Codec
from summarize.decoding.engine import TorchEngine
from summarize.decoding.reranking import Reranker
from summarize.decoding.summarizer import decode, predict
from summarize.evaluation.metrics import HEADLINE
from summarize.evaluation.result import Prediction
from summarize.evaluation.scoring import Scorer
from summarize.runtime.machine import Machine
from summarize.runtime.signals import Interrupted, StopSignals

_LOSS = "val_loss"


class Validation(NamedTuple):
    """The outcome of one validation: its figures by name, and the summaries that they are of."""

    figures: dict[str, float]
    predictions: list[Prediction]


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
        self.codec, self.max_tokens = codec, config.max_tokens
        self.criterion = {"loss": _LOSS, "last": HEADLINE.key}.get(
            config.select_by, config.select_by
        )
        self._scorer = scorer.for_validation(self.criterion)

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
        loss = -sum(sums) / self._tokens.target_tokens
        return Validation(self.score(predictions) | {_LOSS: loss}, predictions)

    def decode(self, model: Any, count: int) -> list[Prediction]:
        """Summarize the first `count` sources."""
        sources = self._tokens.sources.take(range(min(count, len(self.pairs))))
        return decode(self.engine(model), sources, self._machine.processes)

    def score(self, predictions: Sequence[Prediction]) -> dict[str, float]:
        """The figures of the summaries of the first sources, or of all."""
        references = list(islice(self.pairs.references(), len(predictions)))
        sources = list(islice(self.pairs.sources(), len(predictions)))
        figures = self._scorer([p.text for p in predictions], references, sources).figures()
        # The first process's figures serve all, so that they cannot part ways over rounding.
        return self._machine.processes.gather(figures)[0]

    @staticmethod
    def shown(figures: Mapping[str, float]) -> str:
        return "  ".join(f"{name} {value:.2f}" for name, value in figures.items())
