"""`compare`: find the systems, check that they can be compared, test their differences, report."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from summarize.config.schema import Decoding, Reading, Scoring, Trait, as_flags, flag, settings_with
from summarize.data import fields
from summarize.data.predictions import Texts, file_with_sources, read_predictions, read_sources
from summarize.data.texts import SIGNATURE
from summarize.evaluation import leaks
from summarize.evaluation.alignment import (
    ascend,
    check_together,
    first_difference,
    order_by_id,
    read_references,
)
from summarize.evaluation.comparison import (
    OF_PREDICTIONS,
    Comparison,
    Entry,
    System,
    differing_settings,
)
from summarize.evaluation.metrics import metric_of
from summarize.evaluation.result import empty_findings
from summarize.evaluation.scoring import Scorer, uses_model, without_references
from summarize.reporting.comparison import FILES, write_comparison
from summarize.runs import lineage
from summarize.runs.destinations import check_free
from summarize.runs.evaluation import EvaluationFolder
from summarize.runs.folders import new_folder
from summarize.runs.run import Run, is_our_model
from summarize.runs.seeds import Seeds
from summarize.runtime.errors import UserError
from summarize.runtime.files import sparing_inputs
from summarize.runtime.logging import literal, log
from summarize.runtime.processes import Processes, join
from summarize.runtime.spreadsheets import unguarded

_HASH_SHOWN = 12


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


class Systems(NamedTuple):
    """The saved systems and the files of predictions, with what they summarize, in one order."""

    saved: dict[str, Entry]
    files: dict[str, Texts]
    references: Texts
    sources: Sequence[str] | None

    @property
    def given(self) -> tuple[Sequence[tuple[str, ...]] | None, Sequence[str] | None]:
        """The references and the sources, as a scorer takes them."""
        return self.references.rows if any(self.references.rows) else None, self.sources


def run_comparison(
    request: ComparisonRequest, out: Path | None, *, examples: bool, overwrite: bool
) -> tuple[dict[str, Any], Path]:
    """Set each system against the first. Return the content of comparison.json, and the page."""
    names = [one for name in request.systems for one in _folders(name)]
    if len(names) < 2:
        raise UserError("There is only one system. Name at least two, or a folder of seeds.")
    folders: dict[str, EvaluationFolder] = {}
    faults: list[str] = []
    for name in names:
        with _noting(faults):
            folders |= {name: found} if (found := _folder(name, request.split)) else {}
    _refuse(faults)
    saved = {name: _saved(name, folder, names) for name, folder in folders.items()}
    scoring, stale = _scoring(folders, request, has_files=bool({*names} - {*folders}))
    processes = join(request.device) if uses_model(scoring) else Processes()
    scorer = Scorer(scoring, device=request.device, processes=processes)
    if out is not None:
        processes.on_main(check_free, out, FILES, overwrite)
    with processes.together():
        faults = _unlike_options(folders, scoring, request.scoring)
        with _noting(faults), sparing_inputs([out / name for name in FILES] if out else []):
            systems = _read(names, dict(saved), request, scorer.needs_sources, faults)
        _refuse(faults, list(saved.values()))
        if not (folders or any(systems.references.rows)):
            scorer = Scorer(without_references(scoring), device=request.device, processes=processes)
        if systems.files or stale:
            scorer.check_given(any(systems.references.rows), systems.sources is not None)
            scorer.check(*systems.given)
    entries = systems.saved | {name: _rescored(name, systems, scorer) for name in stale}
    entries |= {name: _of_file(name, systems, scorer) for name in systems.files}
    if len({entry.scoring_signature for entry in entries.values()}) > 1:
        log.warning(
            f"The scores have different signatures:\n{_signatures(folders)}So all predictions are "
            f"scored afresh and alike, by {', '.join(scorer.settings.metrics)}."
        )
        with processes.together():
            scorer.check(*systems.given)
        entries |= {name: _rescored(name, systems, scorer) for name in saved if name not in stale}
    comparison = Comparison([entries[name] for name in names])
    folder = out or processes.on_main(new_folder, "comparison")
    page = processes.on_main(write_comparison, comparison, folder, with_examples=examples)
    for warning in comparison.figures["warnings"]:
        log.warning(warning)
    return comparison.figures, page


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    """Add a refusal to the `faults`, and go on, so that the user hears of them all at once."""
    try:
        yield
    except UserError as error:
        faults.append(str(error))


def _refuse(faults: Sequence[str], saved: Sequence[Entry] = ()) -> None:
    """Raise the faults as one error, if there are any, with all else that differs."""
    if not faults:
        return
    lines = list(dict.fromkeys(faults))
    if settings := differing_settings([System([entry]) for entry in saved]):
        names = ", ".join(entry.name for entry in saved)
        lines.append(f"These settings of {names} differ too, which bars no comparison:")
        for name, values in settings.items():
            shown = ("unset" if value is None else literal(value) for value in values)
            lines.append(f"  {name}: {', '.join(shown)}")
    raise UserError("\n".join(lines))


def _read(
    names: Sequence[str],
    saved: dict[str, Entry],
    request: ComparisonRequest,
    needs_sources: bool,
    faults: list[str],
) -> Systems:
    """Read the files, and add to `faults` every way in which the systems' pairs differ.

    A file of predictions takes the references that are given, else its own, else another system's.
    """
    reading = request.reading
    files = {
        name: read_predictions(name, request.prediction_field, reading, request.references)
        for name in dict.fromkeys(names)
        if name not in saved
    }
    own = {
        name: read_references([name], reading)
        for name, file in files.items()
        if not request.references and fields.target(reading).candidates([*file.others])
    }
    if len(splits := {entry.split for entry in saved.values()} - {"evaluated"}) > 1:
        log.warning(
            f"These are scores of different splits: {' and '.join(sorted(map(str, splits)))}."
        )
    given = [read_references(request.references, reading)] if request.references else []
    source_file = request.sources
    if source_file is None and needs_sources and not saved:
        source_file = file_with_sources([*given, *files.values()], reading)
    sources = [_without_references(read_sources(source_file, reading))] if source_file else []

    def known() -> list[Texts]:
        """All that tells of the pairs, with those that have references first."""
        found = [*given, *(entry.references for entry in saved.values()), *own.values(), *sources]
        return sorted(found, key=lambda texts: not any(texts.rows))

    if not known():
        raise UserError(
            f"{names[0]} and the others hold no references. Pass --references FILE, or to score "
            "without them, --sources FILE."
        )

    # Put every system's rows in the order of the first references.
    base, run = known()[0], next(iter(saved.values()), None)
    for name, entry in saved.items():
        if order := _order(entry.references, base):
            saved[name] = entry.take(order)
    if sources and (order := _order(sources[0], base)):
        sources = [replace(sources[0].take(order), is_joined=True)]
    for name, file in files.items():
        order = _order(file, base)
        if run and not order:
            order = _order_in_run(file, base, run, name in own)
        if order:
            files[name] = replace(file.take(order), is_joined=True)
            own |= {name: own[name].take(order)} if name in own else {}

    base, *others = known()
    for other in others:
        with _noting(faults):
            if any(other.rows):
                _check_references(base, other)
            else:
                check_together(other, base)
    with_sources = [*(entry.references for entry in saved.values()), *sources]
    for other in with_sources[1:]:
        if not (any(other.rows) and any(with_sources[0].rows)):
            with _noting(faults):
                _check_sources(with_sources[0], other)
    for file in files.values():
        with _noting(faults):
            check_together(file, base)
    return Systems(saved, files, base, with_sources[0].others["chq"] if with_sources else None)


def _without_references(sources: Texts) -> Texts:
    """A file's sources in the form of an evaluation that has no references."""
    others = {**sources.others, "chq": sources.firsts}
    return replace(sources, rows=[()] * len(sources.rows), others=others, fields=())


