"""An evaluation's folder: the names of its files, writing them, and reading them back."""

import json
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from summarize.config import migrations
from summarize.config.schema import Scoring, parse
from summarize.data.findings import Finding, messages_of
from summarize.data.pairs import digest, records
from summarize.evaluation import leaks, unsupported
from summarize.evaluation.metrics import columns_in
from summarize.evaluation.result import CHECKS, Evaluation, examine, with_cut
from summarize.evaluation.scores import Column, ScoreTable
from summarize.evaluation.words import count_words
from summarize.runtime.errors import UserError
from summarize.runtime.files import (
    json_line,
    make_folder,
    read_json_lines,
    read_versioned,
    write_json,
    write_lines,
)
from summarize.runtime.spool import SpooledTexts

FORMAT_VERSION = 1
_PREDICTIONS, _SCORES, _DETAILS = "predictions.jsonl", "scores.json", "evaluation.json"
PAGE, MARKDOWN, LATEX = "report.html", "report.md", "report.tex"
SHEETS = ("scores.csv", "by-length.csv", "by-group.csv", "lengths.csv", "checks.csv")
REPORT_FILES = (PAGE, MARKDOWN, LATEX, *SHEETS)
EVALUATION_FILES = (_PREDICTIONS, _SCORES, _DETAILS, *REPORT_FILES)
SIGNS = unsupported.KINDS | {"left_out": "A passage left out by the guard"} | CHECKS


def brief(decoding: Mapping[str, Any]) -> dict[str, Any]:
    """Return the decoding settings without the long prompt template, which is for the record."""
    return {name: value for name, value in decoding.items() if name != "prompt_template"}


