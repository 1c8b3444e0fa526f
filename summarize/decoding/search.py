"""Beam search and sampling by the rules of transformers' `generate`, source by source."""

import zlib
from bisect import insort
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import (
    GenerationConfig,
    LogitsProcessorList,
    TemperatureLogitsWarper,
    TopPLogitsWarper,
)

from summarize.data.tokens.ragged import Ints, Ragged
from summarize.decoding.guard.steering import CHOICES, Steering
from summarize.models.architectures import repeat_rules
from summarize.models.fast.attention import to_device
from summarize.models.fast.steps import Steps

_BLOCK = 64
# A source's hypotheses as (score, ids without the start token), best first.
Beams = list[tuple[float, list[int]]]


def seed_of(source: Ints, config: GenerationConfig) -> int:
    return zlib.crc32(np.asarray(source, np.int32).tobytes(), config.sampling_seed)


class Sampler:
    """Adds Gumbel noise to log-probabilities. The largest of them is then a sample."""

    def __init__(self, sources: Ragged, config: GenerationConfig) -> None:
        seeds = (seed_of(sources[row], config) for row in range(len(sources)))
        self._generators = list(map(np.random.default_rng, seeds))
        self._warpers = [TemperatureLogitsWarper(float(config.temperature))]
        self._warpers += [TopPLogitsWarper(config.top_p)] if config.top_p < 1 else []

    def __call__(self, log_probabilities: Tensor, rows: Ints) -> Tensor:
        """Return the noisy scores. `rows` are the sources that are still being written."""
        # With the likeliest at 0, no temperature can turn them all into minus infinity.
        log_probabilities = log_probabilities - log_probabilities.amax(1, keepdim=True)
        for warp in self._warpers:
            log_probabilities = warp(None, log_probabilities)
        size = log_probabilities.shape[1]
        noise = np.stack([self._generators[row].gumbel(size=size) for row in rows])
        return log_probabilities + torch.from_numpy(noise).to(log_probabilities)


def beam_search(
    steps: Steps,
    min_lengths: Ints,
    config: Any,
    sample: Sampler | None = None,
    steer: Steering | None = None,
) -> list[Beams]:
    """Search for each source, given its `min_length`, and return its finished beams."""
    count, beams, ends = len(min_lengths), config.num_beams, end_ids(config)
    finished: list[Beams] = [[] for _ in range(count)]
    sources = np.arange(count)
    # Enough that a full set of beams remains even if every beam ends.
    wanted = max(2, 1 + len(ends)) * beams
    # All [source, beam]. There is one beam until there is a choice to make.
    ids = np.full((count, 1, 1), config.decoder_start_token_id)
    scores = np.zeros((count, 1), np.float32)
    parents: Ints = np.zeros((count, 1), np.int64)

    for length in range(1, config.max_length):
        states, last = steps.advance(ids[:, :, -1], parents), length + 1 == config.max_length
        forced = config.forced_bos_token_id if length == 1 else None
        if last and config.forced_eos_token_id is not None:
            forced = np.ravel(config.forced_eos_token_id)[0]
        if forced is None:
            logits, shortest = steps.logits(states), min_lengths[sources]
            offered = _log_probabilities(logits, ids, shortest, config, steps.placeholders)
            offered = sample(offered, sources) if sample else offered
            gains, tokens = _likeliest(offered, max(wanted, CHOICES if steer else 0))
            if steer:
                gains = steer(sources.repeat(ids.shape[1]), ids.reshape(-1, length), tokens, gains)
            scores, parents, tokens = _candidates(gains, tokens, scores, wanted)
        else:
            parents, tokens = np.indices(scores.shape)[1], np.full(scores.shape, forced)
        ids = np.dstack([np.take_along_axis(ids, parents[:, :, None], 1), tokens])

        ended = np.isin(tokens, ends) | last
        for row, rank in np.argwhere(ended[:, :beams]):
            score = scores[row, rank] / length**config.length_penalty
            found = finished[sources[row]]
            insort(found, (score, ids[row, rank, 1:].tolist()), key=lambda beam: -beam[0])
            del found[beams:]
        scores = np.where(ended, -np.inf, scores)
        best = np.argsort(-scores, axis=1, kind="stable")[:, :beams]

        alive = _may_improve(scores.max(axis=1), [finished[at] for at in sources], length, config)
        if not alive.any():
            break
        rows = steps.keep(alive)
        chosen = rows[:, None], best[rows]
        sources, ids, scores, parents = sources[rows], ids[chosen], scores[chosen], parents[chosen]
    return finished


