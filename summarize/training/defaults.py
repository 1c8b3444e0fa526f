"""Defaults that fit the data, the model and the machine."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from summarize.batching.batch import Batch
from summarize.config.schema import Config, Data, Learning, ResolvedConfig
from summarize.data.corpus.layout import absolute_name
from summarize.data.corpus.splits import Splits
from summarize.data.tokens.codec import Codec
from summarize.decoding.settings import describe
from summarize.models.families import family_of
from summarize.models.memory import default_max_tokens
from summarize.runs.folders import absolute_model_name
from summarize.runtime.machine import Machine
from summarize.training.schedule import extra_in_an_epoch

# (fewer training pairs than this, epochs, batch size)
_BY_SIZE = (
    (100, 8, 8),
    (300, 4, 8),
    (2_000, 3, 8),
    (20_000, 3, 16),
    (200_000, 2, 32),
    (math.inf, 1, 32),
)
# Few long pairs would give few steps. Smaller batches give this many, while a batch still has
# enough summary tokens for a steady gradient.
_ENOUGH_STEPS, _ENOUGH_TOKENS, _FEWEST_EPOCHS = 300, 500, 3
# A validation's time, for each token, against training's: to encode a source twice, for the loss
# and the search, and for each beam to write a summary.
_ENCODING_COST, _WRITING_COST = 2 / 3, 1
_VALIDATION_SHARE = 0.2
_SENTENCE_TOKENS = 32


def epochs_and_batch_size(
    learning: Learning, pairs: int, target_tokens: float = 0
) -> tuple[int, int]:
    """Return the epochs and batch size for `pairs` summaries of `target_tokens` on average."""
    epochs, batch_size = next((e, b) for below, e, b in _BY_SIZE if pairs < below)
    if not learning.batch_size:
        while (
            epochs * math.ceil(pairs / batch_size) < _ENOUGH_STEPS
            and batch_size // 2 * target_tokens >= _ENOUGH_TOKENS
        ):
            batch_size //= 2
            needed = math.ceil(_ENOUGH_STEPS / math.ceil(pairs / batch_size))
            epochs = min(epochs, max(_FEWEST_EPOCHS, needed))
    epochs *= learning.epoch_factor
    batch_size = learning.batch_size or batch_size
    if learning.max_steps:
        epochs = math.ceil(learning.max_steps / math.ceil(pairs / batch_size))
    return learning.epochs or epochs, batch_size


def validation_interval(
    learning: Learning, beams: int, train: Batch, val: Batch, batch_size: int, extra: int = 0
) -> int | None:
    """Return the steps between validations, if one in each epoch would take too much of the run."""
    has_long_summaries = np.quantile(train.targets.lengths, 0.95) > _SENTENCE_TOKENS
    if learning.validate_every or learning.patience or not has_long_summaries:
        return learning.validate_every
    pairs = len(train) + extra
    writing = _WRITING_COST * beams * val.target_tokens
    share = (_ENCODING_COST * len(val.sources.ids) + writing) / (pairs * train.tokens.mean())
    epochs = math.ceil(share / _VALIDATION_SHARE)
    return epochs * math.ceil(pairs / batch_size) if epochs > 1 else None


def resolve(
    config: Config,
    splits: Splits,
    tokens: Mapping[str, Batch],
    codec: Codec,
    model: Any,
    machine: Machine,
) -> ResolvedConfig:
    """Fill in every setting that was left open. All processes must call this."""
    learning, methods, train = config.learning, config.methods, tokens["train"]
    epochs, batch_size = epochs_and_batch_size(learning, len(train), train.targets.lengths.mean())
    extra = extra_in_an_epoch(config.dataset, len(train), len(splits.extra))
    beams, val = config.decoding.beams or 1, tokens["val"]
    copies = methods.contrasts + bool(methods.average_last)
    paths = config.paths(absolute_name)
    fitted = {
        **describe(model.generation_config, codec),
        **splits.field_names,
        **{name: paths[name] for name in paths if name in Data.model_fields},
        "model": absolute_model_name(learning.model),
        "epochs": epochs,
        "batch_size": batch_size,
        "validate_every": validation_interval(learning, beams, train, val, batch_size, extra),
        "lr": learning.lr or family_of(model.config).default_lr(adapters=bool(methods.lora_rank)),
        "device": machine.device.type,
        "precision": machine.precision,
        "max_tokens": config.hardware.max_tokens
        or min(machine.processes.gather(default_max_tokens(model, machine, copies))),
    }
    return ResolvedConfig.of(**config.flat(exclude_unset=True) | fitted)
