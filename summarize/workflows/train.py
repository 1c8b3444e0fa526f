"""`train`: read, audit, load, fit, evaluate and report. `run_training` tells it in that order."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from itertools import chain
from platform import platform, python_version
from typing import TYPE_CHECKING, Any, NamedTuple

import summarize
from summarize.config.loading import given_settings, load_config
from summarize.config.schema import Config, Reading, Reporting, ResolvedConfig, as_flags
from summarize.data.audit import Audit
from summarize.data.corpus.cached import load_audited
from summarize.data.corpus.layout import absolute_name
from summarize.data.corpus.splits import SETTINGS, Corpus, Splits
from summarize.data.findings import Finding, messages_of, warn
from summarize.data.tokens.cached import SplitTokens
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ragged
from summarize.data.tokens.tokenizing import tokenize_splits
from summarize.decoding.guard import Guard
from summarize.decoding.guard.verifying import check_verifiable, verifier_on
from summarize.decoding.reranking import Reranker
from summarize.evaluation.baselines import baselines, best_constant
from summarize.evaluation.metrics import HEADLINE
from summarize.evaluation.metrics.custom import name_of
from summarize.evaluation.result import Evaluation
from summarize.evaluation.scoring import Scorer, check_select_by, scoring_of, split_metrics
from summarize.reporting.terminal import seed_tables, settings_table
from summarize.runs import base_model
from summarize.runs.folders import follow_links
from summarize.runs.lineage import Lineage
from summarize.runs.resume import OutputFolder, PreviousRun, SeedsOutputFolder
from summarize.runs.run import Run, Stopwatch
from summarize.runs.seeds import Seeds
from summarize.runtime.errors import UserError
from summarize.runtime.files import sparing_inputs
from summarize.runtime.logging import counted, log, rereading_data
from summarize.runtime.processes import Processes, device_type, join
from summarize.runtime.signals import Interrupted, StopSignals
from summarize.training import starting_model
from summarize.workflows.evaluate import EvaluationSet, Evaluator

if TYPE_CHECKING:
    from summarize.batching.batch import Batch
    from summarize.models.loading import Pretrained
    from summarize.runtime.machine import Machine
    from summarize.training.objectives.base import Objective
    from summarize.training.trainer import BestModel
    from summarize.training.validation import Validator

_LIBRARIES = ("torch", "transformers", "accelerate", "tokenizers", "rouge-score")
_FIELDS = {"source_field", "source_template", "target_field", "target_list"}
_SPLITTING = {"val_data", "test_data", "split_by"}


@dataclass(frozen=True)
class PythonArguments:
    """The arguments of `summarize.train` that no flag or file can hold.

    `data` has the splits that are objects and not paths, by setting. `metrics` has the user's
    functions and classes. `has_model` says that the model came as an object.
    """

    data: Mapping[str, Any] = field(default_factory=dict)
    objective: Callable[[Any], "Objective"] | None = None
    metrics: Sequence[Any] = ()
    has_model: bool = False

    @property
    def record(self) -> dict[str, Any]:
        """The arguments' names, for run.json, so that a resumed run asks for them again."""
        maker = self.objective.func if isinstance(self.objective, partial) else self.objective
        name = None if maker is None else getattr(maker, "__name__", type(maker).__name__)
        metrics = list(map(name_of, self.metrics))
        record = {"data_objects": list(self.data), "objective": name, "own_metrics": metrics}
        return record | ({"model_object": True} if self.has_model else {})


class TrainResult(NamedTuple):
    """A run, with its last evaluation and its best model unless it was finished already."""

    run: Run
    evaluation: Evaluation | None = None
    model: Any = None


