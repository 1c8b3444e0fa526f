"""Running the decoder a token at a time, for beam search.

Nothing is copied for a beam, and nothing is kept for a finished source. A source's beams share one
copy of its keys and values. What the beams wrote stays where it was written, and a mask tells each
beam which entries are its ancestors. Now and then, the entries that no beam descends from go.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from summarize.batching.plan import fill
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.data.tokens.windows import Windowing, windows_of
from summarize.models.fast.attention import Spans, attend_rows, to_device, within_pairs
from summarize.models.fast.blocks import Attention, Blocks, DecoderBlocks, Seq2SeqBlocks, has_bias
from summarize.models.fast.linear import in_float32, on_amd
from summarize.models.fast.prefix import SharedPrefix, shared_length
from summarize.models.forward import kept_states

_STEPS_RESERVED = 12
# Fewer entries than this are not worth a search for the dead ones.
_FEWEST_TO_PRUNE = 96
# On a CPU, padding sources of this length costs more than a call for each.
_LONG_SOURCE = 256


class Steps(ABC):
    """The state of a search: what the model has read of each source, and what each beam wrote."""

    # How many of a beam's first ids only fill the place of a start token, and were not read.
    placeholders = 0
    _blocks: Blocks
    _caches: list[Any]

    @abstractmethod
    def advance(self, tokens: Ints, parents: Ints) -> Tensor:
        """Run one step, given each [source, beam]'s token and parent beam. Return their states."""

    def logits(self, states: Tensor) -> Tensor:
        return self._blocks.logits(states)

    def keep(self, alive: Any) -> Ints:
        """Drop the sources that are not `alive`, and return the old place of each other source."""
        count = int(alive.sum())
        places = np.arange(count)
        holes, movers = np.flatnonzero(~alive[:count]), count + np.flatnonzero(alive[count:])
        places[holes] = movers
        if count < len(alive):
            for cache in self._caches:
                cache.keep(places)
        return places


class SourceSteps(Steps):
    """Encodes the sources, in passes of at most `max_tokens`, and then decodes step by step."""

    _blocks: Seq2SeqBlocks

    def __init__(
        self,
        blocks: Seq2SeqBlocks,
        sources: Ragged,
        device: torch.device,
        max_tokens: int,
        windowing: Windowing | None = None,
    ) -> None:
        self._blocks, self._device, self._step = blocks, device, 0
        windows = windows_of(sources, windowing)
        passes = fill(range(len(windows.rows)), [windows.rows.lengths], max_tokens, padded=False)
        states = torch.cat([self._encode(windows.rows.take(rows)) for rows in passes], dim=1)
        memory = kept_states(states, windows)
        self._layers = blocks.step_layers()
        entries = (layer.keys_and_values(memory) for layer in self._layers)
        skip_padding = len(sources) == 1 or sources.lengths.mean() > _LONG_SOURCE
        attention = _UnpaddedSources if skip_padding and device.type == "cpu" else _PaddedSources
        self._source = attention(Spans(sources.lengths, device), entries)
        self._history = _History(torch.ones(len(sources), 1, 1, 0, dtype=torch.bool, device=device))
        self._caches = [self._source, self._history]

    def _encode(self, sources: Ragged) -> Tensor:
        spans = Spans(sources.lengths, self._device)
        embedded = self._blocks.encoder.embed_tokens(to_device(sources.ids, self._device))
        return self._blocks.encode(embedded, spans.positions, within_pairs(spans, spans))

    def advance(self, tokens: Ints, parents: Ints) -> Tensor:
        self._history.branch(to_device(parents, self._device), self._step)
        ids = to_device(tokens.ravel(), self._device)
        embedded = self._blocks.decoder.embed_tokens(ids)
        positions = torch.full_like(ids, self._step)
        self._step += 1
        return self._blocks.step(embedded, positions, self._through_layers)

    def _through_layers(self, states: Tensor) -> Tensor:
        for layer in self._layers:
            states = layer(states, self._history, self._source)
        return states


