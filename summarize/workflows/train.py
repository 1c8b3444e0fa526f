"""`train`: read, audit, load, fit, evaluate and report. `run_training` tells it in that order."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from summarize.config import Config, ResolvedConfig, as_flags
from summarize.config_loading import given_settings, load_config
from summarize.data.audit import audit_pairs
from summarize.data.findings import Finding, warn, worded
from summarize.data.inputs import sparing_inputs
from summarize.data.splits import SETTINGS, Corpus, Splits
from summarize.data.tokenizing import tokenize_splits
from summarize.decoding.guard import Guard
from summarize.decoding.reranking import Reranker
from summarize.evaluation.baselines import TrainingPriors, baselines
from summarize.evaluation.metrics import HEADLINE
from summarize.evaluation.metrics.own import name_of
from summarize.evaluation.result import Evaluation
from summarize.evaluation.scoring import Scorer, check_select_by, scoring_of, split_metrics
from summarize.reporting.terminal import seed_tables, settings_table
from summarize.runs import base_model
from summarize.runs.claim import Claim, SeedsClaim
from summarize.runs.folders import pinned
from summarize.runs.lineage import Lineage
from summarize.runs.resuming import PreviousRun
from summarize.runs.run import Run
from summarize.runs.seeds import Seeds
from summarize.runtime.doubts import known_data
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.processes import Processes, device_type, join
from summarize.runtime.signals import Interrupted, StopSignals
from summarize.runtime.stopwatch import Stopwatch
from summarize.workflows.evaluate import EvaluationSet, evaluate_split

if TYPE_CHECKING:
    from summarize.runtime.machine import Machine
    from summarize.training.objectives.base import Objective


@dataclass(frozen=True)
class PythonArguments:
    """What `summarize.train` was given that no flag or file can hold.

    `data` has those of `data`, `val_data` and `test_data` that are objects and not paths.
    `metrics` has the user's own functions and classes. `has_model` says that the model was loaded.
    """

    data: Mapping[str, Any] = field(default_factory=dict)
    objective: Callable[[Any], "Objective"] | None = None
    metrics: Sequence[Any] = ()
    has_model: bool = False

    @property
    def record(self) -> dict[str, Any]:
        """Their names, for run.json, so that a resumed run asks for them again."""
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
    own: list[Any] = []
    if settings.get("metrics") is not None:
        settings["metrics"], own = split_metrics(settings["metrics"])
    if isinstance(settings.get("model"), tuple) and len(settings["model"]) == 2:
        settings["model"], tokenizer = settings["model"]
    has_model = not isinstance(settings.get("model"), str | os.PathLike | None)
    if tokenizer is not None and not has_model:
        raise TypeError("tokenizer goes with a loaded model. One that is named brings its own.")
    python = PythonArguments(objects, objective, own, has_model)
    with ExitStack() as stack:
        if has_model:
            from summarize.models.loaded import as_folder  # It imports torch.

            settings["model"] = stack.enter_context(as_folder(settings["model"], tokenizer))
        given = {k: v for k, v in given_settings(settings, config).items() if k not in objects}
        made = run_seeds(given, python) if "seeds" in given else run_training(given, python).run
    return replace(made, path=made.path.absolute())  # The caller may change its directory.


def run_seeds(given: Mapping[str, Any], python: PythonArguments | None = None) -> Seeds:
    """Make one run for each seed, one after the other, and write their mean and spread."""
    config = load_config(given)
    check_select_by(config.select_by, python.metrics if python else ())
    numbers, processes = list(dict.fromkeys(config.seeds or ())), join(config.device)
    shared = {name: value for name, value in given.items() if name != "seeds"}
    shared |= {name: paths for name, paths in config.paths(pinned).items() if name in given}
    seeds = processes.on_main((claim := SeedsClaim(config)).check)
    for seed in numbers:
        try:
            run_training(shared | {"seed": seed, "out": seeds.run(seed).path}, python, claim)
        except Interrupted:
            all_seeds = as_flags({"out": seeds.path, "seeds": numbers})
            log.info(f"For the other seeds too, resume with {all_seeds}")
            raise
    summary = processes.on_main(seeds.summarize, numbers)
    processes.on_main(seeds.write_summary, summary, seed_tables(summary))
    return seeds


def run_training(
    given: Mapping[str, Any], python: PythonArguments | None = None, seeds: SeedsClaim | None = None
) -> TrainResult:
    """Make or resume one run, alone or among `seeds`. `given` has the settings that the user chose.

    Every process of a launch runs all of this, and only the first touches the run directory.
    """
    stopwatch, asked, python = Stopwatch(), load_config(given), python or PythonArguments()
    check_select_by(asked.select_by, python.metrics)
    processes = join(asked.device)
    with Claim(asked, seeds) as claim, ExitStack() as stack:
        # Read the data, and check it against the run that is being resumed, or another seed's.
        previous = processes.on_main(claim.check)
        if pattern := previous or processes.on_main(claim.other_seed):
            asked = pattern.settings(given, python.data, _has_moved(pattern, given, processes))
        if previous:
            stopwatch.before = previous.record.get("seconds", 0)
            if previous.state == "finished":
                _check_finished(previous, asked, given, python, processes)
                processes.on_main(claim.tidy)
                return TrainResult(previous.run)
        if pattern:
            _check_own_metrics(pattern, python)
        scorer = Scorer(scoring_of(asked), python.metrics, asked.device, processes)
        replaced = claim.replaced_files()
        with processes.together(), sparing_inputs(replaced), known_data(pattern is not None):
            splits = Corpus(asked, python.data).load()
        content = processes.on_main(base_model.content_of, asked.model)
        if pattern:
            objective_name = python.record["objective"]
            processes.on_main(pattern.check, asked, splits.hashes, content, objective_name)
        lineage = Lineage.recorded(previous.record) if previous else None
        trace = sparing_inputs(replaced)(Lineage.trace)
        lineage = lineage or processes.on_main(trace, asked.model, splits)

        # These import torch, which takes seconds. A bad file has been reported by now.
        from summarize.batching.batch import Batch
        from summarize.decoding.settings import for_training
        from summarize.models.extending import ADDED, with_characters
        from summarize.models.loading import load_for_training, open_model
        from summarize.reporting.writing import report_run
        from summarize.runtime.machine import find_machine
        from summarize.training.accelerator import accelerator_for
        from summarize.training.checkpoints import check_space, load_best_weights
        from summarize.training.defaults import resolve
        from summarize.training.objectives import make_objective
        from summarize.training.parallel import Parallel
        from summarize.training.provenance import check_processes_agree, provenance
        from summarize.training.schedule import Schedule
        from summarize.training.tracking import check_installed
        from summarize.training.trainer import BestModel, Trainer
        from summarize.training.validation import Validator

        with processes.together():
            check_installed(asked)
            machine = find_machine(asked.device, asked.precision, processes, training=True)
            stack.enter_context(machine.isolated())
            held_out = splits.val or splits.train
            scorer.check(held_out.references(), None if previous else held_out.sources())
            pretrained = open_model(asked.model)
            if pattern and pattern.revision not in (None, pretrained.revision):
                pretrained = open_model(asked.model, pattern.revision)
            pretrained.family.check_precision(machine.precision)

            if (template := pretrained.extras.get("source_template")) and not asked.source_template:
                log.warning(
                    f"{asked.model} learnt sources made as {template!r}, and this run's are not. "
                    "If they should be, pass that as --source-template."
                )

            # Audit the pairs, and tokenize them.
            audit = audit_pairs(splits.named, splits.trains_on_val)
            if splits.trains_on_val:
                audit.findings["val"] = [Finding("trained_on_val")] * ("val" in splits.scored)
            for split, found in chain(lineage.findings.items(), splits.group_leaks.items()):
                audit.findings[split] += found
            begun = pattern.record if pattern else None
            pretrained = with_characters(pretrained, asked, splits.named, begun)
            codec = pretrained.codec(asked, asked.max_target_length)
            # A loss of the user's own may pass the sources to the model whole.
            positions = None if python.objective else pretrained.family.positions("source")
            if python.objective and not asked.source_window:
                codec = replace(codec, longest_source=0)
            codec, ids = tokenize_splits(codec, asked, splits.named, audit, positions)
            warn(audit.all_findings)

            # Load the model.
            model = load_for_training(pretrained, asked, machine, resumed=bool(previous))
            guard = Guard.fit(splits.train, *ids["train"])
            model.generation_config = for_training(model, codec, asked, guard)
            objective = make_objective(model, asked, codec, splits, python.objective)
            special = model.generation_config.decoder_start_token_id, codec.vocabulary.pad_id
            tokens = {
                split: Batch(*sides, *special, windowing=codec.windowing)
                for split, sides in ids.items()
            }
        config = resolve(asked, splits, tokens, codec, model, machine)
        check_processes_agree(config, splits, model, processes)
        reranker = Reranker.fit(splits.train, config.rules) if config.rerank else None
        priors = TrainingPriors.of(splits.train, splits.val)

        # Open the run directory. Nothing has been written before this.
        record = provenance(config, pretrained.revision, content, splits, machine) | lineage.record
        record |= {"warnings": worded(splits.findings + audit.all_findings), **python.record}
        record[ADDED] = pretrained.added_characters
        trained = previous if previous and previous.state == "evaluating" else None
        if not trained:
            processes.on_main(check_space, objective, config, claim.folder)
        if previous:
            run = processes.on_main(previous.reopen, config, record)
        else:
            run = processes.on_main(claim.start, config, record, splits.drawn)
        stop = stack.enter_context(StopSignals())
        stack.enter_context(_explaining_stops(run, config, splits, python, processes))
        table = settings_table(config, asked, given, resumed=pattern is not None)
        _announce(run, splits, priors, scorer, machine, table)
        if reranker:
            processes.on_main(reranker.save, run)

        # Fit.
        validator = Validator(splits.val, tokens["val"], codec, reranker, config, machine, scorer)
        if trained:
            log.info("Training had ended. Resuming with the evaluation.")
            load_best_weights(model, run, machine)
            best = BestModel(model, trained.record["best"]["step"])
        else:
            with accelerator_for(objective, machine, config.track, run.path) as accelerator:
                parallel = Parallel(objective, machine, accelerator)
                learnt = tokens["train"].followed_by(tokens.get("extra"))
                schedule = Schedule.of(config, len(splits.train), len(splits.extra))
                trainer = Trainer(parallel, learnt, schedule, validator, config, run, stopwatch)
                best = trainer.fit(stop)

        # Evaluate the best model.
        scored = list(splits.scored)
        before = processes.on_main(_pretrained, record) if config.score_pretrained else None
        for split in scored:
            about = (audit.findings.get(name, []) for name in ("train", "extra", split))
            findings = [*splits.findings, *chain(*about)]
            name = "trained-on" if split == "val" and splits.trains_on_val else split
            evaluation = evaluate_split(
                validator.engine(best.model),
                EvaluationSet(name, splits.named[split], tokens[split].sources, priors, findings),
                run.evaluation(split),
                processes,
                scorer,
                model=f"{config.model}, fine-tuned for {best.step:,} steps",
                predictions=best.predictions if split == "val" else None,
                cut_references=config.cut_references,
                pretrained=before if split == scored[-1] else None,
                device=config.device,
                reading=config,
            )

        # Report.
        processes.on_main(report_run, run, examples=not config.no_examples)
        processes.on_main(run.mark, "finished", stopwatch.seconds)
        processes.on_main(run.remove_checkpoints)
        return TrainResult(run, evaluation, best.model)


def _has_moved(previous: PreviousRun, given: Mapping[str, Any], processes: Processes) -> bool:
    """Whether a run is resumed on another kind of device than it was left on."""
    then = previous.config.device
    now = given.get("device", "auto" if processes.launched else then)
    return now != then and device_type(now) != then


def _check_own_metrics(previous: PreviousRun, python: PythonArguments) -> None:
    then, now = previous.record.get("own_metrics", []), python.record["own_metrics"]
    if then != now:
        was, given = (", ".join(names) or "none" for names in (then, now))
        raise UserError(
            f"The metrics that {previous.path} was given in Python were {was}, and are now "
            f"{given}. Call summarize.train with the same ones, or choose another `out`."
        )


def _pretrained(record: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The model before its fine-tuning, unless its folder has changed while the run trained."""
    if change := base_model.change_in(record["model"]):
        log.warning(f"{change}, so it is not scored as the model before fine-tuning.")
        return None
    return record["model"]


