"""What --resume needs: the `TrainState` in JSON, and whole tensors by name in safetensors.

A checkpoint is written to a hidden folder and renamed, and older ones go only after that. Only the
first process touches the disk, so any number of processes can take up what any number left.
"""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from summarize.config import migrations
from summarize.config.schema import Config
from summarize.models.loading import restore_weights, saving
from summarize.models.lora import remove_adapters
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.files import read_versioned, replacing_folder, sync, write_json
from summarize.runtime.machine import Machine
from summarize.training.objectives.base import Objective
from summarize.training.optimizer import ALGORITHMS, Average, Optimizer
from summarize.training.parallel import Parallel
from summarize.training.validation import Best, Leader

FORMAT_VERSION = 1
_STATE, _BEST = "state.json", "best.safetensors"


@dataclass
class TrainState:
    """The progress of a training. The fields are the keys of a checkpoint's state.json.

    A step's pairs, random draws and learning rate follow from its number, so no loader, scheduler
    or random state is here.
    """

    step: int = 0
    # The step of the last validation.
    validated: int = 0
    best: Best = field(default_factory=Best)
    # The optimizer's step counts and loss scale, as they were at the last save.
    optimizer: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, saved: Mapping[str, Any]) -> Self:
        saved = migrations.train_state(saved)
        best = Best(**saved["best"] | {"leader": Leader(**saved["best"]["leader"])})
        return cls(saved["step"], saved["validated"], best, saved["optimizer"])


@dataclass(frozen=True)
class Checkpoints:
    """Saves and restores a training. All processes must call its methods."""

    run: Run
    parallel: Parallel
    optimizer: Optimizer
    average: Average

    def save(self, state: TrainState) -> None:
        """Write a checkpoint, and then remove the one before it."""
        on_main, path = self.parallel.machine.processes.on_main, self.run.checkpoint(state.step)
        state.optimizer = self.optimizer.counters()
        saved = {"format_version": FORMAT_VERSION, **asdict(state)}
        with ExitStack() as renaming:
            staging = on_main(renaming.enter_context, replacing_folder(path))
            for file, tensors in self._files(staging).items():
                on_main(_write, self.parallel.collect(tensors), file)
            on_main(write_json, staging / _STATE, saved)
            if state.best.step:  # A later best may replace it in steps that are then lost.
                on_main(_link, self.run.model_weights, staging / _BEST)
            on_main(renaming.close)
        on_main(self.run.remove_checkpoints, keep=path)

    def load(self) -> TrainState:
        """Restore the last checkpoint, and return its state; or the first state, if it has none."""
        processes = self.parallel.machine.processes
        if (path := processes.on_main(self.run.last_checkpoint)) is None:
            return TrainState()
        state = TrainState.of(processes.on_main(read_versioned, path / _STATE, FORMAT_VERSION))
        self.optimizer.restore(state.optimizer)
        for file, tensors in self._files(path).items():
            processes.on_main(_check_file, file, tensors)
            with safe_open(file, "pt") if processes.is_main else nullcontext() as saved:
                for key, tensor in tensors.items():
                    self.parallel.distribute(saved.get_tensor(key) if saved else None, tensor)
        processes.on_main(_restore_best, path / _BEST, self.run.model_weights)
        return state

    def _files(self, folder: Path) -> dict[Path, dict[str, Tensor]]:
        """Return the live tensors for each file of a checkpoint. No name may ever change."""
        objective = self.parallel.objective
        parts = {"weights": dict(objective.named_parameters()) | dict(objective.named_buffers())}
        parts |= self.optimizer.moments()
        parts |= {"average": self.average.tensors} if self.average.tensors else {}
        return {folder / f"{name}.safetensors": tensors for name, tensors in parts.items()}


@torch.no_grad()
def load_best_weights(model: Any, run: Run, machine: Machine) -> None:
    """Make `model` the run's saved model on every process. Machines need not share a disk."""
    remove_adapters(model.to(machine.device))
    machine.processes.on_main(restore_weights, model, run.model)
    if machine.processes.count > 1:
        for parameter in model.parameters():
            torch.distributed.broadcast(parameter.detach(), src=0)


def _restore_best(kept: Path, best: Path) -> None:
    """Make the weights that a checkpoint kept the best model's again."""
    if kept.exists() and not (best.exists() and best.samefile(kept)):
        if not best.parent.is_dir():
            raise UserError(f"{best.parent} is gone. Put it back, or start again with --overwrite.")
        (staging := kept.with_name(f".{kept.name}.new")).unlink(missing_ok=True)
        _link(kept, staging)
        shutil.move(staging, best)


def _write(tensors: dict[str, Tensor], path: Path) -> None:
    with saving(path):
        save_file(tensors, path)


def _link(source: Path, link: Path) -> None:
    """Give a file a second name, which costs no space, or copy it where that is not possible."""
    try:
        os.link(source, link)
    except OSError:
        shutil.copyfile(source, link)
        sync(link)


def _check_file(file: Path, tensors: Mapping[str, Tensor]) -> None:
    """Refuse a checkpoint's file that is damaged, or that lacks any of these tensors."""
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
    """Refuse a disk that the run would fill. An earlier run's tensors there count as free space."""
    size = sum(parameter.nbytes for parameter in objective.model.parameters())
    trained = sum(p.nbytes for p in objective.parameters() if p.requires_grad)
    # The weights, the moments, any average, and for contrastive learning a second encoder.
    copies = ALGORITHMS[config.learning.optimizer].copies + bool(config.methods.average_last)
    checkpoint = size + trained * copies + size * config.methods.contrasts
    periodic = bool(config.output.save_every or config.output.save_minutes)
    # A new best model stands beside the old one for a moment, and so does a new checkpoint.
    needed = 2 * (size + checkpoint * periodic)
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    free += Run(folder).tensor_bytes()
    if free < needed:
        without = f" With --save-minutes 0 and no --save-every, it needs {_amount(2 * size)}."
        raise UserError(
            f"The run needs {_amount(needed)} in {folder}, and {_amount(free)} is free. Make room, "
            f"or choose another --out.{without if periodic else ''}"
        )


def _amount(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
