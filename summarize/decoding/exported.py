"""Decoding with a model that `summarize export` wrote for CTranslate2. No torch."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from summarize.config.schema import Decoding, Inference, flag
from summarize.data.pairs import Pair
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.prompt import Prompt, PromptCodec, Turns, check_no_prompt
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.data.tokens.vocabulary import StandaloneVocabulary
from summarize.decoding.engine import (
    Ranked,
    beams_for,
    check_search,
    min_lengths,
    pause,
    runs_of_equal,
)
from summarize.decoding.guard import Guard
from summarize.decoding.guard.steering import shortfall_cost
from summarize.models.extras import import_ctranslate2
from summarize.runtime.errors import UserError
from summarize.runtime.processes import Processes

_SOURCE_TOKENS_A_BATCH = 4096
# A source's hypotheses as tokens, and their scores.
Hypotheses = tuple[list[list[str]], list[float]]
_NO_WINDOWS = "An export reads no windows. Use its run, or pass --truncate to cut the source."
# What CTranslate2 cannot do, or does by other rules than transformers.
_NOT_FOLLOWED = ("source_window", "repetition_penalty", "temperature", "top_p", "verify")
_OFF = {"repetition_penalty": 1, "temperature": 0, "verify": False}
# The prompts of one batch differ by fewer tokens than this.
_PROMPT_SPREAD = 16


class Export:
    """An exported model, loaded once for any decoding settings."""

    def __init__(
        self,
        folder: Path,
        extras: dict[str, Any],
        asked: Inference,
        processes: Processes,
        shots: Sequence[Pair] = (),
    ) -> None:
        ctranslate2, self.facts = import_ctranslate2(), extras["export"]
        _check_supported(asked, processes)
        self.vocabulary = StandaloneVocabulary(folder / "tokenizer.json", self.facts["vocabulary"])
        self._guard = (
            Guard(**self.facts["guard"])
            if "guard" in self.facts
            else Guard.for_model(str(folder), self.facts["decoding"], extras["fitted_bans"])
        )
        self._template, self._shots = extras.get("source_template"), shots
        # Only a decoder-only model has turns.
        self._turns = Turns(**extras["turns"]) if "turns" in extras else None
        # A GPU only when asked: CTranslate2 finds one even where its CUDA libraries are missing.
        device = "cpu" if asked.hardware.device == "auto" else asked.hardware.device
        try:
            self.model = (ctranslate2.Generator if self._turns else ctranslate2.Translator)(
                str(folder),
                device,
                compute_type=self.facts["quantization"],
                intra_threads=_threads(),
            )
        except (RuntimeError, ValueError) as error:
            raise UserError(
                f"CTranslate2 cannot run {folder} on {device}: {error}. "
                "Use --device cpu, or export it again."
            ) from error

    def engine(self, asked: Inference, candidates: int = 1) -> "ExportedEngine":
        """Return an engine with the export's own settings, except where others are asked for."""
        given = asked.flat(include={*Decoding.model_fields, "early_stopping"}, exclude_none=True)
        if flags := not_followed(given):
            raise UserError(
                f"An exported model does not follow {' or '.join(flags)}. Leave that out, or name "
                "the run that it came from."
            )
        saved = self.facts["decoding"]
        guard = self._guard if (saved | given)["guard"] else None
        replaced = {name: 0 for name in guard.replaces if name in saved} if guard else {}
        implied = {"truncate": True} if "max_source_length" in given else {}
        chosen = saved | implied | replaced | given
        chosen["beams"] = beams_for(candidates, asked.decoding, chosen["beams"])
        for side, positions in self.facts["positions"].items():
            if positions and chosen[f"max_{side}_length"] > positions:
                raise UserError(
                    f"This model has {positions:,} positions, and an export reads no more. Lower "
                    f"--max-{side}-length."
                )
        limit, penalty = chosen["max_target_length"], chosen["length_penalty"]
        check_search(asked.decoding, chosen["beams"], chosen["min_length"], limit, penalty)
        codec = Codec(
            self.vocabulary,
            chosen["prefix"],
            chosen["max_source_length"],
            limit,
            self._template,
            truncate=chosen["truncate"],
            longest_source=0,
            too_long_remedy=_NO_WINDOWS,
        )
        if self._turns:
            prompt = Prompt.of(chosen["prompt"], self._turns, self._shots)
            codec = PromptCodec.around(codec, prompt, self.facts["positions"]["source"])
        else:
            check_no_prompt(asked.decoding)
        chosen |= codec.template
        name = chosen["engine"] = f"ctranslate2-{self.facts['quantization']}"
        max_tokens = asked.hardware.max_tokens or _SOURCE_TOKENS_A_BATCH
        kind = _PromptedEngine if self._turns else ExportedEngine
        return kind(self, codec, guard, name, chosen, max_tokens, candidates)


