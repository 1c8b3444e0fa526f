"""Passing a run's figures on to one of Accelerate's trackers. It is given no text and no path."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from summarize.config import Config
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine

_PROJECT = "summarize"
_NOT_FIGURES = {"step", "best", "losses"}


def check_installed(config: Config) -> None:
    if config.track and find_spec(config.track) is None:
        raise UserError(
            f"{config.track} is not installed. Run `pip install {config.track}`, or drop --track."
        )


class Tracker:
    """It does nothing until it is opened. If it fails later, the run goes on without it."""

    def __init__(self, config: Config, run: Path, machine: Machine) -> None:
        self._config, self._run, self._machine = config, run, machine
        self._tracker: Any = None

    @contextmanager
    def opened(self, done: int) -> Iterator[None]:
        """`done` is the step that training resumes after."""
        if self._config.track and self._machine.processes.is_main:
            with self._guarded():
                self._tracker = self._start(done)
        try:
            yield
        finally:
            if self._tracker:
                with self._guarded():
                    self._tracker.finish()
            self._tracker = None

    def _start(self, done: int) -> Any:
        from accelerate import PartialState, tracking

        PartialState(cpu=self._machine.device.type == "cpu")  # Its trackers need one.
        if self._config.track == "tensorboard":
            # TensorBoard then hides what a killed run logged after its last checkpoint.
            tracker = tracking.TensorBoardTracker("tensorboard", self._run, purge_step=done + 1)
        elif self._config.track == "wandb":
            tracker = tracking.WandBTracker(_PROJECT, **_wandb_options(self._run))
        else:
            tracker = tracking.MLflowTracker(_PROJECT, run_name=self._run.name)
        tracker.start()
        if not done:
            tracker.store_init_configuration(self._config.shareable)
        return tracker

    def record(self, line: Mapping[str, Any]) -> None:
        """One line of metrics.jsonl."""
        if self._tracker:
            figures = {k: v for k, v in line.items() if k not in _NOT_FIGURES and v is not None}
            figures |= {f"loss_{name}": part for name, part in line.get("losses", {}).items()}
            side = "train" if "loss" in line else "val"
            with self._guarded():
                self._tracker.log({f"{side}/{k}": v for k, v in figures.items()}, line["step"])

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each tracker has its own kinds.
            self._tracker = None
            log.warning(
                f"{self._config.track} failed, so training goes on without it: {error}\n"
                "metrics.jsonl has every figure."
            )


def _wandb_options(run: Path) -> dict[str, Any]:
    # Left to itself it uploads the console, the command line and the code, which may quote data.
    private = {"console": "off", "x_disable_meta": True, "disable_git": True, "save_code": False}
    return {"name": run.name, "dir": str(run), "settings": private}