def train(
    *,
    config: str | os.PathLike[str] | None = None,
    objective: Callable[[Any], "Objective"] | None = None,
    tokenizer: Any = None,
    **settings: Any,
) -> Run | Seeds:
    """Fine-tune, keep the best model by validation, and evaluate it on the test split.

    `settings` are the flags of `summarize train` with underscores; `config` is a TOML file.
    `data`, `val_data` and `test_data` may also be lists of pairs, or `Dataset`s. `objective` is
    called with the model, and gives the loss to minimise. Beside names, `metrics` may hold
    functions and classes of your own. `model` may be a loaded model, with its `tokenizer`; a copy
    of it is trained.
    """
    if objective is not None and (isinstance(objective, str) or not callable(objective)):
        raise TypeError(
            "objective must be a subclass of summarize.Objective, or make one of a model"
        )
    objects = {
        # An iterator would be spent after one reading, and a run may need several.
        name: list(data) if isinstance(data := settings.pop(name), Iterator) else data
        for name in SETTINGS.values()
        if not isinstance(settings.get(name), str | os.PathLike | None)
    }
    custom_metrics: list[Any] = []
    if settings.get("metrics") is not None:
        settings["metrics"], custom_metrics = split_metrics(settings["metrics"])
    if isinstance(settings.get("model"), tuple) and len(settings["model"]) == 2:
        settings["model"], tokenizer = settings["model"]
    has_model = not isinstance(settings.get("model"), str | os.PathLike | None)
    if tokenizer is not None and not has_model:
        raise TypeError("tokenizer goes with a loaded model. One that is named brings its own.")
    python = PythonArguments(objects, objective, custom_metrics, has_model)
    with ExitStack() as stack:
        if has_model:
            from summarize.models.loading import as_folder  # It imports torch.

            settings["model"] = stack.enter_context(as_folder(settings["model"], tokenizer))
        given = {k: v for k, v in given_settings(settings, config).items() if k not in objects}
        made = run_seeds(given, python) if "seeds" in given else run_training(given, python).run
    return replace(made, path=made.path.absolute())  # The caller may change its directory.


def run_seeds(given: Mapping[str, Any], python: PythonArguments | None = None) -> Seeds:
    """Make one run for each seed, one after the other, and write their mean and spread."""
    config = load_config(given)
    check_select_by(config.learning.select_by, python.metrics if python else ())
    numbers = list(dict.fromkeys(config.output.seeds or ()))
    processes = join(config.hardware.device)
    shared = {name: value for name, value in given.items() if name != "seeds"}
    shared |= {name: paths for name, paths in config.paths(follow_links).items() if name in given}
    seeds = processes.on_main((folder := SeedsOutputFolder(config)).check)
    for seed in numbers:
        try:
            run_training(shared | {"seed": seed, "out": seeds.run(seed).path}, python, folder)
        except Interrupted:
            all_seeds = as_flags({"out": seeds.path, "seeds": numbers})
            log.info(f"For the other seeds too, resume with {all_seeds}")
            raise
    summary = processes.on_main(seeds.summarize, numbers)
    processes.on_main(seeds.write_summary, summary, seed_tables(summary))
    return seeds


def run_training(
    given: Mapping[str, Any],
    python: PythonArguments | None = None,
    seeds: SeedsOutputFolder | None = None,
) -> TrainResult:
    """Make or resume one run, alone or among `seeds`. `given` has the settings that the user chose.

    Every process of a launch runs all of this, and only the first touches the run directory.
    """
    stopwatch, asked, python = Stopwatch(), load_config(given), python or PythonArguments()
    check_select_by(asked.learning.select_by, python.metrics)
    processes = join(asked.hardware.device)
    with OutputFolder(asked, seeds) as folder:
        plan = _plan(asked, given, python, folder, processes)
        stopwatch.before = plan.previous.record.get("seconds", 0) if plan.previous else 0
        if plan.previous and plan.previous.state == "finished":
            return _finished_already(plan, plan.previous)
        inputs = _read(plan)
        plan = _with_starting_model(plan, inputs.splits)

        # From here on torch is imported, which takes seconds. A bad file has been reported by now.
        machine = _find_machine(plan)
        with machine.isolated():
            tokenized = _tokenize(plan, inputs, machine)
            setup = _load_model(plan, inputs, tokenized, machine)

            # Nothing but the cache has been written before this.
            record = _record(plan, inputs, tokenized, setup)
            run = _open_run(plan, setup, record, inputs.splits)
            with StopSignals() as stop, _explaining_stops(run, plan, setup, inputs.splits):
                _announce(run, plan, inputs, setup)
                best = _fit(run, plan, inputs.splits, setup, stop, stopwatch)
                evaluation = _evaluate(run, inputs, tokenized.audit, setup, best, record)
                processes.on_main(_finish, run, setup.config.reporting, stopwatch)
                return TrainResult(run, evaluation, best.model)


