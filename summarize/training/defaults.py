"""Defaults that fit the data."""

import math

import numpy as np

from summarize.config import Config
from summarize.data.tokens.ragged import Ints

# (fewer training pairs than this, epochs, batch size)
_BY_SIZE = (
    (100, 8, 8),
    (300, 4, 8),
    (2_000, 3, 8),
    (20_000, 3, 16),
    (200_000, 2, 32),
    (math.inf, 1, 32),
)
_SPARE_ROOM = 1.25
_USUAL = 0.999
_SHORTEST_TARGET_LIMIT = 32


def epochs_and_batch_size(config: Config, pairs: int) -> tuple[int, int]:
    epochs, batch_size = next((e, b) for below, e, b in _BY_SIZE if pairs < below)
    epochs, batch_size = epochs * config.epoch_factor, config.batch_size or batch_size
    if config.max_steps:
        epochs = math.ceil(config.max_steps / math.ceil(pairs / batch_size))
    return config.epochs or epochs, batch_size


def target_limit(lengths: Ints, min_length: int, most: int) -> int:
    """Room for the longest training summary and a quarter more, in multiples of 8.

    Large data sets have a few freak summaries. Room for those would slow every search.
    """
    longest = min(int(lengths.max()), 2 * int(np.quantile(lengths, _USUAL, method="higher")))
    wanted = 8 * math.ceil(_SPARE_ROOM * max(longest, min_length) / 8)
    return min(most, max(_SHORTEST_TARGET_LIMIT, wanted))
