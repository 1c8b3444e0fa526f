"""What the experiments measured, kept with the code so that none is run twice. It holds no text."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scripts.experiments.catalogue import PLAIN, Experiment
from summarize.config import flag
from summarize.evaluation.report import aligned
from summarize.evaluation.rouge import bootstrap_intervals
from summarize.files import json_lines, write_text

FILE = Path(__file__).with_name("figures.jsonl")
_METRICS = ("rouge1", "rouge2", "rougeL")
Figures = dict[str, dict[str, Any]]


def read(path: Path) -> Figures:
    lines = path.read_bytes().splitlines() if path.exists() else []
    return {row["name"]: row for row in map(json.loads, lines)}


def write(path: Path, figures: Figures) -> None:
    write_text(path, json_lines(figures.values()))


def of_evaluation(folder: Path) -> dict[str, Any]:
    scores, details = (
        json.loads((folder / f).read_bytes()) for f in ("scores.json", "evaluation.json")
    )
    rows = map(json.loads, (folder / "predictions.jsonl").read_bytes().splitlines())
    return {
        **{metric: scores[metric]["f1"] for metric in _METRICS},
        "data_sha256": details["data_sha256"],
        "rougeL_by_pair": [round(row["rougeL"], 2) for row in rows],
    }


def difference(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str:
    """In ROUGE-L, with the bootstrap interval of the pairs' differences."""
    if ours["data_sha256"] != theirs["data_sha256"]:
        return "other pairs"
    gains = np.subtract(ours["rougeL_by_pair"], theirs["rougeL_by_pair"])
    ((low, high),) = bootstrap_intervals(gains[:, None])
    return f"{ours['rougeL'] - theirs['rougeL']:+.2f} ({low:+.1f} to {high:+.1f})"


def table(experiments: Sequence[Experiment], figures: Figures, split: str) -> str:
    rows = [["flags", "ROUGE-1", "ROUGE-2", "ROUGE-L", "against plain (95% interval)", "time"]]
    for experiment in experiments:
        if split in (found := figures.get(experiment.name, {})):
            flags = " ".join(f"{flag(name)} {value}" for name, value in experiment.settings.items())
            gain = (
                "" if experiment is PLAIN else difference(found[split], figures[PLAIN.name][split])
            )
            minutes, seconds = divmod(round(found["seconds"]), 60)
            scores = (f"{found[split][metric]:.2f}" for metric in _METRICS)
            rows.append([f"`{flags}`", *scores, gain, f"{minutes} min {seconds} s"])
    return aligned(rows)
