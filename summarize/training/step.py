"""One optimizer step, made again if memory runs out or if its gradient is not finite."""

import gc
import math
import time
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from summarize.batching.batch import Batch
from summarize.batching.plan import MicroBatch, plan_step
from summarize.config.schema import Learning
from summarize.data.pairs import Pairs
from summarize.models.memory import is_out_of_memory, release_memory
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.machine import clearing_autocast_cache
from summarize.training.optimizer import Optimizer
from summarize.training.parallel import Parallel
from summarize.training.schedule import Schedule

_ROWS_NAMED = 10


class StepMetrics(NamedTuple):
    """A step's line in metrics.jsonl."""

    step: int
    epoch: int
    loss: float
    lr: float
    grad_norm: float | None
    pairs: int
    tokens: int
    seconds: float
    losses: dict[str, float]


@dataclass
class NotFinite(ArithmeticError):
    """A step's loss or gradient stayed infinite or NaN.

    `rows` are the step's training pairs, and `culprits` the ones that also fail alone.
    """

    step: int
    rows: list[int]
    culprits: list[int]

    def explain(self, train: Pairs) -> str:
        """Return the message for the user, which names the pairs by file and line."""
        rows = sorted(self.culprits or self.rows)
        places = [train.place(row) for row in rows[:_ROWS_NAMED]]
        more = [f"and {len(rows) - len(places):,} more"] if len(rows) > len(places) else []
        if 0 < len(self.culprits) < len(self.rows):
            finding, remedy = "These pairs cause it", "Correct or remove them, or lower --lr"
        else:
            finding, remedy = "The step had these pairs, and none stands out", "Lower --lr"
        return (
            f"The loss or its gradient is not finite at step {self.step}, also when made again, "
            f"so training stopped before it reached the weights. {finding}:\n"
            + "".join(f"  {line}\n" for line in places + more)
            + f"{remedy}, and start a new run."
        )


