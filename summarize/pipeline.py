"""Train and evaluate, from the top.

torch is imported only once the data has been read, so that a bad file is reported at once.
"""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from summarize import runs
from summarize.config import Inference, Reading, given_settings, load_config
from summarize.data.splits import SETTINGS, Corpus
from summarize.decoding.summarizer import decode, open_engine
from summarize.destination import Destination, clear
from summarize.evaluation import report
from summarize.evaluation.result import Evaluation
from summarize.files import make_folder
from summarize.messages import log
from summarize.processes import join
from summarize.resuming import Earlier
from summarize.task import load_task


class Outcome(NamedTuple):
    """The run's folder; and, unless it was finished already, its last evaluation and best model."""

    run: Path
    evaluation: Evaluation | None = None
    model: Any = None


def train(*, config: str | os.PathLike[str] | None = None, **settings: Any) -> runs.Run:
    """Fine-tune, keep the best model by validation, and evaluate it on the test split.

    `settings` are the flags of `summarize train` with underscores; `config` is a TOML file.
    `data`, `val_data` and `test_data` may also be lists of pairs, or `Dataset`s.
    """
    objects = {
        name: settings.pop(name)
        for name in SETTINGS.values()
        if not isinstance(settings.get(name), str | os.PathLike | None)
    }
    given = {k: v for k, v in given_settings(settings, config).items() if k not in objects}
    return runs.Run(run_training(given, objects).run)


def run_training(given: Mapping[str, Any], objects: Mapping[str, Any] | None = None) -> Outcome:
    """`given` has the settings that the user chose, and `objects` any data that is not in files."""
    started, config, objects = time.perf_counter(), load_config(given), objects or {}
    processes = join(config.device)
    with Destination(config) as destination:
        earlier = processes.on_main(lambda: Earlier.read(p) if (p := destination.claim()) else None)
        if earlier:
            config = earlier.settings(given, processes, list(objects))
        finished = earlier is not None and earlier.record["state"] == "finished"
        splits = None
        if not finished or objects or given.keys() & SETTINGS.values():
            with processes.together():
                splits = Corpus(config, objects).load()
        if earlier:
            processes.on_main(lambda: earlier.check(config, splits.hashes if splits else None))
        if earlier and finished:
            processes.on_main(lambda: clear(earlier.path / "checkpoints"))
            log.info(f"{earlier.path} is finished already.")
            return Outcome(earlier.path)

        from summarize.stages import Stages

        assert splits is not None
        stages = Stages(config, splits, processes, earlier, list(objects), started)
        return Outcome(*stages.run(destination))


def run_evaluation(
    model: str,
    data: str | None,
    split: str,
    limit: int | None,
    out: Path | None,
    overwrite: bool,
    reading: Reading,
    asked: Inference,
) -> tuple[Path, Evaluation]:
    """Decode and score one split. Without `data`, a run is evaluated on its own."""
    processes = join(asked.device)
    if out is not None:
        processes.on_main(lambda: runs.check_free(out, report.FILES, overwrite))
    with processes.together():
        task = load_task(model, data, split, limit, reading)
        engine = open_engine(model, asked, processes)
        sources = engine.codec.sources(task.pairs.sources())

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
