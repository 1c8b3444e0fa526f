"""Start-up checks that the fast paths compute what the model itself does.

They lean on details of transformers that a new release may change. That must cost speed only.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from summarize.batching.batch import Batch
from summarize.data.tokens.ragged import Ragged
from summarize.models.architectures import architecture_of
from summarize.models.families import family_of
from summarize.models.fast.blocks import Blocks
from summarize.models.fast.dropout import dropout
from summarize.models.fast.linear import use_quick_linear
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine

# Far above rounding, and far below what a wrong mask, position or scale would cause.
_TOLERANCE = 1e-3
# For weights that are held in bf16.
_HALF_TOLERANCE = 5e-2
_PROBE_LENGTHS = ((11, 4, 7), (3, 5, 2))
_DIFFERS = "it differs from the model's own"
_CPU = torch.device("cpu")
Logits = Callable[[Blocks, Batch, torch.device], Tensor]


def checked_blocks(model: Any, machine: Machine, stepwise: bool = False) -> Blocks | None:
    """Return the model's blocks, if the packed or the `stepwise` pass gives the model's logits."""
    if (kind := family_of(model.config).blocks) is None:
        return None
    architecture = architecture_of(model.config)
    logits = architecture.stepwise_logits if stepwise else architecture.packed_logits
    job = "fast search" if stepwise else "padding-free pass"
    with _in_mode(model, training=False):
        blocks = _matching_blocks(kind, model, machine, logits, job)
    if blocks and machine.device.type == "cpu":
        use_quick_linear(model)
        blocks.use_quick_gelu()
    return blocks


@torch.no_grad()
def _matching_blocks(
    kind: type[Blocks], model: Any, machine: Machine, logits: Logits, job: str
) -> Blocks | None:
    blocks, probe, fault = None, _probe(model.config), _DIFFERS
    padded_logits = architecture_of(model.config).padded_logits
    expected = padded_logits(model, probe, machine.device).float()
    allowed = (_TOLERANCE if model.dtype == torch.float32 else _HALF_TOLERANCE) * expected.norm()
    if machine.half:
        with machine.autocast():
            rounding = (padded_logits(model, probe, machine.device) - expected).norm()
    try:
        blocks = kind(model)
        close = (logits(blocks, probe, machine.device) - expected).norm() <= allowed
        if machine.half:
            # Half precision has kernels of its own, which may round about as the model's do.
            with machine.autocast():
                difference = (logits(blocks, probe, machine.device) - expected).norm()
            close &= difference <= allowed + 4 * rounding
        if close:
            return blocks
    except Exception as error:  # Whatever a changed library raises, the model's own pass remains.
        fault = f"{type(error).__name__}: {error}"
    _warn_is_off(job, fault)
    if blocks:
        blocks.restore_attention()
    return None


@torch.no_grad()
def with_checked_dropout(blocks: Blocks) -> Blocks | None:
    """Give a CPU model's blocks the quick dropout, if it drops where the model itself does.

    Return None if the padding-free pass drops differently even with torch's dropout.
    """
    model, probe, fault = blocks.model, _probe(blocks.model.config), _DIFFERS
    architecture = architecture_of(model.config)
    tolerance = _TOLERANCE if model.dtype == torch.float32 else _HALF_TOLERANCE
    with _in_mode(model, training=True), _MarkedDropout():
        expected = architecture.padded_logits(model, probe, _CPU)

    def drops_alike() -> bool:
        with _in_mode(model, training=True), _MarkedDropout():
            difference = (architecture.packed_logits(blocks, probe, _CPU) - expected).norm()
        return bool(difference <= tolerance * expected.norm())

    with ExitStack() as undo:
        try:
            blocks.use_quick_dropout(undo)
            if drops_alike():
                undo.pop_all()
                return blocks
        except Exception as error:  # Whatever a changed library raises, torch's dropout remains.
            fault = f"{type(error).__name__}: {error}"
    if drops_alike():
        _warn_is_off("quick dropout", fault)
        return blocks
    _warn_is_off("padding-free pass", "its dropout differs from the model's own")
    blocks.restore_attention()
    return None


class _MarkedDropout(TorchFunctionMode):
    """Replaces each random mask by a fixed pattern of the same strength, and drops no layer.

    Two passes then agree only if they drop in the same places, at the same rates.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is dropout:
            return args[0] * _pattern(args[0].shape[-1], args[1])
        if func is functional.dropout and kwargs["training"]:
            return args[0] * _pattern(args[0].shape[-1], kwargs["p"])
        if func is functional.scaled_dot_product_attention and kwargs.get("dropout_p"):
            # To scale the weight that each key gets is to scale its value.
            query, key, value, *rest = args
            pattern = _pattern(value.shape[-2], kwargs.pop("dropout_p"))
            return func(query, key, value * pattern[:, None], *rest, **kwargs)
        return torch.ones(*args) if func is torch.rand else func(*args, **kwargs)


def _pattern(size: int, rate: float) -> Tensor:
    return 1 + 4 * rate * torch.arange(size).cos()


@contextmanager
def _in_mode(model: Any, *, training: bool) -> Iterator[None]:
    before = model.training
    model.train(training)
    try:
        yield
    finally:
        model.train(before)


def _warn_is_off(job: str, fault: str) -> None:
    log.warning(f"The {job} is off ({fault}). Results are the same, but slower.")


def _probe(config: Any) -> Batch:
    """Return a few short pairs of unequal lengths, which any model can take."""
    sources, targets = (
        Ragged.of([[(7 * n + 13 * i + 5) % config.vocab_size for i in range(n)] for n in lengths])
        for lengths in _PROBE_LENGTHS
    )
    return Batch(sources, targets, start_id=0, pad_id=0)