@dataclass(frozen=True)
class ExportedEngine:
    """Decodes with CTranslate2. Nothing can steer its search, so the guard has only its results."""

    export: Export
    codec: Codec
    guard: Guard | None
    name: str
    settings: dict[str, Any]
    max_tokens: int
    candidates: int
    verifier = None

    def search(self, sources: Ragged) -> Iterator[dict[int, Ranked]]:
        least, ratio = self.settings["min_length"], self.settings.get("min_length_ratio")
        bare = self.codec.without_prompt(sources)
        shortest = min_lengths(bare, least, ratio, self.codec.max_target_length)
        expected = (self.guard or Guard()).expected_lengths(bare)
        alike = runs_of_equal(shortest, sources.longest_first())
        for order in (run for rows in alike for run in self._together(rows, sources.lengths)):
            while order:
                pause()
                count = max(1, self.max_tokens // int(sources.lengths[order[0]]))
                rows, order = order[:count], order[count:]
                found = self._hypotheses(sources.take(rows), int(shortest[rows[0]]))
                yield {
                    row: self._rank(*one, sources[row], expected[row])
                    for row, one in zip(rows, found, strict=True)
                }

    def log_probabilities(self, sources: Ragged, summaries: Ragged) -> list[float]:
        pairs = self._tokens(sources), self._tokens(summaries)
        results = self.export.model.score_batch(
            *pairs, max_batch_size=self.max_tokens, batch_type="tokens", max_input_length=0
        )
        # CTranslate2 adds an end token of its own.
        return [sum(one.log_probs[:n]) for one, n in zip(results, summaries.lengths, strict=True)]

    def _tokens(self, rows: Ragged) -> list[list[str | None]]:
        token = self.export.vocabulary.backend.id_to_token
        return [list(map(token, rows[row].tolist())) for row in range(len(rows))]

    def _together(self, rows: list[int], lengths: Ints) -> list[list[int]]:
        """Cut rows that are sorted by length into runs that may share a batch."""
        return [rows]

    @property
    def _options(self) -> dict[str, Any]:
        """The arguments that CTranslate2's two searches share."""
        settings, facts = self.settings, self.export.facts
        return {
            "beam_size": settings["beams"],
            "num_hypotheses": settings["beams"] if self.guard else self.candidates,
            "return_scores": True,
            # CTranslate2 stops once `beams * patience` hypotheses have ended. Below 3, short
            # and unlikely ones can fill the list while the best is still being written.
            "patience": 1 if settings.get("early_stopping", facts["early_stopping"]) is True else 3,
            "length_penalty": settings["length_penalty"],
            "no_repeat_ngram_size": settings["no_repeat_ngram_size"],
            "end_token": facts.get("end_tokens"),
            "return_end_token": True,
        }

    def _hypotheses(self, sources: Ragged, min_length: int) -> list[Hypotheses]:
        facts, backend = self.export.facts, self.export.vocabulary.backend
        first = facts["forced_first_token"]
        # A forced last token takes the last place, and `_rank` adds it.
        most = self.settings["max_target_length"] - (facts.get("forced_last_token") is not None)
        start = None if first is None else [backend.id_to_token(first)]
        results = self.export.model.translate_batch(
            self._tokens(sources),
            [start] * len(sources) if start else None,
            suppress_sequences=[start * 2] if start and facts.get("first_token_once") else None,
            # transformers counts the start token in `min_length`.
            min_decoding_length=min(most, max(0, min_length - 1)),
            max_decoding_length=most,
            max_input_length=0,
            **self._options,
        )
        return [(found.hypotheses, found.scores) for found in results]

    def _rank(
        self, tokens: list[list[str]], means: list[float], source: Ints, expected_length: Any
    ) -> Ranked:
        """Return one source's hypotheses as ids, best first, once they have paid the guard."""
        token_to_id = self.export.vocabulary.backend.token_to_id
        beams = [[i for i in map(token_to_id, one) if i is not None] for one in tokens]
        penalty, last = self.settings["length_penalty"], self.export.facts.get("forced_last_token")
        totals = means * np.array([max(1, len(ids)) for ids in beams], float) ** penalty
        if last is not None:
            ends = {last, *self.export.facts.get("end_tokens", ())}
            beams = [ids if ends.intersection(ids[-1:]) else [*ids, last] for ids in beams]
        lengths = np.array([max(1, len(ids)) for ids in beams], float)
        totals -= (self.guard or Guard()).word_costs(self.codec, source, beams)
        scores = (totals - shortfall_cost(expected_length, lengths)) / lengths**penalty
        return [beams[at] for at in np.argsort(-scores, kind="stable")]


class _PromptedEngine(ExportedEngine):
    """Decodes with CTranslate2's `Generator`, in which a summary continues its prompt."""

    def log_probabilities(self, sources: Ragged, summaries: Ragged) -> list[float]:
        pairs = zip(self._tokens(sources), self._tokens(summaries), strict=True)
        # It holds the logits of the prompts' tokens too, so it gets one row at a time.
        results = self.export.model.score_batch(
            [prompt + summary for prompt, summary in pairs], max_batch_size=1, max_input_length=0
        )
        return [
            sum(one.log_probs[n - 1 :]) for one, n in zip(results, sources.lengths, strict=True)
        ]

    def _together(self, rows: list[int], lengths: Ints) -> list[list[int]]:
        """CTranslate2 reads at once only as far as the shortest prompt, and that needs two tokens.

        It writes the rest of the others a step at a time, and its ban on repeats counts those.
        """
        spread = 1 if self.settings["no_repeat_ngram_size"] else _PROMPT_SPREAD
        return runs_of_equal((lengths - 2) // spread, rows)

    @cached_property
    def _empty_prompt(self) -> Ragged:
        return self.codec.cut_sources([""]).rows

    def _hypotheses(self, sources: Ragged, min_length: int) -> list[Hypotheses]:
        # CTranslate2 keeps the state after each `static_prompt`, so that holds none of a source.
        both, prompts = Ragged.join(self._empty_prompt, sources), self._tokens(sources)
        shared = max(0, min(both.shared_length(), int(sources.lengths.min()) - 2))
        most = self.settings["max_target_length"]
        results = self.export.model.generate_batch(
            [prompt[shared:] for prompt in prompts],
            static_prompt=prompts[0][:shared] or None,
            include_prompt_in_result=False,
            min_length=min(most, max(0, min_length - 1)),
            max_length=most,
            **self._options,
        )
        return [(found.sequences, found.scores) for found in results]


def not_followed(settings: Mapping[str, Any]) -> list[str]:
    """Return the flags of the `settings` that an export cannot follow."""
    used = (name for name in _NOT_FOLLOWED if settings.get(name) not in (None, _OFF.get(name)))
    return list(map(flag, used))


def _threads() -> int:
    """Return as many threads as torch takes. CTranslate2's default is 4 on any machine."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(asked)
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    cores = psutil.cpu_count(logical=False) or 1
    return min(cores, len(allowed) or cores)


def _check_supported(asked: Inference, processes: Processes) -> None:
    if processes.count > 1:
        raise UserError("An exported model runs in one process. Start it without a launcher.")
    if asked.hardware.precision != "auto":
        raise UserError(
            "An exported model's precision is set by `export --quantization`. "
            "Leave out --precision."
        )
    if asked.selection.rerank:
        raise UserError("An exported model does not rerank. Name its run, or leave --rerank out.")
    if asked.decoding.source_language or asked.decoding.target_language:
        raise UserError("An exported model has no languages to choose from. Leave them out.")
