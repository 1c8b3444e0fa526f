"""What the loop minimises."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from summarize.batching.batch import Batch
from summarize.machine import Machine
from summarize.models.attention import to_device
from summarize.models.dropout import use_quick_dropout
from summarize.models.forward import checked_blocks, packed_logits, padded_logits


class Objective(nn.Module, ABC):
    """A model and its loss as one module, so that DDP and FSDP see every parameter.

    It returns sums, never means. The loop divides each by its count for the whole step, so the
    gradient does not depend on how the step is split.
    """

    def __init__(self, model: Any, machine: Machine) -> None:
        super().__init__()
        self.model: Any = model.to(machine.device)
        self.device = machine.device
        blocks = checked_blocks(model, machine)
        # The processes plan their steps alike, so they all go without padding or none does.
        self._blocks = blocks if all(machine.processes.gather(blocks is not None)) else None
        if self._blocks and self.device.type == "cpu":
            use_quick_dropout(model)

    @property
    def padded(self) -> bool:
        return self._blocks is None

    def logits(self, batch: Batch) -> Tensor:
        """A row for each target token."""
        if self._blocks is None:
            return padded_logits(self.model, batch, self.device)
        return packed_logits(self._blocks, batch, self.device)

    @property
    def _no_split_modules(self) -> set[str]:
        """The blocks that FSDP shards one by one."""
        return {
            name
            for m in self.model.modules()
            for name in getattr(m, "_no_split_modules", None) or ()
        }

    @abstractmethod
    def counts(self, step: Batch) -> dict[str, int]:
        """What each sum is divided by, given the pairs of all processes."""

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """The named sums of one pass."""

    def after_step(self) -> None:
        """The only place where an objective may change its own state."""


class CrossEntropy(Objective):
    def counts(self, step: Batch) -> dict[str, int]:
        return {"cross_entropy": len(step.targets.ids)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"cross_entropy": summed_cross_entropy(self.logits(batch), batch)}


def summed_cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    labels = to_device(batch.targets.ids, logits.device)
    return nn.functional.cross_entropy(logits.float(), labels, reduction="sum")
