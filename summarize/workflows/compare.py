"""`compare`: find the systems, check that they can be compared, test their differences, report."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from summarize.config.schema import Decoding, Reading, Scoring, Trait, as_flags, settings_with
from summarize.data import fields
from summarize.data.predictions import Texts, file_with_sources, read_predictions, read_sources
from summarize.evaluation import comparison
from summarize.evaluation.alignment import are_ascending, order_by_id, read_references
from summarize.evaluation.comparison import Comparison, Entry, Inputs, Order
from summarize.evaluation.scoring import Scorer, without_references
from summarize.reporting.comparison import FILES, write_comparison
from summarize.runs import lineage
from summarize.runs.destinations import check_free
from summarize.runs.evaluation import EvaluationFolder, brief
from summarize.runs.folders import new_folder
from summarize.runs.run import Run, is_our_model
from summarize.runs.seeds import Seeds
from summarize.runtime.errors import UserError
from summarize.runtime.files import sparing_inputs
from summarize.runtime.logging import log
from summarize.runtime.processes import Processes
from summarize.workflows.score import known_leaks, processes_for

_HASH_SHOWN = 12
# The systems as the user typed them: paths of runs, evaluations and files of predictions.
Names = Sequence[str]


@dataclass(frozen=True)
class ComparisonRequest:
    """What `compare` was asked. `references` and `sources` are for systems that lack them."""

    systems: Sequence[str]
    split: str = "test"
    references: Sequence[str] = ()
    sources: str | None = None
    prediction_field: str | None = None
    reading: Reading = field(default_factory=Reading)
    scoring: Scoring = field(default_factory=Scoring)
    device: str = "auto"


def run_comparison(
    request: ComparisonRequest, out: Path | None, *, examples: bool, overwrite: bool
) -> tuple[dict[str, Any], Path]:
    """Set each system against the first. Return the content of comparison.json, and the page."""
    names = _system_names(request.systems)
    saved = _read_saved(names, request.split)
    scoring, stale = comparison.common_scoring(names, saved, request.scoring, request.references)
    processes = processes_for(scoring, request.device)
    scorer = Scorer(scoring, device=request.device, processes=processes)
    if out is not None:
        processes.on_main(check_free, out, FILES, overwrite)
    with processes.failing_together():
        inputs = _matched_inputs(request, names, saved, scorer, out)
        if not (saved or inputs.references):
            scorer = Scorer(without_references(scoring), device=request.device, processes=processes)
        if inputs.files or stale:
            scorer.check_given(inputs.references is not None, inputs.sources is not None)
            scorer.check(inputs.references, inputs.sources)
    entries = _score_alike(inputs, stale, scorer, processes)
    result = Comparison([entries[name] for name in names])
    folder = out or processes.on_main(new_folder, "comparison")
    page = processes.on_main(write_comparison, result, folder, with_examples=examples)
    for warning in result.figures["warnings"]:
        log.warning(warning)
    return result.figures, page


def _system_names(given: Sequence[str]) -> list[str]:
    """Return the names, with each folder of seeds replaced by its runs."""
    names = []
    for name in given:
        runs = Seeds(Path(name).expanduser()).runs()
        names += [str(Path(name, run.path.name)) for run in runs] or [name]
    if len(names) < 2:
        raise UserError("There is only one system. Name at least two, or a folder of seeds.")
    return names


def _read_saved(names: Names, split: str) -> list[Entry]:
    """Return an entry for each run and evaluation among the names."""
    folders: dict[str, EvaluationFolder | None] = {}
    faults: list[str] = []
    for name in names:
        with comparison.collecting(faults):
            folders[name] = _folder(name, split)
    comparison.refuse(faults)
    return [_entry(name, folder, names) for name, folder in folders.items() if folder]


def _matched_inputs(
    request: ComparisonRequest, names: Names, saved: list[Entry], scorer: Scorer, out: Path | None
) -> Inputs:
    """Read the files and put all rows in one order, or refuse with every fault at once."""
    faults = comparison.option_faults(saved, scorer.settings, request.scoring)
    outputs = [out / name for name in FILES] if out else []
    with comparison.collecting(faults), sparing_inputs(outputs):
        inputs = _read_inputs(request, names, saved, scorer).aligned(_order_in_run)
        faults += inputs.faults()
    comparison.refuse(faults, saved)
    return inputs


def _read_inputs(
    request: ComparisonRequest, names: Names, entries: list[Entry], scorer: Scorer
) -> Inputs:
    """Read the files of predictions, references and sources."""
    reading, saved = request.reading, {entry.name: entry for entry in entries}
    files = {
        name: read_predictions(name, request.prediction_field, reading, request.references)
        for name in dict.fromkeys(names)
        if name not in saved
    }
    file_references = {
        name: read_references([name], reading)
        for name, file in files.items()
        if not request.references and fields.target(reading).candidates([*file.others])
    }
    if len(splits := {str(entry.split) for entry in entries} - {"evaluated"}) > 1:
        log.warning(f"These are scores of different splits: {' and '.join(sorted(splits))}.")
    references = [read_references(request.references, reading)] if request.references else []
    source_file = request.sources
    if source_file is None and scorer.needs_sources and not saved:
        source_file = file_with_sources([*references, *files.values()], reading)
    sources = [_as_pairs(read_sources(source_file, reading))] if source_file else []
    inputs = Inputs(saved, files, file_references, references, sources)
    if not inputs.pairs:
        raise UserError(
            f"{names[0]} and the others hold no references. Pass --references FILE, or to score "
            "without them, --sources FILE."
        )
    return inputs


def _score_alike(
    inputs: Inputs, stale: Sequence[str], scorer: Scorer, processes: Processes
) -> dict[str, Entry]:
    """Score the files and the `stale` entries, and the other entries too if signatures differ."""
    entries = inputs.saved | {name: inputs.score_saved(name, scorer) for name in stale}
    entries |= {name: inputs.score_file(name, scorer, known_leaks(name)) for name in inputs.files}
    if len({entry.scoring_signature for entry in entries.values()}) == 1:
        return entries
    signatures = comparison.listed_signatures(inputs.saved.values())
    log.warning(
        f"The scores have different signatures:\n{signatures}So all predictions are scored afresh "
        f"and alike, by {', '.join(scorer.settings.metrics)}."
    )
    with processes.failing_together():
        scorer.check(inputs.references, inputs.sources)
    rest = (name for name in inputs.saved if name not in stale)
    return entries | {name: inputs.score_saved(name, scorer) for name in rest}


def _as_pairs(sources: Texts) -> Texts:
    """Return a file's sources in the form of an evaluation that has no references."""
    others = {**sources.others, "chq": sources.firsts}
    return replace(sources, rows=[()] * len(sources.rows), others=others, fields=())


