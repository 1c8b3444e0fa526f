"""Every split's tokens, under limits that fit the training pairs."""

from collections.abc import Mapping
from dataclasses import replace

from summarize.config import Decoding
from summarize.data.audit import Audit
from summarize.data.pairs import Pairs
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ragged
from summarize.models.loading import Pretrained
from summarize.training import defaults


def tokenize_splits(
    pretrained: Pretrained, asked: Decoding, splits: Mapping[str, Pairs], audit: Audit
) -> tuple[Codec, dict[str, tuple[Ragged, Ragged]]]:
    """The first split sets the target limit. What is cut or lost is added to `audit`."""
    codec = pretrained.codec(asked, asked.max_target_length)
    found: dict[str, tuple[Ragged, Ragged]] = {}
    for name, pairs in splits.items():
        targets = codec.targets(pairs.targets())
        if not found and not asked.max_target_length:
            lengths = targets.uncut_lengths
            limit = defaults.target_limit(lengths, asked.min_length or 0, codec.max_target_length)
            codec = replace(codec, max_target_length=limit)
            if targets.rows.lengths.max() <= limit:
                targets = replace(targets, losses=replace(targets.losses, limit=limit))
            else:
                targets = codec.targets(pairs.targets())
        sources = codec.sources(pairs.sources())
        audit.add_tokens(name, sources, targets)
        found[name] = sources.rows, targets.rows
    return codec, found
