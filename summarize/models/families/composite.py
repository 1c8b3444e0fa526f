"""`EncoderDecoderModel`: two pretrained models joined, such as bert2bert."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils.hooks import RemovableHandle

from summarize.data.tokens.vocabulary import TransformersVocabulary
from summarize.models.families.base import Family

# These count positions from after the padding token's id.
_LIKE_ROBERTA = ("roberta", "xlm-roberta", "camembert", "longformer", "mpnet")


class Composite(Family):
    model_types = ("encoder-decoder",)

    def positions(self, side: str) -> int | None:
        most, stack = super().positions(side), self._stack(side)
        return most - stack.pad_token_id - 1 if most and stack.model_type in _LIKE_ROBERTA else most

    def correct_frame(self, vocabulary: TransformersVocabulary) -> None:
        super().correct_frame(vocabulary)
        # `from_encoder_decoder_pretrained` leaves it to the user, who by custom picks [CLS].
        if getattr(self.config, "decoder_start_token_id", None) is None:
            vocabulary.start_id = next(iter(vocabulary.target_frame.head), None)

    def watch_decoder(self, model: Any, take: Callable[[Tensor], None]) -> RemovableHandle:
        # Its decoder is a whole language model, which gives logits.
        return model.decoder.base_model.register_forward_hook(lambda _, __, result: take(result[0]))
