"""A sweep's trials in the order of one score, each set against the leader."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from summarize.evaluation.significance import Difference, mean_figures, paired_differences
from summarize.evaluation.table import Column, ScoreTable


class Place(NamedTuple):
    """A system's figures by column, and how far it is behind the leader, unless it leads."""

    key: Any
    figures: dict[Column, float]
    behind: Difference | None
    leaks: Sequence[str]

    @property
    def is_within_noise(self) -> bool:
        return self.behind is not None and not self.behind.is_significant


def pooled(folds: Sequence[ScoreTable]) -> ScoreTable:
    """The folds' pairs as one table."""
    statistics = {key: np.vstack([f.statistics[key] for f in folds]) for key in folds[0].statistics}
    values = np.vstack([fold.values for fold in folds])
    return ScoreTable(folds[0].columns, values, statistics, _leaks(folds))


def in_order(systems: Mapping[Any, Sequence[ScoreTable]], by: Column) -> list[Any]:
    """The systems' keys, best first. Each scores its tables' mean, and ties keep their order."""
    return sorted(systems, key=lambda key: -_figures(systems[key])[by])


def ranking(systems: Mapping[Any, Sequence[ScoreTable]], by: Column) -> list[Place]:
    leader, *others = in_order(systems, by)
    at = list(systems[leader][0].columns).index(by)
    behind = {key: paired_differences(systems[key], systems[leader])[at] for key in others}
    return [
        Place(key, _figures(systems[key]), behind.get(key), _leaks(systems[key]))
        for key in (leader, *others)
    ]


def _leaks(tables: Sequence[ScoreTable]) -> list[str]:
    return list(dict.fromkeys(leak for table in tables for leak in table.leaks))


def _figures(tables: Sequence[ScoreTable]) -> dict[Column, float]:
    return dict(zip(tables[0].columns, mean_figures(tables).tolist(), strict=True))
