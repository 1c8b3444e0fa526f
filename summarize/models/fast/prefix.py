"""Rows of a decoder-only model that begin alike, packed with their common beginning only once.

A chat template, a prompt and solved examples are the same for every source. No token sees what
follows it, so their states are the same too.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from summarize.data.tokens.ragged import Ints, Ragged, positions
from summarize.models.fast.attention import Spans, attend_rows, to_device
from summarize.models.fast.blocks import Attention, DecoderBlocks


def shared_length(rows: Ragged) -> int:
    """Return how many of the rows' first tokens to pack once. Each row keeps at least its last."""
    return min(rows.shared_length(), int(rows.lengths.min()) - 1) if len(rows) > 1 else 0


class SharedPrefix(Attention):
    """Causal attention for a packed row: the `shared` tokens, and then the rest of each row.

    With `keeps`, `entries` gets each block's keys and values, as [head, packed token, width].
    """

    def __init__(
        self, rows: Ragged, shared: int, device: torch.device, keeps: bool = False
    ) -> None:
        self._rows, self._shared, self._device, self._keeps = rows, shared, device, keeps
        self._own = Spans(rows.lengths - shared, device)
        self.entries: dict[int, tuple[Tensor, Tensor]] = {}

    def states(self, blocks: DecoderBlocks) -> Tensor:
        """Run the model, and return its last states for the packed tokens."""
        places, opening = positions(self._rows.lengths), np.arange(self._shared)
        packed = np.concatenate([opening, np.flatnonzero(places >= self._shared)])
        ids, at = (to_device(each[packed], self._device) for each in (self._rows.ids, places))
        return blocks.run(ids, at, self)

    @cached_property
    def places(self) -> Ints:
        """The place in the packed row of each of the rows' tokens."""
        places = positions(self._rows.lengths)
        is_own = places >= self._shared
        return np.where(is_own, self._shared + np.cumsum(is_own) - 1, places)

    @cached_property
    def _visible(self) -> Tensor:
        """[own token, shared or own token]: which tokens each of a row's own may see."""
        size = self._own.longest, self._shared + self._own.longest
        return torch.ones(size, dtype=torch.bool, device=self._device).tril_(self._shared)

    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        if self._keeps:
            self.entries[module.layer_idx] = key[0], value[0]
        if (group := query.shape[1] // key.shape[1]) > 1:
            key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
        options: dict[str, Any] = {"dropout_p": rate, "scale": scale}
        attend = self._row_by_row if self._device.type == "cpu" else self._all_at_once
        sizes = [self._shared, query.shape[2] - self._shared]
        shared, own = zip(*(part.split(sizes, 2) for part in (query, key, value)), strict=True)
        outputs = attend(own, shared[1:], options)
        if self._shared:
            outputs.insert(0, attend_rows(*shared, is_causal=True, **options)[0].transpose(0, 1))
        return torch.cat(outputs)

    def _row_by_row(self, own: Any, shared: Any, options: dict[str, Any]) -> list[Tensor]:
        """On a CPU, a call costs little and padding much."""
        outputs = []
        for query, *rest in zip(*(part.split(self._own.lengths, 2) for part in own), strict=True):
            key, value = (torch.cat(both, 2) for both in zip(shared, rest, strict=True))
            mask = self._visible[: query.shape[2], : key.shape[2]] if self._shared else None
            found = scaled_dot_product_attention(
                query, key, value, mask, is_causal=mask is None, **options
            )
            outputs.append(found[0].transpose(0, 1))
        return outputs

    def _all_at_once(self, own: Any, shared: Any, options: dict[str, Any]) -> list[Tensor]:
        """On a GPU, every call costs. A row's padding follows its tokens, so none sees it."""
        query, *rest = map(self._own.pad, own)
        copies = (part.expand(len(query), -1, -1, -1) for part in shared)
        key, value = (torch.cat(both, 2) for both in zip(copies, rest, strict=True))
        return [self._own.unpad(attend_rows(query, key, value, self._visible, **options))]