@dataclass(frozen=True)
class EvaluationFolder:
    """The saved scores and predictions of one split. Each file is read once, when first needed."""

    path: Path

    @classmethod
    def holding(cls, predictions: str) -> Self | None:
        """Return the evaluation whose predictions.jsonl is the file `predictions`, if any."""
        file = Path(predictions).expanduser().resolve()
        folder = cls(file.parent)
        return folder if file.name == _PREDICTIONS and folder.exists() else None

    def exists(self) -> bool:
        return (self.path / _DETAILS).is_file()

    def write(self, evaluation: Evaluation) -> None:
        make_folder(self.path)
        findings = [*evaluation.input_findings, *evaluation.output_findings]
        details = {
            "format_version": FORMAT_VERSION,
            "model": evaluation.model,
            "split": evaluation.split,
            "data_sha256": digest(evaluation.pairs),
            "decoding": dict(evaluation.decoding),
            "scoring": evaluation.scorer.settings.model_dump(exclude_none=True),
            "has_references": evaluation.has_references,
            "hit_limit": evaluation.hit_limit,
            "warnings": messages_of(findings),
            "findings": list(map(asdict, findings)),
            "baselines": {
                b.key: {"name": b.name, "text": b.text, "scores": b.scores.summary()}
                for b in evaluation.baselines
            },
            "phrasing": None,  # A released key, which nothing fills.
            "command": evaluation.command,
        }
        write_lines(self.path / _PREDICTIONS, map(json_line, _rows(evaluation)))
        write_json(self.path / _SCORES, evaluation.summary)
        write_json(self.path / _DETAILS, details)  # Last, since it marks the folder as whole.

    @cached_property
    def details(self) -> dict[str, Any]:
        """The content of evaluation.json."""
        return migrations.evaluation_details(read_versioned(self.path / _DETAILS, FORMAT_VERSION))

    @cached_property
    def scores(self) -> dict[str, Any]:
        """The content of scores.json, with the leaks among the findings."""
        try:
            scores = migrations.scores(json.loads((self.path / _SCORES).read_bytes()))
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{self.path / _SCORES} is damaged. Restore it from a copy.") from None
        return scores | leaks.entry(leaks.sentences(self.findings))

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The lines of predictions.jsonl, without their sources."""
        return self._lines[0]

    @property
    def sources(self) -> Sequence[str]:
        return self._lines[1]

    @cached_property
    def _lines(self) -> tuple[list[dict[str, Any]], SpooledTexts]:
        keys = {"chq", "prediction", *(column.key for column in self.columns)}
        keys |= {"faq"} if self.has_references else set()
        keys |= {column.statistics_key for column in self.columns if column.of_statistics}
        file, count = self.path / _PREDICTIONS, self.scores["count"]
        rows, sources = [], SpooledTexts()
        for row in read_json_lines(file, keys):
            sources.append(row.pop("chq"))
            rows.append({sys.intern(key): value for key, value in row.items()})
        if len(rows) != count:
            raise UserError(
                f"{file} has {len(rows):,} lines, but {count:,} pairs were scored. "
                "Restore it from a copy, or evaluate again."
            )
        return rows, sources

    @property
    def model(self) -> str:
        """The model as the command names it. What was typed may be a link, such as runs/latest."""
        words = shlex.split(self.details.get("command") or "")
        return words[3] if words[2:3] == ["--model"] else self.details["model"]

    @property
    def has_references(self) -> bool:
        return self.details["has_references"]

    @property
    def was_decoded(self) -> bool:
        """Whether a model made the predictions here, and they did not come in a file."""
        return bool(self.details["decoding"])

    @property
    def scoring(self) -> Scoring:
        """The settings that the predictions were scored with."""
        return parse(Scoring, self.details["scoring"], str(self.path / _DETAILS))

    @property
    def findings(self) -> list[Finding]:
        return [Finding(**saved) for saved in self.details["findings"]]

    @cached_property
    def systems(self) -> dict[str, dict[str, Any]]:
        """The scores of the model and of each baseline, by the names that a table gives them."""
        leaked = leaks.entry(leaks.of(self.scores))
        systems = {name: scores | leaked for name, scores in with_cut("Model", self.scores).items()}
        inherited = leaks.entry(leaks.sentences(filter(leaks.is_inherited, self.findings)))
        for key, found in self.details["baselines"].items():
            systems[found["name"]] = found["scores"] | (inherited if key == "pretrained" else {})
        return systems

    @cached_property
    def columns(self) -> list[Column]:
        return columns_in(self.scores)

    @cached_property
    def table(self) -> NDArray[np.float64]:
        """The scores as [pair, column]."""
        return np.array([[row[c.key] for c in self.columns] for row in self.rows], np.float64)

    @cached_property
    def score_table(self) -> ScoreTable:
        """`table`, with the statistics that the corpus-level scores are made of."""
        counted = (column for column in self.columns if column.of_statistics)
        statistics = {c.key: np.array(self.values(c.statistics_key), np.int64) for c in counted}
        return ScoreTable(self.columns, self.table, statistics, leaks.of(self.scores))

    def values(self, key: str, default: Any = None) -> list[Any]:
        """Return the value of `key` in every line of predictions.jsonl."""
        return [row.get(key, default) for row in self.rows]

    @cached_property
    def references(self) -> list[tuple[str, ...]]:
        return [(faq,) if isinstance(faq, str) else tuple(faq) for faq in self.values("faq", ())]

    @cached_property
    def ids(self) -> list[str]:
        """Each line's value of --id-field, or nothing if that was not given."""
        ids = self.values("id")
        return ids if all(ids) else []

    @cached_property
    def source_words(self) -> NDArray[np.int64]:
        return np.array([count_words(source) for source in self.sources], np.int64)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each field of --group-by, and its value in every row."""
        found = self.values("groups", {})
        names = dict.fromkeys(name for groups in found for name in groups)
        return {name: [groups.get(name, "") for groups in found] for name in names}

    @cached_property
    def marks(self) -> list[list[unsupported.Mark]]:
        """Each prediction's unsupported spans. They are found now if none were saved."""
        return [
            [unsupported.Mark(**mark) for mark in row[unsupported.KEY]]
            if unsupported.KEY in row
            else unsupported.unsupported(self.sources[at], row["prediction"])
            for at, row in enumerate(self.rows)
        ]

    @cached_property
    def signs(self) -> list[list[str]]:
        """The `SIGNS` that each prediction shows."""
        failed = examine(self.sources, self.values("prediction"), self.values("cut_off", False))
        shown = (
            {*checks, *(mark.kind for mark in marks), "left_out" if row.get("left_out") else ""}
            for checks, marks, row in zip(failed, self.marks, self.rows, strict=True)
        )
        return [[name for name in SIGNS if name in found] for found in shown]


def _rows(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    pairs, scores = evaluation.pairs, evaluation.scores
    results = zip(evaluation.predictions, scores.lines(), evaluation.marks, strict=True)
    for record, groups, (prediction, values, marks) in zip(
        records(pairs), pairs.groups(), results, strict=True
    ):
        if not evaluation.has_references:
            del record["faq"]
        record |= {"prediction": prediction.text, **values}
        record |= unsupported.as_json(marks, prediction.left_out, prediction.doubtful)
        record |= {"cut_off": True} if prediction.hit_limit else {}
        if prediction.source_cut_at is not None:
            record["source_cut_at"] = prediction.source_cut_at
        yield record | ({"groups": groups} if groups else {})
