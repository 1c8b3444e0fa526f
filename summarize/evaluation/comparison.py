"""Systems set against each other: the figures of `compare`, and a sweep's ranking."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from summarize.data.findings import Finding, worded
from summarize.data.predictions import Texts
from summarize.evaluation import leaks
from summarize.evaluation.metrics import Saved
from summarize.evaluation.result import size_findings
from summarize.evaluation.scores import Column, ScoreTable, central_95, spread
from summarize.evaluation.significance import (
    Difference,
    mean_figures,
    mean_resampled,
    paired_differences,
)

FORMAT_VERSION = 1
# The parts of a signature that tell how the predictions were made, and not how they were scored.
OF_PREDICTIONS = re.compile(r"\|(?:engine|marks):[^|]*")


@dataclass(frozen=True)
class Entry:
    """One set of predictions to compare, with its scores.

    `decoding` has the model and the settings that wrote them, and `training` a run's others.
    """

    name: str
    predictions: Sequence[str]
    references: Texts
    scores: ScoreTable
    signature: str
    split: str | None = None
    decoding: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    # From the faithfulness metric: each pair's judged sentences, and how often its flag is right.
    support: Sequence[Sequence[dict[str, Any]]] | None = None
    flag_accuracy: str | None = None

    @property
    def columns(self) -> Sequence[Column]:
        return self.scores.columns

    @property
    def table(self) -> NDArray[np.float64]:
        """The scores as [pair, column]."""
        return self.scores.values

    @property
    def configuration(self) -> list[dict[str, Any]]:
        """Its settings, whatever the seed."""
        return [settings | {"seed": None} for settings in (self.decoding, self.training)]

    @property
    def scoring_signature(self) -> str:
        return OF_PREDICTIONS.sub("", self.signature)

    @property
    def seed(self) -> int | None:
        """That of a run, or of sampling."""
        return (self.decoding | self.training).get("seed")

    def with_support(self, lines: Iterable[Mapping[str, Any]], summary: Saved) -> "Entry":
        """The entry with what its predictions.jsonl and scores.json say of faithfulness."""
        support = [line["support"] for line in lines if "support" in line]
        accuracy = summary.get("faithfulness", {}).get("flag_accuracy")
        return replace(self, support=support or None, flag_accuracy=accuracy)

    def take(self, order: Sequence[int]) -> "Entry":
        """The entry with its pairs in another order."""
        return replace(
            self,
            predictions=[self.predictions[at] for at in order],
            references=self.references.take(order),
            scores=self.scores.take(list(order)),
            support=self.support and [self.support[at] for at in order],
        )


@dataclass(frozen=True)
class System:
    """One entry, or the runs of one configuration with different seeds."""

    entries: Sequence[Entry]

    @property
    def name(self) -> str:
        names = [entry.name for entry in self.entries]
        if not names[1:]:
            return names[0]
        folders = {Path(n).parent if Path(n).name.startswith("seed-") else None for n in names}
        if len(folders) == 1 and (folder := folders.pop()):
            return str(folder)
        return f"{names[0]} ({len(names)} seeds)"

    @property
    def columns(self) -> Sequence[Column]:
        return self.entries[0].columns

    @property
    def by_seed(self) -> list[ScoreTable]:
        return [entry.scores for entry in self.entries]

    @property
    def leaks(self) -> list[str]:
        return leaks.sentences(finding for entry in self.entries for finding in entry.findings)

    def settings(self, group: str) -> dict[str, Any]:
        """Its entries' `decoding` or `training`, with all their seeds."""
        found = getattr(self.entries[0], group)
        several = self.entries[1:] and "seed" in found
        return found | ({"seed": [entry.seed for entry in self.entries]} if several else {})

    def scores(self) -> dict[str, Any]:
        means, intervals = mean_figures(self.by_seed), central_95(mean_resampled(self.by_seed))
        figures = zip(self.columns, means.tolist(), intervals.tolist(), strict=True)
        return {
            "name": self.name,
            **{column.key: {column.field: mean, "ci95": ci95} for column, mean, ci95 in figures},
            **leaks.entry(self.leaks),
        }

    def over_seeds(self) -> dict[str, Any]:
        by_seed = np.array([table.figures() for table in self.by_seed]).T.tolist()
        figures = zip(self.columns, by_seed, strict=True)
        return {
            "name": self.name,
            "seeds": [entry.seed for entry in self.entries],
            **{column.key: spread(values, column.field) for column, values in figures},
            **leaks.entry(self.leaks),
        }

    def against(self, first: "System") -> dict[str, Any]:
        figures = zip(self.columns, paired_differences(self.by_seed, first.by_seed), strict=True)
        theirs = ["The first system's score is leaked."] if first.leaks else []
        return {
            "name": self.name,
            "against": first.name,
            **{
                column.key: {"difference": mean, "ci95": [low, high], "p": p}
                for column, (mean, low, high, p) in figures
            },
            **leaks.entry(self.leaks + theirs),
        }


def differing_settings(systems: Sequence[System]) -> dict[str, list[Any]]:
    """Each setting that differs among the systems that it is known of, with every system's value.

    A file of predictions has no settings, and only a run has those of training.
    """
    found: dict[str, list[Any]] = {}
    for group in ("decoding", "training"):
        each = [system.settings(group) for system in systems]
        for name in dict.fromkeys(name for settings in each for name in settings):
            known = [settings.get(name) for settings in each if settings]
            if any(value != known[0] for value in known):
                found[f"{group} {name}" if name in found else name] = [s.get(name) for s in each]
    return found


def _by_configuration(entries: Sequence[Entry]) -> list[System]:
    """Group the runs that differ only in their seeds."""
    groups: list[list[Entry]] = []
    for entry in entries:
        for group in groups if entry.seed is not None else ():
            alike = group[0].seed is not None and group[0].configuration == entry.configuration
            if alike and all(other.seed != entry.seed for other in group):
                group.append(entry)
                break
        else:
            groups.append([entry])
    return list(map(System, groups))


@dataclass(frozen=True)
class Comparison:
    """Several systems on the same pairs, each set against the first."""

    entries: Sequence[Entry]

    @cached_property
    def _configurations(self) -> list[System]:
        return _by_configuration(self.entries)

    @cached_property
    def systems(self) -> list[System]:
        """The systems. Seeds count as one, unless that would leave nothing to compare."""
        if len(self._configurations) > 1:
            return self._configurations
        return [System([entry]) for entry in self.entries]

    def _warnings(self) -> list[str]:
        """Each warning once, with the systems that it is about."""
        about = defaultdict(list)
        for entry in self.entries:
            for warning in worded(entry.findings, quoting=False):
                about[warning].append(entry.name)
        found = [f"{', '.join(names)}: {warning}" for warning, names in about.items()]
        return worded(size_findings(len(self.entries[0].table))) + found

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The content of comparison.json."""
        (first, *others), signatures = self.systems, {entry.signature for entry in self.entries}
        return {
            "format_version": FORMAT_VERSION,
            "split": next((entry.split for entry in self.entries if entry.split), None),
            "count": len(self.entries[0].table),
            "signature": signatures.pop()
            if len(signatures) == 1
            else self.entries[0].scoring_signature,
            "systems": [system.scores() for system in self.systems],
            "differences": [system.against(first) for system in others],
            "seeds": [system.over_seeds() for system in self._configurations if system.entries[1:]],
            "settings": differing_settings(self.systems),
            "warnings": self._warnings(),
        }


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
