"""Decoding with a torch model."""

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from transformers import LogitsProcessorList

from summarize.batching.batch import Batch
from summarize.batching.plan import fill
from summarize.config.schema import Inference
from summarize.data.pairs import Pair
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.decoding import settings
from summarize.decoding.engine import Ranked, beams_for, min_lengths, pause, runs_of_equal
from summarize.decoding.guard import Guard
from summarize.decoding.guard.steering import Steering
from summarize.decoding.guard.verifying import Verifier, verifier_on
from summarize.decoding.reranking import Candidate, Reranker, load_reranker
from summarize.decoding.search import (
    Beams,
    Sampler,
    beam_search,
    end_ids,
    seed_of,
    steering_processors,
)
from summarize.models.architectures import Architecture, architecture_of
from summarize.models.fast.attention import to_device
from summarize.models.fast.blocks import Blocks
from summarize.models.fast.checks import checked_blocks
from summarize.models.fast.linear import packed_weights
from summarize.models.fast.steps import usual_entries
from summarize.models.loading import open_model
from summarize.models.memory import (
    default_max_tokens,
    is_out_of_memory,
    out_of_memory_advice,
    release_memory,
)
from summarize.runtime.allocator import keeping_memory
from summarize.runtime.hub import quiet_transformers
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

    It lowers `max_tokens` if memory runs out. A `frozen` model's weights never change.
    """

    model: Any
    codec: Codec
    machine: Machine
    max_tokens: int
    reranker: Reranker | None = None
    candidates: int = 1
    frozen: bool = False
    name = None

    @cached_property
    def _architecture(self) -> Architecture:
        return architecture_of(self.model.config)

    @cached_property
    def blocks(self) -> Blocks | None:
        """The blocks that our own search runs on, or None if `generate` must search."""
        if settings.unusual(self.model.generation_config):
            return None
        with self.machine.isolated():
            return checked_blocks(self.model, self.machine, stepwise=True)

    @property
    def _uses_fast_search(self) -> bool:
        config = self.model.generation_config
        draws_several = config.do_sample and max(config.num_beams, self.candidates) > 1
        return self.blocks is not None and not draws_several

    @property
    def guard(self) -> Guard | None:
        return settings.guard_of(self.model.generation_config)

    @property
    def verifier(self) -> Verifier | None:
        is_asked = getattr(self.model.generation_config, "verify", False)
        return verifier_on(self.machine.device.type) if is_asked else None

    @property
    def _reorders(self) -> bool:
        """Whether more than their scores decides among the finished beams."""
        has_costs = (guard := self.guard) is not None and guard.word_cost > 0
        return (has_costs or bool(self.reranker)) and self.model.generation_config.num_beams > 1

    @property
    def settings(self) -> dict[str, Any]:
        described = (
            settings.describe(self.model.generation_config, self.codec) | self.codec.template
        )
        described |= {"rerank": True} if self.reranker else {}
        half = self.machine.precision != "fp32"
        return described | ({"precision": self.machine.precision} if half else {})

    def search(self, sources: Ragged) -> Iterator[dict[int, Ranked]]:
        self.model.eval()
        groups = deque(self._groups(sources.longest_first(), sources))
        in_float32 = self._uses_fast_search and self.machine.precision == "fp32"
        stepping = self.blocks.stepping() if self.blocks and in_float32 else []
        with (
            packed_weights(stepping, keep=self.frozen),
            keeping_memory(self.machine.device.type),
            out_of_memory_advice(_ADVICE),
        ):
            while groups:
                if (outputs := self._try_search(sources.take(groups[0]))) is not None:
                    yield dict(zip(groups.popleft(), outputs, strict=True))
                    continue
                release_memory(self.machine.device)
                failed, rows = len(groups[0]), list(chain.from_iterable(groups))
                while len(groups[0]) >= failed:
                    self.max_tokens = max(1, self.max_tokens // 2)
                    groups = deque(self._groups(rows, sources))
                log.warning(f"Out of memory. Decoding goes on with --max-tokens {self.max_tokens}.")

    def log_probabilities(self, sources: Ragged, summaries: Ragged) -> list[float]:
        """Return each summary's log-probability by the model alone, without decoding settings."""
        model, blocks, device = self.model.eval(), self.blocks, self.machine.device
        special = model.generation_config.decoder_start_token_id, self.codec.vocabulary.pad_id
        pairs, found = Batch(sources, summaries, *special, windowing=self.codec.windowing), []
        packed, padded = self._architecture.packed_logits, self._architecture.padded_logits
        forward = partial(packed, blocks) if blocks else partial(padded, model)
        sides = [sources.lengths, summaries.lengths]
        for rows in fill(range(len(pairs)), sides, self.max_tokens, padded=blocks is None):
            batch = pairs.take(rows)
            with self.machine.isolated(), torch.no_grad(), self.machine.autocast():
                logits = forward(batch, device).float()
            each = cross_entropy(logits, to_device(batch.targets.ids, device), reduction="none")
            found += np.add.reduceat(-each.cpu().double().numpy(), batch.targets.starts).tolist()
        return found

    def _groups(self, rows: list[int], sources: Ragged) -> list[list[int]]:
        """Cut the rows into batches that fit `max_tokens`."""
        config = self.model.generation_config
        if self._uses_fast_search:
            written = np.full(len(sources), usual_entries(config.num_beams, config.max_length))
            return fill(rows, [sources.lengths, written], _CACHED_A_TOKEN * self.max_tokens)
        # `generate` has one random state for a whole batch.
        if config.do_sample or not self._architecture.generates_in_batches(self.model):
            return [[row] for row in rows]
        return [
            group
            for alike in runs_of_equal(self._min_lengths(sources), rows)
            for group in fill(alike, [sources.lengths], self.max_tokens // config.num_beams)
        ]

    def _min_lengths(self, sources: Ragged) -> Ints:
        config = self.model.generation_config
        ratio = getattr(config, "min_length_ratio", None)
        return min_lengths(
            self.codec.without_prompt(sources), config.min_length, ratio, config.max_length - 1
        )

    def _try_search(self, sources: Ragged) -> list[Ranked] | None:
        """Search one batch, or return None if memory ran out and fewer sources might fit."""
        try:
            # Inference mode is quicker, but what a model caches in it could not be trained.
            with torch.inference_mode(self.frozen), torch.no_grad(), self.machine.autocast():
                return self._search(sources)
        except RuntimeError as error:
            if len(sources) == 1 or not is_out_of_memory(error):
                raise
        return None

    def _search(self, sources: Ragged) -> list[Ranked]:
        return [self._rank(sources[row], beams) for row, beams in enumerate(self.beams(sources))]

    def beams(self, sources: Ragged) -> list[Beams]:
        """Return the finished beams of one batch. `generate` gives only as many as are needed."""
        config = self.model.generation_config
        if self.blocks is None or not self._uses_fast_search:
            # Some families draw for layer drop even outside training.
            with self.machine.isolated():
                return self._generate(sources)
        device, windowing = self.machine.device, self.codec.windowing
        steps = self._architecture.steps(self.blocks, sources, device, self.max_tokens, windowing)
        sampler = Sampler(sources, config) if config.do_sample else None
        steering = self._steering(sources)
        return beam_search(steps, self._min_lengths(sources), config, sampler, steering)

    def _steering(self, sources: Ragged) -> Steering | None:
        if (guard := self.guard) is None:
            return None
        sources = self.codec.without_prompt(sources)
        ends, expected = end_ids(self.model.generation_config), guard.expected_lengths(sources)
        return Steering(self.codec.vocabulary, sources, expected, ends, guard.more_repeats)

    def _rank(self, source: Ints, beams: Beams) -> Ranked:
        """Return the ids of a source's finished beams, best first: by the reranker, if any."""
        written, codec = [ids for _, ids in beams], self.codec
        if not self._reorders or len(beams) < 2:
            return written or [[]]
        lengths = list(map(len, written))
        divisors = np.array(lengths, float) ** self.model.generation_config.length_penalty
        totals = np.array([score for score, _ in beams], float) * divisors
        totals -= (self.guard or Guard()).word_costs(codec, source, written)
        merits = totals / divisors
        if self.reranker:
            candidates = list(map(Candidate, map(codec.summary_text, written), totals, lengths))
            source_text = codec.source_text(source).removeprefix(codec.prefix.strip())
            merits = self.reranker.merits(source_text, candidates)
        return [written[at] for at in np.argsort(-merits, kind="stable")]

    def _generate(self, sources: Ragged) -> list[Beams]:
        config = self.model.generation_config
        steer, ends = self._steering(sources), end_ids(config)
        count = max(self.candidates, config.num_beams if self.reranker or steer else 1)
        # Scores cost memory, since `generate` then keeps the logits of every step.
        scored = self._reorders
        processors = steering_processors(steer, len(sources)) if steer else LogitsProcessorList()
        least = int(self._min_lengths(sources)[0])
        if config.do_sample:
            self.machine.seed(seed_of(sources[0], config))
        with quiet_transformers():
            batch = self._architecture.generation(
                self.model, sources, self.codec, least, processors
            )
            outputs = self.model.generate(
                **batch.arguments,
                use_cache=True,
                num_return_sequences=count,
                output_scores=scored,
                return_dict_in_generate=True,
            )
        rows = outputs.sequences[:, batch.width :].tolist()
        ids = [row[: next((i + 1 for i, t in enumerate(row) if t in ends), None)] for row in rows]
        scores = outputs.sequences_scores.tolist() if scored else [0.0] * len(ids)
        found = list(zip(scores, ids, strict=True))
        return [found[start : start + count] for start in range(0, len(found), count)]


class SavedModel:
    """A run, a model folder or a Hub name, loaded once for any decoding settings."""

    def __init__(
        self,
        name: str,
        asked: Inference,
        processes: Processes,
        revision: str | None = None,
        shots: Sequence[Pair] = (),
    ) -> None:
        hardware, self._shots = asked.hardware, shots
        self._machine = find_machine(hardware.device, hardware.precision, processes, training=False)
        self._pretrained = open_model(name, revision)
        self._pretrained.check_languages(asked.decoding)
        self._reranker = load_reranker(name, asked.selection.rerank)
        self._pretrained.family.check_precision(self._machine.precision)
        advice = "The model does not fit this device. Use --device cpu."
        with self._machine.isolated(), out_of_memory_advice(advice):
            model = self._pretrained.load_weights(frozen_in=self._machine.half)
            self._model = model.requires_grad_(False).to(self._machine.device)
        settings.ensure_guard(self._model, name, self._pretrained.extras)
        # Each pass of the encoder and each step of either search starts with an embedding.
        for module in self._model.modules():
            if isinstance(module, torch.nn.Embedding):
                module.register_forward_pre_hook(pause)
        self._first: TorchEngine | None = None

    def engine(self, asked: Inference, candidates: int = 1) -> TorchEngine:
        """Return an engine with the model's own settings, except where others are asked for."""
        saved_config = self._model.generation_config
        saved, given = self._pretrained.extras, asked.decoding
        limits = ("max_source_length", "source_window")
        changes = {name: getattr(given, name) or saved.get(name) for name in limits}
        if given.truncate is None and not given.max_source_length:
            # Alone, --source-window asks to read whole sources.
            changes["truncate"] = not given.source_window and saved.get("truncate", False)
        # Candidates that are drawn one by one need no beams.
        if not settings.samples(saved_config, given) or (given.beams or 1) > 1:
            changes["beams"] = beams_for(candidates, given, saved_config.num_beams or 1)
        decoding = given.model_copy(update=changes)
        limit = decoding.max_target_length or settings.saved_limit(self._model)
        codec = self._pretrained.codec(decoding, limit, saved.get("source_template"), self._shots)
        config = settings.for_saved_model(self._model, codec, decoding, asked.selection)
        # A copy that shares the weights, so that the saved settings stay as they are.
        model = copy.copy(self._model)
        model.generation_config = config
        if self._first:
            engine = replace(self._first, model=model, codec=codec, candidates=candidates)
            engine.blocks = self._first.blocks  # Checked once for all engines.
            return engine
        usual = default_max_tokens(model, self._machine, training=False)
        max_tokens = asked.hardware.max_tokens or usual
        self._first = TorchEngine(
            model, codec, self._machine, max_tokens, self._reranker, candidates, frozen=True
        )
        return self._first


def load_engine(
    name: str,
    asked: Inference,
    processes: Processes,
    candidates: int = 1,
    revision: str | None = None,
    shots: Sequence[Pair] = (),
) -> TorchEngine:
    """Load a saved model for decoding, with its own settings except where others are asked for."""
    return SavedModel(name, asked, processes, revision, shots).engine(asked, candidates)