def steering_processors(steer: Steering, count: int) -> LogitsProcessorList:
    """Wrap `steer` for transformers' `generate`, which is given `count` sources."""

    def steered(written: Tensor, scores: Tensor) -> Tensor:
        sources = np.arange(count).repeat(len(written) // count)
        gains, tokens = _likeliest(scores.float(), max(CHOICES, 2 * len(written) // count))
        lowered = steer(sources, written.cpu().numpy(), tokens, gains)
        # The tokens that were not offered pay the most, so that none of them gains.
        most = np.subtract(gains, lowered, where=np.isfinite(gains), out=np.zeros_like(gains))
        scores = scores - torch.from_numpy(most.max(axis=1, keepdims=True)).to(scores)
        places = to_device(tokens, scores.device)
        return scores.scatter_(1, places, torch.from_numpy(lowered).to(scores))

    return LogitsProcessorList([steered])


def end_ids(config: Any) -> list[int]:
    return np.ravel([] if config.eos_token_id is None else config.eos_token_id).tolist()


def _may_improve(best_running: Any, finished: list[Beams], length: int, config: Any) -> Any:
    """Return, for each source, whether a running beam could still beat its finished ones."""
    worst = [beams[-1][0] if len(beams) == config.num_beams else -np.inf for beams in finished]
    to_beat = np.array(worst)
    if config.early_stopping is True or config.num_beams == 1:
        return np.isinf(to_beat) & np.isfinite(best_running)
    if config.early_stopping == "never" and config.length_penalty > 0:
        length = config.max_length - 1
    return best_running / length**config.length_penalty > to_beat


def _likeliest(log_probabilities: Tensor, count: int) -> tuple[Any, Ints]:
    """Return the log-probabilities and the ids of each beam's likeliest next tokens, best first."""
    gains, tokens = largest(log_probabilities, min(count, log_probabilities.shape[1]))
    return gains.cpu().numpy(), tokens.cpu().numpy()


def _candidates(gains: Any, tokens: Ints, scores: Any, wanted: int) -> tuple[Any, Ints, Ints]:
    """Return the scores, parents and tokens of each source's best continuations, best first."""
    gains = gains.reshape(*scores.shape, -1)
    totals = (scores[:, :, None] + gains).reshape(len(scores), -1)
    best = np.argsort(-totals, axis=1, kind="stable")[:, :wanted]
    tokens = np.take_along_axis(tokens.reshape(len(scores), -1), best, 1)
    return np.take_along_axis(totals, best, 1), best // gains.shape[2], tokens


def _log_probabilities(
    logits: Tensor, ids: Ints, min_lengths: Ints, config: Any, skipped: int
) -> Tensor:
    """Return each beam's log-probabilities, at minus infinity for tokens that may not come next.

    The first `skipped` of a beam's `ids` do not count as written.
    """
    _, beams, length = ids.shape
    rules = repeat_rules(config)
    written = to_device(ids.reshape(-1, length)[:, skipped:], logits.device) if rules else None
    # `generate` penalizes the logits of a greedy search, and the log-probabilities of beams.
    if config.num_beams == 1:
        found = rules(written, logits.float()).log_softmax(-1)
    else:
        found = rules(written, logits.float().log_softmax(-1))

    too_short = np.flatnonzero(np.repeat(length < min_lengths, beams))
    for token in end_ids(config) if len(too_short) else ():
        found[to_device(too_short, found.device), token] = -torch.inf
    is_first = length == (1 if config.forced_bos_token_id is None else 2)
    barred = config.begin_suppress_tokens if is_first else None
    for token in barred or ():
        found[:, token] = -torch.inf
    if config.renormalize_logits and (rules or len(too_short) or barred):
        return found.log_softmax(-1)
    return found


def largest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return `values.topk(count)`, several times faster on a CPU.

    The largest values must lie in the `count` blocks with the largest maxima, so only those are
    sorted.
    """
    blocks = values.shape[1] // _BLOCK
    if values.device.type != "cpu" or blocks <= count:
        return values.topk(count)
    best = values[:, : blocks * _BLOCK].unflatten(1, (blocks, _BLOCK)).amax(2).topk(count).indices
    inside = (best[:, :, None] * _BLOCK + torch.arange(_BLOCK)).flatten(1)
    left_over = torch.arange(blocks * _BLOCK, values.shape[1]).expand(len(values), -1)
    places = torch.cat([inside, left_over], dim=1)
    top = values.gather(1, places).topk(count)
    return top.values, places.gather(1, top.indices)
