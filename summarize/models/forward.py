"""The forward pass, with and without padding. Each gives a row of logits a target token."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from summarize.batching.batch import Batch
from summarize.data.tokens.ragged import Ragged
from summarize.models.families import family_of
from summarize.models.fast.attention import Spans, to_device, within_pairs
from summarize.models.fast.blocks import Blocks


class Outputs(NamedTuple):
    """One forward pass, with a row for each real token, pair after pair.

    `source_pairs` and `target_pairs` give each row's pair, counted within the batch.
    """

    logits: Tensor
    labels: Tensor
    encoder_states: Tensor
    decoder_states: Tensor
    source_pairs: Tensor
    target_pairs: Tensor


def pair_of_each_token(rows: Ragged, device: torch.device) -> Tensor:
    return to_device(np.repeat(np.arange(len(rows)), rows.lengths), device)


def _outputs(batch: Batch, logits: Tensor, memory: Tensor, states: Tensor) -> Outputs:
    pairs = (pair_of_each_token(side, logits.device) for side in (batch.sources, batch.targets))
    return Outputs(logits, to_device(batch.targets.ids, logits.device), memory, states, *pairs)


def _unpad(padded: Tensor, rows: Ragged) -> Tensor:
    mask = rows.mask()
    real = to_device(mask.ravel().nonzero()[0], padded.device)
    # Some families pad further, to a whole number of windows.
    return padded[:, : mask.shape[1]].flatten(0, 1).index_select(0, real)


def _own_pass(model: Any, batch: Batch, device: torch.device) -> Any:
    padded = batch.padded(device)
    return model(
        input_ids=padded.input_ids,
        attention_mask=padded.attention_mask,
        decoder_input_ids=padded.decoder_input_ids,
        use_cache=False,
    )


def padded_logits(model: Any, batch: Batch, device: torch.device) -> Tensor:
    """The logits of the model's own padded forward pass, which any family has."""
    return _unpad(_own_pass(model, batch, device).logits, batch.targets)


def padded_outputs(model: Any, batch: Batch, device: torch.device) -> Outputs:
    """The outputs of the model's own padded forward pass."""
    seen: list[Tensor] = []
    with family_of(model.config).watch_decoder(model, seen.append):
        found = _own_pass(model, batch, device)
    memory = found.encoder_last_hidden_state
    logits, states = (_unpad(tensor, batch.targets) for tensor in (found.logits, seen[-1]))
    return _outputs(batch, logits, _unpad(memory, batch.sources), states)


def packed_states(
    blocks: Blocks, source_ids: Tensor, decoder_ids: Tensor, sources: Spans, targets: Spans
) -> tuple[Tensor, Tensor]:
    """The encoder's and the decoder's last states, from the padding-free pass."""
    source_states, target_states = blocks.embed(source_ids, decoder_ids)
    memory = blocks.encode(source_states, sources.positions, within_pairs(sources, sources))
    own, cross = within_pairs(targets, targets, causal=True), within_pairs(targets, sources)
    return memory.squeeze(0), blocks.decode(target_states, targets.positions, own, memory, cross)


def packed_outputs(blocks: Blocks, batch: Batch, device: torch.device) -> Outputs:
    """The outputs of the padding-free pass."""
    sources, targets = Spans(batch.sources.lengths, device), Spans(batch.targets.lengths, device)
    source_ids = to_device(batch.sources.ids, device)
    decoder_ids = to_device(batch.decoder_inputs().ids, device)
    memory, states = packed_states(blocks, source_ids, decoder_ids, sources, targets)
    return _outputs(batch, blocks.logits(states), memory, states)


def packed_logits(blocks: Blocks, batch: Batch, device: torch.device) -> Tensor:
    return packed_outputs(blocks, batch, device).logits


def encoder_states(
    encoder: Any, blocks: Blocks | None, rows: Ragged, device: torch.device
) -> Tensor:
    """Run a copy of the model's encoder, without padding if there are `blocks`."""
    if blocks is None:
        ids, mask = (to_device(table, device) for table in (rows.padded(0), rows.mask()))
        return _unpad(encoder(input_ids=ids, attention_mask=mask)[0], rows)
    (others := copy.copy(blocks)).encoder = encoder
    spans, embedded = Spans(rows.lengths, device), encoder.embed_tokens(to_device(rows.ids, device))
    return others.encode(embedded, spans.positions, within_pairs(spans, spans)).squeeze(0)
