"""One run's training: the loop, and what happens between its steps."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import torch

from summarize import runs
from summarize.config import settled
from summarize.decoding.engine import TorchEngine
from summarize.models.loading import restore_weights
from summarize.models.lora import remove_adapters
from summarize.runtime.errors import UserError
from summarize.runtime.files import write_text
from summarize.runtime.logging import log, progress
from summarize.runtime.signals import Interrupted, Stop
from summarize.training.averaging import Average
from summarize.training.checkpoints import Checkpoints
from summarize.training.gradients import Gradients, NotFinite
from summarize.training.loop import Step, fit
from summarize.training.parallel import Parallel
from summarize.training.schedule import Schedule
from summarize.training.setup import Setup
from summarize.training.tracking import Tracker
from summarize.training.validation import Validation

_ROWS_NAMED = 10


class Job:
    """`elapsed` gives the run's seconds so far, over all the times that it was started."""

    def __init__(self, setup: Setup, run: Path, stop: Stop, elapsed: Callable[[], float]) -> None:
        self._setup, self._run, self._stop, self._elapsed = setup, run, stop, elapsed
        self._config, machine = setup.config, setup.machine
        self._processes = machine.processes
        self._schedule = Schedule.of(self._config, len(setup.splits.train))
        self._parallel = Parallel(setup.objective, machine)
        self._max_tokens = settled(self._config.max_tokens)
        self._step = 0
        self._write_error: OSError | None = None
        self._tracker = Tracker(self._config, run, machine)
        self.validation = Validation(setup, run, stop, self._tracker)

    def train(self) -> None:
        """From the last checkpoint, if there is one, until the run is marked as trained."""
        self._gradients = Gradients(self._parallel, self._schedule, self._max_tokens)
        self._average = Average(self._setup.model, self._config.average_last, self._schedule.steps)
        self._checkpoints = Checkpoints(
            self._run, self._parallel, self._gradients.optimizer, self._average
        )
        self._restore()
        steps, store = self._schedule.steps, self._setup.stores["train"]
        with (
            self._tracker.opened(self._step),
            self._stop.deferred(),
            progress("step", steps, self._step) as advance,
        ):

            def record(step: Step) -> None:
                self._average.add(step.step)
                try:
                    if self._processes.is_main:
                        runs.append_metrics(self._run, step._asdict())
                except OSError as error:
                    self._write_error = error  # Raised when the processes next meet.
                self._tracker.record(step._asdict())
                speed = f"{step.tokens / step.seconds:,.0f} tokens/s"
                advance(step.step, f"epoch {step.epoch}  loss {step.loss:.3f}  {speed}")

            try:
                if self._step == 0 or self._between(self._step):
                    fit(self._gradients, store, record, self._between, self._step)
            except NotFinite as fault:
                raise UserError(self._name_rows(fault)) from None
            finally:
                self._parallel.objective._release()
            self._processes.on_main(lambda: self._mark("evaluating"))
        del self._gradients, self._average, self._checkpoints  # Decoding can use their memory.

    def _restore(self) -> None:
        validation = self.validation
        if state := self._checkpoints.load():
            self._step, validation.last_step = state["step"], state["validated"]
            validation.best = replace(validation.best, **state["best"])
            log.info(f"Resuming after step {self._step:,} of {self._schedule.steps:,}.")
        if validation.best.step:
            self._processes.on_main(validation.record_best)
        self._processes.on_main(
            lambda: runs.cut_metrics(self._run, self._step, validation.last_step)
        )
        self._saved_step, self._saved_when = self._step, time.monotonic()

    def _between(self, step: int) -> bool:
        """Validate, save and stop as is due. The result is whether training goes on."""
        self._step, validation, schedule = step, self.validation, self._schedule
        self._note_max_tokens()
        signal, overdue = self._agree()
        if schedule.validates(step) and validation.last_step < step and not signal:
            with self._average.in_place(step), self._parallel.whole_model() as model:
                validation(model, step, schedule.epoch(step), self._max_tokens)
            self._parallel.module.train()
            if validation.last_step == step == schedule.steps:
                return False
            if validation.best.exhausted:
                log.info(f"Stopping early: no gain in {validation.best.patience} validation(s).")
                return False
            signal, overdue = self._agree()
        every = self._config.save_every
        if (signal or overdue or (every and step % every == 0)) and step > self._saved_step:
            self._save(step)
        if signal:
            log.info(f"Saved after step {step:,} of {schedule.steps:,}.")
            raise Interrupted(signal)
        return True

    def _agree(self) -> tuple[int, bool]:
        """The signal that any process has had, and whether any clock says that a save is due."""
        minutes = self._config.save_minutes
        overdue = 0 < 60 * minutes <= time.monotonic() - self._saved_when
        own = [self._stop.number, overdue, self._write_error is not None]
        signal, overdue_anywhere, failed = self._parallel.highest(own)
        if failed:
            with self._processes.together():
                if self._write_error:
                    raise self._write_error
        return signal, bool(overdue_anywhere)

    def _save(self, step: int) -> None:
        best = asdict(self.validation.best)
        state = {
            "validated": self.validation.last_step,
            "best": {name: best[name] for name in ("step", "value", "without_gain")},
        }
        self._processes.on_main(lambda: self._mark("training"))
        self._checkpoints.save(step, state, with_best=best["step"] > 0)
        self._saved_step, self._saved_when = step, time.monotonic()

    def _mark(self, state: str) -> None:
        runs.sync_metrics(self._run)
        runs.update_record(self._run, state=state, seconds=self._elapsed())

    def _note_max_tokens(self) -> None:
        """If it had to be lowered, a resumed or repeated run should start from there."""
        if self._gradients.max_tokens != self._max_tokens:
            self._max_tokens = self._gradients.max_tokens
            lowered = self._config.model_copy(update={"max_tokens": self._max_tokens})
            write_text(self._run / "config.toml", lowered.to_toml())

    def _name_rows(self, fault: NotFinite) -> str:
        rows = sorted(fault.guilty or fault.rows)
        places = [self._setup.splits.train.place(row) for row in rows[:_ROWS_NAMED]]
        more = [f"and {len(rows) - len(places):,} more"] if len(rows) > len(places) else []
        if 0 < len(fault.guilty) < len(fault.rows):
            finding, remedy = "These pairs cause it", "Correct or remove them, or lower --lr"
        else:
            finding, remedy = "The step had these pairs, and none stands out", "Lower --lr"
        return (
            f"The loss or its gradient is not finite at step {fault.step}, also when made again in "
            f"float32, so training stopped before it reached the weights. {finding}:\n"
            + "".join(f"  {line}\n" for line in places + more)
            + f"{remedy}, and start a new run."
        )

    @torch.no_grad()
    def best_engine(self, best_step: int) -> TorchEngine:
        """The best model, ready to decode on every process. Training cannot go on after this."""
        with self._parallel.whole_model() as model:
            pass
        model.to(self._setup.machine.device)
        remove_adapters(model)
        if best_step != self._step or self._config.average_last or self._config.lora_rank:
            self._processes.on_main(lambda: restore_weights(model, self._run / "model"))
            self._parallel.broadcast(model)
        return self.validation.engine(model, self._max_tokens)
