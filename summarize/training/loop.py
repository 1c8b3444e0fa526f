"""The training loop."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from summarize.allocator import keeping_memory
from summarize.batching.batch import Batch
from summarize.batching.plan import plan_step
from summarize.errors import UserError
from summarize.training.optimizer import Optimizer
from summarize.training.parallel import Parallel
from summarize.training.schedule import Schedule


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


def fit(
    parallel: Parallel,
    store: Batch,
    schedule: Schedule,
    max_tokens: int,
    record: Callable[[Step], None],
    validate: Callable[[Any, int], bool] | None = None,
) -> None:
    """Train until the schedule ends, or until `validate(model, step)` returns False."""
    optimizer = Optimizer(parallel.module, parallel.machine)
    parallel.module.train()
    with keeping_memory(parallel.machine.device.type):
        for step in range(1, schedule.steps + 1):
            started = time.perf_counter()
            pairs, lr = store.take(schedule.rows(step)), schedule.lr(step)
            own_loss = accumulate(parallel, optimizer, pairs, schedule, step, max_tokens)
            # The one place in a step where the host waits for the device.
            loss, norm = torch.stack([parallel.total(own_loss), optimizer.clip()]).tolist()
            if not math.isfinite(loss if optimizer.skips_overflows else loss + norm):
                raise UserError(
                    f"The loss or its gradient is not finite at step {step}, so training stopped "
                    "before it reached the weights. Lower --lr, or use --precision fp32."
                )
            optimizer.step(lr)
            parallel.objective.after_step()

            norm = norm if math.isfinite(norm) else None
            tokens, seconds = int(pairs.tokens.sum()), time.perf_counter() - started
            record(Step(step, schedule.epoch(step), loss, lr, norm, len(pairs), tokens, seconds))
            if validate and schedule.validates(step):
                with parallel.whole_model() as model:
                    go_on = validate(model, step)
                if not go_on:
                    break
                parallel.module.train()


def accumulate(
    parallel: Parallel,
    optimizer: Optimizer,
    pairs: Batch,
    schedule: Schedule,
    step: int,
    max_tokens: int,
) -> Tensor:
    """Leave the whole step's gradient on the weights; return this process's part of the loss."""
    machine, processes = parallel.machine, parallel.machine.processes
    counts = parallel.objective.counts(pairs)
    passes = plan_step(
        pairs, max_tokens, processes.rank, processes.count, padded=parallel.objective.padded
    )
    total = torch.zeros((), device=machine.device)
    for index, (batch, weight) in enumerate(passes):
        schedule.seed_pass(step, processes.rank, index, machine.device)
        with parallel.accumulating(more_passes=index + 1 < len(passes)):
            with machine.autocast():
                sums = parallel.module(batch)
            loss = sum(sums[name] * (weight / count) for name, count in counts.items())
            assert isinstance(loss, Tensor)
            # DDP and FSDP average over the processes, and the parts must add up.
            optimizer.backward(loss * processes.count)
        total += loss.detach()
    return total
