"""A pass and its backward pass as one CUDA graph, filled out to one of a few shapes.

In a small pass, a GPU mostly waits for Python to hand it the next of a few thousand kernels. A
graph records them once, for inputs of one shape at fixed addresses, and then hands over all at
once. To the loop and to DDP it is an ordinary loss with a backward pass.
"""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from summarize.batching.batch import IGNORED, Batch
from summarize.data.tokens.ragged import Ragged
from summarize.models.families import family_of
from summarize.models.fast.attention import Spans, to_device
from summarize.models.fast.blocks import Blocks, Seq2SeqBlocks
from summarize.models.forward import packed_states
from summarize.models.memory import default_max_tokens, is_out_of_memory, recomputes_activations
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine
from summarize.runtime.processes import env_flag

SWITCH = "SUMMARIZE_NO_CUDA_GRAPHS"
_MOST_GRAPHS = 64
# Attention may regroup a pass into padded rows. These bound the rows' length, and their cells for
# each token that a graph may hold.
_LONGEST, _CELLS_A_TOKEN = 1024, 8
_PAIRS_STEP = 8
# Below these sizes a GPU takes no less time, and each further shape costs a recording.
_FEWEST_TOKENS, _SHORTEST_SOURCE, _SHORTEST_TARGET = 512, 256, 64
Loss = Callable[[Tensor, Tensor], Tensor]


class Side(NamedTuple):
    """The size of a shape's sources or targets: all their tokens, and the longest row's."""

    tokens: int
    longest: int


class Shape(NamedTuple):
    """The fixed sizes that a CUDA graph is recorded for."""

    pairs: int
    sources: Side
    targets: Side