class _Plan(NamedTuple):
    """What a run is asked to do, and the earlier runs that bind it.

    `previous` is the run that is resumed. `earlier` is that run, or else the run of another seed.
    `asked` has taken over the settings of `earlier`.
    """

    asked: Config
    given: Mapping[str, Any]
    python: PythonArguments
    folder: OutputFolder
    processes: Processes
    previous: PreviousRun | None
    earlier: PreviousRun | None

    @property
    def is_trained(self) -> bool:
        """Whether only the evaluation is left."""
        return bool(self.previous and self.previous.state == "evaluating")


class _Inputs(NamedTuple):
    """What is known before torch loads: the audited pairs, their scorer, and the model's origin."""

    splits: Splits
    audit: Audit
    scorer: Scorer
    model_content: base_model.Content | None
    lineage: Lineage


class _Tokenized(NamedTuple):
    """The model's tokenizer, each split's source and summary ids, and the findings about them."""

    pretrained: "Pretrained"
    codec: Codec
    ids: Mapping[str, tuple[Ragged, Ragged]]
    audit: Audit


class _Setup(NamedTuple):
    """A loaded model in its objective, its tokens and validator, and the resolved settings."""

    config: ResolvedConfig
    machine: "Machine"
    objective: "Objective"
    tokens: Mapping[str, "Batch"]
    validator: "Validator"
    constant: str


def _plan(
    asked: Config,
    given: Mapping[str, Any],
    python: PythonArguments,
    folder: OutputFolder,
    processes: Processes,
) -> _Plan:
    """Check --out, and take over the settings of the run that is resumed, or of another seed."""
    previous = processes.on_main(folder.check)
    if earlier := previous or processes.on_main(folder.other_seed):
        then = earlier.config.hardware.device
        now = given.get("device", "auto" if processes.launched else then)
        asked = earlier.settings(given, python.data, moved=now != then != device_type(now))
    else:
        asked = asked.changed(**processes.on_main(_reading_of_model, asked, {*given, *python.data}))
    return _Plan(asked, given, python, folder, processes, previous, earlier)


def _reading_of_model(asked: Config, given: set[str]) -> dict[str, Any]:
    """Return the reading and splitting settings of the model's run, if --data is that run's data.

    Settings that the user has `given` are left out. If the user names any source or target field,
    none of the run's fields are taken.
    """
    if not (asked.dataset.data and (run := Run.at(asked.learning.model))):
        return {}
    then = run.read_config()
    if then.dataset.data != absolute_name(asked.dataset.data):
        return {}
    names = {*Reading.model_fields, *_SPLITTING} - given - (_FIELDS if given & _FIELDS else set())
    return then.flat(include=names, exclude_none=True)


def _finished_already(plan: _Plan, previous: PreviousRun) -> TrainResult:
    """Check that a finished run is the one asked for. Data is read only if it is named again."""
    asked, processes, hashes, content = plan.asked, plan.processes, None, None
    if plan.python.data or plan.given.keys() & SETTINGS.values():
        with processes.failing_together(), rereading_data():
            hashes = Corpus(asked, plan.python.data).load().hashes
    if processes.on_main(previous.is_model_renamed, asked.learning):
        content = processes.on_main(base_model.file_hashes, asked.learning.model)
    processes.on_main(previous.check, asked, hashes, content, plan.python.record["objective"])
    log.info(f"{previous.path} is finished already.")
    previous.warn_if_reported(asked.reporting)
    processes.on_main(plan.folder.tidy)
    return TrainResult(previous.run)


def _read(plan: _Plan) -> _Inputs:
    """Read the pairs, and check them against the earlier run and the runs behind the model."""
    asked, python, processes, earlier = plan.asked, plan.python, plan.processes, plan.earlier
    if earlier:
        _check_custom_metrics(earlier, python.record["own_metrics"])
    scorer = Scorer(scoring_of(asked), python.metrics, asked.hardware.device, processes)
    replaced, model = plan.folder.replaced_files(), asked.learning.model
    with (
        processes.failing_together(),
        sparing_inputs(replaced),
        rereading_data(earlier is not None),
    ):
        splits, audit = load_audited(asked, python.data)
    content = processes.on_main(base_model.file_hashes, model)
    if earlier:
        processes.on_main(earlier.check, asked, splits.hashes, content, python.record["objective"])
    lineage = Lineage.recorded(plan.previous.record) if plan.previous else None
    lineage = lineage or processes.on_main(sparing_inputs(replaced)(Lineage.trace), model, splits)
    return _Inputs(splits, audit, scorer, content, lineage)