class PromptSteps(Steps):
    """Reads the prompts of a decoder-only model, which become the first entries of its history."""

    placeholders = 1
    _blocks: DecoderBlocks

    def __init__(
        self, blocks: DecoderBlocks, prompts: Ragged, device: torch.device, max_tokens: int
    ) -> None:
        self._blocks, self._device, self._step = blocks, device, 0
        spans, shared = Spans(prompts.lengths, device), shared_length(prompts)
        self._history = _History(spans.mask.clone())
        self._caches = [self._history]
        passes = fill(range(len(prompts)), [prompts.lengths - shared], max_tokens, padded=False)
        self._first = torch.cat([self._read(prompts.take(rows), rows, shared) for rows in passes])

    def _read(self, prompts: Ragged, rows: list[int], shared: int) -> Tensor:
        """Cache the keys and values of the prompts at `rows`, and return each one's last state."""
        packed = SharedPrefix(prompts, shared, self._device, keeps=True)
        states = packed.states(self._blocks)
        places = Ragged(packed.places, prompts.lengths).padded(0)
        self._history.fill(rows, packed.entries, to_device(places, self._device))
        return states[to_device(packed.places[np.cumsum(prompts.lengths) - 1], self._device)]

    def advance(self, tokens: Ints, parents: Ints) -> Tensor:
        self._step += 1
        if self._step == 1:
            return self._first
        self._history.branch(to_device(parents, self._device), self._step)
        # A beam sees one entry for each token of its prompt and of its summary, this one included.
        positions = self._history.mask.sum(3).flatten() - 1
        return self._blocks.run(to_device(tokens.ravel(), self._device), positions, self._history)


def usual_entries(beams: int, length: int) -> int:
    """Return the most entries that a source's beams usually hold. They share most of their past."""
    return min(beams * length, 2 * length + _FEWEST_TO_PRUNE)


class _Cache:
    """Each block's cached keys and values, as [source, head, entry, width]."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.entries: dict[int, list[Tensor]] = {}

    def keep(self, places: Ints) -> None:
        """Keep the sources at these places. Those that move come from the end, into holes."""
        moved = np.flatnonzero(places != np.arange(len(places)))
        holes, movers = (to_device(at, self.mask.device) for at in (moved, places[moved]))

        def shrink(tensor: Tensor) -> Tensor:
            return tensor.index_copy_(0, holes, tensor.index_select(0, movers))[: len(places)]

        self.mask = shrink(self.mask)
        self.entries = {block: [*map(shrink, both)] for block, both in self.entries.items()}


class _PaddedSources(_Cache):
    """Attention from the beams to their source, given each block's packed keys and values."""

    def __init__(self, spans: Spans, entries: Iterable[list[Tensor]]) -> None:
        super().__init__(spans.mask)
        # A padded cell, which the mask hides, repeats its source's last token.
        cells = torch.arange(spans.longest, device=spans.device)
        tokens = (spans.bounds[:-1, None] + cells).minimum(spans.bounds[1:, None] - 1)
        for block, both in enumerate(entries):
            self.entries[block] = [_by_head(tensor, tokens) for tensor in both]

    def __call__(self, module: Any, query: Tensor, scale: float) -> Tensor:
        keys, values = self.entries[module.layer_idx]
        return _by_token(_attend(_by_source(query, len(keys)), keys, values, self.mask, scale))


class _UnpaddedSources:
    """Attention from the beams to their source, one source at a time, with no padding."""

    def __init__(self, spans: Spans, entries: Iterable[list[Tensor]]) -> None:
        self._entries: dict[int, list[tuple[Tensor, Tensor]]] = {}
        for block, (keys, values) in enumerate(entries):
            both = zip(keys.split(spans.lengths, 2), values.split(spans.lengths, 2), strict=True)
            self._entries[block] = [(k.contiguous(), v.contiguous()) for k, v in both]

    def __call__(self, module: Any, query: Tensor, scale: float) -> Tensor:
        entries = self._entries[module.layer_idx]
        if len(entries) == 1:
            return _by_token(_attend(query, *entries[0], None, scale))
        each = zip(query.chunk(len(entries), 2), entries, strict=True)
        return _by_token(torch.cat([_attend(q, k, v, None, scale) for q, (k, v) in each]))

    def keep(self, places: Ints) -> None:
        self._entries = {b: [entries[at] for at in places] for b, entries in self._entries.items()}


