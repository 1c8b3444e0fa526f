"""BART, and the relatives that are built from its blocks: Marian and Pegasus."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from summarize.models.families.base import Family
from summarize.models.fast.blocks import Attention, Seq2SeqBlocks, Through, replace_attribute
from summarize.models.fast.dropout import Dropout, DropOutput, dropout
from summarize.models.fast.layers import AttentionParts, StepLayer


class BartBlocks(Seq2SeqBlocks):
    """BART's embeddings, layer drop and output bias, around the model's blocks."""

    def encode(self, embedded: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        states = self._first_states(self.encoder, embedded, positions)
        for block in self._kept_blocks(self.encoder):
            states = block(states, attention)
        return self._final_norm(self.encoder, states)

    def decode(
        self, embedded: Tensor, positions: Tensor, past: Attention, memory: Tensor, cross: Attention
    ) -> Tensor:
        states = self._first_states(self.decoder, embedded, positions)
        for block in self._kept_blocks(self.decoder):
            states = block(states, past, memory, encoder_attention_mask=cross, use_cache=False)
        return self._final_norm(self.decoder, states)[0]

    def step(self, embedded: Tensor, positions: Tensor, layers: Through) -> Tensor:
        states = self._add_positions(self.decoder, embedded, positions)[0]
        return self._final_norm(self.decoder, layers(states))

    def _new_step_layers(self) -> list[StepLayer]:
        norms_first = hasattr(self.decoder, "layer_norm")
        return [_step_layer(block, norms_first) for block in self.decoder.layers]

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

    def _add_positions(self, stack: Any, embedded: Tensor, positions: Tensor) -> Tensor:
        """Return the embeddings with their positions, as [1, token, width]."""
        return stack.layernorm_embedding(embedded + stack.embed_positions(None, 0, positions))

    def _first_states(self, stack: Any, embedded: Tensor, positions: Tensor) -> Tensor:
        states = self._add_positions(stack, embedded, positions)
        return dropout(states, stack.dropout) if stack.training else states

    @staticmethod
    def _final_norm(stack: Any, states: Tensor) -> Tensor:
        """Blocks that norm their inputs, as mBART's and Pegasus's do, are followed by a norm."""
        return stack.layer_norm(states) if hasattr(stack, "layer_norm") else states

    @staticmethod
    def _kept_blocks(stack: Any) -> Iterator[Any]:
        rate = stack.layerdrop if stack.training else 0
        return (block for block in stack.layers if not (rate and torch.rand(()) < rate))


def _step_layer(block: Any, norms_first: bool) -> StepLayer:
    def parts(one: Any) -> AttentionParts:
        return AttentionParts(one, one.head_dim, one.q_proj, one.k_proj, one.v_proj, one.out_proj)

    def activate(inner: Tensor) -> Tensor:
        return block.activation_fn(inner)

    attending = parts(block.self_attn), parts(block.encoder_attn)
    norms = block.self_attn_layer_norm, block.encoder_attn_layer_norm, block.final_layer_norm
    return StepLayer(*attending, [block.fc1], activate, block.fc2, norms, norms_first=norms_first)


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

    def _add_positions(self, stack: Any, embedded: Tensor, positions: Tensor) -> Tensor:
        return (embedded * stack.embed_scale + stack.embed_positions(None, 0, positions))[None]


class Marian(Family):
    model_types = ("marian", "pegasus")
    blocks = MarianBlocks
