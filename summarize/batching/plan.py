"""Splitting one step's pairs over processes and micro-batches."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from summarize.batching.batch import Batch
from summarize.data.tokens.ragged import Ints

# Even in a packed pass, attention pads on a GPU. This bounds that padding, against `max_tokens`.
_ATTENTION_PADDING = 4


class MicroBatch(NamedTuple):
    """The pairs of one forward pass. Its `weight` is 1, or 0 if it only keeps a process in step."""

    batch: Batch
    weight: float


def fill(
    rows: Iterable[int], sides: Sequence[Ints], max_tokens: int, *, padded: bool = True
) -> list[list[int]]:
    """Cut `rows`, in order, into groups of at most `max_tokens`. A longer row goes alone.

    Each of `sides` gives the rows' lengths. If `padded`, a row counts as its group's longest.
    """
    groups: list[list[int]] = []
    widths, real = [0] * len(sides), 0
    for row in rows:
        lengths = [int(side[row]) for side in sides]
        widths, real = list(map(max, widths, lengths)), real + sum(lengths)
        cells = (len(groups[-1]) + 1) * sum(widths) if groups else math.inf
        if real <= max_tokens and cells <= max_tokens * (1 if padded else _ATTENTION_PADDING):
            groups[-1].append(row)
        else:
            groups.append([row])
            widths, real = lengths, sum(lengths)
    return groups


def plan_step(
    step: Batch, max_tokens: int, rank: int = 0, processes: int = 1, *, padded: bool = True
) -> list[MicroBatch]:
    """Split a step's pairs into micro-batches, and return this process's.

    Every process works out all shares and gets as many as the busiest, so that none waits for a
    gradient that never comes. A spare one repeats the shortest pair at no weight.
    """
    order = np.argsort(-step.tokens, kind="stable").tolist()
    shares: list[list[int]] = [[] for _ in range(processes)]
    loads = [0] * processes
    for row in order:
        lightest = loads.index(min(loads))
        shares[lightest].append(row)
        loads[lightest] += int(step.tokens[row])

    sides = [step.sources.lengths, step.targets.lengths]
    groups = [fill(share, sides, max_tokens, padded=padded) for share in shares]
    spare = max(map(len, groups)) - len(groups[rank])
    real = [MicroBatch(step.take(rows), 1.0) for rows in groups[rank]]
    return real + [MicroBatch(step.take(order[-1:]), 0.0) for _ in range(spare)]