class TrainingStep:
    """Makes any step of the schedule: the forward and backward passes, and the update.

    It lowers `max_tokens`, the size of a micro-batch, if memory runs out.
    """

    def __init__(
        self,
        parallel: Parallel,
        train: Batch,
        schedule: Schedule,
        max_tokens: int,
        settings: Learning | None = None,
    ) -> None:
        self._parallel, self._train, self._schedule = parallel, train, schedule
        self._objective, self._machine = parallel.objective, parallel.machine
        self.optimizer = Optimizer(parallel.objective, parallel.accelerator, settings or Learning())
        self.max_tokens = max_tokens
        parallel.module.train()

    def __call__(self, step: int) -> StepMetrics:
        started, lr = time.perf_counter(), self._schedule.lr(step)
        pairs = self._train.take(self._schedule.rows(step))
        losses, norm = self._finite_gradient(pairs, step)
        self.optimizer.step(lr)
        self._objective.after_step()
        return StepMetrics(
            step=step,
            epoch=self._schedule.epoch(step),
            loss=sum(losses.values()),
            lr=lr,
            grad_norm=norm if math.isfinite(norm) else None,
            pairs=len(pairs),
            tokens=int(pairs.tokens.sum()),
            seconds=time.perf_counter() - started,
            losses=losses,
        )

    def accumulate(self, pairs: Batch, step: int, again: bool = False) -> dict[str, Tensor]:
        """Leave the whole step's gradient on the weights, and return this process's losses.

        A step that is made `again` has other dropout draws. It also runs in float32, unless FSDP
        gathers the weights in half precision.
        """
        module, accelerator = self._parallel.module, self._parallel.accelerator
        processes = self._machine.processes
        self._objective.step = step
        in_float32 = again and not self._machine.sharded
        counts, micro_batches = self._objective.counts(pairs), self._plan(pairs)
        totals = {name: torch.zeros((), device=self._machine.device) for name in counts}
        for index, (batch, weight) in enumerate(micro_batches):
            draw = index + again * len(micro_batches)
            self._machine.seed(self._schedule.dropout_seed(step, processes.rank, draw))
            # DDP exchanges gradients once a step. FSDP has no `no_sync`, and so holds only a shard.
            with accelerator.no_sync(module) if index + 1 < len(micro_batches) else nullcontext():
                with (
                    clearing_autocast_cache(),
                    nullcontext() if in_float32 else accelerator.autocast(),
                ):
                    sums = module(batch)
                _check_sums(sums, counts)
                losses = {name: sums[name] * (weight / (counts[name] or 1)) for name in counts}
                # DDP and FSDP average over the processes, and the parts must add up.
                accelerator.backward(torch.stack([*losses.values()]).sum() * processes.count)
            for name, loss in losses.items():
                totals[name] += loss.detach()
        return totals

    def _finite_gradient(self, pairs: Batch, step: int) -> tuple[dict[str, float], float]:
        """Leave a clipped gradient that is safe to apply. Return the losses and its norm."""
        for again in (False, True):
            losses, norm = self._clipped_gradient(pairs, step, again)
            loss = sum(losses.values())
            # In fp16 an infinite gradient is routine: the step is skipped and the scale lowered.
            # Once the scale is down to 1, it is not the cause.
            if math.isfinite(loss if self.optimizer.loss_scale > 1 else loss + norm):
                if again:
                    log.warning(
                        f"The loss or its gradient was not finite at step {step}. Made again, with "
                        "other dropout draws, it was."
                    )
                return losses, norm
            self.optimizer.discard()
        rows = pairs.rows.tolist()
        culprits = [row for i, row in enumerate(rows) if self._fails_alone(pairs.take([i]), step)]
        raise NotFinite(step, rows, culprits)

    def _fails_alone(self, pair: Batch, step: int) -> bool:
        losses, norm = self._clipped_gradient(pair, step, again=True)
        self.optimizer.discard()
        return not math.isfinite(sum(losses.values()) + norm)

    def _clipped_gradient(
        self, pairs: Batch, step: int, again: bool
    ) -> tuple[dict[str, float], float]:
        """Accumulate and clip, in smaller micro-batches each time that memory runs out."""
        while True:
            try:
                local = self.accumulate(pairs, step, again)
                break
            except RuntimeError as error:
                divisible = [batch for batch, _ in self._plan(pairs) if len(batch) > 1]
                # Under a launcher, the others may be half-way through exchanging gradients.
                if self._machine.processes.launched or not (divisible and is_out_of_memory(error)):
                    raise
            # Outside the handler, whose traceback holds the failed pass's tensors.
            self.optimizer.zero_grad()
            self._objective._release()
            gc.collect()
            release_memory(self._machine.device)
            self.max_tokens = max(int(batch.tokens.sum()) for batch in divisible) // 2
            log.warning(
                f"Out of memory at step {step}. Doing it again, and going on, with --max-tokens "
                f"{self.max_tokens}."
            )
        totals = self._parallel.total(torch.stack(list(local.values())))
        # The one place in a step where the host waits for the device.
        *losses, norm = torch.cat([totals, self.optimizer.clip()[None]]).tolist()
        return dict(zip(local, losses, strict=True)), norm

    def _plan(self, pairs: Batch) -> list[MicroBatch]:
        processes, padded = self._machine.processes, self._objective._padded
        most = self.max_tokens // self._objective._readings
        return plan_step(pairs, most, processes.rank, processes.count, padded=padded)


def _check_sums(sums: Any, counts: dict[str, int]) -> None:
    is_named = isinstance(sums, dict) and counts and sums.keys() == counts.keys()
    if not (is_named and all(isinstance(s, Tensor) and s.ndim == 0 for s in sums.values())):
        raise UserError(
            f"The objective's `counts` names {list(counts)}, so its `forward` must return a dict "
            "with just those names, each a tensor of one number: a sum over the batch."
        )
