"""The folder of one configuration that was run with several seeds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from summarize.evaluation import leaks
from summarize.evaluation.metrics import columns_in
from summarize.evaluation.scores import spread
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.files import read_versioned, write_json, write_text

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
        """Its runs, in the order of their seeds. There are none if this is not such a folder."""
        paths = [] if Run(self.path).exists() else self.path.glob("seed-*")
        found = sorted(paths, key=lambda path: (len(path.name), path.name))
        return [run for run in map(Run, found) if run.exists()]

    def refuse_as_one_run(self) -> None:
        if runs := self.runs():
            raise UserError(
                f"{self.path} holds the runs of several seeds. Name one, such as {runs[0].path}."
            )

    def summarize(self, seeds: Sequence[int]) -> dict[str, Any]:
        """The content of seeds.json: each score's mean and spread over these seeds' runs."""
        each, splits = [self.run(seed).scores for seed in seeds], {}
        for split, first in each[0].items():
            if not all(split in scores for scores in each):
                continue  # One run was given test scores afterwards.
            if len({(scores[split]["count"], scores[split]["signature"]) for scores in each}) > 1:
                raise UserError(
                    f"The seeds' {split} scores differ in their pairs or their signatures, so a "
                    f"mean would mix unlike figures. Score each run in {self.path} again with "
                    f"`summarize evaluate --model RUN --split {split} --out RUN/{split} "
                    "--overwrite`, and repeat this command with --resume."
                )
            splits[split] = {"count": first["count"], "signature": first["signature"]}
            splits[split] |= leaks.entry(leaks.of(*(scores[split] for scores in each)))
            for column in columns_in(first):
                if all(column.key in scores[split] for scores in each):
                    by_seed = [column.mean(scores[split]) for scores in each]
                    splits[split][column.key] = spread(by_seed, column.field)
        return {"format_version": FORMAT_VERSION, "seeds": list(seeds), "scores": splits}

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
