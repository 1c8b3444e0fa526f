"""One step's gradient, made again if memory runs out or if it is not finite."""

import gc
import math
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor

from summarize.batching.batch import Batch
from summarize.batching.plan import Pass, plan_step
from summarize.messages import log
from summarize.models.memory import is_out_of_memory, release_memory
from summarize.training.optimizer import Optimizer
from summarize.training.parallel import Parallel
from summarize.training.schedule import Schedule


@dataclass
class NotFinite(ArithmeticError):
    """`rows` are the training pairs of the step; `guilty`, those that also fail alone."""

    step: int
    rows: list[int]
    guilty: list[int]


class Gradients:
    def __init__(self, parallel: Parallel, schedule: Schedule, max_tokens: int) -> None:
        self.parallel, self.schedule, self.max_tokens = parallel, schedule, max_tokens
        self.optimizer = Optimizer(parallel.objective, parallel.machine)

    def compute(self, pairs: Batch, step: int) -> tuple[float, float]:
        """Leave a clipped gradient that is safe to apply; return the loss and its norm before."""
        for again in (False, True):
            loss, norm = self._attempt(pairs, step, again)
            if math.isfinite(loss if self.optimizer.skips_overflows else loss + norm):
                if again:
                    log.warning(
                        f"The loss or its gradient was not finite at step {step}. Made again, in "
                        "float32 and with other dropout draws, it was."
                    )
                return loss, norm
            self.optimizer.discard()
        rows = self.schedule.rows(step).tolist()
        guilty = [row for at, row in enumerate(rows) if self._fails(pairs.take([at]), step)]
        raise NotFinite(step, rows, guilty)

    def _fails(self, pair: Batch, step: int) -> bool:
        loss, norm = self._attempt(pair, step, again=True)
        self.optimizer.discard()
        return not math.isfinite(loss + norm)

    def _attempt(self, pairs: Batch, step: int, again: bool) -> tuple[float, float]:
        while True:
            try:
                own_loss = self.accumulate(pairs, step, again)
                break
            except RuntimeError as error:
                shared = [batch for batch, _ in self._plan(pairs) if len(batch) > 1]
                # Under a launcher, the others may be half-way through exchanging gradients.
                if self.parallel.machine.processes.launched or not (
                    shared and is_out_of_memory(error)
                ):
                    raise
            # Outside the handler, whose traceback holds the failed pass's tensors.
            self.optimizer.zero()
            gc.collect()
            release_memory(self.parallel.machine.device)
            self.max_tokens = max(int(batch.tokens.sum()) for batch in shared) // 2
            log.warning(
                f"Out of memory at step {step}. Doing it again, and going on, with --max-tokens "
                f"{self.max_tokens}."
            )
        # The one place in a step where the host waits for the device.
        loss, norm = torch.stack([self.parallel.total(own_loss), self.optimizer.clip()]).tolist()
        return loss, norm

    def _plan(self, pairs: Batch) -> list[Pass]:
        processes, padded = self.parallel.machine.processes, self.parallel.objective.padded
        return plan_step(pairs, self.max_tokens, processes.rank, processes.count, padded=padded)

    def accumulate(self, pairs: Batch, step: int, again: bool = False) -> Tensor:
        """Leave the whole step's gradient on the weights; return this process's loss."""
        parallel, machine = self.parallel, self.parallel.machine
        counts, passes = parallel.objective.counts(pairs), self._plan(pairs)
        total = torch.zeros((), device=machine.device)
        for index, (batch, weight) in enumerate(passes):
            draw = index + again * len(passes)
            self.schedule.seed_pass(step, machine.processes.rank, draw, machine.device)
            with parallel.accumulating(more_passes=index + 1 < len(passes)):
                with nullcontext() if again else machine.autocast():
                    sums = parallel.module(batch)
                loss = sum(sums[name] * (weight / count) for name, count in counts.items())
                assert isinstance(loss, Tensor)
                # DDP and FSDP average over the processes, and the parts must add up.
                self.optimizer.backward(loss * machine.processes.count)
            total += loss.detach()
        return total