def _check_finished(
    previous: PreviousRun,
    asked: Config,
    given: Mapping[str, Any],
    python: PythonArguments,
    processes: Processes,
) -> None:
    """Check that a finished run is the one asked for. Data is read only if it is named again."""
    hashes = content = None
    if python.data or given.keys() & SETTINGS.values():
        with processes.together(), known_data():
            hashes = Corpus(asked, python.data).load().hashes
    if processes.on_main(previous.is_model_renamed, asked):
        content = processes.on_main(base_model.content_of, asked.model)
    processes.on_main(previous.check, asked, hashes, content, python.record["objective"])
    log.info(f"{previous.path} is finished already.")
    previous.warn_if_reported(asked)


def _announce(
    run: Run, splits: Splits, priors: TrainingPriors, scorer: Scorer, machine: "Machine", table: str
) -> None:
    sizes = ", ".join(f"{len(pairs):,} {name}" for name, pairs in splits.named.items())
    log.info(f"Run: {run.path}\nPairs: {sizes}\nMachine: {machine.describe()}\n\n{table}\n")
    if splits.trains_on_val:
        log.info(
            "The training pairs include the validation pairs. Nothing is validated, and the last "
            "model is kept (--train-on-val)."
        )
        return
    floors = baselines(splits.val, priors.constant, scorer.for_validation(HEADLINE.key))
    shown = ", ".join(f"{b.scores.mean(HEADLINE.key):.2f} ({b.name.lower()})" for b in floors)
    log.info(f"Validation {HEADLINE.heading} with no model: {shown}")


@contextmanager
def _explaining_stops(
    run: Run, config: ResolvedConfig, splits: Splits, python: PythonArguments, processes: Processes
) -> Iterator[None]:
    """Say what to do next if the run stops early: for a signal, the disk, memory or a NaN."""
    from summarize.models.memory import is_out_of_memory
    from summarize.training.step import NotFinite

    again = processes.command(["train", "--resume", "--out", str(run.path)], config.device)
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
            f"Out of memory. Lower --max-tokens from {config.max_tokens}, or add "
            "--gradient-checkpointing. Either can be added to:\n"
            f"  {again}\nIf even one pair does not fit, use FSDP, or start a new run with "
            "a lower --max-source-length or a smaller model."
        ) from error
