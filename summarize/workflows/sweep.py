"""`sweep`: expand a grid of settings, make the runs that no other worker has, and rank them."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Self

from summarize.config import schema
from summarize.config.loading import is_axis, load_config, to_toml
from summarize.config.schema import Config, as_flags, flag, parse
from summarize.data.corpus.layout import absolute_name
from summarize.data.corpus.splits import Corpus
from summarize.decoding.engine import check_search
from summarize.evaluation.comparison import in_order, pooled
from summarize.evaluation.metrics import HEADLINE
from summarize.evaluation.scores import Column, ScoreTable
from summarize.reporting.sweep import SweepResult
from summarize.reporting.tables import write_csv
from summarize.runs.base_model import file_hashes
from summarize.runs.evaluation import EvaluationFolder
from summarize.runs.folders import relative_to_cwd
from summarize.runs.resume import PreviousRun
from summarize.runs.sweep import SweepFolder
from summarize.runtime.errors import UserError
from summarize.runtime.files import write_text
from summarize.runtime.launcher import place
from summarize.runtime.logging import log, quietly, rereading_data
from summarize.runtime.signals import Interrupted
from summarize.workflows.evaluate import EvaluationRequest, run_evaluation
from summarize.workflows.train import run_training

_MAX_RUNS = 10_000
_BANS = {"min_length", "min_length_ratio", "no_repeat_ngram_size"}
# Trials that differ only in these share a trained model.
_SEARCH = _BANS | {
    "beams",
    "verify",
    "length_penalty",
    "repetition_penalty",
    "temperature",
    "top_p",
    "rerank",
}
# The others would change the references or their scoring, and so leave nothing to pair.
_MAY_VARY = {
    *(*schema.Learning.model_fields, *schema.Methods.model_fields, *schema.Decoding.model_fields),
    *("extra_data", "extra_share", "extra_epochs", "max_train_samples"),
    *("source_field", "source_template", "precision"),
} - {"select_by"}
_NOT_FOR_A_SWEEP = ("fold", "train_on_val", "overwrite")
# Workers may differ in these, as a resumed run may.
_PER_WORKER = {"device", "max_tokens", "gradient_checkpointing", "save_every", "save_minutes"}
# Later runs read and decode as the first did, even if one of these defaults has changed since.
_INHERITED = {*schema.Data.model_fields, *schema.Reading.model_fields} - _MAY_VARY
_INHERITED -= {*schema.settings_with(schema.Trait.PATH), "folds", "fold", "target_field"}
_INHERITED |= {"guard", *_BANS}
_SPLITS = {"train": "training pairs", "extra": "extra pairs", "val": "validation pairs"}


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
            if name not in _MAY_VARY:
                raise UserError(
                    f"{name} cannot be an axis: all trials must be scored alike, on the same "
                    "pairs. Give it one value."
                )
            if not values or any(axes[name].count(value) > 1 for value in axes[name]):
                raise UserError(f"The axis {name} needs some values, and each only once.")
        seeds = dict.fromkeys(fixed.pop("seeds", None) or [parse(Config, fixed).learning.seed])
        grid = cls(fixed, axes, fixed.pop("folds", None), list(seeds))
        if (size := prod(map(len, axes.values())) * len(seeds) * (grid.folds or 1)) > _MAX_RUNS:
            raise UserError(
                f"The sweep has {size:,} runs, past the limit of {_MAX_RUNS:,}. Use fewer values."
            )
        return grid

    def settings(self, trial: Trial) -> dict[str, Any]:
        """Return the settings that `train` is given for a trial."""
        found = {k: v for k, v in (self.fixed | trial.values).items() if v is not None}
        # Named outright, since `train` would else let each fold's pairs choose it.
        found.setdefault("model", Config().learning.model)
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
                schema.check_data_settings(config.dataset)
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
            training = {k: v for k, v in self.settings(trial).items() if k not in _SEARCH}
            groups.setdefault(repr(training), []).append(trial)
        return [sorted(g, key=lambda t: not t.values.get("rerank")) for g in groups.values()]

    def jobs(self, trials: Sequence[Trial]) -> Iterator[Job]:
        """Return the runs for the trials of one model: each fold with each seed."""
        folds = range(1, self.folds + 1) if self.folds else [None]
        return (Job(trials, fold, seed) for seed in self.seeds for fold in folds)


class Sweep:
    """One worker's view of a sweep. All progress is on the disk, so any number can join."""

    def __init__(self, given: Mapping[str, Any], out: Path, keep_weights: bool) -> None:
        if place("WORLD_SIZE") > 1:
            raise UserError("A sweep takes no launcher. Start one `summarize sweep` for each GPU.")
        self._grid, self.folder = Grid.of(given), SweepFolder(out)
        self._jobs = [job for trials in self._grid.models for job in self._grid.jobs(trials)]
        self._keep_weights = keep_weights
        self._inherited = {
            made.path.name: made.config.flat(include=_INHERITED, exclude_none=True)
            for made in self._begun()
        }
        self._hashes: dict[str, Any] = {}
        # The file with the leader's settings or, if that may have been edited, their flags.
        self.best = str(self.folder.best)
        self._scores: dict[int, list[ScoreTable]] = {}
        self._references: dict[int | None, list[tuple[str, ...]]] = {}

    def run(self) -> SweepResult | None:
        """Work until no run is left to take. The result is None while others still work."""
        grid = self._grid
        fixed = {name: value for name, value in grid.fixed.items() if name not in _PER_WORKER}
        plan = {"folds": grid.folds, "seeds": grid.seeds, "axes": list(grid.axes)}
        with rereading_data(bool(self._inherited)):
            self._open_inputs()
        with self.folder.open(fixed | grid.axes | plan, self._keep_weights):
            self._check_runs()
            return self._work()

    def _work(self) -> SweepResult | None:
        grid, started, made = self._grid, time.monotonic(), 0
        where = f"{grid.folds} folds" if grid.folds else "the validation pairs"
        log.info(
            f"{len(grid.trials):,} trial(s) of {len(grid.models):,} trained model(s), with "
            f"{len(grid.seeds)} seed(s) on {where}: {len(self._jobs):,} run(s), "
            f"of which {len(self._jobs_left()):,} are left."
        )
        while any(map(self._take, self._jobs_left())):
            self._drop_beaten_weights()
            made, left = made + 1, len(self._jobs_left())
            estimate = timedelta(seconds=round((time.monotonic() - started) / made * left))
            log.info(f"{left:,} of {len(self._jobs):,} runs are left: {estimate} for one worker.")
        if left := len(self._jobs_left()):
            log.info(f"Other workers have the last {left:,} run(s). The last to end reports.")
            return None
        self._check_runs()  # Other workers' too.
        self._drop_beaten_weights()
        return self._report()

    def _open_inputs(self) -> None:
        """Read the data and open the models, so that a wrong name or prompt stops no later run."""
        from summarize.models.loading import open_model  # It imports torch.

        opened = {model: open_model(model) for model in self._grid.axes.get("model", ())}
        for trial in self._grid.trials:
            if (config := load_config(self._grid.settings(trial))).decoding.prompt:
                name, asked = config.learning.model, config.decoding
                opened[name] = opened.get(name) or open_model(name)
                try:
                    opened[name].codec(asked, asked.max_target_length)
                except UserError as fault:
                    raise UserError(f"Trial {trial.number}, of {name}: {fault}") from fault
        for job in self._jobs:
            _input_hashes(load_config(self._settings(job, job.trials[0])), self._hashes)

    def _begun(self) -> Iterator[PreviousRun]:
        runs = (self.folder.run(job.name) for job in self._jobs)
        return (PreviousRun.of(run) for run in runs if run.has_begun())

    def _check_runs(self) -> None:
        """Refuse runs whose pairs or model are no longer as they read them."""
        for made in self._begun():
            then = _by_noun(made.record["data"], made.record["model"].get("sha256"))
            with rereading_data():
                now = _input_hashes(made.config, self._hashes)
            if changed := _changed(then, now):
                raise UserError(
                    f"The {changed} have changed since {made.path} was made, so the sweep would "
                    "mix old trials with new. Put them back, or choose another --out."
                )

    def _checked_config(self, job: Job, trial: Trial) -> Config:
        """Return a trial's settings, once its pairs and model are found as they were at first."""
        config = load_config(self._settings(job, trial))
        with rereading_data():
            now = _input_hashes(config, {})
        if changed := _changed(_input_hashes(config, self._hashes), now):
            raise UserError(
                f"The {changed} have changed during the sweep, which would mix old trials with "
                "new. Put them back and repeat the command, or choose another --out."
            )
        return config

    def _settings(self, job: Job, trial: Trial) -> dict[str, Any]:
        first: dict[str, Any] = next(iter(self._inherited.values()), {})
        settings = self._inherited.get(job.name, first) | self._grid.settings(trial)
        if job.fold:
            settings |= {"folds": self._grid.folds, "fold": job.fold}
        out = self.folder.run(job.name).path
        return settings | {"seed": job.seed, "out": out, "resume": True, "no_test": True}

    def _evaluation(self, job: Job, trial: Trial) -> EvaluationFolder:
        return self.folder.evaluation(job.name, None if trial == job.trials[0] else trial.number)

    def _is_done(self, job: Job) -> bool:
        scored = all(self._evaluation(job, trial).exists() for trial in job.trials)
        return scored and self.folder.run(job.name).is_finished()

    def _jobs_left(self) -> list[Job]:
        return [job for job in self._jobs if not self._is_done(job)]

    def _take(self, job: Job) -> bool:
        """Make a run, unless another worker has it or has just made it."""
        with self.folder.try_lock(job.name) as is_ours:
            if not is_ours or self._is_done(job):
                return False
            log.info(f"\n{job.name}: {as_flags(job.trials[0].values)}")
            try:
                self._make(job)
            except Interrupted:
                log.info("For the whole sweep to go on, repeat its command.")
                raise
        return True

    def _make(self, job: Job) -> None:
        (first, *others), out = job.trials, self.folder.run(job.name).path
        self._checked_config(job, first)
        run_training(self._settings(job, first))
        for trial in others:
            if not (folder := self._evaluation(job, trial)).exists():
                config = self._checked_config(job, trial)
                names = _SEARCH | {"guard", "seed", "device", "max_tokens"}
                asked = schema.Inference.of(**config.flat(include=names))
                limit = config.dataset.max_val_samples
                request = EvaluationRequest(str(out), None, "val", limit, asked=asked)
                run_evaluation(request, folder.path, overwrite=True)

    def _finished_scores(self) -> dict[int, list[ScoreTable]]:
        """Return each seed's pooled scores, by trial, for the models whose runs are all done."""
        for trials in self._grid.models:
            jobs = list(self._grid.jobs(trials))
            if trials[0].number not in self._scores and all(map(self._is_done, jobs)):
                self._scores |= {t.number: self._pooled_scores(t, jobs) for t in trials}
        return dict(sorted(self._scores.items()))

    def _pooled_scores(self, trial: Trial, jobs: Sequence[Job]) -> list[ScoreTable]:
        by_seed: dict[int, list[ScoreTable]] = {}
        for job in jobs:
            saved = self._evaluation(job, trial)
            if self._references.setdefault(job.fold, saved.references) != saved.references:
                raise UserError(
                    f"{saved.path} was scored on other pairs than an earlier trial, so the data "
                    "has changed during the sweep. Start it again with another --out."
                )
            by_seed.setdefault(job.seed, []).append(saved.score_table)
        return list(map(pooled, by_seed.values()))

    def _criterion(self, scores: Mapping[int, Sequence[ScoreTable]]) -> Column:
        columns = next(iter(scores.values()))[0].columns
        return next((c for c in columns if c.key == self._grid.fixed.get("select_by")), HEADLINE)

    def _drop_beaten_weights(self) -> None:
        if not (scores := self._finished_scores()):
            return
        leader = in_order(scores, self._criterion(scores))[0]
        with self.folder.lock():
            for job in () if self.folder.keeps_weights else self._jobs:
                numbers = [trial.number for trial in job.trials]
                if numbers[0] in scores and leader not in numbers:
                    self.folder.run(job.name).remove_model()

    def _report(self) -> SweepResult:
        grid, folder, scores = self._grid, self.folder, self._finished_scores()
        values = {trial.number: trial.values for trial in grid.trials}
        result = SweepResult(values, scores, self._criterion(scores), grid.folds)
        leader = grid.trials[result.leader - 1]
        job = next(job for job in self._jobs if leader in job.trials)
        facts = {
            "Command": f"summarize train {as_flags({'config': relative_to_cwd(str(folder.best))})}",
            "Signature": self._evaluation(job, leader).scores["signature"],
        }
        best = to_toml(grid.settings(leader))
        writers = {
            folder.sheet: partial(write_csv, result.table),
            folder.best: partial(write_text, text=best),
            folder.page: partial(write_text, text=result.html(facts)),
        }
        with folder.lock():
            folder.keep_weights()  # The models that a finished sweep has are the user's.
            left = [path for path, write in writers.items() if not folder.write_result(path, write)]
        for path in left:
            log.warning(f"{path} may hold your edits, so it stays. Delete it to get a new one.")
        if folder.best in left:
            self.best = as_flags(grid.settings(leader))
        return result


def _input_hashes(config: Config, cache: dict[str, Any]) -> dict[str, Any]:
    """Return the hashes of the pairs and of the local model that a run would read.

    `cache` keeps the hashes, so that trials which share their data or their model read it once.
    """
    if (pairs := repr((config.dataset, config.reading))) not in cache:
        with quietly():  # Each run says what it finds.
            cache[pairs] = Corpus(config).load().hashes
    if config.learning.model not in cache:
        cache[config.learning.model] = file_hashes(config.learning.model)
    return _by_noun(cache[pairs], cache[config.learning.model])


def _by_noun(data: Mapping[str, Any], model: Mapping[str, str] | None) -> dict[str, Any]:
    return {noun: data.get(split) for split, noun in _SPLITS.items()} | {"model's files": model}


def _changed(then: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    return " and the ".join(noun for noun in then if then[noun] != now[noun])


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings in their types, with paths that mean the same from any folder."""
    config = parse(Config, settings)
    found = config.changed(**config.paths(absolute_name)).flat(mode="json")
    return {name: found[name] for name in settings}
