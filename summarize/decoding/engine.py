"""What every engine shares: its interface, checks of its settings, and pauses in a search."""

import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from summarize.config.schema import Decoding, Inference
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.decoding.guard import Guard
from summarize.decoding.guard.verifying import Verifier
from summarize.runtime.errors import UserError

# A source's finished beams or samples, best first, each as its generated ids with the end token.
Ranked = list[list[int]]
# float32 ends at 3e38, and a beam's log-probability needs some of that range.
_LARGEST_DIVISOR = 1e35
_MOST_SHARE_OF_LIMIT = 0.75
# Logits that are divided by far less overflow float32.
LEAST_TEMPERATURE = 1e-30
# What runs at each pause. The function may decode other sources with the same model, or raise.
at_pause: ContextVar[Callable[[], None]] = ContextVar("at_pause", default=lambda: None)


class Engine(Protocol):
    """A torch model or an export, with its decoding settings."""

    @property
    def codec(self) -> Codec: ...

    @property
    def name(self) -> str | None:
        """The engine's name in a signature, or None for the model itself under torch."""

    @property
    def guard(self) -> Guard | None: ...

    @property
    def verifier(self) -> Verifier | None: ...

    @property
    def candidates(self) -> int:
        """How many summaries of each source are wanted."""

    @property
    def settings(self) -> dict[str, Any]:
        """The decoding settings in force, for people to read."""

    def search(self, sources: Ragged) -> Iterator[dict[int, Ranked]]:
        """Yield, a batch at a time, each row's number with its finished beams."""

    def log_probabilities(self, sources: Ragged, summaries: Ragged) -> list[float]:
        """Return the log-probability of each summary, given its source."""


class Model(Protocol):
    """A saved model or an export, which is loaded once and makes engines."""

    def engine(self, asked: Inference, candidates: int = 1) -> Engine: ...


def check_search(
    asked: Decoding, beams: int, min_length: int, max_target_length: int, penalty: float = 1.0
) -> None:
    """Refuse settings that contradict each other, and a length `penalty` that would overflow."""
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
    most = math.floor(math.log(_LARGEST_DIVISOR, max(2, max_target_length)))
    if abs(penalty) > most:
        raise UserError(
            f"--length-penalty is {penalty:g}, and with summaries of up to {max_target_length:,} "
            f"tokens it overflows beyond {most} either way. Usual values are from 0 to 2."
        )


def min_lengths(sources: Ragged, min_length: int, ratio: float | None, limit: int) -> Ints:
    """Return each source's `min_length`. A `ratio` leaves room to end before the `limit`."""
    by_ratio = np.minimum((ratio or 0) * sources.lengths, _MOST_SHARE_OF_LIMIT * limit)
    return np.maximum(min_length, by_ratio.astype(np.int64))


def runs_of_equal(values: Ints, rows: list[int]) -> list[list[int]]:
    """Cut `rows` wherever their value changes, for a search that takes one value for a batch."""
    return [list(run) for _, run in groupby(rows, key=values.__getitem__)]


def beams_for(candidates: int, asked: Decoding, saved: int) -> int:
    """Return the number of beams to search with: at least one for each candidate."""
    if asked.beams is not None and asked.beams < candidates:
        raise UserError(
            f"--candidates {candidates} needs as many beams. Raise --beams, or leave it out."
        )
    return asked.beams or max(saved, candidates)


def pause(*_: object) -> None:
    """Run the caller's `at_pause`. Arguments are ignored, so that this is also a forward hook."""
    at_pause.get()()
