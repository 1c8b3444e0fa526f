"""A model's own transformer blocks, run on one long row of real tokens.

Only the few lines around the blocks are ours. Every module is called, and no weight is read
directly, so FSDP, gradient checkpointing and adapters keep their hooks. An `Attention` travels
through each block in the place of its mask, and decides what may see what. Only a search's `step`
goes round the blocks, since it never runs under FSDP or with gradients.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.activations import NewGELUActivation

from summarize.models.fast.dropout import Dropout
from summarize.models.fast.layers import StepLayer
from summarize.models.fast.linear import Packable, linear_layers

_IMPLEMENTATION = "summarize"
# Takes [beam, width] states through all of the decoder's layers.
Through = Callable[[Tensor], Tensor]


class Attention(ABC):
    """Computes attention for a block, in the place of its mask.

    Queries, keys and values come as [1, head, token, width], and the result is [token, head,
    width]. `module` is the transformers attention module that is asking.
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
    """Whether this attention module holds its stack's position bias, as T5's first does."""
    return getattr(module, "has_relative_attention_bias", False)


class Blocks(ABC):
    """Runs a model's blocks without padding. Each family on the fast path has a subclass."""

    def __init__(self, model: Any, *stacks: Any) -> None:
        self.model, self.decoder = model, model.get_decoder()
        # Set for good, since checkpointing calls blocks again later. With an ordinary mask it is
        # transformers' own sdpa, and it is not saved with the model.
        configs = [stack.config for stack in (*stacks, self.decoder)]
        self._implementations = [(config, config._attn_implementation) for config in configs]
        for config in configs:
            config._attn_implementation = _IMPLEMENTATION

    def restore_attention(self) -> None:
        for config, implementation in self._implementations:
            config._attn_implementation = implementation

    @abstractmethod
    def logits(self, states: Tensor) -> Tensor: ...

    def stepping(self) -> list[Packable]:
        """Return the linear layers that a search runs at each step."""
        return linear_layers(self.decoder, self.model.lm_head)

    def use_quick_gelu(self) -> None:
        """Put torch's one operator where flan-T5 spells the same function out in eight."""
        for module in list(self.model.modules()):
            for name, child in module.named_children():
                if type(child) is NewGELUActivation:
                    setattr(module, name, nn.GELU("tanh"))

    def use_quick_dropout(self, undo: ExitStack) -> None:
        """Put our CPU dropout wherever the blocks drop. Closing `undo` puts torch's back."""
        for module in list(self.model.modules()):
            for name, child in module.named_children():
                if isinstance(child, nn.Dropout):
                    replace_attribute(module, name, Dropout(child.p).train(child.training), undo)


class Seq2SeqBlocks(Blocks):
    """The blocks of an encoder and a decoder."""

    def __init__(self, model: Any) -> None:
        self.encoder = model.get_encoder()
        self._modules, self._step_layers = list[nn.Module](), list[StepLayer]()
        super().__init__(model, self.encoder)

    def embed(self, sources: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Embed both sides in one look-up, since each costs a gradient the size of the table."""
        table, decoder_table = self.encoder.embed_tokens, self.decoder.embed_tokens
        if table.weight is not decoder_table.weight:
            return table(sources), decoder_table(targets)
        return table(torch.cat([sources, targets])).split([len(sources), len(targets)])

    @abstractmethod
    def encode(self, embedded: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        """Run the encoder: [token, width] in, [1, token, width] out."""

    @abstractmethod
    def decode(
        self, embedded: Tensor, positions: Tensor, past: Attention, memory: Tensor, cross: Attention
    ) -> Tensor:
        """Run the decoder: [token, width] in and out. `past` is its self-attention."""

    @abstractmethod
    def step(self, embedded: Tensor, positions: Tensor, layers: Through) -> Tensor:
        """Run the decoder on each beam's last token, with `layers` in the place of its blocks."""

    @abstractmethod
    def _new_step_layers(self) -> list[StepLayer]: ...

    def step_layers(self) -> list[StepLayer]:
        """Return the decoder's blocks for a search. They are made again if a module was swapped."""
        if (modules := list(self.decoder.modules())) != self._modules:
            self._modules, self._step_layers = modules, self._new_step_layers()
        return self._step_layers

    def stepping(self) -> list[Packable]:
        projections = (one for layer in self.step_layers() for one in layer.projections)
        found = [part for projection in projections for part in projection.packable()]
        return found + linear_layers(self.model.lm_head)


class DecoderBlocks(Blocks):
    """The blocks of a decoder-only model."""

    @abstractmethod
    def run(self, ids: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        """Return the last states of these tokens, as [token, width]."""


def replace_attribute(holder: Any, name: str, value: Any, undo: ExitStack) -> None:
    undo.callback(setattr, holder, name, getattr(holder, name))
    setattr(holder, name, value)
