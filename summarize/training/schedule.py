"""Everything about a step that follows from its number, so that none of it needs saving."""

import math
from dataclasses import dataclass

import numpy as np

from summarize.batching.order import Order
from summarize.config import ResolvedConfig
from summarize.data.tokens.ragged import Ints

_WARM_UP_SHARE = 0.1
_LONGEST_WARM_UP = 1000


@dataclass(frozen=True)
class Schedule:
    """Each step's pairs, learning rate and random seeds. Steps and epochs count from 1."""

    order: Order
    steps: int
    peak_lr: float
    validate_every: int

    @classmethod
    def of(cls, config: ResolvedConfig, pairs: int) -> "Schedule":
        order = Order(pairs, config.batch_size, shuffle=True, seed=config.seed)
        steps = config.epochs * len(order)
        steps = min(steps, config.max_steps or steps)
        return cls(order, steps, config.lr, config.validate_every or len(order))

    def epoch(self, step: int) -> int:
        return (step - 1) // len(self.order) + 1

    def rows(self, step: int) -> Ints:
        """The training pairs of a step, across all processes."""
        return self.order.rows(*divmod(step - 1, len(self.order)))

    def lr(self, step: int) -> float:
        """A linear warm-up and a linear decay, in which no step is wasted at a rate of 0."""
        warm_up = min(_LONGEST_WARM_UP, math.ceil(_WARM_UP_SHARE * self.steps))
        return self.peak_lr * min(
            step / warm_up, (self.steps - step + 1) / (self.steps - warm_up + 1)
        )

    def validates(self, step: int) -> bool:
        return step % self.validate_every == 0 or step == self.steps

    def dropout_seed(self, step: int, rank: int, index: int) -> int:
        """The seed for one micro-batch of one process."""
        entropy = np.random.SeedSequence([self.order.seed, step, rank, index])
        return int(entropy.generate_state(1)[0])
