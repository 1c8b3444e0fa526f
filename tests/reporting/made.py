"""Saved evaluations of any texts, made without a model."""

import csv
import json
from pathlib import Path

from summarize.config.schema import Reading
from summarize.data.corpus.reader import Reader
from summarize.evaluation.result import Evaluation, Prediction
from summarize.reporting.report import report_evaluation
from summarize.runs.evaluation import EvaluationFolder
from summarize.runtime.files import json_line, write_json, write_lines
from tests.support import read_json, read_jsonl, restored

ADDED = ("source_cut_at", "faithfulness", "support")
AWKWARD = [
    "</script><img src=x onerror=console.error(1)>",
    "<!--<script>",
    "[/bold]",
    "red\x1b[31m\x9b2J",
    "=1+1",
    "50% & $x_1$ #{a}^~ \\input{b} -- *`c`|",
    "{{ 7 * 7 }}",
]


def evaluation(name, rows, warnings=(), engine=None, report=True, faithfulness=None):
    """Each row has `chq`, `faq` and `prediction`, and may have `ward`, `cut_off` and `left_out`.

    Its keys in `ADDED` go into predictions.jsonl as they are, and `faithfulness` into scores.json.
    """
    (file := Path(f"{name}.jsonl")).write_text("".join(json.dumps(row) + "\n" for row in rows))
    pairs = Reader(Reading(), group_by=["ward"]).pairs([file], scored=True)
    predictions = [
        Prediction(row["prediction"], "cut_off" in row, left_out=tuple(row.get("left_out", ())))
        for row in rows
    ]
    constant = pairs[0].faq
    made = Evaluation(
        "m",
        "test",
        pairs,
        predictions,
        {"beams": 4},
        constant,
        [*map(restored, warnings)],
        engine,
    )
    EvaluationFolder(folder := Path(name)).write(made)
    lines = read_jsonl(folder / "predictions.jsonl")
    for line, row in zip(lines, rows, strict=True):
        line |= {key: row[key] for key in ADDED if key in row}
    write_lines(folder / "predictions.jsonl", map(json_line, lines))
    if faithfulness:
        scores, details = (read_json(folder / name) for name in ("scores.json", "evaluation.json"))
        for found in (scores, *(baseline["scores"] for baseline in details["baselines"].values())):
            found["faithfulness"] = faithfulness
        write_json(folder / "scores.json", scores)
        write_json(folder / "evaluation.json", details)
    if report:
        report_evaluation(EvaluationFolder(folder), examples=True)
    return folder


def awkward(name="e"):
    rows = [{"chq": text, "faq": text, "prediction": text, "ward": text} for text in AWKWARD]
    return evaluation(name, rows, warnings=AWKWARD)


def sheet(path, delimiter=","):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))
