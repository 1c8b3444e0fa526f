"""Training, from the top.

torch is imported only once the data has been read, so that a bad file is reported at once.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from summarize import runs, seeds
from summarize.config import given_settings, load_config, settled
from summarize.data.splits import SETTINGS, Corpus
from summarize.destination import Destination, clear
from summarize.evaluation.result import Evaluation
from summarize.from_python import FromPython
from summarize.resuming import Earlier
from summarize.runtime.logging import log
from summarize.runtime.processes import join
from summarize.runtime.signals import Interrupted

if TYPE_CHECKING:
    from summarize.training.objectives import Objective


class Outcome(NamedTuple):
    """The run's folder; and, unless it was finished already, its last evaluation and best model."""

    run: Path
    evaluation: Evaluation | None = None
    model: Any = None


def train(
    *,
    config: str | os.PathLike[str] | None = None,
    objective: Callable[[Any], "Objective"] | None = None,
    **settings: Any,
) -> runs.Run:
    """Fine-tune, keep the best model by validation, and evaluate it on the test split.

    `settings` are the flags of `summarize train` with underscores; `config` is a TOML file.
    `data`, `val_data` and `test_data` may also be lists of pairs, or `Dataset`s. `objective` is
    called with the model, and gives the loss to minimise.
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
    given = {k: v for k, v in given_settings(settings, config).items() if k not in objects}
    python = FromPython(objects, objective)
    return runs.Run(
        run_seeds(given, python) if "seeds" in given else run_training(given, python).run
    )


def run_seeds(given: Mapping[str, Any], python: FromPython | None = None) -> Path:
    """One run for each seed, one after the other. The result is the folder that holds them."""
    config = load_config(given)
    numbers, processes = list(dict.fromkeys(settled(config.seeds))), join(config.device)
    folder = processes.on_main(lambda: seeds.folder_for(config))
    shared = {name: value for name, value in given.items() if name != "seeds"}
    for at, seed in enumerate(numbers):
        if at:  # The first run's settings serve, as they do for --resume with no others.
            first = processes.on_main(lambda: runs.read_config(folder / f"seed-{numbers[0]}"))
            shared = first.model_dump(exclude_none=True, exclude={"resume", "overwrite"}) | shared
        try:
            run_training(shared | {"seed": seed, "out": str(folder / f"seed-{seed}")}, python)
        except Interrupted:
            log.info(f"For the other seeds too, repeat this command with --resume --out {folder}")
            raise
    processes.on_main(lambda: seeds.write_summary(folder, numbers))
    return folder


def run_training(given: Mapping[str, Any], python: FromPython | None = None) -> Outcome:
    """`given` has the settings that the user chose."""
    started, config, python = time.perf_counter(), load_config(given), python or FromPython()
    objects = python.data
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
            processes.on_main(
                lambda: earlier.check(
                    config, splits.hashes if splits else None, python.objective_name
                )
            )
        if earlier and finished:
            processes.on_main(lambda: clear(earlier.path / "checkpoints"))
            log.info(f"{earlier.path} is finished already.")
            earlier.warn_if_reported(config)
            return Outcome(earlier.path)

        from summarize.stages import Stages

        assert splits is not None
        stages = Stages(config, splits, processes, earlier, python, started)
        return Outcome(*stages.run(destination))
