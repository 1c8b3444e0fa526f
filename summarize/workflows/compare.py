"""`compare`: find the systems, check that they can be compared, test their differences, report."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from summarize.config import Reading, Scoring, Trait, as_flags, flag, settings_with
from summarize.data import fields, sentences
from summarize.data.inputs import sparing_inputs
from summarize.data.predictions import (
    Texts,
    ascend,
    check_together,
    first_difference,
    order_by_id,
    read_predictions,
    read_references,
)
from summarize.evaluation.comparison import Comparison, Entry
from summarize.evaluation.metrics import metric_of
from summarize.evaluation.result import empty_findings
from summarize.evaluation.scoring import Scorer
from summarize.reporting.comparison import FILES, write_comparison
from summarize.runs import data as run_data
from summarize.runs.evaluation import EvaluationFolder
from summarize.runs.folders import check_free, new_folder
from summarize.runs.run import Run
from summarize.runs.seeds import Seeds
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.spreadsheets import unguarded

_HASH_SHOWN = 12
# The parts of a signature that tell how the predictions were made, and not how they were scored.
_OF_PREDICTIONS = re.compile(r"\|(?:engine|marks):[^|]*")


def run_comparison(
    systems: Sequence[str],
    split: str,
    reference_files: Sequence[str],
    prediction_field: str | None,
    reading: Reading,
    scoring: Scoring,
    device: str,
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
    with sparing_inputs([out / name for name in FILES] if out else []):
        entries = _entries(
            systems, split, reference_files, prediction_field, reading, scoring, device
        )
    comparison = Comparison(entries)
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
    asked: Scoring,
    device: str,
) -> list[Entry]:
    """Read the systems, and check that they were scored alike on the same pairs.

    A file of predictions takes the references that are given, else its own, else another system's.
    """
    names = [one for name in given for one in _folders(name)]
    if len(names) < 2:
        raise UserError("There is only one system. Name at least two, or a folder of seeds.")
    folders = {name: found for name in names if (found := _folder(name, split))}
    saved = {
        name: _saved(name, folders[name], names) if name in folders else None for name in names
    }
    scoring, stale = _scoring(folders, asked, has_files=len(folders) < len(saved))
    files = {
        name: read_predictions(name, prediction_field, reading, reference_files)
        for name, entry in saved.items()
        if not entry
    }
    own = {
        name: read_references([name], reading)
        for name, file in files.items()
        if not reference_files and fields.target(reading).candidates([*file.others])
    }
    if len(splits := {entry.split for entry in saved.values() if entry} - {"evaluated"}) > 1:
        log.warning(
            f"These are scores of different splits: {' and '.join(sorted(map(str, splits)))}."
        )
    given_references = [read_references(reference_files, reading)] if reference_files else []
    known = [*given_references, *(e.references for e in saved.values() if e), *own.values()]
    if not known:
        raise UserError(f"{names[0]} and the others hold no references. Pass --references FILE.")

    # Put every system's rows in the order of the first references.
    base, run = known[0], next((entry for entry in saved.values() if entry), None)
    for name, entry in saved.items():
        if entry and (order := _order(entry.references, base)):
            saved[name] = entry.take(order)
    for name, file in files.items():
        order = _order(file, base)
        if run and not order:
            order = _order_in_run(file, base, run, name in own)
        if order:
            files[name] = replace(file.take(order), is_joined=True)
            own |= {name: own[name].take(order)} if name in own else {}

    known = [*given_references, *(e.references for e in saved.values() if e), *own.values()]
    for other in known[1:]:
        _check_references(known[0], other)
    sources = next(filter(None, (one.usual("sources") for one in (*known, *files.values()))), None)
    for file in files.values():
        check_together(file, known[0])
    scored = {name: entry for name, entry in saved.items() if entry}
    if files or stale:
        scorer = Scorer(scoring, device=device)
        scorer.check_given(True, sources is not None)
        scorer.check()
        scored |= {name: _rescored(scored[name], sources, scorer) for name in stale}
        scored |= {name: _of_file(file, known[0], sources, scorer) for name, file in files.items()}
    entries = [scored[name] for name in names]
    for entry in entries[1:]:
        first = entries[0]
        # One system may write sentence marks where another does not.
        if len({one.signature.replace(sentences.SIGNATURE, "") for one in (first, entry)}) > 1:
            raise UserError(
                f"The scores have different signatures:\n  {first.name}: {first.signature}\n  "
                f"{entry.name}: {entry.signature}\nTo score them all afresh and alike, name their "
                "predictions.jsonl files."
            )
    return entries


def _scoring(
    folders: Mapping[str, EvaluationFolder], asked: Scoring, has_files: bool
) -> tuple[Scoring, list[str]]:
    """How to score all the systems, and which saved ones must be scored again for that.

    What was not asked for is as the saved ones have it, with the metrics that they all have.
    """
    if not folders:
        return asked, []
    first, *_ = folders.values()
    has = {
        name: list(dict.fromkeys(metric_of(column.key) or column.key for column in one.columns))
        for name, one in folders.items()
    }
    every = dict.fromkeys(metric for metrics in has.values() for metric in metrics)
    shared = [metric for metric in every if all(metric in metrics for metrics in has.values())]
    named = tuple(metric for metric in shared if metric in first.scoring.metrics)
    scoring = first.scoring.model_copy(update={"metrics": named or ("rouge",)}).overridden(asked)

    options = scoring.scoring_options
    for option in (name for name in options if name not in asked.model_fields_set):
        values = {getattr(one.scoring, option): name for name, one in folders.items()}
        if len(values) > 1:
            lines = (f"  {name}: {folders[name].scores['signature']}\n" for name in values.values())
            choices = (as_flags({option: value}) for value in values if value is not None)
            raise UserError(
                f"The scores have different signatures, since {flag(option)} differs:\n"
                f"{''.join(lines)}To score them all alike, pass {' or '.join(choices)}."
            )

    changed = [
        name
        for name, one in folders.items()
        if any(getattr(one.scoring, option) != value for option, value in options.items())
    ]
    is_named = "metrics" in asked.model_fields_set
    if not (changed or has_files or is_named) and len(shared) == len(every):
        return scoring, []  # Nothing is scored, so metrics from Python can stay too.
    if not is_named and (lost := [metric for metric in every if metric not in scoring.metrics]):
        log.warning(
            f"Not every system has these scores, so they are left out: {', '.join(lost)}. "
            "--metrics scores all systems by those that it names."
        )
    return scoring, [n for n in folders if n in changed or set(has[n]) != set(scoring.metrics)]


def _order(ours: Texts, base: Texts) -> list[int] | None:
    """The order that joins our rows to the references by id, if both have ids."""
    if base.id_field:
        ours = ours.with_likely_ids()
        return order_by_id(ours, base) if ours.ids != base.ids else None
    # With no --id-field, fields that only look like ids count if they have the same values.
    ours, base = ours.with_likely_ids(), base.with_likely_ids()
    return order_by_id(ours, base) if ours.ids and set(ours.ids) == set(base.ids or ()) else None


def _order_in_run(file: Texts, base: Texts, run: Entry, has_references: bool) -> list[int] | None:
    """The order that joins a file with ids to a run that saved none, by the run's own data.

    If that has none either, the file is refused unless something shows its order to be right.
    """
    file = file.with_likely_ids()
    if base.id_field or not (file.id_field and file.ids):
        return None
    owner = Run.owning(EvaluationFolder(Path(run.name).expanduser())) or Run.at(run.name)
    if ids := owner and run_data.ids_of(owner, str(run.split), file.id_field):
        ours = replace(run.references, others={"id": ids}, id_field="id")
        if set(ids) & set(file.ids):
            return order_by_id(file, ours)
    if has_references or file.usual("sources") or file.ids == base.with_likely_ids().ids:
        return None  # `check_together` compares those.
    fault = f"{file.name} has ids in {file.id_field!r}, and {run.name} has none to join them on"
    if not ascend(file.ids):
        raise UserError(
            f"{fault}. Pass --references FILE with --id-field, or evaluate the model with "
            "--id-field. If the rows are in the run's order already, remove that field."
        )
    log.warning(f"{fault}, so its rows are taken to be in the same order.")
    return None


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


def _folder(name: str, split: str) -> EvaluationFolder | None:
    """The scores of a run or an evaluation, or None for a file of predictions."""
    path = Path(name).expanduser()
    if run := Run.at(path):
        run.last_evaluation()  # It refuses a run that has no scores yet.
        if not (saved := run.evaluation(split)).exists():
            raise UserError(f"The run {name} has no {split} scores. Pass another --split.")
        return saved
    if (saved := EvaluationFolder(path)).exists():
        return saved
    if path.exists() and not path.is_dir():
        return None
    raise UserError(f"{name} is not a run, an evaluation or a file. Check the path.")


def _saved(name: str, saved: EvaluationFolder, names: Sequence[str]) -> Entry:
    run = Run.at(name) or Run.owning(saved)
    others = {"chq": saved.values("chq")} | ({"id": saved.ids} if saved.ids else {})
    return Entry(
        name,
        saved.values("prediction"),
        Texts(name, saved.references, others, id_field="id" if saved.ids else None),
        saved.score_table,
        saved.scores["signature"],
        saved.details["split"],
        _run_settings(run) if run else _evaluation_settings(saved, names),
        saved.findings,
    ).with_support(saved.rows, saved.scores)


def _rescored(entry: Entry, sources: Sequence[str] | None, scorer: Scorer) -> Entry:
    scores = scorer(entry.predictions, entry.references.rows, sources)
    kept = "".join(_OF_PREDICTIONS.findall(entry.signature))
    entry = replace(entry, scores=scores.table, signature=scores.signature + kept)
    return entry.with_support(scores.lines(), scores.summary())


def _of_file(
    predictions: Texts, references: Texts, sources: Sequence[str] | None, scorer: Scorer
) -> Entry:
    scores = scorer(predictions.firsts, references.rows, sources)
    others = {**predictions.others, **references.others}
    own = replace(references, name=predictions.name, others=others)
    marks = sentences.SIGNATURE if predictions.had_marks or references.had_marks else ""
    scored = scores.table, scores.signature + marks
    return Entry(
        predictions.name, predictions.firsts, own, *scored, findings=empty_findings(scores)
    ).with_support(scores.lines(), scores.summary())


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
