"""BART, and the relatives that are built from its blocks: Marian and Pegasus."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from summarize.models.families.base import Family
from summarize.models.fast.blocks import Attention, Blocks, replace_attribute
from summarize.models.fast.dropout import Dropout, DropOutput, dropout


class BartBlocks(Blocks):
    """BART's embeddings, layer drop and output bias, around its own blocks.

    Its descendants differ in how a stack begins and ends.
    """

    def encode(self, embedded: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        states = self._enter(self.encoder, embedded, positions)
        for block in self._kept(self.encoder):
            states = block(states, attention)
        return self._end(self.encoder, states)

    def decode(
        self, embedded: Tensor, positions: Tensor, own: Attention, memory: Tensor, cross: Attention
    ) -> Tensor:
        states = self._enter(self.decoder, embedded, positions)
        for block in self._kept(self.decoder):
            states = block(states, own, memory, encoder_attention_mask=cross, use_cache=False)
        return self._end(self.decoder, states)[0]

    def logits(self, states: Tensor) -> Tensor:
        return self.model.lm_head(states).add_(self.model.final_logits_bias)

    def use_quick_dropout(self, undo: ExitStack) -> None:
        """BART's blocks drop by calling a function. So their rates go to 0, and hooks drop."""
        super().use_quick_dropout(undo)
        for block in (*self.encoder.layers, *self.decoder.layers):
            if block.activation_dropout:
                inner = Dropout(block.activation_dropout).train(block.training)
                activation = nn.Sequential(block.activation_fn, inner)
                replace_attribute(block, "activation_fn", activation, undo)
                replace_attribute(block, "activation_dropout", 0, undo)
            if block.dropout:
                for name in ("self_attn", "encoder_attn", "fc2"):
                    if (part := getattr(block, name, None)) is not None:
                        undo.enter_context(part.register_forward_hook(DropOutput(block.dropout)))
                replace_attribute(block, "dropout", 0, undo)

    def _begin(self, stack: Any, embedded: Tensor, positions: Tensor) -> Tensor:
        """The embeddings with their positions, as [1, token, width]."""
        return stack.layernorm_embedding(embedded + stack.embed_positions(None, 0, positions))

    def _end(self, stack: Any, states: Tensor) -> Tensor:
        return states

    def _enter(self, stack: Any, embedded: Tensor, positions: Tensor) -> Tensor:
        states = self._begin(stack, embedded, positions)
        return dropout(states, stack.dropout) if stack.training else states

    @staticmethod
    def _kept(stack: Any) -> Iterator[Any]:
        rate = stack.layerdrop if stack.training else 0
        return (block for block in stack.layers if not (rate and torch.rand(()) < rate))


class Bart(Family):
    model_types = ("bart",)
    blocks = BartBlocks
    uses_all_parameters = True
    exported_as = "BART"

    def prepare_export(self, model: Any, quantization: str) -> None:
        # The converter reads an attribute that only BART's older checkpoints have.
        model.config.normalize_before = False


class MarianBlocks(BartBlocks):
    """BART's blocks, after scaled embeddings with fixed positions and no norm."""

    def _begin(self, stack: Any, embedded: Tensor, positions: Tensor) -> Tensor:
        return (embedded * stack.embed_scale + stack.embed_positions(None, 0, positions))[None]


class Marian(Family):
    model_types = ("marian",)
    blocks = MarianBlocks


class PegasusBlocks(MarianBlocks):
    """Marian's embeddings. The blocks norm their inputs, so each stack ends in a norm."""

    def _end(self, stack: Any, states: Tensor) -> Tensor:
        return stack.layer_norm(states)


class Pegasus(Family):
    model_types = ("pegasus",)
    blocks = PegasusBlocks