def _with_starting_model(plan: _Plan, splits: Splits) -> _Plan:
    """Let the pairs choose the model, unless the user or an earlier run has."""
    if plan.earlier or not (fitted := starting_model.settings_for(splits.train, plan.given)):
        return plan
    log.info(
        f"The sources are chats, so training starts from {fitted['model']}, which confuses "
        "speakers less than bart-base. --model names another."
    )
    return plan._replace(asked=plan.asked.changed(**fitted))


def _check_custom_metrics(earlier: PreviousRun, names: list[str]) -> None:
    if (recorded := earlier.record.get("own_metrics", [])) != names:
        was, now = (", ".join(listed) or "none" for listed in (recorded, names))
        raise UserError(
            f"The metrics that {earlier.path} was given in Python were {was}, and are now "
            f"{now}. Call summarize.train with the same ones, or choose another `out`."
        )


def _find_machine(plan: _Plan) -> "Machine":
    from summarize.runtime.machine import find_machine
    from summarize.training.tracking import check_installed

    hardware = plan.asked.hardware
    with plan.processes.failing_together():
        check_installed(plan.asked.output.track)
        return find_machine(hardware.device, hardware.precision, plan.processes, training=True)


def _tokenize(plan: _Plan, inputs: _Inputs, machine: "Machine") -> _Tokenized:
    """Open the model's tokenizer, turn the pairs into ids, and warn of what is amiss in them."""
    from summarize.models.embeddings import with_characters

    decoding, splits, audit = plan.asked.decoding, inputs.splits, inputs.audit
    with plan.processes.failing_together():
        held_out = splits.val or splits.train
        inputs.scorer.check(held_out.references(), None if plan.previous else held_out.sources())
        if decoding.verify:
            check_verifiable(list(held_out.sources()))
            verifier_on(machine.device.type)  # A model that cannot be had is refused now.
        pretrained = _open_model(plan)
        pretrained.family.check_precision(machine.precision)

        if splits.trains_on_val:
            audit.findings["val"] = [Finding("trained_on_val")] * ("val" in splits.scored)
        for split, found in chain(inputs.lineage.findings.items(), splits.group_leaks.items()):
            audit.findings[split] += found

        record = plan.earlier.record if plan.earlier else None
        pretrained = with_characters(pretrained, decoding, splits.named, record)
        template = plan.asked.reading.source_template
        codec = pretrained.codec(decoding, decoding.max_target_length, template)
        # A loss of the user's own may pass the sources to the model whole.
        positions = None if plan.python.objective else pretrained.family.positions("source")
        if plan.python.objective and not decoding.source_window:
            codec = replace(codec, longest_source=0)
        tokens, limit = SplitTokens.of(splits), pretrained.trained_limit
        codec, ids = tokenize_splits(codec, decoding, tokens, audit, positions, earlier_limit=limit)
        warn(audit.all_findings)
    return _Tokenized(pretrained, codec, ids, audit)


def _open_model(plan: _Plan) -> "Pretrained":
    """Open the model to train. A resumed run gets the Hub commit that it began with."""
    from summarize.models.loading import open_model

    pretrained = open_model(name := plan.asked.learning.model)
    if plan.earlier and plan.earlier.revision not in (None, pretrained.revision):
        pretrained = open_model(name, plan.earlier.revision)
    template = pretrained.extras.get("source_template")
    if template and not plan.asked.reading.source_template:
        log.warning(
            f"{name} learnt sources made as {template!r}, and this run's are not. If they should "
            "be, pass that as --source-template."
        )
    return pretrained


