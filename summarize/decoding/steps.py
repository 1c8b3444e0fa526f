"""Running the decoder a token at a time, for beam search."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from summarize.batching.batch import Batch
from summarize.batching.plan import fill
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.data.tokens.windows import Windowing, windows_of
from summarize.decoding.caches import History, SourceBySource, Sources
from summarize.models.fast.attention import Spans, to_device, within_pairs
from summarize.models.fast.blocks import Attention, Blocks
from summarize.models.fast.fused import in_half
from summarize.models.fast.linear import placeholder
from summarize.models.forward import kept_states

# On a CPU, padding sources of this length costs more than a call for each.
_LONG_SOURCE = 256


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
        self._memory = in_half(kept_states(states, windows))
        apart = device.type == "cpu" and (
            len(sources) == 1 or sources.lengths.mean() > _LONG_SOURCE
        )
        self._source = (SourceBySource if apart else Sources)(Spans(sources.lengths, device))
        self._history = History(len(sources), device)

    def _encode(self, sources: Ragged) -> Tensor:
        spans = Spans(sources.lengths, self._device)
        embedded = self._blocks.encoder.embed_tokens(to_device(sources.ids, self._device))
        return self._blocks.encode(embedded, spans.positions, within_pairs(spans, spans))

    def advance(self, tokens: Ints, parents: Ints) -> Tensor:
        """Run one step, given each [source, beam]'s token and parent beam. Return their states."""
        self._history.branch(to_device(parents, self._device), self._step)
        ids = to_device(tokens.ravel(), self._device)
        states = self._decode(ids, torch.full_like(ids, self._step), self._history)
        # The keys and values are cached now. A block still wants something to project.
        self._memory = placeholder(self._memory)
        self._step += 1
        return states

    def _decode(self, ids: Tensor, positions: Tensor, history: Attention) -> Tensor:
        embedded = self._blocks.decoder.embed_tokens(ids)
        return self._blocks.decode(embedded, positions, history, self._memory, self._source)

    def logits(self, states: Tensor) -> Tensor:
        return self._blocks.logits(states)

    def keep(self, alive: Any) -> Ints:
        """Drop the sources that are not `alive`. Returns the old place of each that remains."""
        count = int(alive.sum())
        places = np.arange(count)
        holes, movers = np.flatnonzero(~alive[:count]), count + np.flatnonzero(alive[count:])
        places[holes] = movers
        if count < len(alive):
            self._keep(places)
        return places

    def _keep(self, places: Ints) -> None:
        for cache in (self._source, self._history):
            cache.keep(places)


def stepwise_logits(blocks: Blocks, batch: Batch, device: torch.device) -> Tensor:
    """The logits of a forward pass, computed a step at a time, for the start-up check."""
    steps = Steps(blocks, batch.sources, device, len(batch.sources.ids))
    inputs = batch.decoder_inputs().padded(batch.pad_id).T[:, :, None]
    states = torch.stack([steps.advance(column, np.zeros_like(column)) for column in inputs], dim=1)
    return steps.logits(states[to_device(batch.targets.mask(), device, torch.bool)])
