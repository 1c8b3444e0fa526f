"""Dropout for CPUs, where torch's own spends a tenth of a step drawing random numbers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


class _Drop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.scale = scale
        return keep.to(values.dtype).mul_(scale).mul_(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (keep,) = ctx.saved_tensors
        return keep.to(gradient.dtype).mul_(ctx.scale).mul_(gradient), None, None


def dropout(values: Tensor, rate: float) -> Tensor:
    """From 16 random bits an element. The rate is rounded to 1/65,536, and the scale matches it."""
    dropped = round(rate * _LEVELS)
    if values.device.type != "cpu" or values.dtype != torch.float32 or not 0 < dropped < _LEVELS:
        return nn.functional.dropout(values, rate)
    # Seeded by torch's generator, which is the one that gradient checkpointing rewinds.
    generator, count = np.random.SFC64(int(torch.randint(1 << 62, ()))), values.numel()
    bits = generator.random_raw(-(-count // 4)).view(np.uint16)[:count]
    keep = torch.from_numpy((bits >= dropped).view(np.uint8)).view(values.shape)
    return _Drop.apply(values, keep, _LEVELS / (_LEVELS - dropped))


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate) if self.training else values


def use_quick_dropout(model: Any) -> None:
    """Put `Dropout` wherever the model's blocks drop. Its weights and config do not change."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Dropout):
                setattr(module, name, Dropout(child.p).train(child.training))
        if type(module).__name__ in ("BartEncoderLayer", "BartDecoderLayer"):
            _take_over(module)


def _take_over(block: Any) -> None:
    """BART calls the function, not a module. So its rates go to 0, and hooks drop in its place."""
    if block.activation_dropout:
        inner = Dropout(block.activation_dropout).train(block.training)
        block.activation_fn, block.activation_dropout = nn.Sequential(block.activation_fn, inner), 0
    if block.dropout:
        for name in ("self_attn", "encoder_attn", "fc2"):
            if hasattr(block, name):
                getattr(block, name).register_forward_hook(_DropOutput(block.dropout))
        block.dropout = 0


class _DropOutput:
    def __init__(self, rate: float) -> None:
        self.rate = rate

    def __call__(self, module: nn.Module, _: Any, output: Any) -> Any:
        if not module.training:
            return output
        if isinstance(output, tuple):
            return (dropout(output[0], self.rate), *output[1:])
        return dropout(output, self.rate)