def _load_model(plan: _Plan, inputs: _Inputs, tokenized: _Tokenized, machine: "Machine") -> _Setup:
    """Load the weights, and fit the guard and every open setting to the data and the model."""
    from summarize.batching.batch import Batch
    from summarize.decoding.settings import for_training
    from summarize.models.loading import load_for_training
    from summarize.training.defaults import resolve
    from summarize.training.objectives import make_objective
    from summarize.training.parallel import check_processes_agree
    from summarize.training.validation import Validator

    asked, splits, (pretrained, codec, ids, _) = plan.asked, inputs.splits, tokenized
    with plan.processes.failing_together():
        if is_new := plan.previous is None:
            pretrained.check_languages(asked.decoding, training=True)
        # Dropout would hide the small changes in likelihood that preferences are learnt by.
        options = {"whole": is_new, "drops_out": not all(splits.rejected)}
        lora_rank = asked.methods.lora_rank
        model = load_for_training(pretrained, asked.learning, lora_rank, machine, **options)
        sources, targets = ids["train"]
        guard = Guard.fit(splits.train, codec.own_lengths(sources), targets.lengths)
        seed = asked.learning.seed
        model.generation_config = for_training(model, codec, asked.decoding, seed, guard)
        objective = make_objective(model, asked, codec, splits, plan.python.objective)
        special = model.generation_config.decoder_start_token_id, codec.vocabulary.pad_id
        tokens = {name: Batch(*ids[name], *special, windowing=codec.windowing) for name in ids}
    config = resolve(asked, splits, tokens, codec, model, machine)
    check_processes_agree(config, splits, model, plan.processes)
    reranker = Reranker.fit(splits.train) if config.methods.rerank else None
    scorer, constant = inputs.scorer, best_constant(splits.train, splits.val)
    validator = Validator(splits.val, tokens["val"], codec, reranker, config, machine, scorer)
    return _Setup(config, machine, objective, tokens, validator, constant)


def _record(plan: _Plan, inputs: _Inputs, tokenized: _Tokenized, setup: _Setup) -> dict[str, Any]:
    """Return the content of run.json: the run's data, model, libraries, hardware and warnings."""
    from summarize.models.embeddings import ADDED

    splits, pretrained, machine = inputs.splits, tokenized.pretrained, setup.machine
    model = {"name": setup.config.learning.model, "revision": pretrained.revision}
    versions = {"summarize": summarize.__version__, "python": python_version()}
    devices = plan.processes.gather(machine.device_name())
    return {
        "data": splits.hashes,
        "model": model | {"sha256": inputs.model_content},
        "versions": versions | {name: version(name) for name in _LIBRARIES},
        "hardware": {"platform": platform(), "devices": devices},
        "processes": plan.processes.count,
        "parallelism": machine.parallelism,
        **inputs.lineage.record,
        "warnings": messages_of(splits.findings + tokenized.audit.all_findings),
        **plan.python.record,
        ADDED: pretrained.added_characters,
    }


def _open_run(plan: _Plan, setup: _Setup, record: Mapping[str, Any], splits: Splits) -> Run:
    """Start the run directory, or reopen it, if the disk has room for the run."""
    from summarize.training.checkpoints import check_space

    on_main = plan.processes.on_main
    if not plan.is_trained:
        on_main(check_space, setup.objective, setup.config, plan.folder.folder)
    if plan.previous:
        return on_main(plan.previous.reopen, setup.config, record)
    return on_main(plan.folder.start, setup.config, record, splits.drawn)


def _fit(
    run: Run, plan: _Plan, splits: Splits, setup: _Setup, stop: StopSignals, stopwatch: Stopwatch
) -> "BestModel":
    """Train, and return the model that validation keeps."""
    from summarize.training.checkpoints import load_best_weights
    from summarize.training.parallel import Parallel, accelerator_for
    from summarize.training.schedule import Schedule
    from summarize.training.trainer import BestModel, Trainer

    config, machine, objective, tokens, validator, _ = setup
    if validator.reranker:
        plan.processes.on_main(validator.reranker.save, run)
    if plan.previous and plan.is_trained:
        log.info("Training had ended. Resuming with the evaluation.")
        load_best_weights(objective.model, run, machine)
        return BestModel(objective.model, plan.previous.record["best"]["step"])
    with accelerator_for(objective, machine, config.output.track, run.path) as accelerator:
        parallel = Parallel(objective, machine, accelerator)
        learnt = tokens["train"].followed_by(tokens.get("extra"))
        schedule = Schedule.of(
            config.learning, config.dataset, len(splits.train), len(splits.extra)
        )
        return Trainer(parallel, learnt, schedule, validator, config, run, stopwatch).fit(stop)


