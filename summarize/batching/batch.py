"""Tokenized pairs, and their padded view."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from summarize.data.findings import Finding
from summarize.data.pairs import Pair
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.data.tokens.windows import Windowing, Windows, windows_of

IGNORED = -100


class Padded(NamedTuple):
    """Pairs as padded tensors, named as a transformers model takes them."""

    input_ids: Tensor
    decoder_input_ids: Tensor
    attention_mask: Tensor
    decoder_attention_mask: Tensor
    labels: Tensor


@dataclass(frozen=True)
class Batch:
    """Any number of tokenized pairs, without padding: a split, a step or a micro-batch.

    `windowing` says how the encoder reads a source that is too long to read at once.
    """

    sources: Ragged
    targets: Ragged
    start_id: int
    pad_id: int
    _rows: Ints | None = None
    windowing: Windowing | None = None

    @property
    def rows(self) -> Ints:
        """Each pair's place in its split."""
        return np.arange(len(self)) if self._rows is None else self._rows

    @property
    def target_tokens(self) -> int:
        return len(self.targets.ids)

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def tokens(self) -> Ints:
        """Each pair's source and target tokens together."""
        return self.sources.lengths + self.targets.lengths

    def take(self, rows: Ints | Sequence[int]) -> "Batch":
        index = np.asarray(rows, dtype=np.int64)
        sources, targets = self.sources.take(index), self.targets.take(index)
        places = index if self._rows is None else self._rows[index]
        return replace(self, sources=sources, targets=targets, _rows=places)

    def followed_by(self, other: "Batch | None") -> "Batch":
        if other is None:
            return self
        sources = Ragged.join(self.sources, other.sources)
        targets = Ragged.join(self.targets, other.targets)
        return replace(self, sources=sources, targets=targets, _rows=None)

    @cached_property
    def windows(self) -> Windows:
        return windows_of(self.sources, self.windowing)

    def decoder_inputs(self) -> Ragged:
        """Return each target without its last token, after the token that decoding starts from."""
        ids = np.roll(self.targets.ids, 1)
        ids[self.targets.starts] = self.start_id
        return Ragged(ids, self.targets.lengths)

    def padded(self, device: torch.device | str) -> Padded:
        decoder_inputs = self.decoder_inputs().padded(self.pad_id)
        # transformers shifts the padded labels, which leaves a short row's end token in its first
        # masked cell. Nothing reads it, but with it the two are equal cell for cell.
        decoder_inputs[:, 1:] = self.targets.padded(self.pad_id)[:, :-1]
        arrays = (
            self.sources.padded(self.pad_id),
            decoder_inputs,
            self.sources.mask(),
            self.targets.mask(),
            self.targets.padded(IGNORED),
        )
        return Padded(*(torch.as_tensor(a, dtype=torch.long, device=device) for a in arrays))


def tokenize(
    codec: Codec, pairs: Sequence[Pair], start_id: int, name: str = ""
) -> tuple[Batch, list[Finding]]:
    """Return the tokenized pairs, and findings about the text that was cut or lost."""
    sources = codec.sources(source for source, _ in pairs)
    targets = codec.targets(target for _, target in pairs)
    batch = Batch(sources.rows, targets.rows, start_id, codec.vocabulary.pad_id)
    return batch, sources.losses.findings(name) + targets.losses.findings(name)
