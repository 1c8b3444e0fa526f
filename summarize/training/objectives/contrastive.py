"""Question-focus contrastive learning (Zhang et al., COLING 2022), added to cross-entropy.

A source's mean state should lie nearer to its summary's key than to other summaries' (easy
negatives, from a queue) and to its own with another focus (hard negatives). Keys come from a slowly
moving copy of the encoder, which gets no gradient.
"""

import copy
import zlib
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from summarize.batching.batch import Batch
from summarize.config.schema import Methods
from summarize.data.corpus.negatives import GivenNegatives, MadeNegatives
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.models.families import family_of
from summarize.models.fast.attention import to_device
from summarize.models.forward import encoder_states, pair_of_each_token
from summarize.runtime.errors import UserError
from summarize.runtime.machine import Machine
from summarize.training.objectives.cross_entropy import CrossEntropy

_EMPTY = -1
Negatives = GivenNegatives | MadeNegatives


class Contrastive(CrossEntropy):
    """Cross-entropy, plus an InfoNCE loss against easy negatives, hard negatives or both."""

    queue: Tensor
    # The hash of each key's summary, so that a pair's own summary is never its negative.
    queued: Tensor

    def __init__(
        self, model: Any, methods: Methods, seed: int, codec: Codec, negatives: Negatives | None
    ) -> None:
        super().__init__(model, methods.label_smoothing)
        self._methods, self._seed, self._codec, self._negatives = methods, seed, codec, negatives
        weights = {"easy": methods.contrast_easy_weight, "hard": methods.contrast_hard_weight}
        self._weights = {name: weight for name, weight in weights.items() if weight}
        family = family_of(model.config)
        if (width := family.width("source")) != family.width("target"):
            raise UserError(
                "The contrastive losses compare the encoder's states with the decoder's, and this "
                "model's differ in width. Use another recipe, or another model."
            )
        self.register_buffer("queue", torch.zeros(methods.contrast_queue, width))
        self.register_buffer("queued", torch.full([methods.contrast_queue], _EMPTY))
        self._waiting: dict[int, tuple[Tensor, int]] = {}

    def _place(self, machine: Machine) -> None:
        super()._place(machine)
        # Only now, so that the copy attends as the padding-free pass needs.
        self.key_encoder = copy.deepcopy(self.model.get_encoder()).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "Contrastive":
        super().train(mode)
        self.key_encoder.eval()  # Without dropout, a key does not depend on the pass it is in.
        return self

    def counts(self, batch: Batch) -> dict[str, int]:
        return super().counts(batch) | dict.fromkeys(self._weights, len(batch))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        device, rows, count = self._machine.device, batch.rows.tolist(), len(batch)
        hard = [self._draw_negatives(row) for row in rows]
        negatives = self._codec.targets(chain.from_iterable(hard)).rows
        keys = self._keys(Ragged.join(batch.targets, negatives))
        outputs = self.outputs(batch)

        with torch.autocast(device.type, enabled=False):
            positive_keys, hard_keys = keys[:count], keys[count:]
            of_sources = _mean_direction(outputs.encoder_states, outputs.source_pairs, count)
            of_targets = _mean_direction(outputs.decoder_states, outputs.target_pairs, count)
            queries, hashes = torch.stack([of_sources, of_targets]), _hashes(batch.targets)
            owners = np.repeat(np.arange(count), list(map(len, hard)))
            # A negative that a cut has made equal to the summary is none.
            owners[hashes[owners] == _hashes(negatives)] = _EMPTY
            is_hard = to_device(owners == np.arange(count)[:, None], device, torch.bool)
            is_easy = (self.queued != _EMPTY) & (self.queued != to_device(hashes, device)[:, None])
            against = {"easy": (self.queue, is_easy), "hard": (hard_keys, is_hard)}
            sums = {
                name: weight * self._info_nce(queries, positive_keys, *against[name])
                for name, weight in self._weights.items()
            }
        self._waiting |= zip(rows, zip(positive_keys, hashes.tolist(), strict=True), strict=True)
        return {"cross_entropy": self._loss(outputs.logits, outputs.labels), **sums}

    def _draw_negatives(self, row: int) -> list[str]:
        """Return this step's hard negatives for a pair, the same on every process."""
        texts = self._negatives[row] if self._negatives else []
        order = np.random.RandomState([self._seed, self.step, row]).permutation(len(texts))
        return [texts[at] for at in order[: self._methods.contrast_negatives]]

    @torch.no_grad()
    def _keys(self, texts: Ragged) -> Tensor:
        """Encode texts as keys, in one call: under FSDP every process must make equally many."""
        device = self._machine.device
        states = encoder_states(self.key_encoder, self._blocks, texts, device)
        return _mean_direction(states, pair_of_each_token(texts, device), len(texts))

    def _info_nce(self, queries: Tensor, wanted: Tensor, keys: Tensor, counted: Tensor) -> Tensor:
        """Return the loss, summed over the pairs and averaged over the two kinds of query."""
        positive = (queries * wanted).sum(-1, keepdim=True)
        negative = (queries @ keys.T).masked_fill(~counted, -torch.inf)
        logits = torch.cat([positive, negative], -1) / self._methods.contrast_temperature
        return -logits.log_softmax(-1)[..., 0].mean(0).sum()

    @torch.no_grad()
    def after_step(self) -> None:
        """Move the key encoder towards the model's, and queue the keys of the whole step."""
        encoder = self.model.get_encoder()
        for key, live in zip(self.key_encoder.parameters(), encoder.parameters(), strict=True):
            if live.requires_grad:
                key.lerp_(live, 1 - self._methods.contrast_momentum)

        local = {row: (key.cpu().numpy(), digest) for row, (key, digest) in self._waiting.items()}
        self._waiting = {}
        parts = self._machine.processes.gather(local)
        step = {row: entry for part in parts for row, entry in part.items()}
        keys, hashes = zip(*(step[row] for row in sorted(step)), strict=True)
        for buffer, new in ((self.queue, np.stack(keys)), (self.queued, np.array(hashes))):
            longer = torch.cat([buffer, to_device(new, buffer.device, buffer.dtype)])
            buffer.copy_(longer[-len(buffer) :])


def _hashes(texts: Ragged) -> Ints:
    """Return a number for each text that identifies it by its tokens."""
    rows = (np.asarray(texts[at], np.int32) for at in range(len(texts)))
    return np.array([zlib.crc32(ids.tobytes()) for ids in rows], np.int64)


def _mean_direction(states: Tensor, pairs: Tensor, count: int) -> Tensor:
    sums = states.new_zeros(count, states.shape[1], dtype=torch.float32)
    return nn.functional.normalize(sums.index_add(0, pairs, states.float()), dim=1)
