"""What the loop minimises."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from summarize.batching.batch import Batch
from summarize.models.forward import padded_logits


class Objective(nn.Module, ABC):
    """A model and its loss as one module, so that DDP and FSDP see every parameter.

    It returns sums, never means. The loop divides each by its count for the whole step, so the
    gradient does not depend on how the step is split.
    """

    def __init__(self, model: Any, device: torch.device) -> None:
        super().__init__()
        self.model: Any = model
        self.device = device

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
        logits = padded_logits(self.model, batch, self.device)
        labels = torch.as_tensor(batch.targets.ids, dtype=torch.long, device=self.device)
        return {
            "cross_entropy": nn.functional.cross_entropy(logits.float(), labels, reduction="sum")
        }
