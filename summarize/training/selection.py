"""Which validation was best, and when to give up."""

from dataclasses import dataclass


@dataclass
class Selection:
    lower_is_better: bool
    patience: int
    keeps_last: bool = False
    step: int = 0
    value: float = 0.0
    without_gain: int = 0

    def offer(self, step: int, value: float) -> bool:
        """Whether this model is now the best. A tie goes to the later one, but is no gain."""
        gain = self.value - value if self.lower_is_better else value - self.value
        first = self.step == 0
        self.without_gain = 0 if first or gain > 0 else self.without_gain + 1
        if first or gain >= 0 or self.keeps_last:
            self.step, self.value = step, value
        return self.step == step

    @property
    def exhausted(self) -> bool:
        return 0 < self.patience <= self.without_gain
