"""An evaluation's figures and predictions as files, and its table for a terminal."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from summarize.data.pairs import digest, records
from summarize.evaluation.cutting import with_cut
from summarize.evaluation.result import Evaluation
from summarize.evaluation.rouge import METRICS, NAMES
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_line, make_folder, read_versioned, write_json, write_lines

FORMAT_VERSION = 1
FILES = ("predictions.jsonl", "scores.json", "evaluation.json")


def table(systems: Mapping[str, Mapping[str, Any]]) -> str:
    """F1 with its interval: Markdown, aligned so that it also reads well in a terminal."""
    rows = [["F1 (95% interval)", *NAMES]]
    for name, summary in systems.items():
        cells = ((summary[metric]["f1"], *summary[metric]["ci95"]) for metric in METRICS)
        rows.append([name, *(f"{f1:.2f} ({low:.1f}-{high:.1f})" for f1, low, high in cells)])
    return aligned(rows)


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def read_systems(folder: Path) -> dict[str, dict[str, Any]]:
    """The rows of a saved evaluation's table."""
    details = read_versioned(folder / "evaluation.json", FORMAT_VERSION)
    others = {baseline["name"]: baseline["scores"] for baseline in details["baselines"].values()}
    try:
        return with_cut("Model", json.loads((folder / "scores.json").read_bytes())) | others
    except (ValueError, AttributeError):
        raise UserError(f"{folder / 'scores.json'} is damaged. Restore it from a copy.") from None


def describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in settings.items())


def _rows(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    pairs, scores = evaluation.pairs, evaluation.scores.table[:, :, 2].tolist()
    for record, groups, prediction, f1 in zip(
        records(pairs), pairs.groups(), evaluation.predictions, scores, strict=True
    ):
        record |= {"prediction": prediction.text, **dict(zip(METRICS, f1, strict=True))}
        record |= {"cut_off": True} if prediction.hit_limit else {}
        yield record | ({"groups": groups} if groups else {})


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    make_folder(folder)
    details = {
        "format_version": FORMAT_VERSION,
        "model": evaluation.model,
        "split": evaluation.split,
        "data_sha256": digest(evaluation.pairs),
        "decoding": dict(evaluation.decoding),
        "hit_limit": evaluation.hit_limit,
        "warnings": evaluation.notes,
        "baselines": {
            b.key: {"name": b.name, "text": b.text, "scores": b.scores.summary()}
            for b in evaluation.baselines()
        },
        "phrasing": evaluation.learnt.phrasing if evaluation.learnt else None,
        "command": evaluation.command,
    }
    write_lines(folder / "predictions.jsonl", map(json_line, _rows(evaluation)))
    write_json(folder / "scores.json", evaluation.summary())
    write_json(folder / "evaluation.json", details)
