"""`evaluate`: read one split, decode it, score it and report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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
from summarize.data.corpus.layout import find, lasting_name
from summarize.data.corpus.reader import Reader
from summarize.data.corpus.splits import first
from summarize.data.findings import Finding, warn
from summarize.data.pairs import Pairs, digest
from summarize.data.texts import without_marks
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.summarizer import (
    Engine,
    check_engines_agree,
    decode,
    open_engine,
    with_cuts,
)
from summarize.evaluation import leaks
from summarize.evaluation.baselines import TrainingPriors
from summarize.evaluation.result import Cut, Evaluation, Prediction
from summarize.evaluation.scoring import Scorer, scoring_of
from summarize.models.extras import own_reading
from summarize.runs import averaged, base_model, destinations, lineage
from summarize.runs.evaluation import EVALUATION_FILES, EvaluationFolder
from summarize.runs.folders import from_here, lasting_model_name, new_folder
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
    reading: Reading = field(default_factory=Reading)
    asked: Inference = field(default_factory=Inference)
    reporting: Reporting = field(default_factory=Reporting)
    scoring: Scoring = field(default_factory=Scoring)

    @property
    def command(self) -> str:
        """The command that repeats the evaluation."""
        settings: dict[str, Any] = {
            "model": from_here(lasting_model_name(self.model)),
            "data": self.data and from_here(lasting_name(self.data)),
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
    """The pairs to score a model on, with their source ids and what is known to be amiss."""

    name: str
    pairs: Pairs
    sources: Ragged
    priors: TrainingPriors | None
    findings: Sequence[Finding]


def run_evaluation(
    request: EvaluationRequest, out: Path | None, overwrite: bool
) -> tuple[EvaluationFolder, Evaluation]:
    """Evaluate a model on one split, into `out` or a new folder."""
    run, wanted = Run.at(request.model), request.reporting
    if wanted.score_pretrained and run is None:
        raise UserError(
            f"{request.model} is not a run, so the model before its fine-tuning is not known. "
            "Evaluate that one by itself and use `compare`, or leave --score-pretrained out."
        )
    processes = join(request.asked.hardware.device)
    scoring = _scoring(request, run or averaged.first_run(request.model))
    scorer = Scorer(scoring, device=request.asked.hardware.device, processes=processes)
    if out is not None:
        processes.on_main(destinations.check_evaluation, out, request.model, overwrite)
    if run and wanted.score_pretrained:
        processes.on_main(base_model.check_unchanged, run)
    with processes.together():
        with sparing_inputs([out / name for name in EVALUATION_FILES] if out else []):
            name, pairs, priors, findings, reading = _read_split(request, run)
        if out is not None:
            destinations.check_pairs(out, name, pairs)
        scorer.check(pairs.references(), pairs.sources())
        engine = open_engine(request.model, request.asked, processes)
        sources = engine.codec.sources(pairs.sources(), pairs.place)
    check_engines_agree(engine, processes)
    processes.check_same({f"the {name} pairs": digest(pairs)})

    folder = EvaluationFolder(out or processes.on_main(new_folder, "evaluation"))
    processes.on_main(make_folder, folder.path)
    log.info(f"Decoding: {describe(engine.settings)}")
    warn(losses := sources.losses.findings())
    groups = reading, wanted, request.asked.hardware
    evaluator = Evaluator(engine, request.model, scorer, processes, *groups, request.command)
    evaluation = evaluator.evaluate(
        EvaluationSet(name, pairs, sources.rows, priors, findings + losses),
        folder,
        pretrained=run.read_record()["model"] if run and wanted.score_pretrained else None,
    )

    from summarize.reporting.report import report_evaluation  # Its charts are slow to import.

    processes.on_main(report_evaluation, folder, examples=not wanted.no_examples)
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
            processes.gather(split.priors)[0],  # Another machine may lack the training pairs.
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
        with self.processes.together():
            engine = load_engine(model["name"], asked, self.processes, revision=model["revision"])
            if self.engine.guard:
                set_guard(engine.model.generation_config, self.engine.guard)
            sources = engine.codec.sources(pairs.sources()).rows
        check_engines_agree(engine, self.processes)
        return decode(engine, sources, self.processes)


def _scoring(request: EvaluationRequest, run: Run | None) -> Scoring:
    """How to score: as the run did, but for the settings that were given."""
    if run is None:
        return request.scoring
    if own := run.read_record().get("own_metrics"):
        log.warning(f"The run's metrics from Python are left out: {', '.join(own)}.")
    return scoring_of(run.read_config()).overridden(request.scoring)


def _read_split(
    request: EvaluationRequest, run: Run | None
) -> tuple[str, Pairs, TrainingPriors | None, list[Finding], Reading]:
    """Read the pairs to score, and check them against what the run was trained on."""
    name, config = request.split or "test", run.read_config() if run else None
    reading, group_by, limit = request.reading, request.reporting.group_by, request.max_test_samples
    priors, found = None, []
    layout = None if request.data is None else find(request.data, reading)
    is_own_file = config and request.data and lasting_name(request.data) == config.dataset.data
    # A split of the one file that the run divided is the run's own.
    if layout and not (layout.is_whole and is_own_file and request.split):
        own = own_reading(request.model)
        reader = Reader(reading, own, group_by)
        rows = reader.grouped(layout.split(name), None, scored=True, marked=layout.is_whole)
        pairs = rows.pairs
        if not layout.is_whole:
            priors = TrainingPriors.beside(layout, reading, own)
        else:
            reader.check_target_fields()
            if len(marked := rows.marked()) > 1 or (marked and request.split):
                pairs = rows.only(name, layout.name).pairs
            else:
                name = "evaluated"
                if request.split:
                    log.warning(
                        f"{layout.name} has no splits, so all of it is used, and --split is not."
                    )
    elif owner := run or averaged.first_run(request.model):
        pairs, reader = lineage.own_split(owner, name, reading, group_by)
        found += lineage.changes(owner, name, pairs) if limit is None else []
        if not run and (theirs := lineage.trained_on(owner)):
            priors = TrainingPriors.of(theirs.train, theirs.val)
    else:
        path = Path(request.model).expanduser()
        fault = f"{path} is not a run" if path.exists() else f"There is no folder {path}"
        raise UserError(f"{fault}. Check the path, or for a model that is not a run, pass --data.")
    pairs = first(pairs, limit, "test")
    reader.labels.check({name: pairs})

    if run and config and (seen := lineage.trained_on(run)):
        priors = priors or TrainingPriors.of(seen.train, seen.val)
        known = {"train": seen.train, "extra": seen.extra}
        if name not in ("train", "val") and not config.dataset.train_on_val:
            known["val"] = seen.val
        ours = Fingerprints(pairs)
        overlaps = [
            finding
            for split, others in known.items()
            if others
            for finding in leakage(name, ours, split, Fingerprints(others))[1]
        ]
        found += overlaps + [f for f in _recorded_leaks(run, pairs) if f.kind == "group_leak"]
        if overlaps and name == "evaluated" and is_own_file:
            found.append(Finding("training_file"))
    elif run:
        found += _recorded_leaks(run, pairs)
    found += lineage.earlier_leaks(request.model, name, pairs)
    warn(found)
    return name, pairs, priors, reader.findings + found, reader.reading


def _recorded_leaks(run: Run, pairs: Pairs) -> list[Finding]:
    """The leaks that a run found in these very pairs, while its training data was there."""
    sha256 = digest(pairs)
    same = (one for one in run.evaluations().values() if one.details["data_sha256"] == sha256)
    return [f for one in same for f in leaks.among(one.findings) if not leaks.is_inherited(f)]
