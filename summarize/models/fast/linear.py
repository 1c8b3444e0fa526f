"""Linear layers for x86 CPUs.

torch multiplies with MKL, which is slow when few tokens meet a large weight: up to half of
oneDNN's rate in the output layer. That is every step of decoding, and the decoder's in training.
"""

import platform
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

# With more tokens than this, the two are level.
_MOST_TOKENS = 1024
_FEWEST_WEIGHTS = 1 << 16


def _multiply(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


@cache
def _is_usable() -> bool:
    """Whether oneDNN's operator works here. It is torch's own but not public, so it is tried."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    inputs, weight = torch.arange(6.0).view(1, 2, 3), torch.arange(12.0).view(4, 3)
    try:
        return torch.equal(_multiply(inputs, weight, torch.ones(4)), inputs @ weight.T + 1)
    except (AttributeError, RuntimeError, TypeError):
        return False


class _Multiply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _multiply(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), rows = ctx.saved_tensors, gradient.flatten(0, -2)
        return (
            gradient @ weight if ctx.needs_input_grad[0] else None,
            rows.T @ inputs.flatten(0, -2) if ctx.needs_input_grad[1] else None,
            rows.sum(0) if ctx.needs_input_grad[2] else None,
        )


class Linear(nn.Linear):
    """`nn.Linear`, by oneDNN where the input has few tokens."""

    def forward(self, input: Tensor) -> Tensor:
        suits = input.is_cpu and input.dtype == torch.float32 and input.ndim > 1
        few = 0 < input.numel() <= _MOST_TOKENS * self.in_features
        if suits and few and not torch.is_autocast_enabled("cpu"):
            return _Multiply.apply(input.contiguous(), self.weight, self.bias)
        return super().forward(input)


def use_quick_linear(model: nn.Module) -> None:
    """Turn large linear layers into `Linear`. Their parameters, names and ties do not change."""
    for module in model.modules() if _is_usable() else ():
        if type(module) is nn.Linear and module.weight.numel() >= _FEWEST_WEIGHTS:
            module.__class__ = Linear
