"""BART's and T5's own blocks, run on one long row of real tokens.

Only the few lines around the blocks are ours. Every module is called, and no weight is read
directly, so FSDP, gradient checkpointing and adapters keep their hooks. An `Attention` travels
through each block in the place of its mask, and decides what may see what.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from summarize.models.fast.dropout import dropout

_IMPLEMENTATION = "summarize"


class Attention(ABC):
    """Queries, keys and values come as [1, head, token, width]; the result is [token, head, width].

    `module` is the transformers attention module that is asking.
    """

    @abstractmethod
    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor: ...


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, **more: Any) -> Any:
    if isinstance(mask, Attention):
        return mask(module, query, key, value, more["scaling"], more["dropout"])[None], None
    return AttentionInterface()["sdpa"](module, query, key, value, mask, **more)


AttentionInterface.register(_IMPLEMENTATION, _attend)
AttentionMaskInterface.register(_IMPLEMENTATION, AttentionMaskInterface()["sdpa"])


def has_bias(module: Any) -> bool:
    """T5's first block holds the position bias that all blocks of its stack share."""
    return getattr(module, "has_relative_attention_bias", False)


class Blocks(ABC):
    def __init__(self, model: Any) -> None:
        self.model = model
        self.encoder, self.decoder = model.get_encoder(), model.get_decoder()
        # Set for good, since checkpointing calls blocks again later. With an ordinary mask it is
        # transformers' own sdpa, and it is not saved with the model.
        self._before = [
            (s.config, s.config._attn_implementation) for s in (self.encoder, self.decoder)
        ]
        for config, _ in self._before:
            config._attn_implementation = _IMPLEMENTATION

    def give_up(self) -> None:
        """Leave the model with the attention that it had."""
        for config, implementation in self._before:
            config._attn_implementation = implementation

    def embed(self, sources: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """One look-up for both stacks, because each costs a gradient the size of the table."""
        ours, theirs = self.encoder.embed_tokens, self.decoder.embed_tokens
        if ours.weight is not theirs.weight:
            return ours(sources), theirs(targets)
        return ours(torch.cat([sources, targets])).split([len(sources), len(targets)])

    @abstractmethod
    def encode(self, embedded: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        """[token, width] in, [1, token, width] out."""

    @abstractmethod
    def decode(
        self, embedded: Tensor, positions: Tensor, own: Attention, memory: Tensor, cross: Attention
    ) -> Tensor:
        """[token, width] in and out."""

    @abstractmethod
    def logits(self, states: Tensor) -> Tensor: ...


class _Bart(Blocks):
    def encode(self, embedded: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        states = self._enter(self.encoder, embedded, positions)
        for block in self._kept(self.encoder):
            states = block(states, attention)
        return states

    def decode(
        self, embedded: Tensor, positions: Tensor, own: Attention, memory: Tensor, cross: Attention
    ) -> Tensor:
        states = self._enter(self.decoder, embedded, positions)
        for block in self._kept(self.decoder):
            states = block(states, own, memory, encoder_attention_mask=cross, use_cache=False)
        return states[0]

    def logits(self, states: Tensor) -> Tensor:
        return self.model.lm_head(states).add_(self.model.final_logits_bias)

    @staticmethod
    def _enter(stack: Any, embedded: Tensor, positions: Tensor) -> Tensor:
        states = stack.layernorm_embedding(embedded + stack.embed_positions(None, 0, positions))
        return dropout(states, stack.dropout) if stack.training else states

    @staticmethod
    def _kept(stack: Any) -> Iterator[Any]:
        rate = stack.layerdrop if stack.training else 0
        return (block for block in stack.layers if not (rate and torch.rand(()) < rate))


class _T5(Blocks):
    # Given no bias, a block would build one for the whole row: tokens x tokens.
    _NO_BIAS = torch.empty(0)

    def encode(self, embedded: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        return self._run(self.encoder, embedded, attention, self._NO_BIAS)

    def decode(
        self, embedded: Tensor, positions: Tensor, own: Attention, memory: Tensor, cross: Attention
    ) -> Tensor:
        return self._run(self.decoder, embedded, own, self._NO_BIAS, memory, cross, self._NO_BIAS)[
            0
        ]

    def logits(self, states: Tensor) -> Tensor:
        config = self.model.config
        scaled = states * config.d_model**-0.5 if config.scale_decoder_outputs else states
        return self.model.lm_head(scaled)

    @staticmethod
    def _run(stack: Any, embedded: Tensor, *arguments: Any) -> Tensor:
        states = stack.dropout(embedded[None])
        for block in stack.block:
            states = block(states, *arguments)[0]
        return stack.dropout(stack.final_layer_norm(states))


BLOCKS: dict[str, type[Blocks]] = {"bart": _Bart, "t5": _T5}
