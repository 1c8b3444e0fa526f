"""Decoder-only models: the rules for any of them, and the blocks of Llama and its relatives."""

from typing import Any

from torch import Tensor

from summarize.data.tokens.prompt import Turns
from summarize.data.tokens.vocabulary import Frame, TransformersVocabulary
from summarize.models.families.base import Family
from summarize.models.fast.blocks import Attention, DecoderBlocks
from summarize.runtime.errors import UserError

# Training on a longer source takes gradient checkpointing, so the user must ask for it.
_USUAL_LIMITS = {"source": 5120, "target": 1024}
_MOST_SHARE_FOR_A_SUMMARY = 0.75
# (narrower than this, the peak learning rate)
_RATES = ((1024, 1e-4), (2048, 5e-5))
_LARGE_RATE, _ADAPTER_RATE = 1e-5, 3e-4


class CausalModel(Family):
    """Any causal language model that transformers loads."""

    prefix = ""
    takes_characters = False

    def vocabulary(
        self, tokenizer: Any, grown: bool = False, spelt_out: bool = False
    ) -> TransformersVocabulary:
        """A special token here is the chat template's, so in a text it is always spelt out."""
        return super().vocabulary(tokenizer, grown, spelt_out=True)

    def correct_frame(self, vocabulary: TransformersVocabulary) -> None:
        """End a summary as the template ends a turn, if the model is known to write that token.

        A base model often has its chat model's template without having learnt its end token, and
        adapters cannot teach a token to a frozen output layer.
        """
        tokenizer = vocabulary.tokenizer
        if tokenizer.eos_token_id is None:
            raise UserError("The model's tokenizer names no end token. Set its eos_token.")
        listed = getattr(self._stack("target"), "eos_token_id", None)
        learnt = [tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
        end = self.end_of_turn(vocabulary)
        vocabulary.target_frame = Frame([], [end if end in learnt else tokenizer.eos_token_id])
        vocabulary.start_id = vocabulary.pad_id  # No such token is read. It only fills a place.

    def turns(self, vocabulary: TransformersVocabulary) -> Turns:
        start = vocabulary.tokenizer.decode(vocabulary.source_frame.head)
        return Turns.of(vocabulary.tokenizer, start)

    def end_of_turn(self, vocabulary: TransformersVocabulary) -> int:
        """Return the control token that follows an answer in the chat template."""
        (after,) = vocabulary.encode_prompts([[self.turns(vocabulary).next_turn]])
        control = (token for token in after if token in vocabulary.silent)
        return next(control, vocabulary.tokenizer.eos_token_id)

    def positions(self, side: str) -> int | None:
        names = ("max_position_embeddings", "max_seq_len", "context_length")
        found = (getattr(self._stack(side), name, None) for name in names)
        return next((count for count in found if count and count > 0), None)

    def length_limit(self, side: str, asked: int | None) -> int:
        if asked is not None:
            return super().length_limit(side, asked)
        share = _MOST_SHARE_FOR_A_SUMMARY if side == "target" else 1
        return int(min(_USUAL_LIMITS[side], share * (self.positions(side) or float("inf"))))

    def default_lr(self, adapters: bool) -> float:
        rates = (rate for width, rate in _RATES if self.width("target") < width)
        return _ADAPTER_RATE if adapters else next(rates, _LARGE_RATE)

    def _stack(self, side: str) -> Any:
        return self.config.get_text_config()


class Gpt2(CausalModel):
    model_types = ("gpt2",)
    exported_as = "GPT-2"


class LlamaBlocks(DecoderBlocks):
    """Llama's embeddings, rotary positions and final norm, around the model's blocks."""

    def run(self, ids: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        states = self.decoder.embed_tokens(ids)[None]
        rotation = self.decoder.rotary_emb(states, positions[None])
        for block in self.decoder.layers:
            states = block(states, attention, position_embeddings=rotation)
        return self.decoder.norm(states)[0]

    def logits(self, states: Tensor) -> Tensor:
        return self.model.lm_head(states)


class Llama(CausalModel):
    model_types = ("llama", "mistral", "qwen2", "qwen3")
    uses_all_parameters = True
    exported_as = "Llama"

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        # A start-up check is too short to meet the edge of a sliding window.
        self.blocks = None if getattr(config, "sliding_window", None) else LlamaBlocks
