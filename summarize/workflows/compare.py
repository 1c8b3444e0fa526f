"""`compare`: find the systems, check that they can be compared, test their differences, report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from summarize.config import Reading, Trait, settings_with
from summarize.data import fields
from summarize.data.outputs import (
    Texts,
    check_together,
    first_difference,
    read_predictions,
    read_references,
)
from summarize.evaluation.comparison import Comparison, Entry
from summarize.evaluation.result import empty_findings
from summarize.evaluation.scoring import score_pairs
from summarize.reporting.comparison import FILES, write_comparison
from summarize.runs.evaluation import EvaluationFolder
from summarize.runs.folders import check_free, new_folder
from summarize.runs.run import Run
from summarize.runs.seeds import Seeds
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.spreadsheets import unguarded

_HASH_SHOWN = 12


def run_comparison(
    systems: Sequence[str],
    split: str,
    reference_files: Sequence[str],
    prediction_field: str | None,
    reading: Reading,
    out: Path | None,
    *,
    examples: bool,
    overwrite: bool,
) -> tuple[dict[str, Any], Path]:
    """Set each system against the first. Return the content of comparison.json, and the page."""
    if out is not None:
        if EvaluationFolder(out).exists():
            raise UserError(f"{out} is an evaluation. Give --out a folder of its own.")
        check_free(out, FILES, overwrite)
    comparison = Comparison(_entries(systems, split, reference_files, prediction_field, reading))
    page = write_comparison(comparison, out or new_folder("comparison"), with_examples=examples)
    for warning in comparison.figures["warnings"]:
        log.warning(warning)
    return comparison.figures, page


def _entries(
    given: Sequence[str],
    split: str,
    reference_files: Sequence[str],
    prediction_field: str | None,
    reading: Reading,
) -> list[Entry]:
    """Read the systems, and check that they were scored alike on the same pairs.

    A file of predictions takes the references that are given, else its own, else another system's.
    """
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


def _folders(name: str) -> list[str]:
    """The name itself or, for a folder of seeds, the names of its runs."""
    runs = Seeds(Path(name).expanduser()).runs()
    return [str(Path(name, run.path.name)) for run in runs] or [name]


def _saved(name: str, split: str, names: Sequence[str]) -> Entry | None:
    """The entry for a run or an evaluation, or None for a file of predictions."""
    path = Path(name).expanduser()
    if run := Run.at(path):
        run.last_evaluation()  # It refuses a run that has no scores yet.
        if not (saved := run.evaluation(split)).exists():
            raise UserError(f"The run {name} has no {split} scores. Pass another --split.")
    elif (saved := EvaluationFolder(path)).exists():
        run = Run.owning(saved)
    elif path.exists() and not path.is_dir():
        return None
    else:
        raise UserError(f"{name} is not a run, an evaluation or a file. Check the path.")
    return Entry(
        name,
        saved.values("prediction"),
        Texts(name, saved.references, {"chq": saved.values("chq")}),
        saved.columns,
        saved.table,
        saved.scores["signature"],
        saved.details["split"],
        _run_settings(run) if run else _evaluation_settings(saved, names),
        saved.findings,
    )


def _of_file(predictions: Texts, references: Texts) -> Entry:
    check_together(predictions, references)
    scores = score_pairs(predictions.firsts, references.rows)
    own = Texts(predictions.name, references.rows, {**predictions.others, **references.others})
    scored = scores.columns, scores.table, scores.signature
    return Entry(
        predictions.name, predictions.firsts, own, *scored, findings=empty_findings(scores)
    )


def _run_settings(run: Run) -> dict[str, Any]:
    """The settings that shaped a run's model. The pairs' hashes stand in for their paths."""
    record = run.read_record()
    found = run.read_config().model_dump(exclude_none=True, exclude=settings_with(Trait.INCIDENTAL))
    for split in ("train", "val"):
        data = record["data"][split]
        found[f"{split} pairs"] = f"{data['pairs']:,} ({data['sha256'][:_HASH_SHOWN]})"
    more = {"revision": record["model"]["revision"], "objective": record.get("objective")}
    return found | {name: value for name, value in more.items() if value}


def _evaluation_settings(saved: EvaluationFolder, names: Sequence[str]) -> dict[str, Any]:
    """An evaluation's model and decoding settings.

    A run's `model` is the one that it began with, so the result of a compared run reads otherwise.
    """
    path = Path(saved.model).resolve()
    own = (f"as trained in {name}" for name in names if Path(name).expanduser().resolve() == path)
    return {"model": next(own, saved.model), "rerank": False} | saved.details["decoding"]
