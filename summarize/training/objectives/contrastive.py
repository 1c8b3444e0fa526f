"""Question-focus contrastive learning (Zhang et al., COLING 2022), added to cross-entropy.

A source's mean state should lie nearer to its summary's key than to other summaries' (easy
negatives, from a queue) and to its own with another focus (hard negatives). Keys come from a slowly
moving copy of the encoder, which gets no gradient.
"""

import copy
import zlib
from collections.abc import Sequence
from itertools import chain
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from summarize.batching.batch import Batch
from summarize.config.schema import Config
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ragged
from summarize.models.families import family_of
from summarize.models.fast.attention import to_device
from summarize.models.forward import encoder_states, pair_of_each_token
from summarize.runtime.errors import UserError
from summarize.runtime.machine import Machine
from summarize.training.objectives.cross_entropy import CrossEntropy, summed_cross_entropy

_EMPTY = -1


class Negatives(Protocol):
    """Each training pair's hard negatives, by its row."""

    def __getitem__(self, row: int) -> Sequence[str]: ...


class Contrastive(CrossEntropy):
    """Cross-entropy, plus an InfoNCE loss against easy negatives, hard negatives or both."""

    queue: Tensor
    # Which summary each key is of, so that a pair's own is never its negative.
    queued: Tensor

    def __init__(
        self, model: Any, config: Config, codec: Codec, negatives: Negatives | None
    ) -> None:
        super().__init__(model, config.methods.label_smoothing)
        self._config, self._codec, self._negatives = config, codec, negatives
        weights = {
            "easy": config.methods.contrast_easy_weight,
            "hard": config.methods.contrast_hard_weight,
        }
        self._weights = {name: weight for name, weight in weights.items() if weight}
        family = family_of(model.config)
        if (width := family.width("source")) != family.width("target"):
            raise UserError(
                "The contrastive losses compare the encoder's states with the decoder's, and this "
                "model's differ in width. Use another recipe, or another model."
            )
        self.register_buffer("queue", torch.zeros(config.methods.contrast_queue, width))
        self.register_buffer("queued", torch.full([config.methods.contrast_queue], _EMPTY))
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
        device, rows = self._machine.device, batch.rows.tolist()
        summaries = [batch.targets[at] for at in range(len(batch))]
        hard = [self._draw(row) for row in rows]
        tokens = self._codec.targets(chain.from_iterable(hard)).rows
        keys = self._keys(Ragged.join(batch.targets, tokens))
        outputs = self.outputs(batch)

        with torch.autocast(device.type, enabled=False):
            own, others = keys[: len(batch)], keys[len(batch) :]
            queries = torch.stack(
                [
                    _mean_direction(outputs.encoder_states, outputs.source_pairs, len(batch)),
                    _mean_direction(outputs.decoder_states, outputs.target_pairs, len(batch)),
                ]
            )
            names = np.array([_name(ids) for ids in summaries])
            # A negative that a cut has made equal to the summary is none.
            owners = np.repeat(np.arange(len(batch)), list(map(len, hard)))
            owners[names[owners] == [_name(tokens[at]) for at in range(len(tokens))]] = _EMPTY
            is_hard = to_device(owners == np.arange(len(batch))[:, None], device, torch.bool)
            is_easy = (self.queued != _EMPTY) & (self.queued != to_device(names, device)[:, None])
            against = {"easy": (self.queue, is_easy), "hard": (others, is_hard)}
            sums = {
                name: weight * self._info_nce(queries, own, *against[name])
                for name, weight in self._weights.items()
            }
        self._waiting |= zip(rows, zip(own, names.tolist(), strict=True), strict=True)
        return {"cross_entropy": summed_cross_entropy(outputs, self._smoothing), **sums}

    def _draw(self, row: int) -> list[str]:
        """This step's hard negatives for a pair, the same on whichever process it falls to."""
        texts = self._negatives[row] if self._negatives else []
        order = np.random.RandomState([self._config.learning.seed, self.step, row]).permutation(
            len(texts)
        )
        return [texts[at] for at in order[: self._config.methods.contrast_negatives]]

    @torch.no_grad()
    def _keys(self, texts: Ragged) -> Tensor:
        """Encode texts as keys, in one call: under FSDP every process must make equally many."""
        device = self._machine.device
        states = encoder_states(self.key_encoder, self._blocks, texts, device)
        return _mean_direction(states, pair_of_each_token(texts, device), len(texts))

    def _info_nce(self, queries: Tensor, own: Tensor, keys: Tensor, counted: Tensor) -> Tensor:
        """The loss, summed over the pairs and averaged over the encoder's and decoder's queries."""
        positive = (queries * own).sum(-1, keepdim=True)
        negative = (queries @ keys.T).masked_fill(~counted, -torch.inf)
        logits = torch.cat([positive, negative], -1) / self._config.methods.contrast_temperature
        return -logits.log_softmax(-1)[..., 0].mean(0).sum()

    @torch.no_grad()
    def after_step(self) -> None:
        """Move the key encoder towards the model's, and queue the keys of the whole step."""
        encoder = self.model.get_encoder()
        for key, live in zip(self.key_encoder.parameters(), encoder.parameters(), strict=True):
            if live.requires_grad:
                key.lerp_(live, 1 - self._config.methods.contrast_momentum)

        own = {row: (key.cpu().numpy(), name) for row, (key, name) in self._waiting.items()}
        self._waiting = {}
        step = {
            row: new for part in self._machine.processes.gather(own) for row, new in part.items()
        }
        keys, names = zip(*(step[row] for row in sorted(step)), strict=True)
        for buffer, new in ((self.queue, np.stack(keys)), (self.queued, np.array(names))):
            longer = torch.cat([buffer, to_device(new, buffer.device, buffer.dtype)])
            buffer.copy_(longer[-len(buffer) :])


def _name(ids: Any) -> int:
    """A number that identifies a summary by its tokens."""
    return zlib.crc32(np.asarray(ids, np.int32).tobytes())


def _mean_direction(states: Tensor, pairs: Tensor, count: int) -> Tensor:
    sums = states.new_zeros(count, states.shape[1], dtype=torch.float32)
    return nn.functional.normalize(sums.index_add(0, pairs, states.float()), dim=1)
