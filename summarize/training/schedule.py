"""Everything about a step that follows from its number, so that none of it needs saving."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from summarize.batching.order import Mixture, Order
from summarize.config.schema import Data, ResolvedConfig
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
    def of(cls, config: ResolvedConfig, own: int, extra: int = 0) -> "Schedule":
        """The schedule for `own` training pairs, which are followed by so many `extra` ones."""

        def order(own_rows: int, extra_rows: int) -> Order:
            usual = (
                own_rows + extra_rows,
                config.learning.batch_size,
                True,
                False,
                config.learning.seed,
            )
            if not extra_rows:
                return Order(*usual)
            return Mixture(*usual, own=own_rows, extra=range(own, own + extra))

        rates, lead_in = (config.learning.warmup, config.learning.schedule), None
        if config.dataset.extra_epochs:
            alone = order(0, extra)
            lead_in = cls(
                alone, config.dataset.extra_epochs * len(alone), config.learning.lr, 0, *rates
            )
        epoch = order(own, extra_in_an_epoch(config.dataset, own, extra))
        steps = min(config.learning.epochs * len(epoch), config.learning.max_steps or sys.maxsize)
        every = (
            steps if config.dataset.train_on_val else config.learning.validate_every or len(epoch)
        )
        return cls(epoch, steps, config.learning.lr, every, *rates, lead_in)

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
        """The training pairs of a step, across all processes."""
        if self.lead_in and step <= self.steps_before:
            return self.lead_in.rows(step)
        return self.order.rows(*divmod(step - self.steps_before - 1, len(self.order)))

    def lr(self, step: int) -> float:
        """A linear warm-up and then the decay. No step is wasted at a rate of 0."""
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
        """The seed for one micro-batch of one process."""
        entropy = np.random.SeedSequence([self.order.seed, step, rank, index])
        return int(entropy.generate_state(1)[0])


def extra_in_an_epoch(dataset: Data, own: int, extra: int) -> int:
    """How many extra pairs join the `own` ones. After a lead-in, only a share that is given."""
    if share := dataset.extra_share:
        return max(1, round(own * share / (1 - share)))
    return 0 if dataset.extra_epochs else extra
