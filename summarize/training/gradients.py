"""One step's gradient, made again if memory runs out or if it is not finite."""

import gc
import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from summarize.batching.batch import Batch
from summarize.batching.plan import Pass, plan_step
from summarize.models.memory import is_out_of_memory, release_memory
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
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

    def compute(self, pairs: Batch, step: int) -> tuple[dict[str, float], float]:
        """Leave a clipped gradient that is safe to apply; return the losses and its norm before."""
        for again in (False, True):
            losses, norm = self._attempt(pairs, step, again)
            loss = sum(losses.values())
            if math.isfinite(loss if self.optimizer.skips_overflows else loss + norm):
                if again:
                    log.warning(
                        f"The loss or its gradient was not finite at step {step}. Made again, in "
                        "float32 and with other dropout draws, it was."
                    )
                return losses, norm
            self.optimizer.discard()
        rows = self.schedule.rows(step).tolist()
        guilty = [row for at, row in enumerate(rows) if self._fails(pairs.take([at]), step)]
        raise NotFinite(step, rows, guilty)

    def _fails(self, pair: Batch, step: int) -> bool:
        losses, norm = self._attempt(pair, step, again=True)
        self.optimizer.discard()
        return not math.isfinite(sum(losses.values()) + norm)

    def _attempt(self, pairs: Batch, step: int, again: bool) -> tuple[dict[str, float], float]:
        while True:
            try:
                own = self.accumulate(pairs, step, again)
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
            self.parallel.objective._release()
            gc.collect()
            release_memory(self.parallel.machine.device)
            self.max_tokens = max(int(batch.tokens.sum()) for batch in shared) // 2
            log.warning(
                f"Out of memory at step {step}. Doing it again, and going on, with --max-tokens "
                f"{self.max_tokens}."
            )
        totals = self.parallel.total(torch.stack(list(own.values())))
        # The one place in a step where the host waits for the device.
        *losses, norm = torch.cat([totals, self.optimizer.clip()[None]]).tolist()
        return dict(zip(own, losses, strict=True)), norm

    def _plan(self, pairs: Batch) -> list[Pass]:
        processes, padded = self.parallel.machine.processes, self.parallel.objective._padded
        return plan_step(pairs, self.max_tokens, processes.rank, processes.count, padded=padded)

    def accumulate(self, pairs: Batch, step: int, again: bool = False) -> dict[str, Tensor]:
        """Leave the whole step's gradient on the weights; return this process's losses."""
        parallel, machine = self.parallel, self.parallel.machine
        parallel.objective.step = step
        counts, passes = parallel.objective.counts(pairs), self._plan(pairs)
        totals = {name: torch.zeros((), device=machine.device) for name in counts}
        for index, (batch, weight) in enumerate(passes):
            draw = index + again * len(passes)
            self.schedule.seed_pass(step, machine.processes.rank, draw, machine.device)
            with parallel.accumulating(more_passes=index + 1 < len(passes)):
                with nullcontext() if again else machine.autocast():
                    sums = parallel.module(batch)
                _check_sums(sums, counts)
                losses = {name: sums[name] * (weight / (counts[name] or 1)) for name in counts}
                # DDP and FSDP average over the processes, and the parts must add up.
                self.optimizer.backward(
                    torch.stack([*losses.values()]).sum() * machine.processes.count
                )
            for name, loss in losses.items():
                totals[name] += loss.detach()
        return totals


def _check_sums(sums: Any, counts: dict[str, int]) -> None:
    fits = isinstance(sums, dict) and counts and sums.keys() == counts.keys()
    if not (fits and all(isinstance(s, Tensor) and s.ndim == 0 for s in sums.values())):
        raise UserError(
            f"The objective's `counts` names {list(counts)}, so its `forward` must return a dict "
            "with just those names, each a tensor of one number: a sum over the batch."
        )
