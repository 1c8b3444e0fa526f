"""The training loop."""

import math
import time
from typing import Any, NamedTuple

from summarize.batching.batch import Batch
from summarize.config.schema import ResolvedConfig
from summarize.evaluation.result import Prediction
from summarize.models.loading import save_model
from summarize.runs.run import Run, Stopwatch
from summarize.runtime.allocator import keeping_memory
from summarize.runtime.logging import log, progress
from summarize.runtime.signals import Interrupted, StopSignals
from summarize.training.checkpoints import Checkpoints, TrainState, load_best_weights
from summarize.training.optimizer import Average
from summarize.training.parallel import Parallel
from summarize.training.schedule import Schedule
from summarize.training.step import StepMetrics, TrainingStep
from summarize.training.tracking import Tracker
from summarize.training.validation import Validator


class BestModel(NamedTuple):
    """The model that training kept, with its validation summaries if they are at hand."""

    model: Any
    step: int
    predictions: list[Prediction] | None = None


class Trainer:
    """Trains an objective into a run directory, from the last checkpoint there if it has one."""

    def __init__(
        self,
        parallel: Parallel,
        train: Batch,
        schedule: Schedule,
        validator: Validator,
        config: ResolvedConfig,
        run: Run,
        stopwatch: Stopwatch,
    ) -> None:
        self._parallel, self._processes = parallel, parallel.machine.processes
        self._schedule, self._validator, self._config = schedule, validator, config
        self._run, self._stopwatch, self._train = run, stopwatch, train
        max_tokens = config.hardware.max_tokens
        self._step = TrainingStep(parallel, train, schedule, max_tokens, config.learning)
        self._average = Average(parallel.objective.model, config.methods.average_last, schedule)
        self._checkpoints = Checkpoints(run, parallel, self._step.optimizer, self._average)
        self._tracker = Tracker(parallel.accelerator, config.output.track)
        self._best_predictions: list[Prediction] | None = None
        self._write_error: OSError | None = None
        self._saved_at = time.monotonic()

    def fit(self, stop: StopSignals) -> BestModel:
        """Train to the end, and return the best model. A signal saves, and raises `Interrupted`."""
        state, steps = self._resume(), self._schedule.last_step
        if not (saved_step := state.step):
            self._parallel.objective._begin(self._train, self._log_probabilities)
        with (
            self._tracker.opened(self._run, self._config.shareable, state.step),
            stop.deferred(),
            keeping_memory(self._parallel.machine.device.type),
            progress("step", steps, state.step) as advance,
        ):
            while True:
                # A run that was stopped in a validation makes that one first.
                if not self._validation_is_due(state):
                    state.step += 1
                    metrics = self._step(state.step)
                    self._average.add(state.step)
                    self._log(metrics)
                    advance(state.step, _progress_note(metrics))

                signal, overdue = self._poll(stop)
                if self._validation_is_due(state) and not signal:
                    if self._config.dataset.train_on_val:
                        self._keep_unvalidated(state)
                    else:
                        self._validate(state, stop)
                    if state.validated == steps or self._is_out_of_patience(state):
                        break
                    signal, overdue = self._poll(stop)

                every = self._config.output.save_every
                save_is_due = signal or overdue or (every and state.step % every == 0)
                if save_is_due and state.step > saved_step:
                    self._save(state)
                    saved_step = state.step
                if signal:
                    log.info(f"Saved after step {state.step:,} of {steps:,}.")
                    raise Interrupted(signal)

            self._processes.on_main(self._run.mark, "evaluating", self._stopwatch.seconds)
        return self._finish(state)

    def _resume(self) -> TrainState:
        """Restore the last checkpoint, and take back what the run recorded after it."""
        state = self._checkpoints.load()
        if state.step:
            log.info(f"Resuming after step {state.step:,} of {self._schedule.last_step:,}.")
        if state.best.step:
            self._record_best(state)
        self._processes.on_main(self._run.rewind_metrics, state.step, state.validated)
        self._saved_at = time.monotonic()
        return state

    def _log_probabilities(self, pairs: Batch) -> list[float]:
        with self._parallel.whole_model() as model:
            found = self._validator.log_probabilities(model, pairs)
        self._parallel.module.train()
        return found

    def _log(self, metrics: StepMetrics) -> None:
        """Record a step, and any lower `max_tokens` that it needed, for a resumed run to use."""
        line, max_tokens = metrics._asdict(), self._step.max_tokens
        try:
            if self._processes.is_main:
                self._run.append_metrics(line)
        except OSError as error:
            self._write_error = error  # `_poll` raises it on all processes.
        self._tracker.record(line)
        if max_tokens != self._validator.max_tokens:
            self._validator.max_tokens = max_tokens
            self._run.write_config(self._config.changed(max_tokens=max_tokens))

    def _poll(self, stop: StopSignals) -> tuple[int, bool]:
        """Return any signal that a process has had, and whether a save is overdue on any."""
        overdue = 0 < 60 * self._config.output.save_minutes <= time.monotonic() - self._saved_at
        flags = [stop.number, overdue, self._write_error is not None]
        signal, overdue_anywhere, failed = self._parallel.highest(flags)
        if failed:
            with self._processes.failing_together():
                if self._write_error:
                    raise self._write_error
        return signal, bool(overdue_anywhere)

    def _validation_is_due(self, state: TrainState) -> bool:
        return state.validated < state.step and self._schedule.validates(state.step)

    def _validate(self, state: TrainState, stop: StopSignals) -> None:
        """Score the model, and save it unless an earlier one leads. A signal cuts this short."""
        started, select_by = time.perf_counter(), self._config.learning.select_by
        with self._average.in_place(state.step), self._parallel.whole_model() as model:
            if (validation := self._validator(model, stop)) is None:
                return
            figures, predictions, by_pair = validation
            value = figures[self._validator.criterion]
            state.best.follow(self._validator.method)
            is_best = state.best.offer(state.step, value, by_pair, select_by, self._validator.leads)
            if is_best:
                self._processes.on_main(save_model, model, self._validator.codec, self._run.model)
                self._record_best(state)
                self._best_predictions = predictions
        self._parallel.module.train()
        state.validated = state.step

        line = {"step": state.step, "epoch": self._schedule.epoch(state.step), **figures}
        line |= {"best": is_best, "seconds": time.perf_counter() - started}
        self._processes.on_main(self._run.append_metrics, line)
        self._tracker.record(line)
        kept = f"  ({_why_kept(state, select_by)}saved)" if is_best else ""
        shown = "  ".join(f"{name} {figure:.2f}" for name, figure in figures.items())
        log.info(f"validation at step {state.step}: {shown}{kept}")
        if not math.isfinite(value):
            log.warning(
                f"{self._validator.criterion} is {value}, so any validation with a finite one "
                "beats this. If it stays so, lower --lr, or check the validation pairs."
            )

    def _keep_unvalidated(self, state: TrainState) -> None:
        """Save the last model. No pairs are held out that could score it."""
        with self._average.in_place(state.step), self._parallel.whole_model() as model:
            self._processes.on_main(save_model, model, self._validator.codec, self._run.model)
        state.validated = state.best.step = state.step
        self._processes.on_main(self._run.update_record, best={"step": state.step})

    def _record_best(self, state: TrainState) -> None:
        best = {"step": state.best.step, self._validator.criterion: state.best.value}
        self._processes.on_main(self._run.update_record, best=best)

    def _is_out_of_patience(self, state: TrainState) -> bool:
        patience = self._config.learning.patience
        if exhausted := 0 < patience <= state.best.without_gain:
            log.info(f"Stopping early: no gain in {patience} validation(s).")
        return exhausted

    def _save(self, state: TrainState) -> None:
        self._processes.on_main(self._run.mark, "training", self._stopwatch.seconds)
        self._checkpoints.save(state)
        self._saved_at = time.monotonic()

    def _finish(self, state: TrainState) -> BestModel:
        """Free the memory that only training needs, and give the model its best weights."""
        self._parallel.objective._release()
        self._step.optimizer.release()
        self._average.tensors.clear()
        model, methods = self._parallel.gather_model(), self._config.methods
        if state.best.step != state.step or methods.average_last or methods.lora_rank:
            load_best_weights(model, self._run, self._parallel.machine)
        # Merging adapters rounds the weights, so that model's summaries must be decoded again.
        predictions = None if methods.lora_rank else self._best_predictions
        return BestModel(model, state.best.step, predictions)


def _why_kept(state: TrainState, select_by: str) -> str:
    if select_by == "last":
        return ""
    leader = state.best.leader.step
    return "best, " if leader == state.step else f"within noise of step {leader}, "


def _progress_note(metrics: StepMetrics) -> str:
    speed = metrics.tokens / metrics.seconds
    return f"epoch {metrics.epoch}  loss {metrics.loss:.3f}  {speed:,.0f} tokens/s"
