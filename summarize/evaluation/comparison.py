"""The figures of a comparison."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.data.findings import Finding, worded
from summarize.data.predictions import Texts
from summarize.evaluation.intervals import central_95, spread
from summarize.evaluation.metrics import Saved
from summarize.evaluation.result import size_findings
from summarize.evaluation.significance import mean_figures, mean_resampled, paired_differences
from summarize.evaluation.table import Column, ScoreTable

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry:
    """One set of predictions to compare, with its scores."""

    name: str
    predictions: Sequence[str]
    references: Texts
    scores: ScoreTable
    signature: str
    split: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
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
    def seed(self) -> int | None:
        """Only a run has one."""
        return self.settings.get("seed")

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
    def settings(self) -> dict[str, Any]:
        seeds = {"seed": [entry.seed for entry in self.entries]} if self.entries[1:] else {}
        return self.entries[0].settings | seeds

    def scores(self) -> dict[str, Any]:
        means, intervals = mean_figures(self.by_seed), central_95(mean_resampled(self.by_seed))
        figures = zip(self.columns, means.tolist(), intervals.tolist(), strict=True)
        return {
            "name": self.name,
            **{column.key: {column.field: mean, "ci95": ci95} for column, mean, ci95 in figures},
        }

    def over_seeds(self) -> dict[str, Any]:
        by_seed = np.array([table.figures() for table in self.by_seed]).T.tolist()
        figures = zip(self.columns, by_seed, strict=True)
        return {
            "name": self.name,
            "seeds": [entry.seed for entry in self.entries],
            **{column.key: spread(values, column.field) for column, values in figures},
        }

    def against(self, first: "System") -> dict[str, Any]:
        figures = zip(self.columns, paired_differences(self.by_seed, first.by_seed), strict=True)
        return {
            "name": self.name,
            "against": first.name,
            **{
                column.key: {"difference": mean, "ci95": [low, high], "p": p}
                for column, (mean, low, high, p) in figures
            },
        }


def _by_configuration(entries: Sequence[Entry]) -> list[System]:
    """Group the runs that differ only in their seeds."""
    groups: list[list[Entry]] = []
    for entry in entries:
        for group in groups if entry.seed is not None else ():
            alike = (
                group[0].seed is not None
                and group[0].settings | {"seed": entry.seed} == entry.settings
            )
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

    def _differing_settings(self) -> dict[str, list[Any]]:
        """Each setting that differs, with every system's value.

        A file of predictions has no settings, and an evaluation has fewer than a run.
        """
        known = [system.settings for system in self.systems]
        found = {}
        for name in dict.fromkeys(name for settings in known for name in settings):
            # It is unset, and not just unknown, where another system of the same kind has it.
            kinds = {"seed" in settings for settings in known if name in settings}
            values = [s.get(name) for s in known if s and ("seed" in s) in kinds]
            if any(value != values[0] for value in values):
                found[name] = [settings.get(name) for settings in known]
        return found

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
        first, *others = self.systems
        return {
            "format_version": FORMAT_VERSION,
            "split": next((entry.split for entry in self.entries if entry.split), None),
            "count": len(self.entries[0].table),
            "signature": self.entries[0].signature,
            "systems": [system.scores() for system in self.systems],
            "differences": [system.against(first) for system in others],
            "seeds": [system.over_seeds() for system in self._configurations if system.entries[1:]],
            "settings": self._differing_settings(),
            "warnings": self._warnings(),
        }
