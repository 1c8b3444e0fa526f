"""Scoring the model on the validation pairs, and keeping it if it is the best so far."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from summarize import runs
from summarize.batching.plan import plan_step
from summarize.decoding.engine import TorchEngine
from summarize.decoding.summarizer import by_length, predict
from summarize.evaluation.result import Prediction
from summarize.evaluation.rouge import METRICS, score_pairs
from summarize.models.forward import padded_outputs
from summarize.models.loading import save_model
from summarize.runtime.logging import log
from summarize.runtime.signals import Interrupted, Stop
from summarize.training.objectives import summed_cross_entropy
from summarize.training.selection import Selection
from summarize.training.setup import Setup
from summarize.training.tracking import Tracker


class Validation:
    def __init__(self, setup: Setup, run: Path, stop: Stop, tracker: Tracker) -> None:
        self._setup, self._run, self._stop, self._tracker = setup, run, stop, tracker
        self._processes = setup.machine.processes
        self._engine: TorchEngine | None = None
        by = setup.config.select_by
        self._criterion = {"loss": "val_loss", "last": "rougeL"}.get(by, by)
        self.best = Selection(by == "loss", setup.config.patience, keeps_last=by == "last")
        self.last_step = 0
        # The best model's, if they are at hand.
        self.predictions: list[Prediction] | None = None

    def engine(self, model: Any, max_tokens: int) -> TorchEngine:
        """In float32, as `evaluate` and plain transformers will decode the saved model."""
        if self._engine is None:  # Made once, since it checks itself. The model object is fixed.
            setup, machine = self._setup, replace(self._setup.machine, precision="fp32")
            self._engine = TorchEngine(model, setup.codec, machine, max_tokens, setup.reranker)
        self._engine.max_tokens = min(self._engine.max_tokens, max_tokens)
        return self._engine

    def __call__(self, model: Any, step: int, epoch: int, max_tokens: int) -> None:
        started, setup = time.perf_counter(), self._setup
        if (predictions := self._decode(self.engine(model, max_tokens))) is None:
            return
        scores = score_pairs([p.text for p in predictions], list(setup.splits.val.references()))
        figures = {metric: scores.f1(metric) for metric in METRICS}
        if self._criterion == "val_loss":
            figures["val_loss"] = self._loss(model, max_tokens)
        # The first process's figure decides for all, so that they cannot part ways over rounding.
        is_best = self.best.offer(step, self._processes.gather(figures[self._criterion])[0])
        if is_best and not setup.config.lora_rank:  # Merging rounds, so those are decoded again.
            self.predictions = predictions

        def write() -> None:
            if is_best:
                save_model(model, setup.codec, self._run / "model")
                self.record_best()
            more = {"best": is_best, "seconds": time.perf_counter() - started}
            line = {"step": step, "epoch": epoch, **figures, **more}
            runs.append_metrics(self._run, line)
            self._tracker.record(line)

        self._processes.on_main(write)
        self.last_step = step
        shown = "  ".join(f"{name} {value:.2f}" for name, value in figures.items())
        kept = "  (saved)" if self.best.keeps_last else "  (best, saved)" if is_best else ""
        log.info(f"validation at step {step}: {shown}{kept}")

    def record_best(self) -> None:
        best = {"step": self.best.step, self._criterion: self.best.value}
        runs.update_record(self._run, best=best)

    def _decode(self, engine: TorchEngine) -> list[Prediction] | None:
        """None if a signal came: a launcher gives too little time to finish first."""
        sources = self._setup.stores["val"].sources

        def decode_share(rows: list[int]) -> list[Any]:
            try:
                with self._stop.deferred(False):
                    return predict(engine, sources.take(rows))
            except Interrupted:
                return [None] * len(rows)

        found = self._processes.share_out(by_length(sources), decode_share)
        return None if None in found else found

    @torch.no_grad()
    def _loss(self, model: Any, max_tokens: int) -> float:
        store, processes = self._setup.stores["val"], self._processes
        own, device = 0.0, self._setup.machine.device
        for batch, weight in plan_step(store, max_tokens, processes.rank, processes.count):
            own += weight * summed_cross_entropy(padded_outputs(model.eval(), batch, device)).item()
        return sum(processes.gather(own)) / len(store.targets.ids)
