"""The figures of a comparison."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.evaluation.result import few_warning
from summarize.evaluation.rouge import METRICS, bootstrap_intervals
from summarize.evaluation.significance import differences
from summarize.workflows.compare import Entry

FORMAT_VERSION = 1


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

    @cached_property
    def f1(self) -> NDArray[np.float64]:
        return np.mean([entry.f1 for entry in self.entries], axis=0)

    @property
    def settings(self) -> dict[str, Any]:
        seeds = {"seed": [entry.seed for entry in self.entries]} if self.entries[1:] else {}
        return self.entries[0].settings | seeds

    def scores(self) -> dict[str, Any]:
        means, intervals = self.f1.mean(axis=0).tolist(), bootstrap_intervals(self.f1).tolist()
        figures = zip(METRICS, means, intervals, strict=True)
        return {"name": self.name, **{m: {"f1": f1, "ci95": ci95} for m, f1, ci95 in figures}}

    def spread(self) -> dict[str, Any]:
        by_seed = np.array([entry.f1.mean(axis=0) for entry in self.entries]).T
        return {
            "name": self.name,
            "seeds": [entry.seed for entry in self.entries],
            **{
                metric: {"f1": found.mean(), "sd": found.std(ddof=1), "by_seed": found.tolist()}
                for metric, found in zip(METRICS, by_seed, strict=True)
            },
        }

    def against(self, first: "System") -> dict[str, Any]:
        return {
            "name": self.name,
            "against": first.name,
            **{
                metric: {"difference": found.mean, "ci95": [found.low, found.high], "p": found.p}
                for metric, found in zip(METRICS, differences(self.f1 - first.f1), strict=True)
            },
        }


def _by_configuration(entries: Sequence[Entry]) -> list[System]:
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
    entries: Sequence[Entry]

    @cached_property
    def _configurations(self) -> list[System]:
        return _by_configuration(self.entries)

    @cached_property
    def systems(self) -> list[System]:
        """Seeds count as one system, unless that would leave nothing to compare it with."""
        if len(self._configurations) > 1:
            return self._configurations
        return [System([entry]) for entry in self.entries]

    def _differing_settings(self) -> dict[str, list[Any]]:
        """A file has no settings, and an evaluation has fewer than a run."""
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
        """Each once, with the systems that it is about."""
        about = defaultdict(list)
        for entry in self.entries:
            for warning in entry.warnings:
                about[warning].append(entry.name)
        found = [f"{', '.join(names)}: {warning}" for warning, names in about.items()]
        return few_warning(len(self.entries[0].f1)) + found

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The content of comparison.json."""
        first, *others = self.systems
        return {
            "format_version": FORMAT_VERSION,
            "split": next((entry.split for entry in self.entries if entry.split), None),
            "count": len(first.f1),
            "signature": self.entries[0].signature,
            "systems": [system.scores() for system in self.systems],
            "differences": [system.against(first) for system in others],
            "seeds": [system.spread() for system in self._configurations if system.entries[1:]],
            "settings": self._differing_settings(),
            "warnings": self._warnings(),
        }
