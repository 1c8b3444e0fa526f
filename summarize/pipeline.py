"""Train and evaluate, from the top.

torch is imported only once the data has been read, so that a bad file is reported at once.
"""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from summarize import runs
from summarize.config import Config, FieldNames, Inference, load_config
from summarize.data.pairs import Pair
from summarize.data.splits import load_splits
from summarize.decoding.summarizer import decode, open_engine
from summarize.evaluation import report
from summarize.evaluation.baselines import best_constant
from summarize.evaluation.result import Evaluation
from summarize.files import make_folder
from summarize.messages import log
from summarize.processes import join
from summarize.task import load_task


class Outcome(NamedTuple):
    run: Path
    evaluation: Evaluation
    model: Any


def train(*, config: str | os.PathLike[str] | None = None, **settings: Any) -> runs.Run:
    """Fine-tune, keep the best model by validation, and evaluate it on the test split.

    `settings` are the flags of `summarize train` with underscores; `config` is a TOML file.
    """
    return runs.Run(run_training(load_config(settings, config)).run)


def run_training(config: Config) -> Outcome:
    """The run's folder, its last evaluation and its best model."""
    started = time.perf_counter()
    processes = join(config.device)
    processes.on_main(lambda: runs.check_destination(config))
    with processes.together():
        splits = load_splits(config)

    from summarize.training.job import Job
    from summarize.training.setup import provenance, set_up

    setup = set_up(config, splits, processes)
    record = provenance(setup)
    run = processes.on_main(lambda: runs.start(setup.config, record))
    sizes = ", ".join(f"{len(pairs):,} {name}" for name, pairs in vars(splits).items() if pairs)
    log.info(f"Run: {run}\nPairs: {sizes}\nMachine: {setup.machine.describe()}")
    log.info(f"Settings: {report.describe(setup.config.model_dump(exclude_none=True))}")

    job = Job(setup, run)
    job.train()
    processes.on_main(lambda: runs.update_record(run, state="evaluating"))
    engine, constant = job.best_engine(), best_constant(splits.train, splits.val)
    model = f"{setup.config.model}, fine-tuned for {job.best.step:,} steps"

    def finish(split: str, pairs: Sequence[Pair]) -> Evaluation:
        sources = setup.stores[split].sources
        predictions = job.val_predictions if split == "val" else decode(engine, sources, processes)
        warnings = setup.warnings["train"] + setup.warnings[split]
        result = Evaluation(model, split, pairs, predictions, engine.settings, constant, warnings)
        processes.on_main(lambda: report.write_evaluation(result, run / split))
        return result

    evaluation = finish("val", splits.val)
    if splits.test:
        evaluation = finish("test", splits.test)
    seconds = time.perf_counter() - started
    processes.on_main(lambda: runs.update_record(run, state="finished", seconds=seconds))
    return Outcome(run, evaluation, engine.model)


def run_evaluation(
    model: str,
    data: str | None,
    split: str,
    limit: int | None,
    out: Path | None,
    overwrite: bool,
    fields: FieldNames,
    asked: Inference,
) -> tuple[Path, Evaluation]:
    """Decode and score one split. Without `data`, a run is evaluated on its own."""
    processes = join(asked.device)
    if out is not None:
        processes.on_main(lambda: runs.check_free(out, report.FILES, overwrite))
    with processes.together():
        task = load_task(model, data, split, limit, fields)
        engine = open_engine(model, asked, processes)
        sources = engine.codec.sources([pair.chq for pair in task.pairs])

    folder = out or processes.on_main(lambda: runs.new_folder("evaluation"))
    processes.on_main(lambda: make_folder(folder))
    log.info(f"Decoding: {report.describe(engine.settings)}")
    for warning in sources.warnings():
        log.warning(warning)
    predictions = decode(engine, sources.rows, processes)
    warnings = task.warnings + sources.warnings()
    result = Evaluation(
        model,
        task.name,
        task.pairs,
        predictions,
        engine.settings,
        task.constant,
        warnings,
        engine.name,
    )
    processes.on_main(lambda: report.write_evaluation(result, folder))
    return folder, result
