"""The folder of one configuration that was run with several seeds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from summarize.evaluation import leaks
from summarize.evaluation.metrics import columns_in
from summarize.evaluation.scores import spread
from summarize.runs.evaluation import EvaluationFolder
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.files import read_versioned, write_json, write_text
from summarize.runtime.logging import log

FORMAT_VERSION = 1
SUMMARY_FILES = _SUMMARY, _TABLES = "seeds.json", "seeds.md"


@dataclass(frozen=True)
class Seeds:
    """A folder with a run for each seed. `summarize.train` returns one when given `seeds`."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """For each split and each score: its mean (`f1` or `score`), `sd` and `by_seed`."""
        return self.read_summary()["scores"]

    def run(self, seed: int) -> Run:
        return Run(self.path / f"seed-{seed}")

    def runs(self) -> list[Run]:
        """Return the runs in the order of their seeds. Any other kind of folder has none."""
        paths = [] if Run(self.path).exists() else self.path.glob("seed-*")
        found = sorted(paths, key=lambda path: (len(path.name), path.name))
        return [run for run in map(Run, found) if run.exists()]

    def refuse_as_one_run(self) -> None:
        if runs := self.runs():
            raise UserError(
                f"{self.path} holds the runs of several seeds. Name one, such as {runs[0].path}."
            )

    def summarize(self, seeds: Sequence[int]) -> dict[str, Any]:
        """Return the content of seeds.json: each score's mean and spread over the seeds' runs."""
        by_seed = [self.run(seed).evaluations() for seed in seeds]
        scores = {
            split: self._mean(split, [evaluations[split] for evaluations in by_seed])
            for split in by_seed[0]
            # One run may have been given test scores afterwards.
            if all(split in evaluations for evaluations in by_seed)
        }
        return {"format_version": FORMAT_VERSION, "seeds": list(seeds), "scores": scores}

    def _mean(self, split: str, evaluations: Sequence[EvaluationFolder]) -> dict[str, Any]:
        by_seed = [evaluation.scores for evaluation in evaluations]
        remedy = (
            f"Score each run in {self.path} again with `summarize evaluate --model RUN --split "
            f"{split} --out RUN/{split} --overwrite`, and repeat this command with --resume."
        )
        if len({(scores["count"], scores["signature"]) for scores in by_seed}) > 1:
            raise UserError(
                f"The seeds' {split} scores differ in their pairs or their signatures, so a "
                f"mean would mix unlike figures. {remedy}"
            )
        if len({bool(one.details["decoding"].get("guard")) for one in evaluations}) > 1:
            log.warning(f"Only some seeds' {split} summaries had the guard. {remedy}")
        mean = {key: by_seed[0][key] for key in ("count", "signature")}
        mean |= leaks.entry(leaks.of(*by_seed))
        for column in columns_in(by_seed[0]):
            if all(column.key in scores for scores in by_seed):
                mean[column.key] = spread(list(map(column.mean, by_seed)), column.field)
        return mean

    def write_summary(self, summary: dict[str, Any], tables: str) -> None:
        """Write the summary, unless it is there already: a finished folder may be read-only."""
        with suppress(OSError, UserError):
            if self.read_summary() == summary and (self.path / _TABLES).is_file():
                return
        write_text(self.path / _TABLES, tables + "\n")
        write_json(self.path / _SUMMARY, summary)

    def has_summary(self) -> bool:
        """Whether there is a seeds.json that `train` wrote."""
        with suppress(OSError, UserError):
            return "scores" in self.read_summary()
        return False

    def remove_summary(self) -> None:
        for name in SUMMARY_FILES:
            (self.path / name).unlink(missing_ok=True)

    def read_summary(self) -> dict[str, Any]:
        return read_versioned(self.path / _SUMMARY, FORMAT_VERSION)
