"""LED, the Longformer encoder-decoder."""

from typing import Any

import torch

from summarize.models.families.base import Family


class Led(Family):
    model_types = ("led",)

    def prepare(self, model: Any) -> None:
        super().prepare(model)
        model.get_encoder().register_forward_pre_hook(_attend_globally, with_kwargs=True)


def _attend_globally(encoder: Any, arguments: Any, named: dict[str, Any]) -> Any:
    """Give the first token global attention, as LED's authors do for summarization.

    A hook serves every caller alike: the forward pass, `generate`, and a copy of the encoder.
    """
    if named.get("global_attention_mask") is None and named.get("input_ids") is not None:
        named["global_attention_mask"] = torch.zeros_like(named["input_ids"])
        named["global_attention_mask"][:, 0] = 1
    return arguments, named
