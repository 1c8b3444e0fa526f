"""Tokenizing every split, under limits that fit the training pairs."""

import math
from dataclasses import replace

import numpy as np

from summarize.config.schema import Decoding
from summarize.data.audit import Audit
from summarize.data.tokens.cached import SplitTokens
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints, Ragged

_SPARE_ROOM = 1.25
_USUAL_QUANTILE = 0.999
_SHORTEST_TARGET_LIMIT = 32
_RARE_SHARE = 0.05
# Longer sources need gradient checkpointing on a laptop, so the user must ask for them.
_MOST_UNASKED = 5120


def tokenize_splits(
    codec: Codec,
    asked: Decoding,
    tokens: SplitTokens,
    audit: Audit,
    positions: int | None,
    refusing: bool = True,
    earlier_limit: int = 0,
) -> tuple[Codec, dict[str, tuple[Ragged, Ragged]]]:
    """Return the codec with its final limits, and each split's source and target ids.

    Unless a limit was asked for, the first split sets it. What is cut or lost is added to `audit`.
    `positions` is the longest source that the model reads at once. If many of the first split's
    are longer, the codec gets windows of that size. With None, it has only those asked for.
    Unless it is `refusing`, a source that is too long is only counted. `earlier_limit` is the limit
    on summaries of a model that is trained further, which a few short pairs must not lower.
    """
    found: dict[str, tuple[Ragged, Ragged]] = {}
    for name, pairs in tokens.splits.items():
        targets = tokens.targets(codec, name)
        if not found and not asked.max_target_length:
            lengths, most = targets.uncut_lengths, codec.max_target_length
            limit = max(target_limit(lengths, asked.min_length or 0, most), earlier_limit)
            codec = replace(codec, max_target_length=limit)
            targets = tokens.targets(codec, name)

        sources = tokens.sources(_for_split(codec, name), name)
        if not found and not asked.max_source_length and codec.reads_windows:
            codec = _fit_windows(codec, sources.uncut_lengths, asked.source_window, positions)
        split_codec = _for_split(codec, name)
        if split_codec.source_limit != sources.losses.limit:
            sources = tokens.sources(split_codec, name)
        if refusing:
            split_codec.check_length(sources, pairs.place)
        audit.add_tokens(name, sources, targets)
        found[name] = sources.rows, targets.rows
    return codec, found


def _for_split(codec: Codec, split: str) -> Codec:
    """Return a split's codec. Training on a source takes far more memory than summarizing it."""
    if split in ("val", "test"):
        return codec
    return replace(codec, longest_source=min(codec.longest_source, _MOST_UNASKED))


def _fit_windows(codec: Codec, lengths: Ints, window: int | None, positions: int | None) -> Codec:
    """Return the codec with a limit that fits the sources, if they are to be read in windows."""
    if window:
        return replace(codec, max_source_length=max(codec.max_source_length, _room_for(lengths)))
    if not positions or positions >= _MOST_UNASKED or np.mean(lengths > positions) <= _RARE_SHARE:
        return codec
    limit = min(_room_for(lengths), _MOST_UNASKED)
    return replace(codec, max_source_length=limit, source_window=positions)


def target_limit(lengths: Ints, min_length: int, most: int) -> int:
    return min(most, max(_SHORTEST_TARGET_LIMIT, _room_for(lengths, min_length)))


def _room_for(lengths: Ints, at_least: int = 0) -> int:
    """Return room for the longest training text and a quarter more, in multiples of 8.

    Large data sets have a few freak texts. Room for those would slow every search.
    """
    longest = min(
        int(lengths.max()), 2 * int(np.quantile(lengths, _USUAL_QUANTILE, method="higher"))
    )
    return 8 * math.ceil(_SPARE_ROOM * max(longest, at_least) / 8)
