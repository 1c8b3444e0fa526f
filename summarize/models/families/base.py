"""The rules that serve any text encoder-decoder, which a family overrides where it differs."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from summarize.data.tokens.vocabulary import Frame, TransformersVocabulary
from summarize.models.fast.blocks import Blocks
from summarize.runtime.errors import UserError

_STACKS = {"source": "encoder", "target": "decoder"}
# Parts of the names that configs give to their rates.
_DROPOUTS = ("dropout", "layerdrop", "pdrop")


class Family:
    """What training, decoding and exporting need to know of a model, read from its config."""

    # The values of `model_type` in config.json that belong to the family.
    model_types: tuple[str, ...] = ()
    usual_prefix = ""
    overflows_in_fp16 = False
    # The default limits of a model whose positions set none.
    usual_lengths: ClassVar[dict[str, int]] = {"source": 1024, "target": 1024}
    # Without these, the model's own padded pass trains it and `generate` decodes it.
    blocks: type[Blocks] | None = None
    # Whether every pass gives every parameter a gradient, so that DDP need not look for others.
    uses_all_parameters = False
    # The family's name in messages, if CTranslate2 can run it.
    exported_as: str | None = None

    def __init__(self, config: Any) -> None:
        self.config = config

    @property
    def prefix(self) -> str:
        """The text that the pretrained model expects before a source."""
        task = (getattr(self.config, "task_specific_params", None) or {}).get("summarization", {})
        return task.get("prefix") or self.usual_prefix

    @property
    def vocabulary_size(self) -> int:
        return min(self._stack(side).vocab_size for side in _STACKS)

    def width(self, side: str) -> int:
        """Return the size of the states of the "source" or the "target"."""
        return self._stack(side).hidden_size

    def set_languages(self, tokenizer: Any, source: str | None, target: str | None) -> None:
        """Tell the tokenizer the languages. A language that is None stays unchanged."""
        if source or target:
            raise UserError(
                "This model's tokenizer has no tokens for languages. Leave out "
                "--source-language and --target-language."
            )

    def vocabulary(
        self, tokenizer: Any, grown: bool = False, spelt_out: bool = False
    ) -> TransformersVocabulary:
        """Wrap the tokenizer. `grown` says that the model will get a row for every token."""
        size = None if grown else self.vocabulary_size
        vocabulary = TransformersVocabulary(tokenizer, size, spelt_out)
        self.correct_frame(vocabulary)
        return vocabulary

    def correct_frame(self, vocabulary: TransformersVocabulary) -> None:
        """Correct the control tokens around a summary. Without an end, no model stops."""
        (head, tail), end = vocabulary.target_frame, vocabulary.tokenizer.eos_token_id
        if not tail and end is not None:
            vocabulary.target_frame = Frame(head, [end])

    def prepare(self, model: Any) -> None:
        """Freeze the weights of a newly loaded model that must not be trained."""
        # Marian's fixed positions load as trainable but are not saved, so what they learnt is lost.
        unsaved = model._keys_to_ignore_on_save or ()
        for name, weight in model.named_parameters():
            weight.requires_grad &= name not in unsaved
        # With untied embeddings, nothing reads the shared table. DDP would wait for its gradient.
        if (shared := getattr(model.base_model, "shared", None)) is not None:
            weights = model.named_parameters(remove_duplicate=False)
            if sum(weight is shared.weight for _, weight in weights) == 1:
                shared.requires_grad_(False)

    def watch_decoder(self, model: Any, take: Callable[[Tensor], None]) -> RemovableHandle:
        """Have the decoder's last states passed to `take`. A model's result leaves them out."""
        return model.get_decoder().register_forward_hook(lambda _, __, result: take(result[0]))

    def positions(self, side: str) -> int | None:
        """Return the most tokens that the model takes as "source" or "target", if it has a limit.

        The tokenizer's `model_max_length` is no guide: bart-base's is 1e30.
        """
        names = (f"max_{_STACKS[side]}_position_embeddings", "max_position_embeddings")
        return next(filter(None, (getattr(self._stack(side), n, None) for n in names)), None)

    def length_limit(self, side: str, asked: int | None) -> int:
        """Return the limit that was asked for, or else the model's default."""
        self._check_length(f"--max-{side}-length", side, asked)
        return asked or self.positions(side) or self.usual_lengths[side]

    def source_window(self, limit: int, asked: int | None) -> int | None:
        """Return the most tokens to encode at once, if sources of `limit` tokens need windows.

        A model without positions can read any length at once, and does unless it is asked not to.
        """
        self._check_length("--source-window", "source", asked)
        most = self.positions("source")
        return asked or (most if most and limit > most else None)

    def default_lr(self, adapters: bool) -> float:
        """Return the peak learning rate. Adapters, being few and zero at first, need more."""
        if adapters:
            return 5e-4
        return 3e-5 if getattr(self.config, "hidden_size", 0) >= 1024 else 5e-5

    def check_precision(self, precision: str) -> None:
        if precision == "fp16" and self.overflows_in_fp16:
            raise UserError(
                "This model's family overflows in fp16, and the loss becomes NaN. Use --precision "
                "bf16 or fp32."
            )

    def check_trainable(self, sharded: bool) -> None:
        if sharded and self.has_experts:
            from torch.distributed.fsdp import FSDPModule

            if not hasattr(FSDPModule, "set_reduce_scatter_unused_params"):
                raise UserError(
                    f"Under FSDP, torch {torch.__version__} cannot train a mixture of experts. "
                    "Upgrade it, or launch without FSDP."
                )

    def set_dropout(self, rate: float) -> None:
        """Set every dropout rate in the config, and each layer-drop rate that is not 0."""
        for part, name in self._rates(*_DROPOUTS):
            if "layerdrop" not in name or getattr(part, name):
                setattr(part, name, float(rate))

    @property
    def dropout_rates(self) -> list[float]:
        """Every rate that `set_dropout` may set."""
        return [getattr(part, name) for part, name in self._rates(*_DROPOUTS)]

    @dropout_rates.setter
    def dropout_rates(self, rates: list[float]) -> None:
        for (part, name), rate in zip(self._rates(*_DROPOUTS), rates, strict=True):
            setattr(part, name, rate)

    @property
    def drops_layers(self) -> bool:
        return any(getattr(part, name) for part, name in self._rates("layerdrop"))

    @property
    def has_experts(self) -> bool:
        """Whether tokens are routed, so that processes may use different weights in one pass."""
        return bool(getattr(self.config, "num_experts", 0))

    def keep_all_layers(self) -> None:
        for part, name in self._rates("layerdrop"):
            setattr(part, name, 0.0)

    def correct_saved_config(self, saved: dict[str, Any], model: Any) -> None:
        """Correct the content of a newly saved config.json, if other readers need that."""

    def prepare_export(self, model: Any, quantization: str) -> None:
        """Adjust the copy of the model that CTranslate2's converter has loaded."""

    def _check_length(self, flag: str, side: str, asked: int | None) -> None:
        if asked and (most := self.positions(side)) and asked > most:
            raise UserError(
                f"{flag} is {asked:,}, but this model has {most:,} positions. Use at most {most}."
            )

    def _stack(self, side: str) -> Any:
        """Return the text config of the encoder or the decoder, in a model built from two."""
        if _STACKS[side] not in self.config.sub_configs:
            return self.config
        stack = getattr(self.config, _STACKS[side])
        return getattr(stack, "text_config", stack)

    def _rates(self, *kinds: str) -> Iterator[tuple[Any, str]]:
        """Yield the config and the name of each number whose name holds one of `kinds`."""
        for part in _nested_configs(self.config):
            for name, value in list(vars(part).items()):
                if any(kind in name for kind in kinds) and type(value) in (int, float):
                    yield part, name


def _nested_configs(config: Any) -> Iterator[Any]:
    yield config
    for name in config.sub_configs:
        if (inner := getattr(config, name)) is not None:
            yield from _nested_configs(inner)
