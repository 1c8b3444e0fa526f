"""`score`: anyone's predictions against their references, their sources, or both."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from summarize.config.schema import Reading, Reporting, Scoring, as_flags
from summarize.data import fields
from summarize.data.corpus.layout import absolute_name, find
from summarize.data.findings import Finding, warn
from summarize.data.predictions import (
    Texts,
    file_with_sources,
    read_predictions,
    read_sources,
    read_summaries,
)
from summarize.data.texts import signed
from summarize.evaluation import leaks
from summarize.evaluation.alignment import Aligned, align, merged
from summarize.evaluation.baselines import constant_beside
from summarize.evaluation.metrics.custom import import_metric
from summarize.evaluation.result import CUT_KEY, Cut, Evaluation, Prediction, empty_findings
from summarize.evaluation.scoring import Scorer, unsupported_entry, uses_model, without_references
from summarize.evaluation.words import opening_words
from summarize.runs.destinations import check_free
from summarize.runs.evaluation import EVALUATION_FILES, EvaluationFolder
from summarize.runs.folders import relative_to_cwd
from summarize.runtime.errors import UserError
from summarize.runtime.files import sparing_inputs
from summarize.runtime.logging import log
from summarize.runtime.processes import Processes, join


@dataclass(frozen=True)
class ScoreRequest:
    """What `score` was asked."""

    predictions: str
    references: Sequence[str] = ()
    sources: str | None = None
    prediction_field: str | None = None
    reading: Reading = field(default_factory=Reading)
    scoring: Scoring = field(default_factory=Scoring)
    reporting: Reporting = field(default_factory=Reporting)
    device: str = "auto"
    # Custom metrics, each as MODULE:NAME.
    own_metrics: Sequence[str] = ()

    @property
    def cut(self) -> Cut | None:
        limit = self.reporting.cut_references
        return Cut(limit, "words", opening_words) if limit else None

    @property
    def command(self) -> str:
        """The command that repeats the scoring."""
        settings: dict[str, Any] = {
            "predictions": relative_to_cwd(absolute_name(self.predictions)),
            "references": [relative_to_cwd(absolute_name(name)) for name in self.references],
            "sources": self.sources and relative_to_cwd(absolute_name(self.sources)),
            "prediction_field": self.prediction_field,
        }
        settings = {name: value for name, value in settings.items() if value}
        for group in (self.reading, self.scoring, self.reporting):
            settings |= group.model_dump(exclude_defaults=True)
        if self.own_metrics:
            settings["metrics"] = [*self.scoring.metrics, *self.own_metrics]
        if self.reporting.group_by:  # The groups are only in a report.
            settings["out"] = "runs/again"
        return f"summarize score {as_flags(settings)}"


def score_files(request: ScoreRequest) -> dict[str, Any]:
    """Read, check and score the files. Return what scores.json would hold."""
    if request.reporting.group_by:
        raise UserError("--group-by is for the report. Pass --out DIR too.")
    processes = processes_for(request.scoring, request.device)
    scorer = _scorer(request, processes)
    with processes.failing_together():
        given = _read(request, scorer, needs_sources=scorer.needs_sources)
        scorer.check(*given.against)
    predictions = given.predictions.firsts
    references, sources = given.against
    scores = scorer(predictions, references, sources)
    leaked = known_leaks(request.predictions)
    warn([*leaked, *empty_findings(scores)])
    summary = scores.summary() | leaks.entry(leaks.sentences(leaked)) | unsupported_entry(given)
    if request.cut and references:
        summary[CUT_KEY] = request.cut.scores(scorer, predictions, references, sources, scores)
    return signed(summary) if given.had_marks else summary


def evaluate_files(
    request: ScoreRequest, out: Path, overwrite: bool
) -> tuple[EvaluationFolder, list[Finding]]:
    """Write into `out` the files that `evaluate` writes. Return what is amiss in the summaries."""
    processes, folder = join(request.device), EvaluationFolder(out)
    scorer = _scorer(request, processes)
    processes.on_main(check_free, out, EVALUATION_FILES, overwrite)
    evaluation = _evaluation(request, out, scorer, processes).scored()
    processes.on_main(folder.write, evaluation)
    findings = evaluation.output_findings
    del evaluation  # The report reads the texts again, from the saved files.

    from summarize.reporting.report import report_evaluation  # Its charts are slow to import.

    processes.on_main(report_evaluation, folder, examples=not request.reporting.no_examples)
    return folder, findings


def _evaluation(
    request: ScoreRequest, out: Path, scorer: Scorer, processes: Processes
) -> Evaluation:
    with processes.failing_together():
        with sparing_inputs(out / name for name in EVALUATION_FILES):
            given = _read(request, scorer, needs_sources=True)
            constant = _constant(request)
        if given.sources is None:
            raise UserError("The report in --out needs the sources. Pass --sources FILE.")
        pairs = given.pairs(request.reporting.group_by or ())
        scorer.check(*given.against)
    return Evaluation(
        request.predictions,
        "evaluated",
        pairs,
        [Prediction(text) for text in given.predictions.firsts],
        decoding={},
        constant=constant,
        input_findings=known_leaks(request.predictions),
        cut=request.cut,
        command=request.command,
        had_marks=given.had_marks,
        scorer=scorer,
        has_references=given.references is not None,
    )


def processes_for(scoring: Scoring, device: str) -> Processes:
    """Join a launch only if a metric runs a model, since joining takes seconds."""
    return join(device) if uses_model(scoring) else Processes()


def known_leaks(predictions: str) -> list[Finding]:
    """Return the leaks of the saved evaluation that a file of predictions belongs to, if any."""
    origin = EvaluationFolder.holding(predictions)
    return leaks.among(origin.findings) if origin else []


def _scorer(request: ScoreRequest, processes: Processes) -> Scorer:
    custom = [import_metric(name) for name in request.own_metrics]
    if request.cut and not request.references:
        raise UserError("--cut-references needs the references. Pass --references FILE.")
    scoring = request.scoring if request.references else without_references(request.scoring)
    return Scorer(scoring, custom, request.device, processes)


def _read(request: ScoreRequest, scorer: Scorer, *, needs_sources: bool) -> Aligned:
    """Read the files, and put their rows in one order."""
    reading, groups = request.reading, request.reporting.group_by or ()
    predictions = read_predictions(
        request.predictions, request.prediction_field, reading, request.references, groups
    )
    files = [read_summaries(name, reading, groups, [predictions]) for name in request.references]
    references = merged(files) if files else None
    sources = _sources(request, [*files, predictions], are_needed=needs_sources or not files)
    if not (references or request.sources or (sources and not predictions.is_guessed)):
        raise UserError(
            "There is nothing to score the predictions against. Pass --references FILE, "
            "--sources FILE, or both."
        )
    scorer.check_given(references is not None, sources is not None)
    found = fields.target(reading).candidates([*sources.others]) if sources else []
    if sources and found and not references:
        log.info(f"To score against its {found[0]!r}, pass {sources.name} as --references too.")
    return align(predictions, references, sources)


def _sources(request: ScoreRequest, read: Sequence[Texts], *, are_needed: bool) -> Texts | None:
    """Read the sources from --sources, or else from the first file in `read` that has any."""
    reading, groups = request.reading, request.reporting.group_by or ()
    if request.sources:
        return read_sources(request.sources, reading, groups, read)
    errors, want = [], fields.source(reading)
    for file in filter(None, (file_with_sources([one], reading) for one in read)):
        try:
            return read_sources(file, reading, groups, read)
        except UserError as error:
            errors.append(error)
    if errors and (are_needed or want.asked):
        raise errors[0]
    if want.asked:
        found = list(dict.fromkeys(name for one in read for name in one.others))
        raise UserError(
            f"None of the files has a field {want.names[0]!r} (found: {fields.listed(found)}). "
            f"Name another with {want.flag}, or pass --sources FILE."
        )
    if errors:
        log.info(f"The sources are not read, so nothing is marked as unsupported. {errors[0]}")
    return None


def _constant(request: ScoreRequest) -> str | None:
    """Return the constant baseline's summary, if the references are the test split of a folder."""
    if not request.references:
        return None
    return constant_beside(find(request.references[0], request.reading), request.reading)
