"""Filling a pass out to one of a few shapes, because a CUDA graph serves one shape only."""

from itertools import count
from typing import NamedTuple

import numpy as np

from summarize.batching.batch import Batch
from summarize.data.tokens.ragged import Ragged

_PAIRS_STEP = 8
# Below these sizes a GPU takes no less time, and each further shape costs a recording.
_FEWEST_TOKENS, _SHORTEST_SOURCE, _SHORTEST_TARGET = 512, 256, 64


class Side(NamedTuple):
    """The size of a shape's sources or targets: all their tokens, and the longest row's."""

    tokens: int
    longest: int


class Shape(NamedTuple):
    """The fixed sizes that a CUDA graph is recorded for."""

    pairs: int
    sources: Side
    targets: Side


def _round_up(size: int, least: int) -> int:
    """Round up to a power of two, or to halfway between two."""
    if size <= least:
        return least
    step = 1 << ((size - 1).bit_length() - 2)
    return -(-size // step) * step


def shape_of(batch: Batch) -> Shape:
    """The smallest shape that holds the batch.

    It follows from the batch alone, so a resumed run makes the same dropout draws.
    """
    sides = ((batch.sources, _SHORTEST_SOURCE), (batch.targets, _SHORTEST_TARGET))
    for fillers in count(_PAIRS_STEP - len(batch) % _PAIRS_STEP, _PAIRS_STEP):
        found, fits = [], True
        for rows, shortest in sides:
            tokens = _round_up(len(rows.ids) + fillers, _FEWEST_TOKENS)
            longest = _round_up(int(rows.lengths.max()), shortest)
            fits &= tokens - len(rows.ids) <= fillers * longest
            found.append(Side(tokens, longest))
        if fits:
            break
    return Shape(len(batch) + fillers, *found)


def filled(batch: Batch, shape: Shape) -> Batch:
    """The batch, followed by pairs of pad tokens up to the shape.

    None of them is empty, since attention to nothing gives NaN.
    """
    fillers = shape.pairs - len(batch)

    def extend(rows: Ragged, side: Side) -> Ragged:
        missing = side.tokens - len(rows.ids)
        lengths = (missing + np.arange(fillers)) // fillers
        return Ragged.join(rows, Ragged(np.full(missing, batch.pad_id, rows.ids.dtype), lengths))

    sources, targets = extend(batch.sources, shape.sources), extend(batch.targets, shape.targets)
    return Batch(sources, targets, batch.start_id, batch.pad_id)
