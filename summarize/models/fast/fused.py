"""Layers that compute what the model's own do, with fewer or quicker kernels on a GPU."""

from typing import Any

import torch
from torch import Tensor, nn

# The rows of a product must be a multiple of this for the quick kernels in half precision.
_ALIGNMENT = 8


def in_half(states: Tensor) -> Tensor:
    """The states as autocast would cast them on a GPU. It does so anew for each layer."""
    if states.is_cuda and torch.is_autocast_enabled("cuda"):
        return states.to(torch.get_autocast_dtype("cuda"))
    return states


def cast_input(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """A forward pre-hook for a module whose input goes to several linear layers, and no further."""
    return (*map(in_half, inputs[:1]), *inputs[1:])


def add_and_norm(states: Tensor, update: Tensor, norm: Any, rate: float) -> tuple[Tensor, Tensor]:
    """Add an update to the float32 states, with dropout, and norm the sum.

    Return the states that go on, and the norm's output in the update's precision. After BART's
    layer norm the output goes on, and after T5's RMS norm the sum.
    """
    layer_norm = isinstance(norm, nn.LayerNorm)
    if states.is_cuda:
        from summarize.models.fast.layer_kernels import AddAndNorm

        bias, eps = (norm.bias, norm.eps) if layer_norm else (None, norm.variance_epsilon)
        given = states.contiguous(), update.contiguous()
        return AddAndNorm.apply(*given, norm.weight, bias, eps, float(rate))
    normed = norm(states := states + nn.functional.dropout(update, rate))
    return normed if layer_norm else states, normed.to(update.dtype)


def gated_gelu(gates: Tensor, values: Tensor, rate: float) -> Tensor:
    """flan-T5's activation, with its dropout."""
    if gates.is_cuda:
        from summarize.models.fast.layer_kernels import GatedGelu

        return GatedGelu.apply(gates.contiguous(), values.contiguous(), float(rate))
    return nn.functional.dropout(nn.functional.gelu(gates, approximate="tanh") * values, rate)


class AlignedLinear(nn.Linear):
    """An output layer without a bias, for a vocabulary of any size, such as BART's 50,265."""

    def forward(self, input: Tensor) -> Tensor:
        spare = -self.out_features % _ALIGNMENT
        if not (spare and torch.is_autocast_enabled(input.device.type)):
            return super().forward(input)
        weight = nn.functional.pad(in_half(self.weight), (0, 0, 0, spare))
        return nn.functional.linear(input, weight)[..., : self.out_features]


class RmsNorm(nn.Module):
    """T5's norm in one kernel, where transformers has six."""

    weight: Tensor
    variance_epsilon: float

    def forward(self, states: Tensor) -> Tensor:
        weight = self.weight
        return torch.rms_norm(states.to(weight.dtype), weight.shape, weight, self.variance_epsilon)