def _check_sources(ours: Texts, theirs: Texts) -> None:
    """Without references, only the sources show that the pairs are the same."""
    here, there = (list(map(unguarded, one.others["chq"])) for one in (ours, theirs))
    if at := first_difference(here, there):
        raise UserError(
            f"The sources of {ours.name} and {theirs.name} differ, first in record {at:,}. Scores "
            "on different pairs cannot be compared. Score all systems with one file of --sources."
        )


def _signatures(folders: Mapping[str, EvaluationFolder]) -> str:
    return "".join(f"  {name}: {one.scores['signature']}\n" for name, one in folders.items())


def _unlike_options(
    folders: Mapping[str, EvaluationFolder], scoring: Scoring, asked: Scoring
) -> list[str]:
    """A fault that names every scoring option that differs and was not asked for, if any does."""
    choices = {}
    for option in (name for name in scoring.scoring_options if name not in asked.model_fields_set):
        values = dict.fromkeys(getattr(one.scoring, option) for one in folders.values())
        if len(values) > 1:
            flags = (as_flags({option: value}) for value in values if value is not None)
            choices[flag(option)] = " or ".join(flags)
    fault = (
        f"The scores have different signatures, since {' and '.join(choices)} "
        f"{'differ' if len(choices) > 1 else 'differs'}:\n{_signatures(folders)}"
        f"To score them all alike, pass {', and '.join(choices.values())}."
    )
    return [fault] if choices else []