def _round_up(size: int, least: int) -> int:
    """Round up to a power of two, or to halfway between two."""
    if size <= least:
        return least
    step = 1 << ((size - 1).bit_length() - 2)
    return -(-size // step) * step


def shape_of(batch: Batch) -> Shape:
    """Return the smallest shape that holds the batch.

    The shape follows from the batch alone, so a resumed run makes the same dropout draws.
    """
    sides = ((batch.sources, _SHORTEST_SOURCE), (batch.targets, _SHORTEST_TARGET))
    for fillers in count(_PAIRS_STEP - len(batch) % _PAIRS_STEP, _PAIRS_STEP):
        found, fits = [], True
        for rows, shortest in sides:
            tokens = _round_up(len(rows.ids) + fillers, _FEWEST_TOKENS)
            longest = _round_up(int(rows.lengths.max()), shortest)
            fits &= tokens - len(rows.ids) <= fillers * longest
            found.append(Side(tokens, longest))
        if fits:
            break
    return Shape(len(batch) + fillers, *found)


def filled(batch: Batch, shape: Shape) -> Batch:
    """Return the batch, followed by pairs of pad tokens up to the shape.

    No filler is empty, since attention to nothing gives NaN.
    """
    fillers = shape.pairs - len(batch)

    def extend(rows: Ragged, side: Side) -> Ragged:
        missing = side.tokens - len(rows.ids)
        lengths = (missing + np.arange(fillers)) // fillers
        return Ragged.join(rows, Ragged(np.full(missing, batch.pad_id, rows.ids.dtype), lengths))

    sources, targets = extend(batch.sources, shape.sources), extend(batch.targets, shape.targets)
    return Batch(sources, targets, batch.start_id, batch.pad_id)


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
    graph: torch.cuda.CUDAGraph | None = None


class _Pass(nn.Module):
    """The forward pass and the loss as a module, so that it can be called on other weights."""

    def __init__(self, blocks: Seq2SeqBlocks, loss: Loss) -> None:
        super().__init__()
        self.model, self._blocks, self._loss = blocks.model, blocks, loss

    def forward(self, inputs: _Inputs) -> Tensor:
        _, states = packed_states(self._blocks, *inputs[:2], inputs.sources, inputs.targets)
        return self._loss(self._blocks.logits(states), inputs.labels)


class _KnownGradient(torch.autograd.Function):
    """A loss whose gradient is known already."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, gradients: list[Tensor], *_: Tensor) -> Tensor:
        ctx.gradients = gradients
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *torch._foreach_mul(ctx.gradients, weight)


class Graphs:
    """Computes the loss and the gradient of small micro-batches by replaying CUDA graphs.

    A shape runs directly the first time, is recorded the second, and is replayed from then on, with
    the same numbers each way. All shapes share one set of gradients, so a loss's backward pass must
    come before the next call.
    """

    def __init__(
        self, blocks: Seq2SeqBlocks, machine: Machine, loss: Loss, most_tokens: int
    ) -> None:
        self._pass, self._machine, self._most_tokens = _Pass(blocks, loss), machine, most_tokens
        self._weights = {n: p for n, p in self._pass.named_parameters() if p.requires_grad}
        self._loss = torch.zeros((), device=machine.device)
        self._gradients: list[Tensor] = []
        self._slots: dict[Shape, _Slot] = {}
        self._recorded: list[torch.cuda.CUDAGraph] = []
        self._stream: torch.cuda.Stream | None = None

    @classmethod
    def where_useful(cls, blocks: Blocks, machine: Machine, loss: Loss) -> "Graphs | None":
        """Return graphs for this model, or None where they cannot serve.

        fp16 must scale a loss before its backward pass. FSDP, layer drop and gradient checkpointing
        make decisions on the host, which a graph cannot replay.
        """
        model = blocks.model
        if (
            machine.device.type != "cuda"
            or not isinstance(blocks, Seq2SeqBlocks)
            or torch.version.hip
            or env_flag(SWITCH)
            or machine.precision == "fp16"
            or machine.sharded
            or family_of(model.config).drops_layers
            or recomputes_activations(model)
        ):
            return None
        # Graphs keep their memory, and larger passes need theirs beside it. A card with more
        # memory is also a faster one, which Python holds up at a larger size.
        return cls(blocks, machine, loss, default_max_tokens(model, machine, copies=3) // 2)

    def __call__(self, batch: Batch) -> Tensor | None:
        """Return the batch's loss, or None if the batch needs an ordinary pass."""
        if batch.windows.kept is not None or not self._suits(shape := shape_of(batch)):
            return None
        try:
            self._compute(batch, shape)
        except RuntimeError as error:
            if is_out_of_memory(error):
                cause = "out of memory"
            elif "synchronizing CUDA operation" in str(error):
                cause = "the model waits for the GPU in the middle of a pass"
            else:
                raise
            log.warning(f"CUDA graphs are off ({cause}). Training goes on, more slowly.")
            self.release()
            return None
        return _KnownGradient.apply(self._loss, self._gradients, *self._weights.values())

    def release(self) -> None:
        """Give the memory back, and take no further pass."""
        self._most_tokens, self._slots, self._recorded, self._gradients = 0, {}, [], []

    def _suits(self, shape: Shape) -> bool:
        (pairs, sources, targets), machine = shape, self._machine
        return (
            # Not a step that is being made again in float32.
            torch.is_autocast_enabled(machine.device.type) == (machine.precision != "fp32")
            and sources.tokens + targets.tokens <= self._most_tokens
            and max(sources.longest, targets.longest) <= _LONGEST
            and pairs * (sources.longest + targets.longest) <= _CELLS_A_TOKEN * self._most_tokens
        )

    def _compute(self, batch: Batch, shape: Shape) -> None:
        device = self._machine.device
        self._gradients = self._gradients or [torch.empty_like(p) for p in self._weights.values()]
        if (slot := self._slots.get(shape)) is None:
            slot = self._slots[shape] = _Slot(_Inputs.of(batch, shape, device))
            slot.inputs.tensors()  # Some are made on first use, which must not be in a recording.
            with _forbidding_sync(device):
                self._run(slot.inputs)
            return
        new = _Inputs.of(batch, shape, torch.device("cpu"))
        for fixed, values in zip(slot.inputs.tensors(), new.tensors(), strict=True):
            fixed.copy_(values, non_blocking=True)
        if slot.graph is None and device.type == "cuda" and len(self._recorded) < _MOST_GRAPHS:
            slot.graph = self._record(slot.inputs)
        if slot.graph is None:
            self._run(slot.inputs)
        else:
            slot.graph.replay()

    def _run(self, inputs: _Inputs) -> None:
        """Run the pass on stand-ins that share the weights' memory, to keep DDP's hooks out."""
        stand_ins = {name: p.detach().requires_grad_() for name, p in self._weights.items()}
        torch._foreach_zero_(self._gradients)
        for stand_in, gradient in zip(stand_ins.values(), self._gradients, strict=True):
            stand_in.grad = gradient
        kind = self._machine.device.type
        # A cast that autocast remembered would not be made again in a replay.
        with torch.autocast(kind, enabled=torch.is_autocast_enabled(kind), cache_enabled=False):
            loss = torch.func.functional_call(self._pass, stand_ins, (inputs,))
        with torch.autocast(kind, enabled=False):
            loss.backward()
        self._loss.copy_(loss.detach())

    def _record(self, inputs: _Inputs) -> torch.cuda.CUDAGraph:
        graph, self._stream = torch.cuda.CUDAGraph(), self._stream or torch.cuda.Stream()
        # No graph leaves anything in its pool for later, so all can use the same one.
        pool = self._recorded[0].pool() if self._recorded else None
        try:
            # "thread_local", because NCCL's own threads go on using the GPU meanwhile.
            with _pausing_gc(), torch.cuda.graph(graph, pool, self._stream, "thread_local"):
                self._run(inputs)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            # After a broken recording, torch's random generator and allocator are unusable.
            raise UserError(
                f"A CUDA graph could not be recorded: {error}\nSet {SWITCH}=1, and add --resume."
            ) from error
        self._recorded.append(graph)
        return graph


@contextmanager
def _forbidding_sync(device: torch.device) -> Iterator[None]:
    """Make any wait for the GPU an error now, while it is harmless, and not in a recording."""
    if device.type != "cuda":
        yield
        return
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # That the mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _pausing_gc() -> Iterator[None]:
    """Pause garbage collection, since freeing another graph would break a recording."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
