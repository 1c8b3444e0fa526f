"""Running the decoder a token at a time, for beam search.

Nothing is copied for a beam, and nothing is kept for a finished source. A source's beams share one
copy of its keys and values. What the beams wrote stays where it was written, and a mask tells each
beam which entries are its ancestors.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from summarize.batching.batch import Batch
from summarize.batching.plan import fill
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.data.tokens.windows import Windowing, windows_of
from summarize.models.fast.attention import Spans, attend_rows, to_device, within_pairs
from summarize.models.fast.blocks import Attention, Blocks, has_bias
from summarize.models.forward import kept_states

_STEPS_RESERVED = 12


class _Cache(Attention):
    """Attention over each block's cached keys and values, as [source, head, entry, width]."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.entries: dict[int, list[Tensor]] = {}

    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float
    ) -> Tensor:
        output = attend_rows(self._by_source(query), key, value, mask, scale=scale)
        return output.transpose(1, 2).flatten(0, 1)

    def _by_source(self, packed: Tensor) -> Tensor:
        return packed[0].unflatten(1, (len(self.mask), -1)).transpose(0, 1)

    def keep(self, count: int, holes: Tensor, movers: Tensor) -> None:
        """Keep `count` sources, by moving the `movers` from the end into the `holes`."""

        def shrink(tensor: Tensor) -> Tensor:
            return tensor.index_copy_(0, holes, tensor.index_select(0, movers))[:count]

        self.mask = shrink(self.mask)
        self.entries = {block: [*map(shrink, both)] for block, both in self.entries.items()}


class _Source(_Cache):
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
        return self._attend(query, keys, values, self.mask, scale)


class _History(_Cache):
    """Attention from each beam to the tokens that it has written."""

    def __init__(self, sources: int, device: torch.device) -> None:
        super().__init__(torch.ones(sources, 1, 1, 0, dtype=torch.bool, device=device))
        self._written_at: list[int] = []
        self._mask_with_bias: Tensor | None = None

    def branch(self, parents: Tensor, step: int) -> None:
        """Start a step: let each beam see its parent's entries, and the one that it will write."""
        sources, beams = parents.shape
        inherited = self.mask.take_along_dim(parents[:, None, :, None], dim=2)
        own = torch.eye(beams, dtype=torch.bool, device=parents.device).expand(sources, 1, -1, -1)
        self.mask = torch.cat([inherited, own], dim=3)
        self._written_at += [step] * beams

    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        beams, used = self.mask.shape[2:]
        if has_bias(module):
            step = self._written_at[-1]
            bias = module.compute_bias(1, step + 1, past_seen_tokens=step).to(query.dtype)
            bias = bias.index_select(3, to_device(self._written_at, bias.device))
            self._mask_with_bias = bias.where(self.mask, -torch.inf).contiguous()

        new = [self._by_source(key), self._by_source(value)]
        both = self.entries.setdefault(module.layer_idx, [tensor[:, :, :0] for tensor in new])
        for i, tensor in enumerate(new):
            if both[i].shape[2] < used:
                both[i] = pad(both[i], (0, 0, 0, _STEPS_RESERVED * beams))
            both[i][:, :, used - beams : used] = tensor
        mask = self.mask if self._mask_with_bias is None else self._mask_with_bias
        return self._attend(query, both[0][:, :, :used], both[1][:, :, :used], mask, scale)


class Steps:
    """Encodes the sources, in passes of at most `max_tokens`, and then decodes step by step."""

    def __init__(
        self,
        blocks: Blocks,
        sources: Ragged,
        device: torch.device,
        max_tokens: int,
        windowing: Windowing | None = None,
    ) -> None:
        self._blocks, self._device, self._step = blocks, device, 0
        windows = windows_of(sources, windowing)
        passes = fill(range(len(windows.rows)), [windows.rows.lengths], max_tokens, padded=False)
        states = torch.cat([self._encode(windows.rows.take(rows)) for rows in passes], dim=1)
        self._memory = kept_states(states, windows)
        self._source = _Source(Spans(sources.lengths, device))
        self._history = _History(len(sources), device)

    def _encode(self, sources: Ragged) -> Tensor:
        spans = Spans(sources.lengths, self._device)
        embedded = self._blocks.encoder.embed_tokens(to_device(sources.ids, self._device))
        return self._blocks.encode(embedded, spans.positions, within_pairs(spans, spans))

    def advance(self, tokens: Ints, parents: Ints) -> Tensor:
        """Run one step, given each [source, beam]'s token and parent beam. Return their states."""
        self._history.branch(to_device(parents, self._device), self._step)
        ids = to_device(tokens.ravel(), self._device)
        embedded, positions = (
            self._blocks.decoder.embed_tokens(ids),
            torch.full_like(ids, self._step),
        )
        states = self._blocks.decode(embedded, positions, self._history, self._memory, self._source)
        # The keys and values are cached now. A block still wants something to project.
        self._memory = self._memory[:, :1].clone()
        self._step += 1
        return states

    def logits(self, states: Tensor) -> Tensor:
        return self._blocks.logits(states)

    def keep(self, alive: Any) -> Ints:
        """Drop the sources that are not `alive`. Returns the old place of each that remains."""
        count = int(alive.sum())
        places = np.arange(count)
        holes, movers = np.flatnonzero(~alive[:count]), count + np.flatnonzero(alive[count:])
        places[holes] = movers
        if count < len(alive):
            for cache in (self._source, self._history):
                cache.keep(count, to_device(holes, self._device), to_device(movers, self._device))
        return places


def stepwise_logits(blocks: Blocks, batch: Batch, device: torch.device) -> Tensor:
    """The logits of a forward pass, computed a step at a time, for the start-up check."""
    steps = Steps(blocks, batch.sources, device, len(batch.sources.ids))
    inputs = batch.decoder_inputs().padded(batch.pad_id).T[:, :, None]
    states = torch.stack([steps.advance(column, np.zeros_like(column)) for column in inputs], dim=1)
    return steps.logits(states[to_device(batch.targets.mask(), device, torch.bool)])
