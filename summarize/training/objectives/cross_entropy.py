"""The usual loss: cross-entropy of each target token, with optional label smoothing."""

from functools import partial
from typing import Any

from torch import Tensor, nn

from summarize.batching.batch import Batch
from summarize.models.fast.graphs import Graphs
from summarize.runtime.machine import Machine
from summarize.training.objectives.base import Objective


class CrossEntropy(Objective):
    """Cross-entropy, replayed as a CUDA graph where a micro-batch is small."""

    _uses_all_parameters = True

    def __init__(self, model: Any, smoothing: float = 0.0) -> None:
        super().__init__(model)
        self._loss = partial(summed_cross_entropy, smoothing=smoothing)
        self._graphs: Graphs | None = None

    def _place(self, machine: Machine) -> None:
        super()._place(machine)
        if self._blocks:
            self._graphs = Graphs.where_useful(self._blocks, machine, self._loss)

    def _release(self) -> None:
        if self._graphs:
            self._graphs.release()

    def counts(self, batch: Batch) -> dict[str, int]:
        return {"cross_entropy": batch.target_tokens}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        total = self._graphs(batch) if self._graphs and self.training else None
        if total is None:
            outputs = self.outputs(batch)
            total = self._loss(outputs.logits, outputs.labels)
        return {"cross_entropy": total}


def summed_cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    return nn.functional.cross_entropy(
        logits.float(), labels, reduction="sum", label_smoothing=smoothing
    )
