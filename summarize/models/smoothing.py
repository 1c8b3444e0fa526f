"""Evening out a layer's input channels before int8, as in SmoothQuant (Xiao et al., 2023).

int8 rounds a token's channels with one scale, so a few very large ones leave the others no
digits. Dividing those where they are made, and multiplying them in the weights that read them,
changes nothing in float32.
"""

from typing import Any

import torch
from torch import Tensor, nn

_PROBE_SHAPES = {"input_ids": (8, 48), "decoder_input_ids": (8, 24)}
_TINY = 1e-6


@torch.no_grad()
def smooth(model: Any, norm: Any, layer: nn.Linear) -> None:
    """Give each channel of a norm's output about the size of its weights in the one next layer."""
    inputs, weights = _largest_inputs(model, layer), layer.weight.abs().amax(0)
    exponents = (inputs.clamp(min=_TINY) / weights.clamp(min=_TINY)).log2() / 2
    scales = (exponents - exponents.median()).round().exp2()  # Powers of two round nothing.
    norm.weight.div_(scales)
    layer.weight = nn.Parameter(layer.weight * scales)  # A new one, in case it was tied.


def _largest_inputs(model: Any, layer: nn.Linear) -> Tensor:
    """Each channel's size on random tokens. The large ones are large whatever the text."""
    draw, size = torch.Generator().manual_seed(0), model.config.vocab_size
    probe = {n: torch.randint(size, shape, generator=draw) for n, shape in _PROBE_SHAPES.items()}
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        model.eval()(**probe, use_cache=False)
    return seen[0].flatten(0, -2).abs().amax(0)