def _evaluate(
    run: Run,
    inputs: _Inputs,
    audit: Audit,
    setup: _Setup,
    best: "BestModel",
    record: Mapping[str, Any],
) -> Evaluation:
    """Score the kept model on validation and on test. Return the last of those evaluations."""
    config, splits, processes = setup.config, inputs.splits, setup.machine.processes
    model = f"{config.learning.model}, fine-tuned for {counted(best.step, 'step')}"
    base = None
    if config.reporting.score_pretrained:
        base = processes.on_main(_unchanged_base_model, record["model"])
    engine = setup.validator.engine(best.model)
    groups = config.reading, config.reporting, config.hardware
    evaluator = Evaluator(engine, model, inputs.scorer, processes, *groups)
    for split in (scored := list(splits.scored)):
        about = (audit.findings.get(name, []) for name in ("train", "extra", split))
        findings, sources = [*splits.findings, *chain(*about)], setup.tokens[split].sources
        name = "trained-on" if split == "val" and splits.trains_on_val else split
        evaluation = evaluator.evaluate(
            EvaluationSet(name, splits.named[split], sources, setup.constant, findings),
            run.evaluation(split),
            predictions=best.predictions if split == "val" else None,
            pretrained=base if split == scored[-1] else None,
        )
    return evaluation


def _finish(run: Run, reporting: Reporting, stopwatch: Stopwatch) -> None:
    """Write the report, and mark the run as finished."""
    from summarize.reporting.report import report_run

    report_run(run, examples=not reporting.no_examples)
    run.mark("finished", stopwatch.seconds)
    run.remove_checkpoints()


def _unchanged_base_model(model: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Return the record of the model before fine-tuning, unless its folder has since changed."""
    if change := base_model.change_in(model):
        log.warning(f"{change}, so it is not scored as the model before fine-tuning.")
        return None
    return model


def _announce(run: Run, plan: _Plan, inputs: _Inputs, setup: _Setup) -> None:
    """Log the run's folder, pairs, machine and settings, and the scores that take no model."""
    splits, scorer, machine, constant = inputs.splits, inputs.scorer, setup.machine, setup.constant
    table = settings_table(setup.config, plan.asked, plan.given, resumed=plan.earlier is not None)
    sizes = ", ".join(f"{len(pairs):,} {name}" for name, pairs in splits.named.items())
    log.info(f"Run: {run.path}\nPairs: {sizes}\nMachine: {machine.describe()}\n\n{table}\n")
    if splits.trains_on_val:
        log.info(
            "The training pairs include the validation pairs. Nothing is validated, and the last "
            "model is kept (--train-on-val)."
        )
        return
    floors = baselines(splits.val, constant, scorer.for_validation(HEADLINE.key))
    shown = ", ".join(f"{b.scores.mean(HEADLINE.key):.2f} ({b.name.lower()})" for b in floors)
    log.info(f"Validation {HEADLINE.heading} with no model: {shown}")


@contextmanager
def _explaining_stops(run: Run, plan: _Plan, setup: _Setup, splits: Splits) -> Iterator[None]:
    """Say what to do next if the run stops early: for a signal, the disk, memory or a NaN."""
    from summarize.models.memory import is_out_of_memory
    from summarize.training.step import NotFinite

    python, hardware = plan.python, setup.config.hardware
    again = plan.processes.command(["train", "--resume", "--out", str(run.path)], hardware.device)
    if python.data or python.metrics or python.objective is not None or python.has_model:
        again = f"the same call of summarize.train, with out={str(run.path)!r} and resume=True"
    try:
        yield
    except Interrupted as signal:
        log.info(f"Stopped by {signal}. To go on, run:\n  {again}")
        raise
    except NotFinite as fault:
        raise UserError(fault.explain(splits.learnt)) from None
    except OSError as error:
        if error.errno is None:
            raise
        raise UserError(
            f"{error.filename or run.path}: {error.strerror}. What the run had saved is whole. "
            f"Make room or mend the fault, then run:\n  {again}"
        ) from error
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            f"Out of memory. Lower --max-tokens from {hardware.max_tokens}, or add "
            "--gradient-checkpointing. Either can be added to:\n"
            f"  {again}\nIf even one pair does not fit, use FSDP, or start a new run with "
            "a lower --max-source-length or a smaller model."
        ) from error
