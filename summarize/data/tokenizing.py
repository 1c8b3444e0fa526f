"""Tokenizing every split, under limits that fit the training pairs."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from summarize.config import Decoding
from summarize.data.audit import Audit
from summarize.data.pairs import Pairs
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints, Ragged

_SPARE_ROOM = 1.25
_USUAL = 0.999
_SHORTEST_TARGET_LIMIT = 32


def tokenize_splits(
    codec: Codec, asked: Decoding, splits: Mapping[str, Pairs], audit: Audit
) -> tuple[Codec, dict[str, tuple[Ragged, Ragged]]]:
    """Return the codec with its final limits, and each split's source and target ids.

    Unless a limit was asked for, the first split sets it. What is cut or lost is added to `audit`.
    """
    found: dict[str, tuple[Ragged, Ragged]] = {}
    for name, pairs in splits.items():
        targets = codec.targets(pairs.targets())
        if not found and not asked.max_target_length:
            lengths = targets.uncut_lengths
            limit = target_limit(lengths, asked.min_length or 0, codec.max_target_length)
            codec = replace(codec, max_target_length=limit)
            if targets.rows.lengths.max() <= limit:
                targets = replace(targets, losses=replace(targets.losses, limit=limit))
            else:
                targets = codec.targets(pairs.targets())
        sources = codec.sources(pairs.sources())
        if not found and asked.source_window and not asked.max_source_length:
            limit = max(codec.max_source_length, _room_for(sources.uncut_lengths))
            codec = replace(codec, max_source_length=limit)
            sources = codec.sources(pairs.sources())
        audit.add_tokens(name, sources, targets)
        found[name] = sources.rows, targets.rows
    return codec, found


def target_limit(lengths: Ints, min_length: int, most: int) -> int:
    return min(most, max(_SHORTEST_TARGET_LIMIT, _room_for(lengths, min_length)))


def _room_for(lengths: Ints, at_least: int = 0) -> int:
    """Room for the longest training text and a quarter more, in multiples of 8.

    Large data sets have a few freak texts. Room for those would slow every search.
    """
    longest = min(int(lengths.max()), 2 * int(np.quantile(lengths, _USUAL, method="higher")))
    return 8 * math.ceil(_SPARE_ROOM * max(longest, at_least) / 8)