def _scoring(
    folders: Mapping[str, EvaluationFolder], request: ComparisonRequest, has_files: bool
) -> tuple[Scoring, list[str]]:
    """How to score all the systems, and which saved ones must be scored again for that.

    What was not asked for is as the saved ones have it, with the metrics that they all have.
    """
    asked, had_references = request.scoring, any(f.has_references for f in folders.values())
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
    if (had_references and not named) or (request.references and not had_references):
        named = ("rouge", *named)
    scoring = first.scoring.model_copy(update={"metrics": named or ("overlap",)}).overridden(asked)

    options = scoring.scoring_options
    changed = [
        name
        for name, one in folders.items()
        if any(getattr(one.scoring, option) != value for option, value in options.items())
    ]
    is_named = "metrics" in asked.model_fields_set
    if not (changed or has_files or is_named) and {*every, *named} == {*shared}:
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
    if ids := owner and lineage.ids_of(owner, str(run.split), file.id_field):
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
        # Two models may have read the same pairs in other words. Only their order must agree.
        if ours.noun == theirs.noun == "pairs":
            others = {"as read" if k == "chq" else k: v for k, v in ours.others.items()}
            ours = replace(ours, others=others)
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
    if is_our_model(path):
        raise UserError(
            f"{name} is a model, and has no scores. Evaluate it on the others' pairs, and name "
            f"that folder: summarize evaluate {as_flags({'model': name})} --data "
            f"RUN/{split}/predictions.jsonl --out FOLDER"
        )
    raise UserError(f"{name} is not a run, an evaluation or a file. Check the path.")


def _saved(name: str, saved: EvaluationFolder, names: Sequence[str]) -> Entry:
    run = Run.at(name) or Run.owning(saved)
    others = {"chq": saved.values("chq")} | ({"id": saved.ids} if saved.ids else {})
    return Entry(
        name,
        saved.values("prediction"),
        Texts(name, saved.references, others, id_field="id" if saved.ids else None, noun="pairs"),
        saved.score_table,
        saved.scores["signature"],
        saved.details["split"],
        _decoding(saved, run.read_config().learning.model if run else _model(saved, names)),
        _training(run) if run else {},
        saved.findings,
    ).with_support(saved.rows, saved.scores)


def _rescored(name: str, systems: Systems, scorer: Scorer) -> Entry:
    entry = systems.saved[name]
    scores = scorer(entry.predictions, *systems.given)
    return replace(
        entry,
        references=replace(entry.references, rows=systems.references.rows),
        scores=scores.table,
        signature=scores.signature + "".join(OF_PREDICTIONS.findall(entry.signature)),
    ).with_support(scores.lines(), scores.summary())


def _of_file(name: str, systems: Systems, scorer: Scorer) -> Entry:
    predictions, references = systems.files[name], systems.references
    scores = scorer(predictions.firsts, *systems.given)
    others = {**predictions.others, **references.others}
    others |= {"chq": systems.sources} if systems.sources else {}
    marks = SIGNATURE if predictions.had_marks or references.had_marks else ""
    origin = EvaluationFolder.holding(name)
    return Entry(
        name,
        predictions.firsts,
        replace(references, name=name, others=others),
        scores.table,
        scores.signature + marks,
        findings=[*leaks.among(origin.findings if origin else ()), *empty_findings(scores)],
    ).with_support(scores.lines(), scores.summary())


def _training(run: Run) -> dict[str, Any]:
    """The settings that shaped a run's model. The pairs' hashes stand in for their paths."""
    record = run.read_record()
    others = {*settings_with(Trait.INCIDENTAL), *Decoding.model_fields, "model", "rerank"}
    found = run.read_config().flat(exclude_none=True, exclude=others)
    for split in ("train", "val"):
        data = record["data"][split]
        found[f"{split} pairs"] = f"{data['pairs']:,} ({data['sha256'][:_HASH_SHOWN]})"
    more = {"revision": record["model"]["revision"], "objective": record.get("objective")}
    return found | {name: value for name, value in more.items() if value}


def _decoding(saved: EvaluationFolder, model: str) -> dict[str, Any]:
    """The model, the sources and the settings that gave some saved predictions, if they are known.

    They are the evaluation's and not the run's, whose split may have been evaluated again.
    """
    if not saved.was_decoded:
        return {}
    sources = hashlib.sha256(ascii(sorted(saved.values("chq"))).encode()).hexdigest()
    usual = {"sources": sources[:_HASH_SHOWN], "engine": "torch", "rerank": False}
    return {"model": model} | usual | saved.details["decoding"]


def _model(saved: EvaluationFolder, names: Sequence[str]) -> str:
    """An evaluation's model. A compared run's result is told from the model that it began with."""
    path = Path(saved.model).resolve()
    own = (f"as trained in {name}" for name in names if Path(name).expanduser().resolve() == path)
    return next(own, saved.model)
