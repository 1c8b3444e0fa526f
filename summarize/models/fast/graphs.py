"""A training pass and its backward pass as one CUDA graph.

To the loop and to DDP it is an ordinary loss with a backward pass.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from summarize.batching.batch import IGNORED, Batch
from summarize.batching.filling import Shape, filled, shape_of
from summarize.models.families import family_of
from summarize.models.fast.attention import Spans, to_device
from summarize.models.fast.blocks import Blocks
from summarize.models.fast.checks import fused_blocks
from summarize.models.fast.recording import CannotRecord, Recorder, Replay, can_record
from summarize.models.forward import packed_states
from summarize.models.memory import (
    default_max_tokens,
    is_out_of_memory,
    recomputes_activations,
    release_memory,
)
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine

_MOST_GRAPHS = 64
# Attention may regroup a pass into padded rows. These bound the rows' length, and their cells for
# each token that a graph may hold.
_LONGEST, _CELLS_A_TOKEN = 1024, 6
Loss = Callable[[Tensor, Tensor], Tensor]


class _Inputs(NamedTuple):
    """A micro-batch's tensors, filled out to a shape."""

    source_ids: Tensor
    decoder_ids: Tensor
    labels: Tensor
    sources: Spans
    targets: Spans

    @classmethod
    def of(cls, batch: Batch, shape: Shape, device: torch.device) -> "_Inputs":
        whole = filled(batch, shape)
        labels = whole.targets.ids.copy()
        labels[batch.target_tokens :] = IGNORED
        sources = Spans(whole.sources.lengths, device, shape.sources.longest)
        targets = Spans(whole.targets.lengths, device, shape.targets.longest)
        # A filler may be longer than the model has positions for.
        sources.positions[len(batch.sources.ids) :].zero_()
        targets.positions[batch.target_tokens :].zero_()
        ids = (to_device(rows.ids, device) for rows in (whole.sources, whole.decoder_inputs()))
        return cls(next(ids), next(ids), to_device(labels, device), sources, targets)

    def tensors(self) -> list[Tensor]:
        return [*self[:3], *self.sources.tensors(), *self.targets.tensors()]


@dataclass
class _Slot:
    """One shape's inputs, at fixed addresses, and its graph once that is recorded."""

    inputs: _Inputs
    replay: Replay | None = None


class _Pass(nn.Module):
    """The forward pass and the loss as a module, so that it can be called on other weights."""

    def __init__(self, blocks: Blocks, loss: Loss) -> None:
        super().__init__()
        self.model, self._blocks, self._loss = blocks.model, blocks, loss

    def forward(self, inputs: _Inputs) -> Tensor:
        _, states = packed_states(self._blocks, *inputs[:2], inputs.sources, inputs.targets)
        return self._loss(self._blocks.logits(states), inputs.labels)


