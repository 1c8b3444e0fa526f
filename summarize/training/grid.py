"""A sweep's settings, in which a list is an axis, and the runs that they stand for."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple, Self

from summarize.config.loading import is_axis, load_config
from summarize.config.schema import (
    Config,
    Decoding,
    Learning,
    Methods,
    as_flags,
    check_data_settings,
    flag,
    parse,
)
from summarize.data.corpus.layout import lasting_name
from summarize.decoding.engine import check_search
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

MOST_RUNS = 10_000
# Trials that differ only in these share a trained model.
SEARCH = (
    *("beams", "min_length", "min_length_ratio", "length_penalty", "no_repeat_ngram_size"),
    *("repetition_penalty", "temperature", "top_p", "rerank"),
)
# The others would change the references or their scoring, and so leave nothing to pair.
MAY_VARY = {*Learning.model_fields, *Methods.model_fields, *Decoding.model_fields}
MAY_VARY |= {"extra_data", "extra_share", "extra_epochs", "max_train_samples"}
MAY_VARY |= {"source_field", "source_template", "precision"}
MAY_VARY -= {"select_by"}
_NOT_FOR_A_SWEEP = ("fold", "train_on_val", "overwrite")


class Trial(NamedTuple):
    """One value of each axis. Trials count from 1."""

    number: int
    values: dict[str, Any]


class Job(NamedTuple):
    """One run: the first of `trials` on one fold with one seed. The others decode its model."""

    trials: Sequence[Trial]
    fold: int | None
    seed: int

    @property
    def name(self) -> str:
        fold = f"-fold-{self.fold}" if self.fold else ""
        return f"trial-{self.trials[0].number}{fold}-seed-{self.seed}"


@dataclass(frozen=True)
class Grid:
    """Every combination of the `axes`, on top of the `fixed` settings."""

    fixed: dict[str, Any]
    axes: dict[str, list[Any]]
    folds: int | None
    seeds: list[int]

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Tell axes from fixed settings, and check each value."""
        given = {k: v for k, v in given.items() if k not in ("out", "resume", "no_test")}
        if isinstance(given.get("seed"), list):
            given.setdefault("seeds", given.pop("seed"))  # A flag beats the file.
        axes = {name: values for name, values in given.items() if is_axis(name, values)}
        fixed = _checked({name: value for name, value in given.items() if name not in axes})
        for name in _NOT_FOR_A_SWEEP:
            if fixed.get(name):
                raise UserError(f"A sweep does not take {flag(name)}. Leave it out.")
        for name, values in axes.items():
            axes[name] = [_checked({name: value})[name] for value in values]
            if name not in MAY_VARY:
                raise UserError(
                    f"{name} cannot be an axis: all trials must be scored alike, on the same "
                    "pairs. Give it one value."
                )
            if not values or any(axes[name].count(value) > 1 for value in axes[name]):
                raise UserError(f"The axis {name} needs some values, and each only once.")
        seeds = dict.fromkeys(fixed.pop("seeds", None) or [parse(Config, fixed).learning.seed])
        grid = cls(fixed, axes, fixed.pop("folds", None), list(seeds))
        if (size := prod(map(len, axes.values())) * len(seeds) * (grid.folds or 1)) > MOST_RUNS:
            raise UserError(
                f"The sweep has {size:,} runs, past the limit of {MOST_RUNS:,}. Use fewer values."
            )
        return grid

    def settings(self, trial: Trial) -> dict[str, Any]:
        """What `train` is to be given for a trial."""
        found = {k: v for k, v in (self.fixed | trial.values).items() if v is not None}
        if "extra_data" in self.axes and "extra_data" not in found:
            return {k: v for k, v in found.items() if k not in ("extra_share", "extra_epochs")}
        return found

    @cached_property
    def trials(self) -> list[Trial]:
        """The combinations that can run. One that contradicts itself is named and left out."""
        found: list[Trial] = []
        faults = []
        for values in product(*self.axes.values()):
            trial = Trial(len(found) + 1, dict(zip(self.axes, values, strict=True)))
            try:
                config = load_config(self.settings(trial))
                check_data_settings(config.dataset)
                asked = config.decoding
                limit = asked.max_target_length or sys.maxsize
                check_search(asked, asked.beams or 1, asked.min_length or 0, limit)
            except UserError as fault:
                faults.append((trial, fault))
            else:
                found.append(trial)
        if not found:
            raise faults[0][1]
        for trial, cause in faults:
            log.warning(f"Leaving out {as_flags(trial.values)}: {cause}")
        return found

    @cached_property
    def models(self) -> list[list[Trial]]:
        """The trials that share each trained model. One that reranks leads, to fit the reranker."""
        groups: dict[str, list[Trial]] = {}
        for trial in self.trials:
            training = {k: v for k, v in self.settings(trial).items() if k not in SEARCH}
            groups.setdefault(repr(training), []).append(trial)
        return [sorted(g, key=lambda t: not t.values.get("rerank")) for g in groups.values()]

    def jobs(self, trials: Sequence[Trial]) -> Iterator[Job]:
        """The runs of the trials of one model: each seed's folds."""
        folds = range(1, self.folds + 1) if self.folds else [None]
        return (Job(trials, fold, seed) for seed in self.seeds for fold in folds)


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in their proper types, with paths that mean the same from any folder."""
    config = parse(Config, settings)
    found = config.changed(**config.paths(lasting_name)).flat(mode="json")
    return {name: found[name] for name in settings}
