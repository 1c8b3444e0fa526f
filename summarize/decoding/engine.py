"""Decoding with a torch model."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch

from summarize.batching.plan import fill
from summarize.config import Inference
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.decoding import settings
from summarize.decoding.limits import Ranked, beams_for
from summarize.decoding.reranking import Candidate, Reranker, load_reranker
from summarize.decoding.search import Beams, beam_search, end_ids
from summarize.decoding.steps import Steps, stepwise_logits
from summarize.models.fast.blocks import Blocks
from summarize.models.fast.checks import checked_blocks
from summarize.models.loading import open_model, quiet_transformers
from summarize.models.memory import (
    default_max_tokens,
    is_out_of_memory,
    out_of_memory_advice,
    release_memory,
)
from summarize.runtime.allocator import keeping_memory
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine, find_machine
from summarize.runtime.processes import Processes

# Cached keys and values take far less memory than a token in a forward pass, so a search holds
# this many for each token that `max_tokens` allows.
_CACHED_A_TOKEN = 8
_ADVICE = "Lower --beams or --max-source-length, or use a larger device."


@dataclass
class TorchEngine:
    """Decodes with a torch model, as its `generation_config` says.

    It lowers `max_tokens` if memory runs out.
    """

    model: Any
    codec: Codec
    machine: Machine
    max_tokens: int
    reranker: Reranker | None = None
    candidates: int = 1
    name = None

    @cached_property
    def blocks(self) -> Blocks | None:
        """The blocks that our own search runs on, or None if `generate` must search."""
        if settings.unusual(self.model.generation_config):
            return None
        with self.machine.isolated():
            return checked_blocks(self.model, self.machine, stepwise_logits, "fast search")

    @property
    def settings(self) -> dict[str, Any]:
        described = settings.describe(self.model.generation_config, self.codec)
        described |= {"rerank": True} if self.reranker else {}
        half = self.machine.precision != "fp32"
        return described | ({"precision": self.machine.precision} if half else {})

    def search(self, sources: Ragged) -> Iterator[dict[int, Ranked]]:
        self.model.eval()
        groups = deque(self._groups(sources.longest_first(), sources))
        with keeping_memory(self.machine.device.type), out_of_memory_advice(_ADVICE):
            while groups:
                if (outputs := self._try(sources.take(groups[0]))) is not None:
                    yield dict(zip(groups.popleft(), outputs, strict=True))
                    continue
                release_memory(self.machine.device)
                failed, rows = len(groups[0]), list(chain.from_iterable(groups))
                while len(groups[0]) >= failed:
                    self.max_tokens = max(1, self.max_tokens // 2)
                    groups = deque(self._groups(rows, sources))
                log.warning(f"Out of memory. Decoding goes on with --max-tokens {self.max_tokens}.")

    def _groups(self, rows: list[int], sources: Ragged) -> list[list[int]]:
        """Cut the rows into batches that fit `max_tokens`."""
        config = self.model.generation_config
        if self.blocks is None:
            return fill(rows, [sources.lengths], self.max_tokens // config.num_beams)
        written = np.full(len(sources), config.num_beams * config.max_length)
        return fill(rows, [sources.lengths, written], _CACHED_A_TOKEN * self.max_tokens)

    def _try(self, sources: Ragged) -> list[Ranked] | None:
        """Search one batch, or return None if memory ran out and fewer sources might fit."""
        try:
            with torch.no_grad(), self.machine.autocast():
                return self._search(sources)
        except RuntimeError as error:
            if len(sources) == 1 or not is_out_of_memory(error):
                raise
        return None

    def _search(self, sources: Ragged) -> list[Ranked]:
        return [self._rank(sources[row], beams) for row, beams in enumerate(self.beams(sources))]

    def beams(self, sources: Ragged) -> list[Beams]:
        """The finished beams of one batch. `generate` gives only those that are needed."""
        if self.blocks is None:
            # Some families draw for layer drop even outside training.
            with self.machine.isolated(), torch.no_grad(), self.machine.autocast():
                return self._generate(sources)
        steps = Steps(self.blocks, sources, self.machine.device, self.max_tokens)
        return beam_search(steps, len(sources), self.model.generation_config)

    def _rank(self, source: Ints, beams: Beams) -> Ranked:
        """A source's candidates, best first: by the reranker if there is one."""
        if self.reranker is None or len(beams) < 2:
            return [ids for _, ids in beams[: self.candidates]] or [[]]
        text, penalty = self.codec.vocabulary.decode, self.model.generation_config.length_penalty
        candidates = [
            Candidate(text(ids), float(score) * len(ids) ** penalty, len(ids))
            for score, ids in beams
        ]
        own = text(source.tolist()).removeprefix(self.codec.prefix.strip())
        order = np.argsort(-self.reranker.merits(own, candidates), kind="stable")
        return [beams[at][1] for at in order[: self.candidates]]

    def _generate(self, sources: Ragged) -> list[Beams]:
        device, config = self.machine.device, self.model.generation_config
        # Scores cost memory, since `generate` then keeps the logits of every step.
        count, ends = config.num_beams if self.reranker else self.candidates, end_ids(config)
        with quiet_transformers():
            outputs = self.model.generate(
                input_ids=torch.as_tensor(
                    sources.padded(self.codec.vocabulary.pad_id), device=device
                ),
                attention_mask=torch.as_tensor(sources.mask(), dtype=torch.long, device=device),
                use_cache=True,
                num_return_sequences=count,
                output_scores=count > 1,
                return_dict_in_generate=True,
            )
        rows = outputs.sequences[:, 1:].tolist()
        ids = [row[: next((i + 1 for i, t in enumerate(row) if t in ends), None)] for row in rows]
        scores = outputs.sequences_scores.tolist() if count > 1 else [0.0] * len(ids)
        found = list(zip(scores, ids, strict=True))
        return [found[start : start + count] for start in range(0, len(found), count)]


def load_engine(
    name: str,
    asked: Inference,
    processes: Processes,
    candidates: int = 1,
    revision: str | None = None,
) -> TorchEngine:
    """Load a saved model for decoding, with its own settings except where others are asked for."""
    machine = find_machine(asked.device, asked.precision, processes, training=False)
    pretrained, reranker = open_model(name, revision), load_reranker(name, asked.rerank)
    pretrained.family.check_precision(machine.precision)
    if asked.max_source_length is None:
        saved = pretrained.extras.get("max_source_length")
        asked = asked.model_copy(update={"max_source_length": saved})
    advice = "The model does not fit this device. Use --device cpu."
    with machine.isolated(), out_of_memory_advice(advice):
        model = pretrained.load_weights().to(machine.device)
    beams = beams_for(candidates, asked, model.generation_config.num_beams or 1)
    asked = asked.model_copy(update={"beams": beams})
    codec = pretrained.codec(asked, asked.max_target_length or settings.saved_limit(model))
    model.generation_config = settings.for_saved_model(model, codec, asked)
    max_tokens = asked.max_tokens or default_max_tokens(model, machine)
    return TorchEngine(model, codec, machine, max_tokens, reranker, candidates)
