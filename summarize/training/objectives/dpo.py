"""Direct preference optimization (DPO), by Rafailov et al., 2023."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, logsigmoid

from summarize.batching.batch import Batch
from summarize.config.schema import Methods
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.models.fast.attention import to_device
from summarize.runtime.logging import log
from summarize.training.objectives.base import LogProbabilities, Objective
from summarize.training.objectives.cross_entropy import summed_cross_entropy


class Dpo(Objective):
    """Makes each pair's summary likelier than its rejected one, by more than it was at first.

    `rejected` has a row for each training pair, which is empty if the pair has no such summary.
    The pairs' own summaries are learnt by cross-entropy too. DPO alone is content if both become
    unlikely, and the model then writes neither.
    """

    _uses_all_parameters = True
    _readings = 2
    # Each pair's log-probability less its rejected summary's, by the model before training. It
    # stands in for DPO's reference model, and checkpoints keep it.
    first_leads: Tensor

    def __init__(self, model: Any, methods: Methods, rejected: Ragged) -> None:
        super().__init__(model)
        self._methods, self._rejected = methods, rejected
        self.register_buffer("first_leads", torch.zeros(len(rejected)))

    def _begin(self, train: Batch, score: LogProbabilities) -> None:
        rows = self._ranked(train)
        log.info(f"Scoring {len(rows):,} preferences with the model as it is now.")
        chosen, rejected = np.split(np.array(score(self._with_rejected(train.take(rows)))), 2)
        self.first_leads[rows] = torch.from_numpy(chosen - rejected).to(self.first_leads)

    def counts(self, batch: Batch) -> dict[str, int]:
        return {"cross_entropy": batch.target_tokens, "preference": len(self._ranked(batch))}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        both, device = self._with_rejected(batch), self._machine.device
        outputs, ranked = self.outputs(both), self._ranked(batch)
        each = cross_entropy(outputs.logits.float(), outputs.labels, reduction="none")
        losses = each.new_zeros(len(both)).index_add(0, outputs.target_pairs, each)
        leads = losses[len(batch) :] - losses[to_device(ranked, device)]
        gains = leads - self.first_leads[to_device(batch.rows[ranked], device)]
        own = outputs.logits[: batch.target_tokens], outputs.labels[: batch.target_tokens]
        return {
            "cross_entropy": summed_cross_entropy(*own, self._methods.label_smoothing),
            "preference": -logsigmoid(self._methods.preference_beta * gains).sum(),
        }

    def _ranked(self, batch: Batch) -> Ints:
        """Return the places in the batch of the pairs that have a rejected summary."""
        return np.flatnonzero(self._rejected.lengths[batch.rows])

    def _with_rejected(self, batch: Batch) -> Batch:
        """Return the batch's pairs, and after them each rejected summary with its source."""
        again = batch.take(self._ranked(batch))
        return batch.followed_by(replace(again, targets=self._rejected.take(again.rows)))
