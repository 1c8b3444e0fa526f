"""One run's training: the loop, with its log, its validations and its best model."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from summarize import runs
from summarize.batching.plan import plan_step
from summarize.config import settled
from summarize.decoding.engine import TorchEngine
from summarize.decoding.summarizer import decode
from summarize.evaluation.result import Prediction
from summarize.evaluation.rouge import METRICS, score_pairs
from summarize.messages import log, progress
from summarize.models.forward import padded_logits
from summarize.models.loading import restore_weights, save_model
from summarize.training.loop import Step, fit
from summarize.training.objectives import CrossEntropy, summed_cross_entropy
from summarize.training.parallel import Parallel
from summarize.training.schedule import Schedule
from summarize.training.selection import Selection
from summarize.training.setup import Setup


class Job:
    def __init__(self, setup: Setup, run: Path) -> None:
        self._setup, self._run = setup, run
        config, machine = setup.config, setup.machine
        self._processes = machine.processes
        self._max_tokens = settled(config.max_tokens)
        self._schedule = Schedule.of(config, len(setup.splits.train))
        self._parallel = Parallel(CrossEntropy(setup.model, machine), machine)
        self._last_step = 0
        self._decoder: TorchEngine | None = None
        self.best = Selection(config.select_by == "loss", config.patience)
        self.val_predictions: list[Prediction] = []

    def train(self) -> None:
        with progress("step", self._schedule.steps) as advance:

            def record(step: Step) -> None:
                self._last_step = step.step
                if self._processes.is_main:
                    runs.append_metrics(self._run, step._asdict())
                speed = step.tokens / step.seconds
                advance(
                    step.step, f"epoch {step.epoch}  loss {step.loss:.3f}  {speed:,.0f} tokens/s"
                )

            store = self._setup.stores["train"]
            fit(self._parallel, store, self._schedule, self._max_tokens, record, self._validate)

    def best_engine(self) -> TorchEngine:
        """The best model, ready to decode on every process. Training cannot go on after this."""
        with self._parallel.whole_model() as model:
            pass
        model.to(self._setup.machine.device)
        if self.best.step != self._last_step:
            self._processes.on_main(lambda: restore_weights(model, self._run / "model"))
            self._parallel.broadcast(model)
        return self._engine(model)

    def _engine(self, model: Any) -> TorchEngine:
        # In float32, as `evaluate` and plain transformers will decode the saved model.
        machine = replace(self._setup.machine, precision="fp32")
        if self._decoder is None:  # Made once, since it checks itself. The model object is fixed.
            self._decoder = TorchEngine(model, self._setup.codec, machine, self._max_tokens)
        return self._decoder

    def _validate(self, model: Any, step: int) -> bool:
        started, setup, criterion = time.perf_counter(), self._setup, self._setup.config.select_by
        predictions = decode(self._engine(model), setup.stores["val"].sources, self._processes)
        scores = score_pairs([p.text for p in predictions], [p.faq for p in setup.splits.val])
        figures = {metric: scores.f1(metric) for metric in METRICS}
        if criterion == "loss":
            criterion_key, figures["val_loss"] = "val_loss", self._loss(model)
        else:
            criterion_key = criterion
        # The first process's figure decides for all, so that they cannot part ways over rounding.
        is_best = self.best.offer(step, self._processes.gather(figures[criterion_key])[0])
        if is_best:
            self.val_predictions = predictions

        def write() -> None:
            if is_best:
                save_model(model, setup.codec, self._run / "model")
                runs.update_record(self._run, best={"step": step, criterion_key: self.best.value})
            when = {"step": step, "epoch": self._schedule.epoch(step)}
            seconds = time.perf_counter() - started
            runs.append_metrics(self._run, when | figures | {"best": is_best, "seconds": seconds})

        self._processes.on_main(write)
        shown = "  ".join(f"{name} {value:.2f}" for name, value in figures.items())
        log.info(f"validation at step {step}: {shown}{'  (best, saved)' if is_best else ''}")
        if self.best.exhausted and step < self._schedule.steps:
            log.info(f"Stopping early: no gain in {self.best.patience} validation(s).")
        return not self.best.exhausted

    @torch.no_grad()
    def _loss(self, model: Any) -> float:
        store, processes = self._setup.stores["val"], self._processes
        own, device = 0.0, self._setup.machine.device
        for batch, weight in plan_step(store, self._max_tokens, processes.rank, processes.count):
            logits = padded_logits(model.eval(), batch, device)
            own += weight * summed_cross_entropy(logits, batch).item()
        return sum(processes.gather(own)) / len(store.targets.ids)
