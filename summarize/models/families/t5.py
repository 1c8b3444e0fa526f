"""T5 and flan-T5, and the relatives that share their habits."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from summarize.models.families.base import Family
from summarize.models.fast.blocks import Attention, Seq2SeqBlocks, Through
from summarize.models.fast.layers import AttentionParts, StepLayer

_PROBE_SHAPES = {"input_ids": (8, 48), "decoder_input_ids": (8, 24)}
_TINY = 1e-6


class T5Blocks(Seq2SeqBlocks):
    """T5's final norms and output scale, around the model's blocks."""

    # Given no bias, a block would build one for the whole row: tokens x tokens.
    _NO_BIAS = torch.empty(0)

    def encode(self, embedded: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        return self._run(self.encoder, embedded, attention, self._NO_BIAS)

    def decode(
        self, embedded: Tensor, positions: Tensor, past: Attention, memory: Tensor, cross: Attention
    ) -> Tensor:
        arguments = past, self._NO_BIAS, memory, cross, self._NO_BIAS
        return self._run(self.decoder, embedded, *arguments)[0]

    def step(self, embedded: Tensor, positions: Tensor, layers: Through) -> Tensor:
        return self.decoder.final_layer_norm(layers(embedded))

    def _new_step_layers(self) -> list[StepLayer]:
        return [_step_layer(*block.layer) for block in self.decoder.block]

    def logits(self, states: Tensor) -> Tensor:
        if getattr(self.model.config, "scale_decoder_outputs", False):  # mT5 has no such setting.
            states = states * self.model.config.d_model**-0.5
        return self.model.lm_head(states)

    @staticmethod
    def _run(stack: Any, embedded: Tensor, *arguments: Any) -> Tensor:
        states = stack.dropout(embedded[None])
        for block in stack.block:
            states = block(states, *arguments)[0]
        return stack.dropout(stack.final_layer_norm(states))


def _step_layer(own: Any, cross: Any, feed: Any) -> StepLayer:
    def parts(one: Any) -> AttentionParts:
        return AttentionParts(one, one.key_value_proj_dim, one.q, one.k, one.v, one.o)

    def activate(inner: Tensor, gate: Tensor | None = None) -> Tensor:
        return dense.act(inner) if gate is None else dense.act(inner) * gate

    dense, norms = feed.DenseReluDense, [part.layer_norm for part in (own, cross, feed)]
    up = [dense.wi] if hasattr(dense, "wi") else [dense.wi_0, dense.wi_1]
    attending = parts(own.SelfAttention), parts(cross.EncDecAttention)
    return StepLayer(*attending, up, activate, dense.wo, norms, norms_first=True)


class T5Relative(Family):
    """Models with T5's relative positions and large activations, but blocks of their own."""

    model_types: tuple[str, ...] = ("umt5", "switch_transformers")
    overflows_in_fp16 = True

    def default_lr(self, adapters: bool) -> float:
        return 1e-3 if adapters else 3e-4

    def positions(self, side: str) -> int | None:
        return None

    def correct_saved_config(self, saved: dict[str, Any], model: Any) -> None:
        # transformers 5 writes every T5 as tied. Other readers would then drop flan-T5's output
        # layer.
        if saved.get("scale_decoder_outputs") is False:
            saved["tie_word_embeddings"] = False


class MT5(T5Relative):
    model_types = ("mt5",)
    blocks = T5Blocks

    def correct_saved_config(self, saved: dict[str, Any], model: Any) -> None:
        # Its config keeps no trace of an output layer of its own, so the weights must tell.
        saved["tie_word_embeddings"] = model.lm_head.weight is model.shared.weight


class LongT5(T5Relative):
    model_types = ("longt5",)
    # The longest sources that its authors fine-tuned it on.
    usual_lengths: ClassVar[dict[str, int]] = {"source": 16384, "target": 1024}


class T5(T5Relative):
    model_types = ("t5",)
    usual_prefix = "summarize: "
    blocks = T5Blocks
    uses_all_parameters = True
    exported_as = "T5"

    def prepare_export(self, model: Any, quantization: str) -> None:
        if quantization == "int8":
            _smooth(model, model.decoder.final_layer_norm, model.lm_head)


@torch.no_grad()
def _smooth(model: Any, norm: Any, layer: nn.Linear) -> None:
    """Give each channel of a norm's output about the size of its weights in the one next layer.

    int8 rounds a token's channels with one scale, so a few very large ones leave the others no
    digits. Dividing those in the norm, and multiplying them in the layer, is exact in float32.
    """
    inputs, weights = _largest_inputs(model, layer), layer.weight.abs().amax(0)
    exponents = (inputs.clamp(min=_TINY) / weights.clamp(min=_TINY)).log2() / 2
    scales = (exponents - exponents.median()).round().exp2()  # Powers of two round nothing.
    norm.weight.div_(scales)
    layer.weight = nn.Parameter(layer.weight * scales)  # A new one, in case it was tied.


def _largest_inputs(model: Any, layer: nn.Linear) -> Tensor:
    """Return each input channel's size on random tokens. A large one is large on any text."""
    draw, size = torch.Generator().manual_seed(0), model.config.vocab_size
    probe = {n: torch.randint(size, shape, generator=draw) for n, shape in _PROBE_SHAPES.items()}
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        model.eval()(**probe, use_cache=False)
    return seen[0].flatten(0, -2).abs().amax(0)
