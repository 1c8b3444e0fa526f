"""A loader of text pairs, for a training loop of your own."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from summarize.batching.batch import Padded, tokenize
from summarize.batching.order import Batches, Order, require_integer
from summarize.data.findings import warn
from summarize.data.pairs import Pair
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints
from summarize.data.tokens.vocabulary import TransformersVocabulary


class PairBatches(Batches[Padded]):
    """Pairs as five long tensors, padded to the longest row of each batch.

    They are the source ids, decoder input ids, source mask, decoder mask and labels, in which
    padding is -100. The pairs are tokenized once, and what the limits cut is reported.
    """

    def __init__(
        self,
        tokenizer: Any,
        pairs: Iterable[tuple[str, str] | Mapping[str, str]],
        batch_size: int = 8,
        *,
        decoder_start_token_id: int,
        device: torch.device | str = "cpu",
        max_source_length: int = 1024,
        max_target_length: int = 1024,
        prefix: str = "",
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
    ) -> None:
        rows = [Pair(p["chq"], p["faq"]) if isinstance(p, Mapping) else Pair(*p) for p in pairs]
        super().__init__(Order(len(rows), batch_size, shuffle, drop_last, seed))
        require_integer("decoder_start_token_id", decoder_start_token_id, 0)
        codec = Codec(
            TransformersVocabulary(tokenizer), prefix, max_source_length, max_target_length
        )
        self._store, findings = tokenize(codec, rows, decoder_start_token_id)
        self._device = device
        warn(findings)

    def _take(self, rows: Ints) -> Padded:
        return self._store.take(rows).padded(self._device)
