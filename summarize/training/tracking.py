"""Logging a run's figures to one of Accelerate's trackers, which gets no text and no path."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from accelerate import Accelerator

from summarize.runs.run import TENSORBOARD, Run
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

# Left to itself wandb uploads the console, the command line and the code, which may quote data.
_PRIVATE = {"console": "off", "x_disable_meta": True, "disable_git": True, "save_code": False}
_NOT_FIGURES = {"step", "best", "losses"}


def check_installed(tracker: str | None) -> None:
    if tracker and find_spec(tracker) is None:
        raise UserError(
            f"{tracker} is not installed. Run `pip install {tracker}`, or drop --track."
        )


class Tracker:
    """Logs to the accelerator's tracker, if it has one. If that fails, the run goes on without."""

    def __init__(self, accelerator: Accelerator, name: str | None) -> None:
        self._accelerator, self._name = accelerator, name

    @contextmanager
    def opened(self, run: Run, settings: dict[str, Any], step: int) -> Iterator[None]:
        """Start the tracker for a training that goes on after `step`, and finish it afterwards."""
        # TensorBoard's project is its folder within the run.
        project = TENSORBOARD if self._name == TENSORBOARD else "summarize"
        options = {
            # TensorBoard then hides what a killed run logged after its last checkpoint.
            "tensorboard": {"purge_step": step + 1},
            "wandb": {"name": run.path.name, "dir": str(run.path), "settings": dict(_PRIVATE)},
            "mlflow": {"run_name": run.path.name},
        }
        with self._surviving_errors():
            self._accelerator.init_trackers(project, None if step else settings, options)
        try:
            yield
        finally:
            with self._surviving_errors():
                # Not `end_training`, which would also end the process group.
                for tracker in self._accelerator.trackers:
                    tracker.finish()

    def record(self, line: Mapping[str, Any]) -> None:
        """Log one line of metrics.jsonl."""
        figures = {k: v for k, v in line.items() if k not in _NOT_FIGURES and v is not None}
        figures |= {f"loss_{name}": part for name, part in line.get("losses", {}).items()}
        side = "train" if "loss" in line else "val"
        with self._surviving_errors():
            self._accelerator.log({f"{side}/{k}": v for k, v in figures.items()}, line["step"])

    @contextmanager
    def _surviving_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each tracker has its own kinds.
            self._accelerator.trackers.clear()
            log.warning(
                f"{self._name} failed, so training goes on without it: {error}\n"
                "metrics.jsonl has every figure."
            )
