"""The base class of what training minimises."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from summarize.batching.batch import Batch
from summarize.models.architectures import architecture_of
from summarize.models.fast.blocks import Blocks
from summarize.models.fast.checks import checked_blocks, with_checked_dropout
from summarize.models.forward import Outputs
from summarize.runtime.machine import Machine

# Gives the log-probability of each pair's summary, by the model as it is and without dropout.
LogProbabilities = Callable[[Batch], list[float]]


class Objective(nn.Module, ABC):
    """A model and its loss as one module, so that DDP and FSDP see every parameter.

    It returns sums, never means. The loop divides each by its count for the whole step, so the
    gradient does not depend on how the step is split. Checkpoints keep its parameters and buffers.
    """

    # DDP is faster if it need not look for parameters that a pass left without a gradient.
    _uses_all_parameters = False
    # How many times a pass may read each source, which makes the pass that much larger.
    _readings = 1

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model: Any = model
        self.step = 0
        self._blocks: Blocks | None = None

    def _place(self, machine: Machine) -> None:
        """Move to the device, and turn on the fast paths that pass their checks. Called once."""
        self._machine = machine
        self.to(machine.device)
        blocks = checked_blocks(self.model, machine)
        if blocks and machine.device.type == "cpu":
            blocks = with_checked_dropout(blocks)
        # The processes plan their steps alike, so they all go without padding or none does.
        self._blocks = blocks if all(machine.processes.gather(blocks is not None)) else None

    def _begin(self, train: Batch, score: LogProbabilities) -> None:
        """Note what is needed of the model before its first step. A resumed run skips this."""

    def _release(self) -> None:
        """Free the memory that is kept for speed alone."""

    @property
    def _padded(self) -> bool:
        return self._blocks is None

    def outputs(self, batch: Batch) -> Outputs:
        """Run one forward pass of the model. Each call draws its own dropout."""
        architecture, device = architecture_of(self.model.config), self._machine.device
        if self._blocks is None:
            return architecture.padded_outputs(self.model, batch, device)
        return architecture.packed_outputs(self._blocks, batch, device)

    @abstractmethod
    def counts(self, batch: Batch) -> dict[str, int]:
        """Return the divisor of each sum, given the step's pairs on all processes."""

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return the named sums of one micro-batch."""

    def after_step(self) -> None:
        """Called after each optimizer step: the only place to change the objective's own state."""
