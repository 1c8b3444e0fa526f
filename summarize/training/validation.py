"""Scoring the model on the validation pairs."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch

from summarize.batching.batch import Batch
from summarize.batching.plan import plan_step
from summarize.config import ResolvedConfig
from summarize.data.pairs import Pairs
from summarize.data.tokens.codec import Codec
from summarize.decoding.engine import TorchEngine
from summarize.decoding.reranking import Reranker
from summarize.decoding.summarizer import predict
from summarize.evaluation.metrics import HEADLINE
from summarize.evaluation.result import Prediction
from summarize.evaluation.scoring import Scorer
from summarize.models.forward import padded_outputs
from summarize.runtime.machine import Machine
from summarize.runtime.signals import Interrupted, StopSignals
from summarize.training.objectives.cross_entropy import summed_cross_entropy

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
        self._pairs, self._tokens, self._reranker = pairs, tokens, reranker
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
        engine, sources = self.engine(model), self._tokens.sources

        def decode_share(rows: list[int]) -> list[Any]:
            try:
                with stop.deferred(False):
                    return predict(engine, sources.take(rows))
            except Interrupted:
                return [None] * len(rows)

        predictions = self._machine.processes.share_out(sources.longest_first(), decode_share)
        if None in predictions:
            return None
        texts, references = [p.text for p in predictions], list(self._pairs.references())
        figures = self._scorer(texts, references, list(self._pairs.sources())).figures()
        if self.criterion == _LOSS:
            figures[_LOSS] = self._loss(model)
        # The first process's figures serve all, so that they cannot part ways over rounding.
        return Validation(self._machine.processes.gather(figures)[0], predictions)

    @torch.no_grad()
    def _loss(self, model: Any) -> float:
        """The mean cross-entropy of a target token."""
        own, device, processes = 0.0, self._machine.device, self._machine.processes
        for batch, weight in plan_step(
            self._tokens, self.max_tokens, processes.rank, processes.count
        ):
            own += weight * summed_cross_entropy(padded_outputs(model.eval(), batch, device)).item()
        return sum(processes.gather(own)) / self._tokens.target_tokens
