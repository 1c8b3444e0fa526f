"""An encoder-decoder's forward pass, with and without padding, and the `Outputs` of any pass."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from summarize.batching.batch import Batch
from summarize.data.tokens.ragged import Ragged
from summarize.data.tokens.windows import Windows
from summarize.models.families import family_of
from summarize.models.fast.attention import Spans, to_device, within_pairs
from summarize.models.fast.blocks import Seq2SeqBlocks


class Outputs(NamedTuple):
    """One forward pass, with a row for each real token, pair after pair.

    `source_pairs` and `target_pairs` give each row's pair, counted within the batch. A
    decoder-only model's `encoder_states` are its states at the prompt and the source.
    """

    logits: Tensor
    labels: Tensor
    encoder_states: Tensor
    decoder_states: Tensor
    source_pairs: Tensor
    target_pairs: Tensor


def padded_logits(model: Any, batch: Batch, device: torch.device) -> Tensor:
    """Return the logits of transformers' padded forward pass, which every family has."""
    return _unpad(_padded_pass(model, batch, device).logits, batch.targets)


def padded_outputs(model: Any, batch: Batch, device: torch.device) -> Outputs:
    """Return the logits and last states of transformers' padded forward pass."""
    seen: list[Tensor] = []
    with family_of(model.config).watch_decoder(model, seen.append):
        result = _padded_pass(model, batch, device)
    logits, states = _unpad(result.logits, batch.targets), _unpad(seen[-1], batch.targets)
    return outputs_of(
        batch, logits, _unpad(result.encoder_last_hidden_state, batch.sources), states
    )


def source_arguments(
    model: Any, sources: Ragged, windows: Windows, pad_id: int, device: torch.device
) -> dict[str, Any]:
    """Return the sources as arguments of a model or `generate`. Windows are encoded first."""
    # The ids go with the states too. Without them, FSMT lets its decoder see the future.
    arguments = _ids_and_mask(sources, pad_id, device)
    if windows.kept is None:
        return arguments
    encoded = model.get_encoder()(**_ids_and_mask(windows.rows, pad_id, device))
    states = kept_states(_unpad(encoded.last_hidden_state, windows.rows), windows)
    encoded.last_hidden_state = pad_sequence(states.split(sources.lengths.tolist()), True)
    return arguments | {"encoder_outputs": encoded}


def packed_logits(blocks: Seq2SeqBlocks, batch: Batch, device: torch.device) -> Tensor:
    return packed_outputs(blocks, batch, device).logits


def packed_outputs(blocks: Seq2SeqBlocks, batch: Batch, device: torch.device) -> Outputs:
    """Return the logits and last states of the padding-free pass."""
    sources, targets = Spans(batch.sources.lengths, device), Spans(batch.targets.lengths, device)
    source_ids = to_device(batch.windows.rows.ids, device)
    decoder_ids = to_device(batch.decoder_inputs().ids, device)
    windows = None if batch.windows.kept is None else batch.windows
    memory, states = packed_states(blocks, source_ids, decoder_ids, sources, targets, windows)
    return outputs_of(batch, blocks.logits(states), memory, states)


def packed_states(
    blocks: Seq2SeqBlocks,
    source_ids: Tensor,
    decoder_ids: Tensor,
    sources: Spans,
    targets: Spans,
    windows: Windows | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the encoder's and the decoder's last states, from the padding-free pass.

    With `windows`, `source_ids` holds the windows' ids, and each window is encoded on its own.
    """
    source_states, target_states = blocks.embed(source_ids, decoder_ids)
    encoded = Spans(windows.rows.lengths, sources.device) if windows else sources
    memory = blocks.encode(source_states, encoded.positions, within_pairs(encoded, encoded))
    memory = kept_states(memory, windows) if windows else memory
    causal, cross = within_pairs(targets, targets, causal=True), within_pairs(targets, sources)
    return memory.squeeze(0), blocks.decode(target_states, targets.positions, causal, memory, cross)


def encoder_states(encoder: Any, blocks: Any, rows: Ragged, device: torch.device) -> Tensor:
    """Run a copy of the model's encoder, without padding if there are `blocks`."""
    if blocks is None:
        return _unpad(encoder(**_ids_and_mask(rows, 0, device))[0], rows)
    blocks = copy.copy(blocks)
    blocks.encoder = encoder
    spans, embedded = Spans(rows.lengths, device), encoder.embed_tokens(to_device(rows.ids, device))
    return blocks.encode(embedded, spans.positions, within_pairs(spans, spans)).squeeze(0)


def kept_states(states: Tensor, windows: Windows) -> Tensor:
    """Select one state for each source token from the states of overlapping windows."""
    if windows.kept is None:
        return states
    return states.index_select(-2, to_device(windows.kept, states.device))


def pair_of_each_token(rows: Ragged, device: torch.device) -> Tensor:
    return to_device(np.repeat(np.arange(len(rows)), rows.lengths), device)


def _padded_pass(model: Any, batch: Batch, device: torch.device) -> Any:
    sources = source_arguments(model, batch.sources, batch.windows, batch.pad_id, device)
    decoder_ids = batch.padded(device).decoder_input_ids
    return model(**sources, decoder_input_ids=decoder_ids, use_cache=False)


def _ids_and_mask(rows: Ragged, pad_id: int, device: torch.device) -> dict[str, Any]:
    ids, mask = to_device(rows.padded(pad_id), device), to_device(rows.mask(), device)
    return {"input_ids": ids, "attention_mask": mask}


def _unpad(padded: Tensor, rows: Ragged) -> Tensor:
    mask = rows.mask()
    real = to_device(mask.ravel().nonzero()[0], padded.device)
    # Some families pad further, to a whole number of windows.
    return padded[:, : mask.shape[1]].flatten(0, 1).index_select(0, real)


def outputs_of(batch: Batch, logits: Tensor, memory: Tensor, states: Tensor) -> Outputs:
    pairs = (pair_of_each_token(side, logits.device) for side in (batch.sources, batch.targets))
    return Outputs(logits, to_device(batch.targets.ids, logits.device), memory, states, *pairs)
