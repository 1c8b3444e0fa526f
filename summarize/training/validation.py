"""Scoring the model on the validation pairs, and choosing the model to keep."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch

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
from summarize.evaluation.scoring import Scorer
from summarize.evaluation.significance import leads
from summarize.models.memory import default_max_tokens
from summarize.runtime.machine import Machine
from summarize.runtime.signals import Interrupted, StopSignals

_LOSS = "val_loss"
# One figure's parts: each validation pair's score, or its statistics if the figure is corpus-level.
ByPair = list[Any]


class Validation(NamedTuple):
    """One validation's figures by name, its summaries, and the criterion's parts for each pair."""

    figures: dict[str, float]
    predictions: list[Prediction]
    by_pair: ByPair


class Validator:
    """Decodes and scores the validation pairs, shared out over the processes.

    `criterion` names the figure that chooses the best model. `max_tokens` bounds a forward pass.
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
        self._pairs, self._tokens = pairs, tokens
        self.codec, self.reranker, self.max_tokens = codec, reranker, config.hardware.max_tokens
        self._machine = machine
        self._engine: TorchEngine | None = None
        select_by = config.learning.select_by
        self.criterion = {"loss": _LOSS, "last": HEADLINE.key}.get(select_by, select_by)
        self._scorer = scorer.for_validation(self.criterion)
        columns = (column for metric in self._scorer.metrics for column in metric.columns)
        self._column = next((c for c in columns if c.key == self.criterion), Column(_LOSS, "Loss"))
        self.method = self._column.method

    def engine(self, model: Any) -> TorchEngine:
        """Return the engine that decodes `model`, which must be the same object at every call."""
        most = self.max_tokens
        on_cpu = self._machine.device.type == "cpu"
        # Unless the user or a lack of memory has lowered it, decode as `evaluate` would.
        if on_cpu and most == default_max_tokens(model, self._machine):
            most = default_max_tokens(model, self._machine, training=False)
        if self._engine is None:  # It checks itself when it is made, so it is made once.
            # In the weights' own precision, as `evaluate` will decode the saved model.
            precision = "fp32" if model.dtype == torch.float32 else self._machine.precision
            machine = replace(self._machine, precision=precision)
            settings = self.codec, machine, most, self.reranker
            self._engine = TorchEngine(model, *settings)
        self._engine.max_tokens = min(self._engine.max_tokens, most)
        return self._engine

    def __call__(self, model: Any, stop: StopSignals) -> Validation | None:
        """Validate, or return None if a signal comes: a launcher leaves no time to finish."""
        engine, processes = self.engine(model), self._machine.processes

        def decode(rows: list[int]) -> list[Any]:
            """Return each pair's prediction, and the log-probability of its reference."""
            try:
                with stop.deferred(False):
                    batch = self._tokens.take(rows)
                    predictions = predict(engine, batch.sources)
                    sums = engine.log_probabilities(batch.sources, batch.targets)
            except Interrupted:
                return [None] * len(rows)
            return list(zip(predictions, sums, strict=True))

        results = processes.share_out(self._tokens.sources.longest_first(), decode)
        if None in results:
            return None
        predictions, sums = map(list, zip(*results, strict=True))
        references, sources = list(self._pairs.references()), list(self._pairs.sources())
        scores = self._scorer([one.text for one in predictions], references, sources)
        figures = scores.figures() | {_LOSS: -sum(sums) / self._tokens.target_tokens}
        if self.criterion == _LOSS:
            # Both validations divide by the same tokens, so the sums alone say which is ahead.
            by_pair = sums
        elif self._column.of_statistics:
            by_pair = scores.table.statistics[self.criterion].tolist()
        else:
            by_pair = scores.by_pair(self.criterion).tolist()
        # The first process's figures, so that processes cannot part ways over rounding.
        figures, by_pair = processes.gather((figures, by_pair))[0]
        return Validation(figures, predictions, by_pair)

    def log_probabilities(self, model: Any, pairs: Batch) -> list[float]:
        """Return the log-probability of each pair's summary. All processes must call this."""
        engine = self.engine(model)

        def score(rows: list[int]) -> list[float]:
            return engine.log_probabilities(pairs.sources.take(rows), pairs.targets.take(rows))

        return self._machine.processes.share_out(pairs.sources.longest_first(), score)

    def leads(self, ours: ByPair, theirs: ByPair) -> bool:
        """Whether one validation is ahead of another by more than the paired noise."""
        return self._machine.processes.on_main(leads, self._table(ours), self._table(theirs))[0]

    def _table(self, by_pair: ByPair) -> ScoreTable:
        column, parts = self._column, np.array(by_pair)
        if column.of_statistics:
            return ScoreTable([column], np.zeros((len(parts), 1)), {column.key: parts})
        return ScoreTable([column], parts[:, None])


@dataclass
class Leader:
    """The validation with the best figure so far. Without `by_pair`, any lead counts."""

    step: int = 0
    value: float = 0.0
    by_pair: ByPair | None = None


@dataclass
class Best:
    """The validation whose model is kept: the latest that is within noise of the leader.

    Each validation is held against the leader and not against the kept one, so that small losses
    cannot add up. Only a later model ever replaces the kept one, so no other weights are needed.
    `without_gain` counts the validations in a row that were not kept, or only tied the leader.
    """

    step: int = 0
    value: float = 0.0
    without_gain: int = 0
    leader: Leader = field(default_factory=Leader)
    method: str = ""

    def follow(self, method: str) -> None:
        """Forget the leader if its figure came by another method, and so does not compare."""
        if method != self.method:
            self.method, self.leader = method, Leader()

    def offer(
        self,
        step: int,
        value: float,
        by_pair: ByPair,
        select_by: str,
        leads: Callable[[ByPair, ByPair], bool],
    ) -> bool:
        """Take a validation into account, and say whether its model is now the one to keep.

        `leads` says whether the first of two validations is ahead by more than noise.
        """
        new, old = _merit(value, select_by), _merit(self.leader.value, select_by)
        first = self.leader.step == 0
        if first or new >= old:
            self.leader, behind = Leader(step, value, by_pair), False
        elif self.leader.by_pair is None or not math.isfinite(value):
            behind = True
        else:
            behind = leads(self.leader.by_pair, by_pair)
        self.without_gain = self.without_gain + 1 if behind or (new == old and not first) else 0
        if not behind or select_by == "last":
            self.step, self.value = step, value
        return self.step == step


def _merit(value: float, select_by: str) -> float:
    """Return a figure with its sign such that higher is better. Any finite one beats a NaN."""
    if not math.isfinite(value):
        return -math.inf
    return -value if select_by == "loss" else value
