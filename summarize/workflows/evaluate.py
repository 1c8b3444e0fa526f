"""`evaluate`: read one split, decode it, score it and report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from summarize.config.schema import (
    Decoding,
    Hardware,
    Inference,
    Reading,
    Reporting,
    Scoring,
    as_flags,
)
from summarize.data.audit import Fingerprints, leakage
from summarize.data.corpus.layout import SPLITS, Layout, absolute_name, find
from summarize.data.corpus.reader import Reader
from summarize.data.corpus.splits import Splits, first
from summarize.data.findings import Finding, warn
from summarize.data.pairs import Pair, Pairs, digest
from summarize.data.texts import without_marks
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.guard.verifying import check_verifiable
from summarize.decoding.shots import choose_shots
from summarize.decoding.summarizer import (
    Engine,
    check_engines_agree,
    decode,
    open_engine,
    with_cuts,
)
from summarize.evaluation import leaks
from summarize.evaluation.baselines import best_constant, constant_beside
from summarize.evaluation.result import Cut, Evaluation, Prediction
from summarize.evaluation.scoring import Scorer, scoring_of
from summarize.models.extras import trained_reading
from summarize.reporting.review import ReviewSheet
from summarize.runs import averaged, base_model, destinations, lineage
from summarize.runs.evaluation import EVALUATION_FILES, EvaluationFolder, brief
from summarize.runs.folders import absolute_model_name, new_folder, relative_to_cwd
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder, sparing_inputs
from summarize.runtime.logging import describe, log
from summarize.runtime.processes import Processes, join


@dataclass(frozen=True)
class EvaluationRequest:
    """What `evaluate` was asked. Without `data`, a run is evaluated on its own data."""

    model: str
    data: str | None = None
    split: str | None = None
    max_test_samples: int | None = None
    review: Path | None = None
    reading: Reading = field(default_factory=Reading)
    asked: Inference = field(default_factory=Inference)
    reporting: Reporting = field(default_factory=Reporting)
    scoring: Scoring = field(default_factory=Scoring)

    @property
    def command(self) -> str:
        """The command that repeats the evaluation."""
        settings: dict[str, Any] = {
            "model": relative_to_cwd(absolute_model_name(self.model)),
            "data": self.data and relative_to_cwd(absolute_name(self.data)),
            "split": self.split,
            "max_test_samples": self.max_test_samples,
        }
        for group in (self.reading, *dict(self.asked).values(), self.reporting):
            settings |= group.model_dump(exclude_defaults=True)
        settings |= self.scoring.model_dump(exclude_unset=True)  # Its defaults are the run's.
        given = {name: value for name, value in settings.items() if value is not None}
        return f"summarize evaluate {as_flags(given)}"


@dataclass(frozen=True)
class EvaluationSet:
    """The pairs to score a model on, with their source ids and the findings about them."""

    name: str
    pairs: Pairs
    sources: Ragged
    constant: str | None
    findings: Sequence[Finding]


class _Split(NamedTuple):
    """The pairs that were read, their reader, the constant baseline and the findings so far."""

    name: str
    pairs: Pairs
    reader: Reader
    constant: str | None
    findings: list[Finding]


def run_evaluation(
    request: EvaluationRequest, out: Path | None, overwrite: bool
) -> tuple[EvaluationFolder, Evaluation]:
    """Evaluate a model on one split, into `out` or a new folder."""
    run, reporting, hardware = Run.at(request.model), request.reporting, request.asked.hardware
    if reporting.score_pretrained and run is None:
        raise UserError(
            f"{request.model} is not a run, so the model before its fine-tuning is not known. "
            "Evaluate that one by itself and use `compare`, or leave --score-pretrained out."
        )
    processes = join(hardware.device)
    if request.review:
        processes.on_main(destinations.check_review, request.review)
    origin = run or averaged.first_run(request.model)
    scorer = Scorer(_scoring(request.scoring, origin), device=hardware.device, processes=processes)
    if out is not None:
        processes.on_main(destinations.check_evaluation, out, request.model, overwrite)
    pretrained = processes.on_main(_pretrained, run) if run and reporting.score_pretrained else None

    with processes.failing_together():
        with sparing_inputs([out / name for name in EVALUATION_FILES] if out else []):
            name, pairs, reader, constant, findings = _read_split(request, run, origin)
        if out is not None:
            destinations.check_pairs(out, name, pairs)
        scorer.check(pairs.references(), pairs.sources())
        engine = open_engine(request.model, request.asked, processes, shots=_shots(request, pairs))
        if engine.settings.get("verify"):
            check_verifiable(list(pairs.sources()))
        sources = engine.codec.sources(pairs.sources(), pairs.place)
    check_engines_agree(engine, processes)
    processes.check_same({f"the {name} pairs": digest(pairs)})

    folder = EvaluationFolder(out or processes.on_main(new_folder, "evaluation"))
    processes.on_main(make_folder, folder.path)
    log.info(f"Decoding: {describe(brief(engine.settings))}")
    warn(losses := sources.losses.findings())
    groups = reader.reading, reporting, hardware
    evaluator = Evaluator(engine, request.model, scorer, processes, *groups, request.command)
    split = EvaluationSet(name, pairs, sources.rows, constant, reader.findings + findings + losses)
    needs_confidence = request.review is not None
    predictions = decode(engine, sources.rows, processes, needs_confidence)
    evaluation = evaluator.evaluate(split, folder, predictions, pretrained)
    if request.review:
        processes.on_main(_write_review, request.review, evaluation)

    from summarize.reporting.report import report_evaluation  # Its charts are slow to import.

    processes.on_main(report_evaluation, folder, examples=not reporting.no_examples)
    return folder, evaluation


@dataclass(frozen=True)
class Evaluator:
    """Decodes, scores and saves one model's summaries of a split, for `train` and `evaluate`.

    `model` is the model's name in the report, and `command` repeats the evaluation.
    """

    engine: Engine
    model: str
    scorer: Scorer
    processes: Processes
    reading: Reading
    reporting: Reporting
    hardware: Hardware
    command: str | None = None

    def evaluate(
        self,
        split: EvaluationSet,
        folder: EvaluationFolder,
        predictions: Sequence[Prediction] | None = None,
        pretrained: Mapping[str, Any] | None = None,
    ) -> Evaluation:
        """Write the evaluation into `folder`. `predictions` that are at hand are not decoded again.

        `pretrained` has the name and the revision of a model to score as well.
        """
        engine, processes, cut = self.engine, self.processes, self.reporting.cut_references
        before = self._decode_pretrained(pretrained, split.pairs) if pretrained else None
        predictions = predictions or decode(engine, split.sources, processes)
        written = with_cuts(predictions, engine.codec, split.pairs.sources(), split.sources)
        predictions = self._without_marks(written, self.model)
        evaluation = Evaluation(
            self.model,
            split.name,
            split.pairs,
            predictions,
            engine.settings,
            processes.gather(split.constant)[0],  # Another machine may lack the training pairs.
            split.findings,
            engine.name,
            before and self._without_marks(before, "Before fine-tuning"),
            Cut(cut, "tokens", engine.codec.opening) if cut else None,
            self.command,
            had_marks=split.pairs.had_marks or predictions != written,
            scorer=self.scorer,
        ).scored()
        processes.on_main(folder.write, evaluation)
        return evaluation

    def _without_marks(self, predictions: list[Prediction], model: str) -> list[Prediction]:
        """Take out the sentence marks that some models learnt from their corpus."""
        if self.reading.keep_marks:
            return predictions
        texts = without_marks([prediction.text for prediction in predictions], model)
        return [p._replace(text=text) for p, text in zip(predictions, texts, strict=True)]

    def _decode_pretrained(self, model: Mapping[str, Any], pairs: Pairs) -> list[Prediction]:
        """Decode with the model before its fine-tuning, and with the tuned model's settings."""
        from summarize.decoding.settings import set_guard  # These import torch.
        from summarize.decoding.torch_engine import load_engine

        log.info(f"Decoding with {model['name']}, as it was before fine-tuning.")
        same = {name: self.engine.settings.get(name) for name in Decoding.model_fields}
        asked = Inference.of(**same, device=self.hardware.device)
        with self.processes.failing_together():
            name, revision, shots = model["name"], model["revision"], self.engine.codec.shots
            engine = load_engine(name, asked, self.processes, revision=revision, shots=shots)
            if self.engine.guard:
                set_guard(engine.model.generation_config, self.engine.guard)
            sources = engine.codec.sources(pairs.sources()).rows
        check_engines_agree(engine, self.processes)
        return decode(engine, sources, self.processes)


