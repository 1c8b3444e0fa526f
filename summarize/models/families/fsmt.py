"""FSMT, fairseq's translation models."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils.hooks import RemovableHandle

from summarize.models.families.base import Family
from summarize.runtime.errors import UserError


class Fsmt(Family):
    model_types = ("fsmt",)

    def check_trainable(self, sharded: bool) -> None:
        if self.config.src_vocab_size != self.config.tgt_vocab_size:
            raise UserError(
                "This model has a vocabulary for each language, and its tokenizer encodes only the "
                "source's, so it cannot be trained. Use another, such as facebook/bart-base."
            )

    def watch_decoder(self, model: Any, take: Callable[[Tensor], None]) -> RemovableHandle:
        # The output layer is inside its decoder.
        head = model.get_decoder().output_projection
        return head.register_forward_pre_hook(lambda _, inputs: take(inputs[0]))
