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
    # Steps, or their share if below 1.
    warmup: float | None = None
    decay: str = "linear"

    @classmethod
    def of(cls, config: ResolvedConfig, pairs: int) -> "Schedule":
        order = Order(pairs, config.batch_size, shuffle=True, seed=config.seed)
        steps = config.epochs * len(order)
        steps = min(steps, config.max_steps or steps)
        every = config.validate_every or len(order)
        return cls(order, steps, config.lr, every, config.warmup, config.schedule)

    @property
    def peak_step(self) -> int:
        """The step at which the warm-up ends. Without one, that is the first."""
        if self.warmup is None:
            return min(_LONGEST_WARM_UP, math.ceil(_WARM_UP_SHARE * self.steps))
        steps = round(self.warmup * self.steps, 6) if self.warmup < 1 else self.warmup
        return max(1, math.ceil(steps))

    def epoch(self, step: int) -> int:
        return (step - 1) // len(self.order) + 1

    def rows(self, step: int) -> Ints:
        """The training pairs of a step, across all processes."""
        return self.order.rows(*divmod(step - 1, len(self.order)))

    def lr(self, step: int) -> float:
        """A linear warm-up and then the decay. No step is wasted at a rate of 0."""
        if step <= self.peak_step:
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
        return step % self.validate_every == 0 or step == self.steps

    def dropout_seed(self, step: int, rank: int, index: int) -> int:
        """The seed for one micro-batch of one process."""
        entropy = np.random.SeedSequence([self.order.seed, step, rank, index])
        return int(entropy.generate_state(1)[0])
