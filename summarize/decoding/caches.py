"""The keys and values that a beam search keeps, and attention over them.

Nothing is copied for a beam, and nothing is kept for a finished source. A source's beams share one
copy of its keys and values. What the beams wrote stays where it was written, and a mask tells each
beam which entries are its ancestors. Now and then, the entries that no beam descends from go.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from summarize.data.tokens.ragged import Ints
from summarize.models.fast.attention import Spans, attend_rows, bias_by_distance, to_device
from summarize.models.fast.blocks import Attention, has_bias
from summarize.models.fast.linear import in_float32

_STEPS_RESERVED = 12
# Fewer entries than this are not worth a search for the dead ones.
_FEWEST_TO_PRUNE = 96


def usual_entries(beams: int, length: int) -> int:
    """The most entries that a source's beams usually hold. They share most of their past."""
    return min(beams * length, 2 * length + _FEWEST_TO_PRUNE)


def _attend(
    query: Tensor, key: Tensor, value: Tensor, added: Tensor | None, scale: float
) -> Tensor:
    """Attention from a few queries, with a mask or a bias that is `added` to their scores."""
    if not in_float32(query):
        return attend_rows(query, key, value, added, scale=scale)
    # With the many keys first, MKL is up to twice as quick as torch's attention.
    scores = (key @ (query * scale).mT).mT.contiguous()
    if added is not None and added.dtype == torch.bool:
        return scores.where(added, -torch.inf).softmax(-1) @ value
    return (scores if added is None else scores.add_(added)).softmax(-1) @ value


def _by_source(packed: Tensor, sources: int) -> Tensor:
    """[1, head, token, width] becomes [source, head, beam, width]."""
    return packed[0].unflatten(1, (sources, -1)).transpose(0, 1)


def _by_token(output: Tensor) -> Tensor:
    return output.transpose(1, 2).flatten(0, 1)


