"""Dropout for CPUs, where torch's own spends a tenth of a step drawing random numbers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

_LEVELS = 1 << 16


class _Drop(torch.autograd.Function):
    """Applies a mask, and keeps it for the backward pass at one byte an element."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.scale = scale
        return keep.to(values.dtype).mul_(values).mul_(scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (keep,) = ctx.saved_tensors
        return keep.to(gradient.dtype).mul_(gradient).mul_(ctx.scale), None, None


class Masks:
    """Draws masks from 16 random bits an element, so the rate is rounded to 1/65,536."""

    def __init__(self, rate: float) -> None:
        self._dropped = round(rate * _LEVELS)
        self.scale = _LEVELS / (_LEVELS - self._dropped) if self._dropped < _LEVELS else 0.0
        # Seeded by torch's generator, which is the one that gradient checkpointing rewinds.
        self._generator = np.random.SFC64(int(torch.randint(1 << 62, ())) if rate else 0)

    def draw(self, shape: torch.Size) -> Tensor:
        """Return a byte for each element: 1 if it is kept."""
        count = shape.numel()
        bits = self._generator.random_raw(-(-count // 4)).view(np.uint16)[:count]
        return torch.from_numpy((bits >= self._dropped).view(np.uint8)).view(shape)


@wrap_torch_function(lambda values, rate: (values,))  # So that the start-up check can replace it.
def dropout(values: Tensor, rate: float) -> Tensor:
    if not values.is_cpu or not 0 < round(rate * _LEVELS) < _LEVELS:
        return nn.functional.dropout(values, rate)
    masks = Masks(rate)
    return _Drop.apply(values, masks.draw(values.shape), masks.scale)


class Dropout(nn.Module):
    """`nn.Dropout`, by the quicker `dropout`."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate) if self.training else values


class DropOutput:
    """A forward hook that applies dropout to a module's output."""

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def __call__(self, module: nn.Module, _: Any, output: Any) -> Any:
        if not module.training:
            return output
        if isinstance(output, tuple):
            return (dropout(output[0], self.rate), *output[1:])
        return dropout(output, self.rate)
