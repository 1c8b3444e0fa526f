"""Defaults that fit the data, the model and the machine."""

import math
from typing import Any

from summarize.config import Config, ResolvedConfig
from summarize.data.layout import lasting_name
from summarize.data.splits import SETTINGS, Splits
from summarize.data.tokens.codec import Codec
from summarize.decoding.settings import describe
from summarize.models.families import family_of
from summarize.models.memory import default_max_tokens
from summarize.runs.folders import lasting_model_name
from summarize.runtime.machine import Machine

# (fewer training pairs than this, epochs, batch size)
_BY_SIZE = (
    (100, 8, 8),
    (300, 4, 8),
    (2_000, 3, 8),
    (20_000, 3, 16),
    (200_000, 2, 32),
    (math.inf, 1, 32),
)


def epochs_and_batch_size(config: Config, pairs: int) -> tuple[int, int]:
    epochs, batch_size = next((e, b) for below, e, b in _BY_SIZE if pairs < below)
    epochs, batch_size = epochs * config.epoch_factor, config.batch_size or batch_size
    if config.max_steps:
        epochs = math.ceil(config.max_steps / math.ceil(pairs / batch_size))
    return config.epochs or epochs, batch_size


def resolve(
    config: Config, splits: Splits, codec: Codec, model: Any, machine: Machine
) -> ResolvedConfig:
    """Fill in every setting that was left open. All processes must call this."""
    epochs, batch_size = epochs_and_batch_size(config, len(splits.train))
    copies = config.contrasts + bool(config.average_last)
    paths = config.model_dump(include=set(SETTINGS.values()), exclude_none=True)
    fitted = {
        **describe(model.generation_config, codec),
        **splits.field_names,
        **{name: lasting_name(path) for name, path in paths.items()},
        "model": lasting_model_name(config.model),
        "epochs": epochs,
        "batch_size": batch_size,
        "lr": config.lr or family_of(model.config).default_lr(adapters=bool(config.lora_rank)),
        "device": machine.device.type,
        "precision": machine.precision,
        "max_tokens": config.max_tokens
        or min(machine.processes.gather(default_max_tokens(model, machine, copies))),
    }
    return ResolvedConfig(**config.model_dump(exclude_unset=True) | fitted)
