"""The training loop."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from summarize.batching.batch import Batch
from summarize.runtime.allocator import keeping_memory
from summarize.training.gradients import Gradients


class Step(NamedTuple):
    """One line of metrics.jsonl."""

    step: int
    epoch: int
    loss: float
    lr: float
    grad_norm: float | None
    pairs: int
    tokens: int
    seconds: float
    losses: dict[str, float]


def fit(
    gradients: Gradients,
    store: Batch,
    record: Callable[[Step], None],
    go_on: Callable[[int], bool] | None = None,
    done: int = 0,
) -> None:
    """Train from step `done + 1` until the schedule ends, or until `go_on(step)` is False."""
    parallel, schedule = gradients.parallel, gradients.schedule
    parallel.module.train()
    with keeping_memory(parallel.machine.device.type):
        for step in range(done + 1, schedule.steps + 1):
            started = time.perf_counter()
            pairs, lr = store.take(schedule.rows(step)), schedule.lr(step)
            losses, norm = gradients.compute(pairs, step)
            gradients.optimizer.step(lr)
            parallel.objective.after_step()

            figures = sum(losses.values()), lr, norm if math.isfinite(norm) else None
            work = len(pairs), int(pairs.tokens.sum()), time.perf_counter() - started
            record(Step(step, schedule.epoch(step), *figures, *work, losses))
            if go_on and not go_on(step):
                break
