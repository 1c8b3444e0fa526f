"""Everything about a step that follows from its number, so that none of it needs saving."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from summarize.batching.order import Order
from summarize.config import Config, settled
from summarize.data.tokens.ragged import Ints

_WARM_UP_SHARE = 0.1
_LONGEST_WARM_UP = 1000


@dataclass(frozen=True)
class Schedule:
    """Steps and epochs count from 1."""

    order: Order
    steps: int
    peak_lr: float
    validate_every: int

    @classmethod
    def of(cls, config: Config, pairs: int) -> "Schedule":
        order = Order(pairs, settled(config.batch_size), shuffle=True, seed=config.seed)
        steps = settled(config.epochs) * len(order)
        steps = min(steps, config.max_steps or steps)
        return cls(order, steps, settled(config.lr), config.validate_every or len(order))

    def epoch(self, step: int) -> int:
        return (step - 1) // len(self.order) + 1

    def rows(self, step: int) -> Ints:
        return self.order.rows(*divmod(step - 1, len(self.order)))

    def lr(self, step: int) -> float:
        """Up in a line, then down in a line. Neither the first step nor the last is wasted at 0."""
        warm_up = min(_LONGEST_WARM_UP, math.ceil(_WARM_UP_SHARE * self.steps))
        return self.peak_lr * min(
            step / warm_up, (self.steps - step + 1) / (self.steps - warm_up + 1)
        )

    def validates(self, step: int) -> bool:
        return step % self.validate_every == 0 or step == self.steps

    def seed_pass(self, step: int, rank: int, index: int, device: torch.device) -> None:
        entropy = np.random.SeedSequence([self.order.seed, step, rank, index])
        seed = int(entropy.generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            getattr(torch, device.type).manual_seed(seed)
