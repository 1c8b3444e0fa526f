"""What --resume needs: whole tensors by name in safetensors, and the rest in JSON.

A checkpoint is written to a hidden folder and renamed, and older ones go only after that. Only the
first process touches the disk, so any number of processes can take up what any number left.
"""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from summarize.config import Config
from summarize.models.loading import WEIGHTS, saving
from summarize.runtime.errors import UserError
from summarize.runtime.files import read_versioned, replacing_folder, sync, write_json
from summarize.training.averaging import Average
from summarize.training.objectives import Objective
from summarize.training.optimizer import MOMENTS, Optimizer
from summarize.training.parallel import Parallel

FORMAT_VERSION = 1
_BEST = "best.safetensors"


class Checkpoints:
    def __init__(
        self, run: Path, parallel: Parallel, optimizer: Optimizer, average: Average
    ) -> None:
        self._folder, self._best = run / "checkpoints", run / "model" / WEIGHTS
        self._parallel, self._optimizer, self._average = parallel, optimizer, average
        self._processes = parallel.machine.processes

    def _parts(self) -> dict[str, dict[str, Tensor]]:
        objective = self._parallel.objective
        weights = dict(objective.named_parameters()) | dict(objective.named_buffers())
        moments = {kind: self._optimizer.moments(kind) for kind in MOMENTS}
        average = {"average": self._average.tensors} if self._average.tensors else {}
        return {"weights": weights} | moments | average

    def save(self, step: int, state: Mapping[str, Any], with_best: bool) -> None:
        """All processes must call this.

        The best model is kept too, because a later one may replace it in steps that are then lost.
        """
        on_main, path = self._processes.on_main, self._folder / f"step-{step:08}"
        optimizer = self._optimizer.counters()
        content = {"format_version": FORMAT_VERSION, "step": step, **state, "optimizer": optimizer}
        with ExitStack() as stack:
            staging = on_main(lambda: stack.enter_context(replacing_folder(path)))
            for name, tensors in self._parts().items():
                whole = self._parallel.collect(tensors)
                on_main(partial(_write, whole, staging / f"{name}.safetensors"))

            def commit() -> None:
                if with_best:
                    _link(self._best, staging / _BEST)
                write_json(staging / "state.json", content)
                stack.close()
                self._prune(keep=path)

            on_main(commit)

    def _prune(self, keep: Path | None) -> None:
        for path in [*self._folder.glob("step-*"), *self._folder.glob(".step-*")]:
            if path != keep:
                shutil.rmtree(path)

    def load(self) -> dict[str, Any] | None:
        """Put the last checkpoint in place on all processes, and return the state saved with it."""
        on_main, path = self._processes.on_main, self._processes.on_main(self._last)
        if path is None:
            return None
        state = on_main(lambda: read_versioned(path / "state.json", FORMAT_VERSION))
        self._optimizer.restore(state["optimizer"])
        for name, tensors in self._parts().items():
            file = path / f"{name}.safetensors"
            on_main(partial(_check, file, tensors))
            with ExitStack() as stack:
                saved = (
                    stack.enter_context(safe_open(file, "pt")) if self._processes.is_main else None
                )
                for key, tensor in tensors.items():
                    self._parallel.distribute(saved.get_tensor(key) if saved else None, tensor)
        on_main(lambda: self._put_back_best(path / _BEST))
        return state

    def _last(self) -> Path | None:
        last = max(self._folder.glob("step-" + "[0-9]" * 8), default=None)
        for unfinished in self._folder.glob(".step-*"):
            shutil.rmtree(unfinished)
        return last

    def _put_back_best(self, kept: Path) -> None:
        if kept.exists() and not (self._best.exists() and self._best.samefile(kept)):
            if not self._best.parent.is_dir():
                raise UserError(
                    f"{self._best.parent} is gone. Put it back, or start again with --overwrite."
                )
            (staging := kept.with_name(f".{kept.name}.new")).unlink(missing_ok=True)
            _link(kept, staging)
            shutil.move(staging, self._best)


def _write(tensors: dict[str, Tensor], path: Path) -> None:
    with saving(path):
        save_file(tensors, path)


def _link(source: Path, link: Path) -> None:
    """A second name for the file costs no space, but not every file system has them."""
    try:
        os.link(source, link)
    except OSError:
        shutil.copyfile(source, link)
        sync(link)


def _check(file: Path, tensors: Mapping[str, Tensor]) -> None:
    remedy = f"Restore it from a copy, or delete {file.parent} to train again from the first step."
    try:
        with safe_open(file, "pt") as saved:
            shapes = {key: saved.get_slice(key).get_shape() for key in list(saved.keys())}
    except (OSError, SafetensorError) as error:
        raise UserError(f"{file} is missing or damaged ({error}). {remedy}") from error
    for key, tensor in tensors.items():
        if shapes.get(key) != list(tensor.shape):
            raise UserError(f"{file} does not fit the model, at {key}. {remedy}")


def check_space(objective: Objective, config: Config, folder: Path) -> None:
    """Refuse a disk that the run would fill. What an earlier run left there counts as free."""
    size = sum(parameter.nbytes for parameter in objective.model.parameters())
    trained = sum(p.nbytes for p in objective.parameters() if p.requires_grad)
    # The weights, two moments, any average, and for contrastive learning a second encoder.
    checkpoint = size + trained * (2 + bool(config.average_last)) + size * config.contrasts
    periodic = bool(config.save_every or config.save_minutes)
    # A new best model stands beside the old one for a moment, and so does a new checkpoint.
    needed = 2 * (size + checkpoint * periodic)
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    files = (*folder.glob("model/*.safetensors"), *folder.glob("checkpoints/*/*.safetensors"))
    free += sum({file.stat().st_ino: file.stat().st_size for file in files}.values())
    if free < needed:
        without = f" With --save-minutes 0 and no --save-every, it needs {_amount(2 * size)}."
        raise UserError(
            f"The run needs {_amount(needed)} in {folder}, and {_amount(free)} is free. Make room, "
            f"or choose another --out.{without if periodic else ''}"
        )


def _amount(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
