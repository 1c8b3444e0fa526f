"""What the training pairs tell about decoding long summaries.

Left alone, a search either repeats itself or stops early, and the more so the longer it writes. A
ban on repeats and a minimum length mend that. How strict each should be depends on how well the
model has learnt, so the pairs give a few values, and validation chooses among them.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from summarize.config import Config
from summarize.data.findings import Finding
from summarize.data.tokens.ragged import Ragged

# Summaries are long if more than one in twenty has more tokens than this.
_SHORT = 32
_MOST_COUNTED = 2000
# The share of the training summaries' tokens that a ban may forbid.
_RARELY = 0.01
_NGRAM_SIZES = (3, 4, 5, 6, 8, 12, 16, 24, 32)
_STRICTER_SIZES = (3, 4, 6)
_LENGTH_QUANTILES = (0.1, 0.25, 0.5, 0.75)
_FIRST_QUANTILE = 1


class Ladder(NamedTuple):
    """A few values of a decoding setting in rising order, and the one to begin with."""

    values: list[float]
    first: float


def are_long(targets: Ragged) -> bool:
    return bool(np.quantile(targets.lengths, 0.95) > _SHORT)


def ladders_for(asked: Config, sources: Ragged, targets: Ragged) -> dict[str, Ladder]:
    """The settings that the user has left open, by name. Short summaries need none."""
    if asked.rules == 1 or not are_long(targets):
        return {}
    found: dict[str, Ladder] = {}
    if asked.no_repeat_ngram_size is None and (size := rarely_repeated_size(targets)):
        sizes: list[float] = [*(n for n in _STRICTER_SIZES if n < size), size]
        found["no_repeat_ngram_size"] = Ladder(sizes, size)
    # This comes second, since a search that still repeats itself gains nothing by writing more.
    if asked.min_length is None and asked.min_length_ratio is None:
        found |= _minimum_lengths(sources, targets)
    return found


def strict_ban(ladders: Mapping[str, Ladder], chosen: Mapping[str, float]) -> list[Finding]:
    """A finding if the chosen ban forbids repeats that the training summaries have."""
    name = "no_repeat_ngram_size"
    if name not in ladders or chosen[name] >= ladders[name].first:
        return []
    return [Finding("strict_ban", int(chosen[name]), {"mild": ladders[name].first})]


def rarely_repeated_size(targets: Ragged) -> int | None:
    """The shortest run of tokens that the summaries almost never repeat, if there is one."""
    every = len(targets) // _MOST_COUNTED + 1
    rows = [targets[row].tolist() for row in range(0, len(targets), every)]
    allowed = _RARELY * sum(map(len, rows))
    return next((n for n in _NGRAM_SIZES if sum(_repeats(ids, n) for ids in rows) <= allowed), None)


def _repeats(ids: list[int], size: int) -> int:
    runs = list(zip(*(ids[start:] for start in range(size)), strict=False))
    return len(runs) - len(set(runs))


def _minimum_lengths(sources: Ragged, targets: Ragged) -> dict[str, Ladder]:
    """A share of the source's length, or else a fixed length: whichever varies less."""
    ratios = targets.lengths / sources.lengths
    if np.log(ratios).std() < np.log(targets.lengths).std():
        name = "min_length_ratio"
        values = [float(f"{value:.2g}") for value in np.quantile(ratios, _LENGTH_QUANTILES)]
    else:
        name = "min_length"
        values = np.quantile(targets.lengths, _LENGTH_QUANTILES, method="lower").tolist()
    return {name: Ladder(sorted({0, *values}), values[_FIRST_QUANTILE])}