class _Cache(Attention):
    """Attention over each block's cached keys and values, as [source, head, entry, width]."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.entries: dict[int, list[Tensor]] = {}

    def keep(self, places: Ints) -> None:
        """Keep the sources at these places. Only those that change their place are copied."""
        moved = np.flatnonzero(places != np.arange(len(places)))
        holes, movers = (to_device(at, self.mask.device) for at in (moved, places[moved]))

        def shrink(tensor: Tensor) -> Tensor:
            return tensor.index_copy_(0, holes, tensor.index_select(0, movers))[: len(places)]

        self.mask = shrink(self.mask)
        self.entries = {block: [*map(shrink, both)] for block, both in self.entries.items()}


class Sources(_Cache):
    """Attention from the beams to their source."""

    def __init__(self, spans: Spans) -> None:
        super().__init__(spans.mask)
        self._spans = spans

    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        if module.layer_idx not in self.entries:
            self.entries[module.layer_idx] = [self._spans.pad(t).contiguous() for t in (key, value)]
        keys, values = self.entries[module.layer_idx]
        return _by_token(_attend(_by_source(query, len(keys)), keys, values, self.mask, scale))


class SourceBySource(Attention):
    """The same for one source at a time, with no padding."""

    def __init__(self, spans: Spans) -> None:
        self._lengths = spans.lengths
        self._entries: dict[int, list[tuple[Tensor, Tensor]]] = {}

    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        if module.layer_idx not in self._entries:
            both = zip(key.split(self._lengths, 2), value.split(self._lengths, 2), strict=True)
            self._entries[module.layer_idx] = [(k.contiguous(), v.contiguous()) for k, v in both]
        entries = self._entries[module.layer_idx]
        each = zip(query.chunk(len(entries), 2), entries, strict=True)
        return _by_token(torch.cat([_attend(q, k, v, None, scale) for q, (k, v) in each]))

    def keep(self, places: Ints) -> None:
        self._entries = {b: [entries[at] for at in places] for b, entries in self._entries.items()}


class History(_Cache):
    """Attention from each beam to the tokens that it has written."""

    def __init__(self, sources: int, device: torch.device) -> None:
        super().__init__(torch.ones(sources, 1, 1, 0, dtype=torch.bool, device=device))
        self.room, self._step = 0, 0
        self._mask_with_bias: Tensor | None = None

    def branch(self, parents: Tensor, step: int) -> None:
        """Start a step: let each beam see its parent's entries, and the one that it will write."""
        sources, beams = parents.shape
        self.mask = self.mask.take_along_dim(parents[:, None, :, None], dim=2)
        if self.mask.shape[3] + beams > self.room:
            self.make_room(max(_STEPS_RESERVED * beams, self._step // 4))
        own = torch.eye(beams, dtype=torch.bool, device=parents.device).expand(sources, 1, -1, -1)
        self.mask, self._step = torch.cat([self.mask, own], dim=3), step

    def make_room(self, more: int) -> None:
        """Move the entries to larger tensors, and leave behind those that no beam can see."""
        used = self.mask.shape[3]
        if used < _FEWEST_TO_PRUNE or self.mask.shape[2] == 1:
            self.room = used + more
            for both in self.entries.values():
                both[:] = [pad(tensor[:, :, :used], (0, 0, 0, more)) for tensor in both]
            return
        alive = self.mask.any(2)[:, 0]
        order = (~alive).argsort(dim=1, stable=True)[:, : int(alive.sum(1).max())]
        self.mask = self.mask.take_along_dim(order[:, None, None], dim=3)
        self.room, order = order.shape[1] + more, pad(order, (0, more))
        for both in self.entries.values():
            both[:] = [_entries_at(tensor, order) for tensor in both]

    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        sources, _, beams, used = self.mask.shape
        if has_bias(module):
            self._mask_with_bias = _with_bias(self.mask, module, query.dtype)
        new = [_by_source(key, sources), _by_source(value, sources)]
        if module.layer_idx not in self.entries:
            self.entries[module.layer_idx] = [pad(t, (0, 0, 0, self.room - beams)) for t in new]
        keys, values = (tensor[:, :, :used] for tensor in self.entries[module.layer_idx])
        keys[:, :, -beams:], values[:, :, -beams:] = new
        mask = self.mask if self._mask_with_bias is None else self._mask_with_bias
        return _by_token(_attend(_by_source(query, sources), keys, values, mask, scale))


class WholeHistory(Attention):
    """The same over all the room that a history has now, so that no shape or address changes."""

    def __init__(self, history: History, beams: int) -> None:
        self._history = history
        self._mask = history.mask.new_zeros(len(history.mask), 1, beams, history.room)
        self._places = torch.arange(beams, device=self._mask.device)
        self._mask_with_bias: Tensor | None = None

    def follow(self) -> None:
        """Take over the step that the history has started."""
        _, _, beams, used = self._history.mask.shape
        self._mask[..., :used] = self._history.mask
        torch.arange(used - beams, used, out=self._places)

    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        if has_bias(module):
            self._mask_with_bias = _with_bias(self._mask, module, query.dtype)
        keys, values = self._history.entries[module.layer_idx]
        for entries, new in ((keys, key), (values, value)):
            entries.index_copy_(2, self._places, _by_source(new, len(keys)))
        mask = self._mask if self._mask_with_bias is None else self._mask_with_bias
        return _by_token(_attend(_by_source(query, len(keys)), keys, values, mask, scale))


def _with_bias(mask: Tensor, module: Any, dtype: torch.dtype) -> Tensor:
    """T5's bias where the mask is true. A beam sees one entry of each step, in their order."""
    counts = mask[:, 0].cumsum(2)
    bias = bias_by_distance(module, before=mask.shape[3]).to(dtype)
    places = counts - counts[:, :, -1:] + mask.shape[3]
    return bias[:, places].transpose(0, 1).where(mask, -torch.inf).contiguous()


def _entries_at(tensor: Tensor, order: Tensor) -> Tensor:
    """Of [source, head, entry, width], the entries that `order` lists for each source."""
    sources, heads, entries, width = tensor.shape
    firsts = entries * torch.arange(sources * heads, device=order.device).view(sources, heads, 1)
    rows = tensor.reshape(-1, width).index_select(0, (firsts + order[:, None]).flatten())
    return rows.view(sources, heads, -1, width)
