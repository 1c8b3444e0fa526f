"""The forward pass, with and without padding. Each gives a row of logits a target token."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from summarize.batching.batch import Batch
from summarize.data.tokens.ragged import Ragged
from summarize.models.fast.attention import Spans, to_device, within_pairs
from summarize.models.fast.blocks import BLOCKS, Blocks
from summarize.models.fast.linear import use_quick_linear
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine

# Far above rounding, and far below what a wrong mask, position or scale would cause.
_TOLERANCE = 1e-3
_PROBE_LENGTHS = ((11, 4, 7), (3, 5, 2))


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
    """The model's own forward pass, which any family has."""
    return _unpad(_own_pass(model, batch, device).logits, batch.targets)


def padded_outputs(model: Any, batch: Batch, device: torch.device) -> Outputs:
    # A model's result leaves out the decoder's last states, so they are taken from the decoder.
    seen: list[Tensor] = []
    with model.get_decoder().register_forward_hook(lambda _, __, result: seen.append(result[0])):
        found = _own_pass(model, batch, device)
    memory = found.encoder_last_hidden_state
    logits, states = (_unpad(tensor, batch.targets) for tensor in (found.logits, seen[-1]))
    return _outputs(batch, logits, _unpad(memory, batch.sources), states)


def packed_states(
    blocks: Blocks, source_ids: Tensor, decoder_ids: Tensor, sources: Spans, targets: Spans
) -> tuple[Tensor, Tensor]:
    """The encoder's and the decoder's last states."""
    source_states, target_states = blocks.embed(source_ids, decoder_ids)
    memory = blocks.encode(source_states, sources.positions, within_pairs(sources, sources))
    own, cross = within_pairs(targets, targets, causal=True), within_pairs(targets, sources)
    return memory.squeeze(0), blocks.decode(target_states, targets.positions, own, memory, cross)


def packed_outputs(blocks: Blocks, batch: Batch, device: torch.device) -> Outputs:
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
    """A row for each token, from a copy of the model's encoder. With `blocks`, without padding."""
    if blocks is None:
        ids, mask = (to_device(table, device) for table in (rows.padded(0), rows.mask()))
        return _unpad(encoder(input_ids=ids, attention_mask=mask)[0], rows)
    (others := copy.copy(blocks)).encoder = encoder
    spans, embedded = Spans(rows.lengths, device), encoder.embed_tokens(to_device(rows.ids, device))
    return others.encode(embedded, spans.positions, within_pairs(spans, spans)).squeeze(0)


@torch.no_grad()
def checked_blocks(
    model: Any,
    machine: Machine,
    logits: Callable[[Blocks, Batch, torch.device], Tensor] = packed_logits,
    job: str = "padding-free pass",
) -> Blocks | None:
    """The model's blocks, if `logits` gets from them what the model itself computes.

    A new transformers release may change the lines around the blocks. That must cost speed only.
    """
    if model.config.model_type not in BLOCKS:
        return None
    blocks, training, probe = None, model.training, _probe(model.config)
    expected = padded_logits(model.eval(), probe, machine.device)
    if half := machine.precision != "fp32":
        with machine.autocast():
            rounding = (padded_logits(model, probe, machine.device) - expected).norm()
    try:
        blocks = BLOCKS[model.config.model_type](model)
        allowed = _TOLERANCE * expected.norm()
        close = (logits(blocks, probe, machine.device) - expected).norm() <= allowed
        if half:
            # Half precision has kernels of its own, which may round about as the model's do.
            with machine.autocast():
                error = (logits(blocks, probe, machine.device) - expected).norm()
            close &= error <= allowed + 4 * rounding
        fault = None if close else "it differs from the model's own"
    except Exception as error:  # Whatever a changed library raises, the model's own pass remains.
        fault = f"{type(error).__name__}: {error}"
    model.train(training)

    if fault:
        log.warning(f"The {job} is off ({fault}). Results are the same, but slower.")
        if blocks:
            blocks.give_up()
        return None
    if machine.device.type == "cpu":
        use_quick_linear(model)
    return blocks


def _probe(config: Any) -> Batch:
    sources, targets = (
        Ragged.of([[(7 * n + 13 * i + 5) % config.vocab_size for i in range(n)] for n in lengths])
        for lengths in _PROBE_LENGTHS
    )
    return Batch(sources, targets, start_id=0, pad_id=0)
