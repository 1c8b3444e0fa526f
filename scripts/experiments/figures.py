"""What the experiments measured, kept with the code so that none is run twice. It holds no text."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from scripts.experiments.catalogue import Table
from summarize.config import as_flags
from summarize.evaluation.intervals import bootstrap_intervals
from summarize.runtime.files import json_lines, write_text
from summarize.runtime.formatting import aligned

_METRICS = ("rouge1", "rouge2", "rougeL")
Figures = dict[str, dict[str, Any]]


def read(path: Path) -> Figures:
    lines = path.read_bytes().splitlines() if path.exists() else []
    return {row["name"]: row for row in map(json.loads, lines)}


def write(path: Path, figures: Figures) -> None:
    write_text(path, json_lines(figures.values()))


def _pairs_rouge_l(folder: Path) -> list[float]:
    lines = (folder / "predictions.jsonl").read_bytes().splitlines()
    return [json.loads(line)["rougeL"] for line in lines]


def of_evaluations(folders: Sequence[Path]) -> dict[str, Any]:
    """The mean over evaluations of the same pairs, one for each seed."""
    scores = [json.loads((folder / "scores.json").read_bytes()) for folder in folders]
    details = json.loads((folders[0] / "evaluation.json").read_bytes())
    by_pair = np.mean([_pairs_rouge_l(folder) for folder in folders], axis=0)
    return {
        **{metric: fmean(score[metric]["f1"] for score in scores) for metric in _METRICS},
        "rougeL_by_seed": [score["rougeL"]["f1"] for score in scores],
        "data_sha256": details["data_sha256"],
        "rougeL_by_pair": by_pair.round(2).tolist(),
    }


def difference(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str:
    """In ROUGE-L, with the bootstrap interval of the pairs' differences."""
    if ours["data_sha256"] != theirs["data_sha256"]:
        return "other pairs"
    gains = np.subtract(ours["rougeL_by_pair"], theirs["rougeL_by_pair"])
    ((low, high),) = bootstrap_intervals(gains[:, None])
    return f"{ours['rougeL'] - theirs['rougeL']:+.2f} ({low:+.1f} to {high:+.1f})"


def table(layout: Table, figures: Figures) -> str:
    """The rows that have been measured, or nothing if the first has not."""
    measured = [row for row in layout.rows if layout.split in figures.get(row.name, {})]
    if (first := layout.rows[0]) not in measured:
        return ""
    rows = [["flags", "ROUGE-1", "ROUGE-2", "ROUGE-L", f"against {first.name}", "time"]]
    for experiment in measured:
        found = figures[experiment.name][layout.split]
        scores = [f"{found[metric]:.2f}" for metric in _METRICS]
        if len(by_seed := found.get("rougeL_by_seed", [])) > 1:
            scores[-1] += f" ± {stdev(by_seed):.2f}"
        gain = "" if experiment is first else difference(found, figures[first.name][layout.split])
        minutes, seconds = divmod(figures[experiment.name]["seconds"], 60)
        rows.append(
            [f"`{as_flags(experiment.settings)}`", *scores, gain, f"{minutes} min {seconds} s"]
        )
    return aligned(rows if measured[1:] else [[*row[:-2], row[-1]] for row in rows])
