"""Losses that are tried through `objective=`, so that none becomes a setting before it helps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, nll_loss

from summarize import Objective
from summarize.batching.batch import Batch
from summarize.data.tokens.ragged import Ragged, positions
from summarize.models.fast.attention import Spans, to_device, within_pairs
from summarize.models.forward import pair_of_each_token
from summarize.training.objectives.cross_entropy import summed_cross_entropy


class RDrop(Objective):
    """Two draws of dropout should predict alike (Liang et al., 2021)."""

    def counts(self, batch: Batch) -> dict[str, int]:
        return dict.fromkeys(("cross_entropy", "divergence"), batch.target_tokens)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self.outputs(batch.take([*range(len(batch))] * 2))
        both = outputs.logits.float().log_softmax(-1)
        one, other = both.chunk(2)
        return {
            "cross_entropy": nll_loss(both, outputs.labels, reduction="sum") / 2,
            "divergence": ((one.exp() - other.exp()) * (one - other)).sum() / 2,
        }


class Opening(Objective):
    """The four tokens after BART's first say what kind of question it is. They count four times."""

    def counts(self, batch: Batch) -> dict[str, int]:
        return {"cross_entropy": batch.target_tokens}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self.outputs(batch)
        losses = cross_entropy(outputs.logits.float(), outputs.labels, reduction="none")
        places = to_device(positions(batch.targets.lengths), losses.device)
        return {"cross_entropy": (losses * torch.where((places >= 1) & (places <= 4), 4, 1)).sum()}


class Ranking(Objective):
    """After BRIO (Liu et al., 2022): a candidate with more ROUGE should be the likelier.

    For each training pair, `candidates` has ids and `rouge` their scores from 0 to 1. A candidate's
    mean log-probability should lead a worse one's by the difference in their scores.
    """

    WEIGHT, SMOOTHING = 5, 0.1

    def __init__(self, model: Any, candidates: Sequence[Ragged], rouge: Sequence[Any]) -> None:
        super().__init__(model)
        self._candidates, self._rouge = candidates, rouge

    def counts(self, batch: Batch) -> dict[str, int]:
        return {"cross_entropy": batch.target_tokens, "ranking": len(batch)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        outputs, losses = self.outputs(batch), []
        likelihoods = self.likelihoods(batch, outputs.encoder_states)
        for row, own in zip(batch.rows.tolist(), likelihoods, strict=True):
            rouge = to_device(self._rouge[row], own.device, own.dtype)
            margins = rouge[:, None] - rouge
            shortfalls = (margins - (own[:, None] - own)).relu()[margins > 0]
            losses.append(shortfalls.sum() / max(1, len(shortfalls)))
        return {
            "cross_entropy": summed_cross_entropy(outputs, self.SMOOTHING),
            "ranking": self.WEIGHT * torch.stack(losses).sum(),
        }

    def likelihoods(self, batch: Batch, memory: Tensor) -> tuple[Tensor, ...]:
        """For each pair, its candidates' mean log-probabilities. They share the encoder's pass."""
        blocks, device = self._blocks, memory.device
        assert blocks is not None, "This trial needs the padding-free pass"
        parts = [self._candidates[row] for row in batch.rows.tolist()]
        counts = [len(part) for part in parts]
        owners = np.repeat(np.arange(len(batch)), counts)
        every = Batch(batch.sources.take(owners), Ragged.join(*parts), batch.start_id, batch.pad_id)
        places = Ragged(np.arange(len(memory)), batch.sources.lengths).take(owners).ids
        sources, targets = (Spans(side.lengths, device) for side in (every.sources, every.targets))
        states = blocks.decode(
            blocks.decoder.embed_tokens(to_device(every.decoder_inputs().ids, device)),
            targets.positions,
            within_pairs(targets, targets, causal=True),
            memory[to_device(places, device)][None],
            within_pairs(targets, sources),
        )
        labels = to_device(every.targets.ids, device)
        losses = cross_entropy(blocks.logits(states).float(), labels, reduction="none")
        texts = pair_of_each_token(every.targets, device)
        sums = losses.new_zeros(len(every)).index_add(0, texts, losses)
        return (-sums / to_device(every.targets.lengths, device)).split(counts)
