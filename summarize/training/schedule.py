"""The pairs, rate and seeds of a step follow from its number, so none of them needs saving."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from summarize.batching.order import Mixture, Order
from summarize.config.schema import Data, ResolvedLearning
from summarize.data.tokens.ragged import Ints

_WARM_UP_SHARE = 0.1
_LONGEST_WARM_UP = 1000


@dataclass(frozen=True)
class Schedule:
    """Each step's pairs, learning rate and random seeds. Steps and epochs count from 1.

    A `lead_in` comes before the `steps`, as epoch 0, with a warm-up and a decay of its own.
    """

    order: Order
    steps: int
    peak_lr: float
    validate_every: int
    # Steps, or their share if below 1.
    warmup: float | None = None
    decay: str = "linear"
    lead_in: "Schedule | None" = None

    @classmethod
    def of(cls, learning: ResolvedLearning, dataset: Data, main: int, extra: int = 0) -> "Schedule":
        """Return the schedule for `main` training pairs, followed in one table by `extra` ones."""

        def order(main_rows: int, extra_rows: int) -> Order:
            size, seed = main_rows + extra_rows, learning.seed
            rows = range(main, main + extra)
            return Mixture(size, learning.batch_size, True, seed=seed, main=main_rows, extra=rows)

        shape, lead_in = (learning.warmup, learning.schedule), None
        if dataset.extra_epochs:
            alone = order(0, extra)
            lead_in = cls(alone, dataset.extra_epochs * len(alone), learning.lr, 0, *shape)
        epoch = order(main, extra_in_an_epoch(dataset, main, extra))
        steps = min(learning.epochs * len(epoch), learning.max_steps or sys.maxsize)
        every = steps if dataset.train_on_val else learning.validate_every or len(epoch)
        return cls(epoch, steps, learning.lr, every, *shape, lead_in)

    @property
    def steps_before(self) -> int:
        return self.lead_in.steps if self.lead_in else 0

    @property
    def last_step(self) -> int:
        return self.steps_before + self.steps

    @property
    def peak_step(self) -> int:
        """The step at which the warm-up ends. Without one, that is the first."""
        if self.warmup is None:
            return min(_LONGEST_WARM_UP, math.ceil(_WARM_UP_SHARE * self.steps))
        steps = round(self.warmup * self.steps, 6) if self.warmup < 1 else self.warmup
        return max(1, math.ceil(steps))

    def epoch(self, step: int) -> int:
        return max(0, (step - self.steps_before - 1) // len(self.order) + 1)

    def rows(self, step: int) -> Ints:
        """Return the training pairs of a step, across all processes."""
        if self.lead_in and step <= self.steps_before:
            return self.lead_in.rows(step)
        return self.order.rows(*divmod(step - self.steps_before - 1, len(self.order)))

    def lr(self, step: int) -> float:
        """Return the rate: a linear warm-up and then the decay. No step has a rate of 0."""
        if self.lead_in and step <= self.steps_before:
            return self.lead_in.lr(step)
        if (step := step - self.steps_before) <= self.peak_step:
            return self.peak_lr * (step / self.peak_step)
        left = (self.steps - step + 1) / (self.steps - self.peak_step + 1)
        shares = {
            "linear": left,
            "cosine": (1 - math.cos(math.pi * left)) / 2,
            "constant": 1,
            "inverse-sqrt": math.sqrt(self.peak_step / step),
        }
        return self.peak_lr * shares[self.decay]

    def validates(self, step: int) -> bool:
        step -= self.steps_before
        return step > 0 and (step % self.validate_every == 0 or step == self.steps)

    def dropout_seed(self, step: int, rank: int, index: int) -> int:
        """Return the seed for one micro-batch of one process."""
        entropy = np.random.SeedSequence([self.order.seed, step, rank, index])
        return int(entropy.generate_state(1)[0])


def extra_in_an_epoch(dataset: Data, main: int, extra: int) -> int:
    """Return how many extra pairs join the `main` ones: after a lead-in, only a given share."""
    if share := dataset.extra_share:
        return max(1, round(main * share / (1 - share)))
    return 0 if dataset.extra_epochs else extra