def _write_review(path: Path, evaluation: Evaluation) -> None:
    sheet = ReviewSheet(path, evaluation.split if evaluation.split in SPLITS else "")
    sheet.add(evaluation.pairs.sources(), evaluation.predictions)
    sheet.write()


def _shots(request: EvaluationRequest, scored: Pairs) -> list[Pair]:
    """Return the examples of --shots. Refuse any that is among the pairs to score."""
    shots = choose_shots(request.model, request.asked, request.data, request.reading)
    if shots and not {shot.chq for shot in shots}.isdisjoint(scored.sources()):
        raise UserError(
            "An example of --shots is among the pairs to score, so the model would see its answer. "
            "Score another split, or name other pairs with --shots-from. `summarize prepare FILE "
            "--out FOLDER` splits a file."
        )
    return shots


def _scoring(asked: Scoring, run: Run | None) -> Scoring:
    """Return the run's scoring settings, with those that were `asked` for on top."""
    if run is None:
        return asked
    if custom := run.read_record()["own_metrics"]:
        log.warning(f"The run's metrics from Python are left out: {', '.join(custom)}.")
    return scoring_of(run.read_config()).overridden(asked)


def _pretrained(run: Run) -> Mapping[str, Any]:
    """Return the record of the model that a run began with. Refuse a model that has changed."""
    model = run.read_record()["model"]
    if change := base_model.change_in(model):
        raise UserError(
            f"{change}, so it is not the model before fine-tuning. Put it back, or leave "
            "--score-pretrained out."
        )
    return model


