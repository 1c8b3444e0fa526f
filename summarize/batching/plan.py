"""Splitting one step's pairs over processes and forward passes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from summarize.batching.batch import Batch
from summarize.tokens.ragged import Ints


class Pass(NamedTuple):
    batch: Batch
    weight: float


def fill(rows: Iterable[int], sides: Sequence[Ints], max_tokens: int) -> list[list[int]]:
    """Cut `rows`, in order, into groups of at most `max_tokens`. A longer row goes alone.

    Each of `sides` gives the rows' lengths, and a group is padded to its longest on each.
    """
    groups: list[list[int]] = []
    widths = [0] * len(sides)
    for row in rows:
        own = [int(side[row]) for side in sides]
        widths = list(map(max, widths, own))
        if groups and (len(groups[-1]) + 1) * sum(widths) <= max_tokens:
            groups[-1].append(row)
        else:
            groups.append([row])
            widths = own
    return groups


def longest_first(lengths: Ints) -> list[int]:
    return np.argsort(-lengths, kind="stable").tolist()


def plan_step(step: Batch, max_tokens: int, rank: int = 0, processes: int = 1) -> list[Pass]:
    """This process's forward passes for a step.

    Every process works out all shares and makes as many passes as the busiest, so that none
    waits for a gradient that never comes. A spare pass repeats the shortest pair at no weight.
    """
    order = longest_first(step.tokens)
    shares: list[list[int]] = [[] for _ in range(processes)]
    loads = [0] * processes
    for row in order:
        lightest = loads.index(min(loads))
        shares[lightest].append(row)
        loads[lightest] += int(step.tokens[row])

    sides = [step.sources.lengths, step.targets.lengths]
    groups = [fill(share, sides, max_tokens) for share in shares]
    spare = max(map(len, groups)) - len(groups[rank])
    passes = [Pass(step.take(rows), 1.0) for rows in groups[rank]]
    return passes + [Pass(step.take(order[-1:]), 0.0) for _ in range(spare)]
