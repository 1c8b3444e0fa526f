"""What every engine shares: checks of the decoding settings, and pauses in a search."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from itertools import groupby

import numpy as np

from summarize.config.schema import Decoding
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.runtime.errors import UserError

# A source's finished beams or samples, best first, each as its generated ids with the end token.
Ranked = list[list[int]]
# float32 ends at 3e38, and a beam's log-probability needs some of that range.
_LARGEST_DIVISOR = 1e35
_MOST_OF_THE_LIMIT = 0.75
# Logits that are divided by far less overflow float32.
LEAST_TEMPERATURE = 1e-30


def check_search(asked: Decoding, beams: int, min_length: int, max_target_length: int) -> None:
    """Refuse settings that contradict each other."""
    if beams == 1 and asked.length_penalty not in (None, 1.0):
        raise UserError("--length-penalty needs a beam search. Raise --beams, or leave it out.")
    if asked.top_p and asked.temperature == 0:
        raise UserError("--top-p samples, and --temperature 0 does not. Leave one of them out.")
    if 0 < (asked.temperature or 0) < LEAST_TEMPERATURE:
        raise UserError(f"--temperature should be 0, or at least {LEAST_TEMPERATURE}.")
    if min_length > max_target_length:
        whose = "The model's own " if asked.min_length is None else ""
        raise UserError(
            f"{whose}--min-length is {min_length}, above --max-target-length {max_target_length}. "
            "Lower the one, or raise the other."
        )


def check_length_penalty(penalty: float, max_target_length: int) -> None:
    """Refuse a penalty whose power of a length would overflow, so that beams would tie."""
    most = math.floor(math.log(_LARGEST_DIVISOR, max(2, max_target_length)))
    if abs(penalty) > most:
        raise UserError(
            f"--length-penalty is {penalty:g}, and with summaries of up to {max_target_length:,} "
            f"tokens it overflows beyond {most} either way. Usual values are from 0 to 2."
        )


def min_lengths(sources: Ragged, min_length: int, ratio: float | None, limit: int) -> Ints:
    """Each source's `min_length`. A ratio leaves room for a summary to end before the limit."""
    by_ratio = np.minimum((ratio or 0) * sources.lengths, _MOST_OF_THE_LIMIT * limit)
    return np.maximum(min_length, by_ratio.astype(np.int64))


def runs_of_equal(values: Ints, rows: list[int]) -> list[list[int]]:
    """Cut `rows` wherever their value changes, for a search that takes one value for a batch."""
    return [list(run) for _, run in groupby(rows, key=values.__getitem__)]


def beams_for(candidates: int, asked: Decoding, saved: int) -> int:
    """The number of beams to search with. Each candidate is a beam, so there must be as many."""
    if asked.beams is not None and asked.beams < candidates:
        raise UserError(
            f"--candidates {candidates} needs as many beams. Raise --beams, or leave it out."
        )
    return asked.beams or max(saved, candidates)


# What runs at each pause. It may decode other sources with the same model, or raise.
at_pause: ContextVar[Callable[[], None]] = ContextVar("at_pause", default=lambda: None)


def pause(*_: object) -> None:
    """Run the caller's `at_pause`. Arguments are ignored, so that this is also a forward hook."""
    at_pause.get()()
