"""`sweep`: make every run of a grid that no other worker has, and rank the trials."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from summarize.config.loading import load_config, to_toml
from summarize.config.schema import (
    Config,
    Data,
    Hardware,
    Inference,
    Reading,
    Trait,
    as_flags,
    settings_with,
)
from summarize.data.corpus.splits import Corpus
from summarize.evaluation.comparison import in_order, pooled
from summarize.evaluation.metrics import HEADLINE
from summarize.evaluation.scores import Column, ScoreTable
from summarize.reporting.sweep import SweepResult
from summarize.reporting.tables import write_csv
from summarize.runs.base_model import content_of
from summarize.runs.evaluation import EvaluationFolder
from summarize.runs.folders import from_here
from summarize.runs.resume import PreviousRun
from summarize.runs.sweep import SweepFolder
from summarize.runtime.errors import UserError
from summarize.runtime.files import write_text
from summarize.runtime.launcher import place
from summarize.runtime.logging import known_data, log, quietly
from summarize.runtime.signals import Interrupted
from summarize.training.grid import MAY_VARY, SEARCH, Grid, Job, Trial
from summarize.workflows.evaluate import EvaluationRequest, run_evaluation
from summarize.workflows.train import run_training

# Workers may differ in these, as a resumed run may.
_OF_A_WORKER = {"device", "max_tokens", "gradient_checkpointing", "save_every", "save_minutes"}
_OF_PAIRS = {*Data.model_fields, *Reading.model_fields}
# How the pairs are read and split, which no axis can change.
_SHARED = _OF_PAIRS - MAY_VARY - settings_with(Trait.PATH) - {"folds", "fold", "target_field"}
_SPLITS = {"train": "training pairs", "extra": "extra pairs", "val": "validation pairs"}


class Sweep:
    """One worker's view of a sweep. All that is done is on the disk, so any number can join."""

    def __init__(self, given: Mapping[str, Any], out: Path, keep_weights: bool) -> None:
        if place("WORLD_SIZE") > 1:
            raise UserError("A sweep takes no launcher. Start one `summarize sweep` for each GPU.")
        self._grid, self.folder = Grid.of(given), SweepFolder(out)
        self._jobs = [job for trials in self._grid.models for job in self._grid.jobs(trials)]
        self._keep_weights = keep_weights
        # New runs read as the first did, even if a default has changed since.
        first = next(self._begun(), None)
        self._shared = first.config.flat(include=_SHARED, exclude_none=True) if first else {}
        self._known: dict[str, Any] = {}
        # The file with the leader's settings or, if that may have been edited, their flags.
        self.best = str(self.folder.best)
        self._scores: dict[int, list[ScoreTable]] = {}
        self._references: dict[int | None, list[tuple[str, ...]]] = {}

    def run(self) -> SweepResult | None:
        """Work until no run is left to take. The result is None while others still work."""
        grid = self._grid
        fixed = {name: value for name, value in grid.fixed.items() if name not in _OF_A_WORKER}
        plan = {"folds": grid.folds, "seeds": grid.seeds, "axes": list(grid.axes)}
        with known_data(bool(self._shared)):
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
            f"of which {len(self._left()):,} are left."
        )
        while any(map(self._take, self._left())):
            self._drop_beaten_weights()
            made, left = made + 1, len(self._left())
            estimate = timedelta(seconds=round((time.monotonic() - started) / made * left))
            log.info(f"{left:,} of {len(self._jobs):,} runs are left: {estimate} for one worker.")
        if left := len(self._left()):
            log.info(f"Other workers have the last {left:,} run(s). The last to end reports.")
            return None
        self._check_runs()  # Other workers' too.
        self._drop_beaten_weights()
        return self._report()

    def _open_inputs(self) -> None:
        """Read the data and open the models, so that a mistyped name is found before any run."""
        from summarize.models.loading import open_model  # It imports torch.

        for model in self._grid.axes.get("model", ()):
            open_model(model)
        for job in self._jobs:
            _inputs(load_config(self._settings(job, job.trials[0])), self._known)

    def _begun(self) -> Iterator[PreviousRun]:
        runs = (self.folder.run(job.name) for job in self._jobs)
        return (PreviousRun.of(run) for run in runs if run.has_begun())

    def _check_runs(self) -> None:
        """Refuse runs whose pairs or model are no longer as they read them."""
        for made in self._begun():
            then = _described(made.record["data"], made.record["model"].get("sha256"))
            with known_data():
                now = _inputs(made.config, self._known)
            if changed := _changed(then, now):
                raise UserError(
                    f"The {changed} have changed since {made.path} was made, so the sweep would "
                    "mix old trials with new. Put them back, or choose another --out."
                )

    def _unchanged(self, job: Job, trial: Trial) -> Config:
        """Return a trial's settings, once its pairs and model are found as they were at first."""
        config = load_config(self._settings(job, trial))
        with known_data():
            now = _inputs(config, {})
        if changed := _changed(_inputs(config, self._known), now):
            raise UserError(
                f"The {changed} have changed during the sweep, which would mix old trials with "
                "new. Put them back and repeat the command, or choose another --out."
            )
        return config

    def _settings(self, job: Job, trial: Trial) -> dict[str, Any]:
        out = self.folder.run(job.name).path
        own = {"seed": job.seed, "out": out, "resume": True, "no_test": True}
        own |= {"folds": self._grid.folds, "fold": job.fold} if job.fold else {}
        return self._shared | self._grid.settings(trial) | own

    def _evaluation(self, job: Job, trial: Trial) -> EvaluationFolder:
        return self.folder.evaluation(job.name, None if trial == job.trials[0] else trial.number)

    def _is_done(self, job: Job) -> bool:
        scored = all(self._evaluation(job, trial).exists() for trial in job.trials)
        return scored and self.folder.run(job.name).is_finished()

    def _left(self) -> list[Job]:
        return [job for job in self._jobs if not self._is_done(job)]

    def _take(self, job: Job) -> bool:
        """Make a run, unless another worker has it or has just made it."""
        with self.folder.taking(job.name) as is_ours:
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
        self._unchanged(job, first)
        run_training(self._settings(job, first))
        for trial in others:
            if not (folder := self._evaluation(job, trial)).exists():
                config = self._unchanged(job, trial)
                names = {*SEARCH, *Hardware.model_fields, "seed"} - {"precision"}
                asked = Inference.of(**config.flat(include=names))
                request = EvaluationRequest(
                    str(out), None, "val", config.dataset.max_val_samples, asked=asked
                )
                run_evaluation(request, folder.path, overwrite=True)

    def _finished_scores(self) -> dict[int, list[ScoreTable]]:
        """Each seed's pooled scores, by trial, for the models whose runs are all done."""
        for trials in self._grid.models:
            jobs = list(self._grid.jobs(trials))
            if trials[0].number not in self._scores and all(map(self._is_done, jobs)):
                self._scores |= {trial.number: self._read(trial, jobs) for trial in trials}
        return dict(sorted(self._scores.items()))

    def _read(self, trial: Trial, jobs: Sequence[Job]) -> list[ScoreTable]:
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
        with self.folder.alone():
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
            "Command": f"summarize train {as_flags({'config': from_here(str(folder.best))})}",
            "Signature": self._evaluation(job, leader).scores["signature"],
        }
        best = to_toml(grid.settings(leader))
        writers = {
            folder.sheet: partial(write_csv, result.table),
            folder.best: partial(write_text, text=best),
            folder.page: partial(write_text, text=result.html(facts)),
        }
        with folder.alone():
            folder.keep_weights()  # The models that a finished sweep has are the user's.
            left = [path for path, write in writers.items() if not folder.write_result(path, write)]
        for path in left:
            log.warning(f"{path} may hold your edits, so it stays. Delete it to get a new one.")
        if folder.best in left:
            self.best = as_flags(grid.settings(leader))
        return result


def _inputs(config: Config, known: dict[str, Any]) -> dict[str, Any]:
    """Return the hashes of the pairs and of the local model that a run would read.

    `known` keeps them, so that trials which share their data or their model read it once.
    """
    if (pairs := repr((config.dataset, config.reading))) not in known:
        with quietly():  # Each run says what it finds.
            known[pairs] = Corpus(config).load().hashes
    if config.learning.model not in known:
        known[config.learning.model] = content_of(config.learning.model)
    return _described(known[pairs], known[config.learning.model])


def _described(data: Mapping[str, Any], model: Mapping[str, str] | None) -> dict[str, Any]:
    return {noun: data.get(split) for split, noun in _SPLITS.items()} | {"model's files": model}


def _changed(then: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    return " and the ".join(noun for noun in then if then[noun] != now[noun])
