"""Matrix products for x86 CPUs, by oneDNN where that is quicker.

torch multiplies with MKL, which is slow when few tokens meet a large weight: up to half of
oneDNN's rate in the output layer. That is every step of decoding, and the decoder's in training.
On AMD's processors with AVX-512, MKL has half of oneDNN's rate in large products too.
"""

import platform
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import psutil
import torch
from torch import Tensor, nn

# With more tokens than this, the two are level, unless MKL is slow throughout.
_MOST_TOKENS = 1024
_FEWEST_WEIGHTS = 1 << 16
# Only a hint for the layout of a packed weight, which serves any number of rows.
_USUAL_BEAMS = 16


def _multiply(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


def _multiply_add(inputs: Tensor, added: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.binary(inputs, added, weight, bias, "add")


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _USUAL_BEAMS)


def _weight_gradient(gradient: Tensor, inputs: Tensor, weight: Tensor) -> Tensor:
    both = gradient.to_mkldnn(), inputs.to_mkldnn()
    return torch.ops.aten.mkldnn_linear_backward_weights(*both, weight, False)[0]


@cache
def _is_usable() -> bool:
    """Whether oneDNN's operators work here. They are torch's own but not public, so are tried."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    inputs, weight = torch.arange(6.0).view(2, 3), torch.arange(12.0).view(4, 3)
    expected = inputs @ weight.T + 1
    try:
        return (
            torch.equal(_multiply(inputs[None], weight, torch.ones(4))[0], expected)
            and torch.equal(_multiply(inputs, _pack(weight), torch.ones(4)), expected)
            and torch.equal(_multiply_add(inputs, expected, _pack(weight), None), 2 * expected - 1)
            and torch.equal(_multiply(expected, weight.T), expected @ weight)
            and torch.equal(_weight_gradient(expected, inputs, weight), expected.T @ inputs)
        )
    except (AttributeError, RuntimeError, TypeError):
        return False


@cache
def on_amd() -> bool:
    known = hasattr(torch.cpu, "get_capabilities")  # An older torch does not name the processor.
    return known and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


@cache
def mkl_is_slow() -> bool:
    """Whether oneDNN is quicker for products of every size and shape."""
    return on_amd() and torch.backends.cpu.get_cpu_capability() == "AVX512" and _is_usable()


def in_float32(inputs: Tensor) -> bool:
    """Whether a product of these inputs is one of float32 on a CPU."""
    return inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _multiply(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        rows, tokens = gradient.flatten(0, -2), inputs.flatten(0, -2)
        of_inputs = of_weight = None
        if needed[0]:
            of_inputs = _multiply(gradient, weight.T) if mkl_is_slow() else gradient @ weight
        if needed[1]:
            of_weight = _weight_gradient(rows, tokens, weight) if mkl_is_slow() else rows.T @ tokens
        return of_inputs, of_weight, rows.sum(0) if needed[2] else None


def product(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right` with no gradient, for matrices that are contiguous or transposed."""
    return _multiply(left, right.T) if mkl_is_slow() else left @ right


class Linear(nn.Linear):
    """`nn.Linear`, by oneDNN where that is quicker."""

    packed: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        is_quicker = mkl_is_slow() or input.numel() <= _MOST_TOKENS * self.in_features
        if not (is_quicker and in_float32(input) and input.ndim > 1 and input.numel()):
            return super().forward(input)
        if torch.is_grad_enabled():
            return _Linear.apply(input.contiguous(), self.weight, self.bias)
        weight = self.weight if self.packed is None else self.packed
        return _multiply(input.contiguous(), weight, self.bias)

    @property
    def weights(self) -> list[Tensor]:
        return [self.weight]

    def pack(self) -> None:
        self.packed = _pack(self.weight)


class Projection:
    """Linear layers of one size that read the same tokens. Once packed, they are one product."""

    def __init__(self, *layers: Any) -> None:
        self._layers = layers
        self.packed: tuple[Tensor, Tensor | None] | None = None

    def __call__(self, tokens: Tensor) -> Sequence[Tensor]:
        if self.packed is None:
            return [layer(tokens) for layer in self._layers]
        return _multiply(tokens, *self.packed).chunk(len(self._layers), 1)

    def added_to(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Return the `states` plus the only layer's output."""
        if self.packed is None:
            return states + self._layers[0](tokens)
        return _multiply_add(tokens, states, *self.packed)

    @property
    def weights(self) -> list[Tensor]:
        return [layer.weight for layer in self._layers]

    def pack(self) -> None:
        biases = [layer.bias for layer in self._layers]
        bias = None if biases[0] is None else torch.cat(biases).detach()
        self.packed = _pack(torch.cat(self.weights) if biases[1:] else self.weights[0]), bias

    def packable(self) -> "list[Packable]":
        """Return the projection itself, unless a layer does more than multiply, as adapters do."""
        if _is_usable() and all(type(layer) in (nn.Linear, Linear) for layer in self._layers):
            return [self]
        return linear_layers(*self._layers)


Packable = Linear | Projection


def linear_layers(*parts: nn.Module) -> list[Packable]:
    return [layer for part in parts for layer in part.modules() if isinstance(layer, Linear)]


def use_quick_linear(model: nn.Module) -> None:
    """Turn large linear layers into `Linear`. Their parameters, names and ties do not change."""
    for module in model.modules() if _is_usable() else ():
        if type(module) is nn.Linear and module.weight.numel() >= _FEWEST_WEIGHTS:
            module.__class__ = Linear


@contextmanager
def packed_weights(found: Iterable[Packable], *, keep: bool) -> Iterator[None]:
    """Give layers a copy of their weights in the layout that oneDNN reads quickest.

    That halves a product of a few rows. Only weights that will never change may `keep` theirs.
    """
    layers = [one for one in found if one.packed is None and in_float32(one.weights[0])]
    size = sum(weight.nbytes for layer in layers for weight in layer.weights)
    if layers and 4 * size > psutil.virtual_memory().available:
        layers = []
    try:
        for layer in layers:
            layer.pack()
        yield
    finally:
        for layer in () if keep else layers:
            layer.packed = None