def _read_split(request: EvaluationRequest, run: Run | None, origin: Run | None) -> _Split:
    """Read the pairs to score, and check them against the pairs that the model has seen.

    `origin` is the `run` itself, or the first run of an averaged model.
    """
    data = run.read_config().dataset if run else None
    layout = None if request.data is None else find(request.data, request.reading)
    is_run_data = data and request.data and absolute_name(request.data) == data.data
    # A split of the one file that the run divided is the run's own.
    if layout and not (layout.is_whole and is_run_data and request.split):
        name, pairs, reader, constant, found = _from_data(request, layout)
    else:
        name, pairs, reader, constant, found = _from_run(request, origin, is_averaged=run is None)
    pairs = first(pairs, request.max_test_samples, "test")
    reader.labels.check({name: pairs})

    if run and (seen := lineage.training_splits(run)):
        if is_run_data or not constant:  # The run chose among fewer pairs, if it left leaks out.
            constant = best_constant(seen.train, seen.val)
        overlaps = _overlaps(name, pairs, seen)
        found += overlaps + [f for f in _recorded_leaks(run, pairs) if f.kind == "group_leak"]
        if overlaps and name == "evaluated" and is_run_data:
            found.append(Finding("training_file"))
    elif run:
        found += _recorded_leaks(run, pairs)
    found += lineage.earlier_leaks(request.model, name, pairs)
    warn(found)
    return _Split(name, pairs, reader, constant, found)


def _from_data(request: EvaluationRequest, layout: Layout) -> _Split:
    """Read a split of --data, or all of a file that has no splits."""
    name, saved = request.split or "test", trained_reading(request.model)
    reader = Reader(request.reading, saved, request.reporting.group_by)
    rows = reader.grouped(layout.split(name), None, scored=True, marked=layout.is_whole)
    if not layout.is_whole:
        constant = constant_beside(layout, request.reading, saved)
        return _Split(name, rows.pairs, reader, constant, [])
    reader.check_target_fields()
    if len(marked := rows.marked()) > 1 or (marked and request.split):
        return _Split(name, rows.only(name, layout.name).pairs, reader, None, [])
    if request.split:
        log.warning(f"{layout.name} has no splits, so all of it is used, and --split is not.")
    return _Split("evaluated", rows.pairs, reader, None, [])


def _from_run(request: EvaluationRequest, run: Run | None, is_averaged: bool) -> _Split:
    """Read a split of the data that the run was given."""
    if run is None:
        path = Path(request.model).expanduser()
        fault = f"{path} is not a run" if path.exists() else f"There is no folder {path}"
        raise UserError(f"{fault}. Check the path, or for a model that is not a run, pass --data.")
    name, constant = request.split or "test", None
    pairs, reader = lineage.read_split(run, name, request.reading, request.reporting.group_by)
    found = lineage.split_changes(run, name, pairs) if request.max_test_samples is None else []
    if is_averaged and (seen := lineage.training_splits(run)):
        constant = best_constant(seen.train, seen.val)
    return _Split(name, pairs, reader, constant, found)


def _overlaps(name: str, pairs: Pairs, seen: Splits) -> list[Finding]:
    """Count the sources of `pairs` that trained a run's model, or that chose it."""
    known = {"train": seen.train, "extra": seen.extra}
    if name not in ("train", "val") and not seen.trains_on_val:
        known["val"] = seen.val
    fingerprints = Fingerprints(pairs)
    return [
        finding
        for split, others in known.items()
        if others
        for finding in leakage(name, fingerprints, split, Fingerprints(others))[1]
    ]


def _recorded_leaks(run: Run, pairs: Pairs) -> list[Finding]:
    """Return the leaks that a run found in the same pairs, while its training data was there."""
    sha256 = digest(pairs)
    same = (one for one in run.evaluations().values() if one.details["data_sha256"] == sha256)
    return [f for one in same for f in leaks.among(one.findings) if not leaks.is_inherited(f)]
