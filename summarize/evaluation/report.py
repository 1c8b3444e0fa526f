"""An evaluation's files."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from summarize.data.pairs import digest
from summarize.evaluation.result import Evaluation
from summarize.evaluation.rouge import METRICS
from summarize.files import json_lines, make_folder, read_versioned, write_json, write_text
from summarize.messages import printable

FORMAT_VERSION = 1
FILES = ("predictions.jsonl", "scores.json", "evaluation.json", "report.md")


def table(systems: Mapping[str, Mapping[str, Any]]) -> str:
    """F1 with its interval: Markdown, aligned so that it also reads well in a terminal."""
    rows = [["F1 (95% interval)", *(f"ROUGE-{metric[5:]}" for metric in METRICS)]]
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
    return {"Model": json.loads((folder / "scores.json").read_bytes()), **others}


def describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in settings.items())


def _code(text: str) -> str:
    """A Markdown code span, inside which users' text is never markup."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(' '.join(text.splitlines()))} {fence}"


def markdown(evaluation: Evaluation) -> str:
    facts = [
        f"Model: {_code(evaluation.model)}",
        f"Decoding: {_code(describe(evaluation.decoding))}",
        f"Signature: {_code(evaluation.scores.signature)}",
    ]
    if evaluation.constant is not None:
        facts.append(
            f"The constant summary is {_code(evaluation.constant)}: of a sample of training "
            "summaries, the one that scores best on validation, given for every source."
        )
    blocks = [
        f"# ROUGE on {len(evaluation.pairs):,} {evaluation.split} pairs",
        table(evaluation.systems),
        "The rows after the first use no model. Read the model's score against them: wording "
        "that most references share earns ROUGE without summarizing anything.",
        "\n".join(f"- {fact}" for fact in facts),
    ]
    if evaluation.notes:
        blocks += ["## Warnings", "\n".join(f"- {_code(note)}" for note in evaluation.notes)]
    return "\n\n".join(blocks) + "\n"


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    make_folder(folder)
    rows = (
        {**pair._asdict(), "prediction": prediction.text, **dict(zip(METRICS, f1, strict=True))}
        for pair, prediction, f1 in zip(
            evaluation.pairs,
            evaluation.predictions,
            evaluation.scores.table[:, :, 2].tolist(),
            strict=True,
        )
    )
    details = {
        "format_version": FORMAT_VERSION,
        "model": evaluation.model,
        "split": evaluation.split,
        "data_sha256": digest(evaluation.pairs),
        "decoding": dict(evaluation.decoding),
        "hit_limit": sum(prediction.hit_limit for prediction in evaluation.predictions),
        "warnings": evaluation.notes,
        "baselines": {
            b.key: {"name": b.name, "text": b.text, "scores": evaluation.systems[b.name]}
            for b in evaluation.baselines
        },
    }
    write_text(folder / "predictions.jsonl", json_lines(rows))
    write_json(folder / "scores.json", evaluation.systems["Model"])
    write_json(folder / "evaluation.json", details)
    write_text(folder / "report.md", markdown(evaluation))
