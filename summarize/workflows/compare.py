"""Finding the systems to compare, and checking that they can be compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize import runs
from summarize.config import Reading, Trait, settings_with
from summarize.data import fields
from summarize.data.outputs import (
    Texts,
    check_together,
    first_difference,
    read_predictions,
    read_references,
)
from summarize.data.tokens.codec import without_characters
from summarize.evaluation.result import empty_warning
from summarize.evaluation.rouge import score_pairs
from summarize.reporting.saved import SavedEvaluation, SavedRun, is_evaluation, run_of
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.spreadsheets import unguarded

_HASH_SHOWN = 12


@dataclass(frozen=True)
class Entry:
    """One set of predictions. `f1` is by pair and metric. Only a run has a `seed`."""

    name: str
    predictions: Sequence[str]
    references: Texts
    f1: NDArray[np.float64]
    signature: str
    split: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()

    @property
    def seed(self) -> int | None:
        return self.settings.get("seed")


def _folders(name: str) -> Iterator[str]:
    """A folder of seeds stands for its runs."""
    path = Path(name).expanduser()
    if not runs.holds_seeds(path):
        yield name
        return
    found = [run.name for run in path.glob("seed-*") if runs.is_run(run)]
    yield from (str(Path(name, run)) for run in sorted(found, key=lambda run: (len(run), run)))


def _settings(run: SavedRun) -> dict[str, Any]:
    record = run.record
    found = run.config.model_dump(exclude_none=True, exclude=settings_with(Trait.INCIDENTAL))
    for split in ("train", "val"):
        data = record["data"][split]
        found[f"{split} pairs"] = f"{data['pairs']:,} ({data['sha256'][:_HASH_SHOWN]})"
    more = {"revision": record["model"]["revision"], "objective": record.get("objective")}
    return found | {name: value for name, value in more.items() if value}


def _model(saved: SavedEvaluation, names: Sequence[str]) -> str:
    """A run's own setting is the model that it began with, so its result must read otherwise."""
    path = Path(saved.model).resolve()
    own = (name for name in names if Path(name).expanduser().resolve() == path)
    return next((f"as trained in {name}" for name in own), saved.model)


def _saved(name: str, split: str, names: Sequence[str]) -> Entry | None:
    path = Path(name).expanduser()
    run: SavedRun | None
    if runs.is_run(path):
        run = SavedRun(path)
        if split not in run.evaluations:
            raise UserError(f"The run {name} has no {split} scores. Pass another --split.")
        saved = run.evaluations[split]
    elif is_evaluation(path):
        run, saved = run_of(path), SavedEvaluation(path)
    elif path.exists() and not path.is_dir():
        return None
    else:
        raise UserError(f"{name} is not a run, an evaluation or a file. Check the path.")
    details = saved.details
    settings = (
        _settings(run)
        if run
        else {"model": _model(saved, names), "rerank": False} | details["decoding"]
    )
    references = Texts(name, saved.references, {"chq": saved.column("chq")})
    warnings = list(map(without_characters, details["warnings"]))
    scored = saved.f1, saved.scores["signature"], details["split"]
    return Entry(name, saved.column("prediction"), references, *scored, settings, warnings)


def _of_file(predictions: Texts, references: Texts) -> Entry:
    check_together(predictions, references)
    scores = score_pairs(predictions.firsts, references.rows)
    own = Texts(predictions.name, references.rows, {**predictions.others, **references.others})
    scored = scores.table[:, :, 2], scores.signature
    return Entry(predictions.name, predictions.firsts, own, *scored, warnings=empty_warning(scores))


def load(
    given: Sequence[str],
    split: str,
    reference_files: Sequence[str],
    prediction_field: str | None,
    reading: Reading,
) -> list[Entry]:
    """A file takes the references that are given, else its own, else another system's."""
    names = [one for name in given for one in _folders(name)]
    if len(names) < 2:
        raise UserError("There is only one system. Name at least two, or a folder of seeds.")
    saved = {name: _saved(name, split, names) for name in names}
    files = {n: read_predictions(n, prediction_field, reading) for n, e in saved.items() if not e}
    own = {
        name: read_references([name], reading)
        for name, file in files.items()
        if not reference_files and fields.target(reading.target_field).candidates([*file.others])
    }
    if len(splits := {entry.split for entry in saved.values() if entry} - {"evaluated"}) > 1:
        log.warning(
            f"These are scores of different splits: {' and '.join(sorted(map(str, splits)))}."
        )
    known = [read_references(reference_files, reading)] if reference_files else []
    known += [entry.references for entry in saved.values() if entry] + list(own.values())
    if not known:
        raise UserError(f"{names[0]} and the others hold no references. Pass --references FILE.")
    for other in known[1:]:
        _check_references(known[0], other)
    entries = [saved[name] or _of_file(files[name], known[0]) for name in names]
    for entry in entries[1:]:
        if entry.signature != (first := entries[0]).signature:
            raise UserError(
                f"The scores have different signatures:\n  {first.name}: {first.signature}\n  "
                f"{entry.name}: {entry.signature}\nTo score them all afresh and alike, name their "
                "predictions.jsonl files."
            )
    return entries


def _check_references(ours: Texts, theirs: Texts) -> None:
    here, there = ([tuple(map(unguarded, row)) for row in one.rows] for one in (ours, theirs))
    if len(here) != len(there):
        fault = f"{ours.name} has {len(here):,}, and {theirs.name} has {len(there):,}"
    elif at := first_difference(here, there):
        how = "are in another order" if sorted(here) == sorted(there) else "differ"
        fault = f"those of {ours.name} and {theirs.name} {how}, first in record {at:,}"
    else:
        check_together(theirs, ours)
        return
    raise UserError(
        f"The references are not the same: {fault}. Scores on different pairs cannot be compared. "
        "Evaluate all systems on one file. Or, if they summarized the same sources, name only "
        "their files of predictions, with --references FILE."
    )
