"""What differs between model families, read from a transformers config."""

from collections.abc import Iterator
from typing import Any

from summarize.runtime.errors import UserError

_T5_LIKE = {"t5", "mt5", "umt5", "longt5", "switch_transformers"}
_LIMIT_WITHOUT_POSITIONS = 1024


def is_t5(config: Any) -> bool:
    return config.model_type in _T5_LIKE


def default_prefix(config: Any) -> str:
    task = (getattr(config, "task_specific_params", None) or {}).get("summarization", {})
    return task.get("prefix") or ("summarize: " if config.model_type == "t5" else "")


def default_lr(config: Any, adapters: bool = False) -> float:
    """Adapters start at zero and are few, so they need larger steps."""
    if is_t5(config):
        return 1e-3 if adapters else 3e-4
    if adapters:
        return 5e-4
    return 3e-5 if getattr(config, "hidden_size", 0) >= 1024 else 5e-5


def _stack(config: Any, name: str) -> Any:
    """The encoder's or decoder's own config, where a model is built from two."""
    return getattr(config, name) if name in config.sub_configs else config


def vocabulary_size(config: Any) -> int:
    return min(_stack(config, name).vocab_size for name in ("encoder", "decoder"))


def positions(config: Any, side: str) -> int | None:
    """The most tokens that the model takes as "source" or "target"; None if it has no limit.

    The tokenizer's `model_max_length` is no guide: bart-base's is 1e30.
    """
    stack = "encoder" if side == "source" else "decoder"
    names = (f"max_{stack}_position_embeddings", "max_position_embeddings")
    found = (getattr(_stack(config, stack), name, None) for name in names)
    return None if is_t5(config) else next(filter(None, found), None)


def length_limit(config: Any, side: str, asked: int | None) -> int:
    most = positions(config, side)
    if asked is None:
        return most or _LIMIT_WITHOUT_POSITIONS
    if most and asked > most:
        raise UserError(
            f"--max-{side}-length is {asked:,}, but this model has {most:,} positions. "
            f"Use at most {most}."
        )
    return asked


def check_precision(config: Any, precision: str) -> None:
    if precision == "fp16" and is_t5(config):
        raise UserError(
            "T5 models overflow in fp16, and the loss becomes NaN. Use --precision bf16 or fp32."
        )


def _rates(config: Any, *kinds: str) -> Iterator[tuple[Any, str]]:
    for part in (config, *(getattr(config, name) for name in config.sub_configs)):
        for name, value in list(vars(part).items()):
            if any(kind in name for kind in kinds) and type(value) in (int, float):
                yield part, name


def set_dropout(config: Any, rate: float) -> None:
    for part, name in _rates(config, "dropout", "layerdrop", "pdrop"):
        setattr(part, name, float(rate))


def drops_layers(config: Any) -> bool:
    return any(getattr(part, name) for part, name in _rates(config, "layerdrop"))


def keep_all_layers(config: Any) -> None:
    for part, name in _rates(config, "layerdrop"):
        setattr(part, name, 0.0)