class _History(_Cache, Attention):
    """Attention from each beam to the tokens that it has written."""

    def __init__(self, mask: Tensor) -> None:
        super().__init__(mask)
        self._room, self._step = mask.shape[3], 0
        self._mask_with_bias: Tensor | None = None

    def fill(self, rows: list[int], read: dict[int, tuple[Tensor, Tensor]], places: Tensor) -> None:
        """Give the sources at `rows` their first entries: those at `places` of what was `read`."""
        for block, both in read.items():
            size = len(self.mask), len(both[0]), self._room, both[0].shape[2]
            if block not in self.entries:
                self.entries[block] = [tensor.new_zeros(size) for tensor in both]
            for cached, tensor in zip(self.entries[block], both, strict=True):
                cached[rows, :, : places.shape[1]] = tensor[:, places].transpose(0, 1)

    def branch(self, parents: Tensor, step: int) -> None:
        """Start a step: let each beam see its parent's entries, and the one that it will write."""
        sources, beams = parents.shape
        self.mask = self.mask.take_along_dim(parents[:, None, :, None], dim=2)
        if self.mask.shape[3] + beams > self._room:
            self._make_room(max(_STEPS_RESERVED * beams, self._step // 4))
        new = torch.eye(beams, dtype=torch.bool, device=parents.device).expand(sources, 1, -1, -1)
        self.mask, self._step = torch.cat([self.mask, new], dim=3), step

    def _make_room(self, more: int) -> None:
        """Move the entries to larger tensors, and leave behind those that no beam can see."""
        used = self.mask.shape[3]
        if used < _FEWEST_TO_PRUNE or self.mask.shape[2] == 1:
            self._room = used + more
            for both in self.entries.values():
                both[:] = [pad(tensor[:, :, :used], (0, 0, 0, more)) for tensor in both]
            return
        alive = self.mask.any(2)[:, 0]
        order = (~alive).argsort(dim=1, stable=True)[:, : int(alive.sum(1).max())]
        self.mask = self.mask.take_along_dim(order[:, None, None], dim=3)
        self._room, order = order.shape[1] + more, pad(order, (0, more))
        for both in self.entries.values():
            both[:] = [_entries_at(tensor, order) for tensor in both]

    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        sources, _, beams, used = self.mask.shape
        if has_bias(module):
            bias = module.compute_bias(1, self._step + 1, past_seen_tokens=self._step)
            # A beam sees one entry of each step, in their order.
            steps = (self.mask[:, 0].cumsum(2) - 1).clamp_(min=0)
            bias = bias[0, :, 0].to(query.dtype)[:, steps].transpose(0, 1)
            self._mask_with_bias = bias.where(self.mask, -torch.inf).contiguous()

        new = [_by_source(key, sources), _by_source(value, sources)]
        if module.layer_idx not in self.entries:
            self.entries[module.layer_idx] = [pad(t, (0, 0, 0, self._room - beams)) for t in new]
        keys, values = (tensor[:, :, :used] for tensor in self.entries[module.layer_idx])
        keys[:, :, -beams:], values[:, :, -beams:] = new
        mask = self.mask if self._mask_with_bias is None else self._mask_with_bias
        queries = _by_source(query, sources)
        if (group := queries.shape[1] // keys.shape[1]) == 1:
            return _by_token(_attend(queries, keys, values, mask, scale))
        # The heads that share keys attend as further beams would, so that no key is copied.
        grouped = queries.reshape(sources, -1, group * beams, queries.shape[3])
        found = _attend(grouped, keys, values, mask.repeat(1, 1, group, 1), scale)
        return _by_token(found.reshape(queries.shape))


def _by_head(packed: Tensor, tokens: Tensor) -> Tensor:
    """Copy [1, head, token, width] to [source, head, entry, width], given each source's tokens."""
    _, heads, _, width = packed.shape
    rows = heads * tokens[:, None] + torch.arange(heads, device=tokens.device)[:, None]
    cells = packed.transpose(1, 2).reshape(-1, width)
    return cells.index_select(0, rows.flatten()).view(*rows.shape, width)


def _entries_at(tensor: Tensor, order: Tensor) -> Tensor:
    """Return, of [source, head, entry, width], the entries that `order` lists for each source."""
    sources, heads, entries, width = tensor.shape
    firsts = entries * torch.arange(sources * heads, device=order.device).view(sources, heads, 1)
    rows = tensor.reshape(-1, width).index_select(0, (firsts + order[:, None]).flatten())
    return rows.view(sources, heads, -1, width)


def _attend(
    query: Tensor, key: Tensor, value: Tensor, added: Tensor | None, scale: float
) -> Tensor:
    """Attend from a few queries, with a mask or a bias that is `added` to their scores."""
    if not (on_amd() and in_float32(query)):
        return attend_rows(query, key, value, added, scale=scale)
    # With the many keys first, MKL is up to twice as quick there as torch's attention.
    scores = (key @ (query * scale).mT).mT.contiguous()
    if added is not None and added.dtype == torch.bool:
        return scores.where(added, -torch.inf).softmax(-1) @ value
    return (scores if added is None else scores.add_(added)).softmax(-1) @ value


def _by_source(packed: Tensor, sources: int) -> Tensor:
    """[1, head, token, width] becomes [source, head, beam, width]."""
    return packed[0].unflatten(1, (sources, -1)).transpose(0, 1)


def _by_token(output: Tensor) -> Tensor:
    return output.transpose(1, 2).flatten(0, 1)
