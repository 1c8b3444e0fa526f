"""Reading a run or an evaluation back, whichever release wrote it."""

import json
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize import runs
from summarize.config import Config, Trait, settings_with
from summarize.evaluation import heuristics, report
from summarize.evaluation.rouge import METRICS
from summarize.evaluation.words import count_words
from summarize.runtime.errors import UserError
from summarize.runtime.files import read_versioned

_TEXTS = {"chq", "faq", "prediction"}


def is_evaluation(folder: Path) -> bool:
    return (folder / "evaluation.json").is_file()


def _lines(path: Path, keys: set[str]) -> list[dict[str, Any]]:
    found = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                row = json.loads(line)
            except ValueError:
                row = None
            if not (isinstance(row, dict) and keys <= row.keys()):
                raise UserError(f"{path}, line {number} is damaged. Restore the file from a copy.")
            found.append(row)
    return found


@dataclass(frozen=True)
class SavedEvaluation:
    folder: Path

    @cached_property
    def details(self) -> dict[str, Any]:
        return read_versioned(self.folder / "evaluation.json", report.FORMAT_VERSION)

    @property
    def model(self) -> str:
        """As its command names it. The name that was typed may be a link, such as runs/latest."""
        words = shlex.split(self.details.get("command") or "")
        return words[3] if words[2:3] == ["--model"] else self.details["model"]

    @cached_property
    def systems(self) -> dict[str, dict[str, Any]]:
        return report.read_systems(self.folder)

    @property
    def scores(self) -> dict[str, Any]:
        return self.systems["Model"]

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        count = self.scores["count"]
        rows = _lines(path := self.folder / "predictions.jsonl", {*_TEXTS, *METRICS})
        if len(rows) != count:
            raise UserError(
                f"{path} has {len(rows):,} lines, but {count:,} pairs were scored. Restore it from "
                "a copy, or evaluate again."
            )
        return rows

    def column(self, key: str, default: Any = None) -> list[Any]:
        return [row.get(key, default) for row in self.rows]

    @cached_property
    def references(self) -> list[tuple[str, ...]]:
        return [(faq,) if isinstance(faq, str) else tuple(faq) for faq in self.column("faq")]

    @cached_property
    def f1(self) -> NDArray[np.float64]:
        """By pair and metric."""
        return np.array([[row[metric] for metric in METRICS] for row in self.rows], np.float64)

    @cached_property
    def source_words(self) -> NDArray[np.int64]:
        return np.array([count_words(source) for source in self.column("chq")], np.int64)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each field of --group-by, and its value in every row."""
        found = self.column("groups", {})
        names = dict.fromkeys(name for groups in found for name in groups)
        return {name: [groups.get(name, "") for groups in found] for name in names}

    @cached_property
    def findings(self) -> list[heuristics.Findings]:
        texts = self.column("chq"), self.column("prediction")
        phrasing = self.details.get("phrasing") or ()
        return heuristics.examine(*texts, self.column("cut_off", False), phrasing)


@dataclass(frozen=True)
class SavedRun:
    folder: Path

    @cached_property
    def record(self) -> dict[str, Any]:
        return runs.read_record(self.folder)

    @cached_property
    def config(self) -> Config:
        return runs.read_config(self.folder)

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        return _lines(self.folder / "metrics.jsonl", {"step"})

    @cached_property
    def evaluations(self) -> dict[str, SavedEvaluation]:
        """The last is the one to report."""
        folders = [self.folder / split for split in ("val", "test")]
        if found := {f.name: SavedEvaluation(f) for f in folders if is_evaluation(f)}:
            return found
        raise UserError(
            f"The run {self.folder} has no scores yet. Wait for it, or finish it with "
            f"`summarize train --resume --out {self.folder}`."
        )

    @property
    def last(self) -> SavedEvaluation:
        return list(self.evaluations.values())[-1]

    @property
    def command(self) -> str:
        """It repeats the run, apart from what `from_python` names."""
        count, words = self.record["processes"], ["summarize"]
        if count > 1:
            words = ["torchrun", "--standalone", f"--nproc-per-node={count}", "-m", "summarize"]
        sharded = ["ACCELERATE_USE_FSDP=true"] if self.record["parallelism"] == "fsdp" else []
        places = self.config.model_dump(include=settings_with(Trait.PATH), exclude_none=True)
        config = self.config.model_copy(update={k: runs.from_here(v) for k, v in places.items()})
        return " ".join([*sharded, *words, "train", config.to_flags()])

    @property
    def from_python(self) -> list[str]:
        objective = ["objective"] if self.record.get("objective") else []
        return [*self.record.get("data_objects", []), *objective]


def run_of(evaluation: Path) -> SavedRun | None:
    """The run that made it, if it is one of a run's own two."""
    folder = evaluation.resolve()
    own = folder.name in ("val", "test") and runs.is_run(folder.parent)
    by_evaluate = own and SavedEvaluation(folder).details.get("command")
    return SavedRun(folder.parent) if own and not by_evaluate else None