class _Finished(torch.autograd.Function):
    """A loss whose gradient is known already."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, gradients: list[Tensor], *_: Tensor) -> Tensor:
        ctx.gradients = gradients
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *torch._foreach_mul(ctx.gradients, weight)


class Graphs:
    """Computes the loss and the gradient of micro-batches by replaying CUDA graphs.

    A shape runs directly the first time, is recorded the second, and is replayed from then on, with
    the same numbers each way. All shapes share one set of gradients, so a loss's backward pass must
    come before the next call.
    """

    def __init__(self, blocks: Blocks, machine: Machine, loss: Loss, most_tokens: int) -> None:
        self._pass, self._machine, self._most_tokens = _Pass(blocks, loss), machine, most_tokens
        self._weights = {n: p for n, p in self._pass.named_parameters() if p.requires_grad}
        self._only_multiplied = _only_multiplied(self._pass) & self._weights.keys()
        self._loss = torch.zeros((), device=machine.device)
        self._gradients: list[Tensor] = []
        self._slots: dict[Shape, _Slot] = {}
        self._recorder, self._recorded = Recorder(machine.device), 0

    @classmethod
    def where_useful(cls, blocks: Blocks, machine: Machine, loss: Loss) -> "Graphs | None":
        """Graphs for this model, or None where they cannot serve.

        fp16 must scale a loss before its backward pass. FSDP, layer drop and gradient checkpointing
        make decisions on the host, which a graph cannot replay.
        """
        model = blocks.model
        if (
            not can_record(machine.device)
            or machine.precision == "fp16"
            or machine.sharded
            or family_of(model.config).drops_layers
            or recomputes_activations(model)
        ):
            return None
        most_tokens = default_max_tokens(model, machine, copies=2)
        return cls(fused_blocks(blocks, machine), machine, loss, most_tokens)

    def __call__(self, batch: Batch) -> Tensor | None:
        """The batch's loss, or None if it is for an ordinary pass."""
        if batch.windows.kept is not None or not self._suits(batch, shape := shape_of(batch)):
            return None
        try:
            self._compute(batch, shape)
        except RuntimeError as error:
            if not (isinstance(error, CannotRecord) or is_out_of_memory(error)):
                raise
            cause = error if isinstance(error, CannotRecord) else "out of memory"
            log.warning(f"CUDA graphs are off ({cause}). Training goes on, more slowly.")
            self.release()
            return None
        return _Finished.apply(self._loss, self._gradients, *self._weights.values())

    def release(self) -> None:
        """Give the memory back, and take no further pass."""
        self._most_tokens, self._slots, self._gradients = 0, {}, []
        self._recorder = Recorder(self._machine.device)

    def _suits(self, batch: Batch, shape: Shape) -> bool:
        (pairs, sources, targets), machine = shape, self._machine
        return (
            # Not a step that is being made again in float32.
            torch.is_autocast_enabled(machine.device.type) == (machine.precision != "fp32")
            and batch.tokens.sum() <= self._most_tokens
            and max(sources.longest, targets.longest) <= _LONGEST
            and pairs * (sources.longest + targets.longest) <= _CELLS_A_TOKEN * self._most_tokens
        )

    def _compute(self, batch: Batch, shape: Shape) -> None:
        device = self._machine.device
        self._gradients = self._gradients or [torch.empty_like(p) for p in self._weights.values()]
        if (slot := self._slots.get(shape)) is None:
            slot = self._slots[shape] = _Slot(_Inputs.of(batch, shape, device))
            slot.inputs.tensors()  # Some are made on first use, which must not be in a recording.
            self._recorder.rehearse(partial(self._run, slot.inputs))
            return
        new = _Inputs.of(batch, shape, torch.device("cpu"))
        for fixed, values in zip(slot.inputs.tensors(), new.tensors(), strict=True):
            fixed.copy_(values, non_blocking=True)
        if slot.replay is None and self._recorded < _MOST_GRAPHS:
            release_memory(device)  # A recording cannot use what ordinary passes left cached.
            slot.replay = self._recorder.record(partial(self._run, slot.inputs))
            self._recorded += 1
        if slot.replay is None:
            self._run(slot.inputs)
        else:
            slot.replay()

    def _run(self, inputs: _Inputs) -> None:
        kind, stand_ins = self._machine.device.type, self._stand_ins()
        # A cast that autocast remembered would not be made again in a replay.
        with torch.autocast(kind, enabled=torch.is_autocast_enabled(kind), cache_enabled=False):
            loss = torch.func.functional_call(self._pass, stand_ins, (inputs,))
        with torch.autocast(kind, enabled=False):
            found = torch.autograd.grad(loss, list(stand_ins.values()), materialize_grads=True)
        # Only tensors of one type are copied in one kernel.
        for dtype in {gradient.dtype for gradient in found}:
            alike = [at for at, gradient in enumerate(found) if gradient.dtype == dtype]
            torch._foreach_copy_([self._gradients[at] for at in alike], [found[at] for at in alike])
        self._loss.copy_(loss.detach())

    def _stand_ins(self) -> dict[str, Tensor]:
        """What the pass runs on in the place of the weights, which keeps DDP's hooks out.

        Those that autocast would cast one by one are cast here all at once. The others share the
        weights' memory.
        """
        kind = self._machine.device.type
        stand_ins = {name: weight.detach() for name, weight in self._weights.items()}
        if torch.is_autocast_enabled(kind) and self._only_multiplied:
            half = torch.get_autocast_dtype(kind)
            casts = {n: torch.empty_like(stand_ins[n], dtype=half) for n in self._only_multiplied}
            torch._foreach_copy_(list(casts.values()), [stand_ins[name] for name in casts])
            stand_ins |= casts
        return {name: stand_in.requires_grad_() for name, stand_in in stand_ins.items()}


def _only_multiplied(module: nn.Module) -> set[str]:
    """The names of the linear layers' parameters, but for those that are tied to another."""
    uses = Counter(id(weight) for _, weight in module.named_parameters(remove_duplicate=False))
    return {
        name
        for path, layer in module.named_modules()
        if isinstance(layer, nn.Linear)
        for name, weight in layer.named_parameters(path)
        if uses[id(weight)] == 1
    }
