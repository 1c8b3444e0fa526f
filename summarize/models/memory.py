"""Fitting a forward pass into memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from summarize.runtime.errors import UserError
from summarize.runtime.machine import Machine

_FEWEST_TOKENS, _MOST_TOKENS = 1024, 32768
# A CPU is no faster on larger passes, and shares its memory with the user's other programs.
_CPU_TOKENS, _CPU_BYTES = 4096, 2 * 2**30
# Bytes for a float32 weight: with its gradient and AdamW's two moments, and without.
_TRAINED, _FROZEN = 16, 4


def default_max_tokens(
    model: Any, machine: Machine, copies: int = 0, *, training: bool = True
) -> int:
    """Return a cautious number of tokens for a micro-batch, as a power of two.

    The number follows from the card's total memory, and not its free memory, so it never varies.
    `copies` is how many further copies of the weights training keeps.
    """
    if machine.device.type == "cuda":
        tokens = min(_MOST_TOKENS, _spare_on_card(model, machine, copies) / _bytes_a_token(model))
    elif training:
        # Most tokens are a source's, so only the layers that read it count.
        reader = model.get_encoder() if model.config.is_encoder_decoder else model
        tokens = min(_CPU_TOKENS, _CPU_BYTES / _bytes_a_token(reader))
    else:
        tokens = _CPU_TOKENS
    return 1 << (int(max(_FEWEST_TOKENS, tokens)).bit_length() - 1)


def _bytes_a_token(part: torch.nn.Module) -> int:
    """Each linear layer's output is kept for the backward pass in about three float32 forms."""
    return 12 * sum(map(_outputs, part.modules()))


def _spare_on_card(model: Any, machine: Machine, copies: int) -> float:
    """Return the bytes that the weights and the optimizer leave for a pass."""
    held = sum(p.numel() * _TRAINED if p.requires_grad else p.nbytes for p in model.parameters())
    held += copies * _FROZEN * sum(p.numel() for p in model.parameters())
    shards = machine.processes.count if machine.sharded else 1
    memory = torch.cuda.get_device_properties(machine.device).total_memory
    return 0.7 * memory - held / shards


def _outputs(layer: torch.nn.Module) -> int:
    """Return the width of a linear layer's output, or 0 for any other module."""
    if isinstance(layer, Conv1D):
        return layer.nf
    return layer.out_features if isinstance(layer, torch.nn.Linear) else 0


def recompute_activations(model: Any) -> None:
    """Turn gradient checkpointing on."""
    # transformers renamed the method during version 5.
    enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
    try:
        enable()
    except ValueError as error:
        raise UserError(f"{error} Leave out --gradient-checkpointing.") from error


def recomputes_activations(model: Any) -> bool:
    renamed = hasattr(model, "is_activation_checkpointing")
    return model.is_activation_checkpointing if renamed else model.is_gradient_checkpointing


def is_out_of_memory(error: RuntimeError) -> bool:
    """Whether the error is for lack of memory. Only CUDA's allocator has a class for that."""
    wordings = ("out of memory", "can't allocate memory", "_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(w in str(error) for w in wordings)


def release_memory(device: torch.device) -> None:
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()


@contextmanager
def out_of_memory_advice(advice: str) -> Iterator[None]:
    """Turn running out of memory into a message with this advice."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(f"Out of memory. {advice}") from error