def _order_in_run(file: Texts, base: Texts, run: Entry, has_references: bool) -> Order:
    """Return the order that joins a file with ids to a run that saved none, by the run's data.

    If the data has no ids either, the file is refused unless something shows its order to be right.
    """
    file = file.with_likely_ids()
    if base.id_field or not (file.id_field and file.ids):
        return None
    owner = Run.of_evaluation(EvaluationFolder(Path(run.name).expanduser())) or Run.at(run.name)
    if ids := owner and lineage.ids_of(owner, str(run.split), file.id_field):
        ours = replace(run.references, others={"id": ids}, id_field="id")
        if set(ids) & set(file.ids):
            return order_by_id(file, ours)
    if has_references or file.usual("sources") or file.ids == base.with_likely_ids().ids:
        return None  # `check_together` compares those.
    fault = f"{file.name} has ids in {file.id_field!r}, and {run.name} has none to join them on"
    if not are_ascending(file.ids):
        raise UserError(
            f"{fault}. Pass --references FILE with --id-field, or evaluate the model with "
            "--id-field. If the rows are in the run's order already, remove that field."
        )
    log.warning(f"{fault}, so its rows are taken to be in the same order.")
    return None


def _folder(name: str, split: str) -> EvaluationFolder | None:
    """Return the scores of a run or an evaluation, or None for a file of predictions."""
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
    if is_our_model(path):
        raise UserError(
            f"{name} is a model, and has no scores. Evaluate it on the others' pairs, and name "
            f"that folder: summarize evaluate {as_flags({'model': name})} --data "
            f"RUN/{split}/predictions.jsonl --out FOLDER"
        )
    raise UserError(f"{name} is not a run, an evaluation or a file. Check the path.")


def _entry(name: str, saved: EvaluationFolder, names: Names) -> Entry:
    run = Run.at(name) or Run.of_evaluation(saved)
    others = {"chq": saved.sources, **({"id": saved.ids} if saved.ids else {})}
    return Entry(
        name,
        saved.values("prediction"),
        Texts(name, saved.references, others, id_field="id" if saved.ids else None, noun="pairs"),
        saved.score_table,
        saved.scores["signature"],
        saved.details["split"],
        _decoding(saved, run.read_config().learning.model if run else _model(saved, names)),
        _training(run) if run else {},
        saved.scoring,
        saved.findings,
    ).with_support(saved.rows, saved.scores)


def _training(run: Run) -> dict[str, Any]:
    """Return the settings that shaped a run's model, with the pairs' hashes for their paths."""
    record = run.read_record()
    others = {*settings_with(Trait.INCIDENTAL), *Decoding.model_fields, "model", "rerank"}
    found = run.read_config().flat(exclude_none=True, exclude=others)
    for split in ("train", "val"):
        data = record["data"][split]
        found[f"{split} pairs"] = f"{data['pairs']:,} ({data['sha256'][:_HASH_SHOWN]})"
    more = {"revision": record["model"]["revision"], "objective": record.get("objective")}
    return found | {name: value for name, value in more.items() if value}


def _decoding(saved: EvaluationFolder, model: str) -> dict[str, Any]:
    """Return the model, sources and settings that gave the saved predictions, if known.

    The settings are the evaluation's, since a run's split may have been evaluated again.
    """
    if not saved.was_decoded:
        return {}
    sources = hashlib.sha256(ascii(sorted(saved.sources)).encode()).hexdigest()
    usual = {"sources": sources[:_HASH_SHOWN], "engine": "torch", "rerank": False}
    return {"model": model} | usual | brief(saved.details["decoding"])


def _model(saved: EvaluationFolder, names: Names) -> str:
    """Return an evaluation's model. If that is the only run compared, name it as the run does."""
    runs = {name: run for name in names if (run := Run.at(name))}
    for name, run in runs.items():
        if Path(name).expanduser().resolve() == Path(saved.model).resolve():
            return run.read_config().learning.model if len(runs) == 1 else f"as trained in {name}"
    return saved.model
