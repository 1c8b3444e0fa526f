"""A decoder's block for one step of a search, as a few calls on the block's own weights.

A step multiplies so few tokens that the Python around a transformers block, and the products of
keys that are already cached, would take up to a third of its time.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from summarize.models.fast.linear import Projection

# Attention to a beam's past, as an `Attention`, or to its source, with only a query and a scale.
Attend = Callable[..., Tensor]


class AttentionParts(NamedTuple):
    """A transformers attention module, with its heads' width and its four linear layers."""

    module: Any
    width: int
    query: Any
    key: Any
    value: Any
    output: Any


class StepLayer:
    """Self-attention, attention to the source and a feed-forward part, each with a norm.

    `activate` takes the output of each layer in `up`, and returns the input of `down`.
    """

    def __init__(
        self,
        own: AttentionParts,
        cross: AttentionParts,
        up: Sequence[Any],
        activate: Callable[..., Tensor],
        down: Any,
        norms: Sequence[Any],
        *,
        norms_first: bool,
    ) -> None:
        self._own, self._cross, self._activate = own, cross, activate
        self._norms, self._norms_first = norms, norms_first
        attending = Projection(own.query, own.key, own.value), Projection(cross.query)
        self._into = *attending, Projection(*up)
        self._out_of = Projection(own.output), Projection(cross.output), Projection(down)
        self.projections = self._into + self._out_of

    def keys_and_values(self, memory: Tensor) -> list[Tensor]:
        """Return what the layer attends to in the encoder's states, as [1, head, token, width]."""
        cross = self._cross
        return [_heads(layer(memory[0]), cross.width) for layer in (cross.key, cross.value)]

    def __call__(self, states: Tensor, past: Attend, source: Attend) -> Tensor:
        """Return the next states, as [token, width]."""
        own, cross = self._own, self._cross

        def to_past(*parts: Tensor) -> Tensor:
            heads = (_heads(part, own.width) for part in parts)
            return past(own.module, *heads, own.module.scaling, 0.0).flatten(1)

        def to_source(query: Tensor) -> Tensor:
            return source(cross.module, _heads(query, cross.width), cross.module.scaling).flatten(1)

        inner: Sequence[Callable[..., Tensor]] = to_past, to_source, self._activate
        for norm, into, mix, out in zip(self._norms, self._into, inner, self._out_of, strict=True):
            if self._norms_first:
                states = out.added_to(states, mix(*into(norm(states))))
            else:
                states = norm(out.added_to(states, mix(*into(states))))
        return states


def _heads(tokens: Tensor, width: int) -> Tensor:
    """[token, all heads] becomes [1, head, token, width]."""
    return tokens.view(1, tokens.shape[0], -1, width).transpose(1, 2)
