"""The rules that serve any text encoder-decoder, which a family overrides where it differs."""

from collections.abc import Iterator
from typing import Any

from summarize.config import RULES
from summarize.models.fast.blocks import Blocks
from summarize.runtime.errors import UserError

_LIMIT_WITHOUT_POSITIONS = 1024


class Family:
    """What training, decoding and exporting need to know of a model, read from its config."""

    # The values of `model_type` in config.json that belong to the family.
    model_types: tuple[str, ...] = ()
    usual_prefix = ""
    overflows_in_fp16 = False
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
        return min(self._stack(name).vocab_size for name in ("encoder", "decoder"))

    def positions(self, side: str) -> int | None:
        """The most tokens that the model takes as "source" or "target"; None if it has no limit.

        The tokenizer's `model_max_length` is no guide: bart-base's is 1e30.
        """
        stack = "encoder" if side == "source" else "decoder"
        names = (f"max_{stack}_position_embeddings", "max_position_embeddings")
        return next(filter(None, (getattr(self._stack(stack), n, None) for n in names)), None)

    def length_limit(self, side: str, asked: int | None) -> int:
        """The limit that was asked for, if the model allows it, or else the model's own."""
        most = self.positions(side)
        if asked is None:
            return most or _LIMIT_WITHOUT_POSITIONS
        if most and asked > most:
            raise UserError(
                f"--max-{side}-length is {asked:,}, but this model has {most:,} positions. "
                f"Use at most {most}."
            )
        return asked

    def default_lr(self, adapters: bool) -> float:
        """The peak learning rate. Adapters start at zero and are few, so they need a higher one."""
        if adapters:
            return 5e-4
        return 3e-5 if getattr(self.config, "hidden_size", 0) >= 1024 else 5e-5

    def check_precision(self, precision: str) -> None:
        if precision == "fp16" and self.overflows_in_fp16:
            raise UserError(
                "This model's family overflows in fp16, and the loss becomes NaN. Use --precision "
                "bf16 or fp32."
            )

    def set_dropout(self, rate: float, rules: int = RULES) -> None:
        """Set every dropout rate in the config, and each layer-drop rate that is not 0.

        The first release's `rules` set those that are 0 too.
        """
        for part, name in self._rates("dropout", "layerdrop", "pdrop"):
            if "layerdrop" not in name or getattr(part, name) or rules == 1:
                setattr(part, name, float(rate))

    @property
    def drops_layers(self) -> bool:
        return any(getattr(part, name) for part, name in self._rates("layerdrop"))

    def keep_all_layers(self) -> None:
        for part, name in self._rates("layerdrop"):
            setattr(part, name, 0.0)

    def correct_saved_config(self, saved: dict[str, Any]) -> None:
        """Mend what transformers has just written to config.json, if other readers need that."""

    def prepare_export(self, quantization: str) -> None:
        """Ready the config for CTranslate2's converter, and warn of what the export will lose."""

    def _stack(self, name: str) -> Any:
        """The encoder's or decoder's own config, where a model is built from two."""
        return getattr(self.config, name) if name in self.config.sub_configs else self.config

    def _rates(self, *kinds: str) -> Iterator[tuple[Any, str]]:
        """The config and the name of each number whose name holds one of `kinds`."""
        for part in (self.config, *(getattr(self.config, n) for n in self.config.sub_configs)):
            for name, value in list(vars(part).items()):
                if any(kind in name for kind in kinds) and type(value) in (int, float):
                    yield part, name
