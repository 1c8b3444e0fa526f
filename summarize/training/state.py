"""How far a training has come."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass
class Best:
    """The validation whose model is kept, and how many in a row have brought no gain."""

    step: int = 0
    value: float = 0.0
    without_gain: int = 0

    def offer(self, step: int, value: float, select_by: str) -> bool:
        """Take a validation into account, and say whether its model is now the one to keep.

        A tie goes to the later model, but is no gain.
        """
        new, old = _merit(value, select_by), _merit(self.value, select_by)
        first = self.step == 0
        self.without_gain = 0 if first or new > old else self.without_gain + 1
        if first or new >= old or select_by == "last":
            self.step, self.value = step, value
        return self.step == step


def _merit(value: float, select_by: str) -> float:
    """A validation figure, turned so that higher is better. Any finite one beats a NaN."""
    if not math.isfinite(value):
        return -math.inf
    return -value if select_by == "loss" else value


@dataclass
class TrainState:
    """All that a checkpoint needs beside its tensors. The fields are the keys of its state.json.

    A step's pairs, random draws and learning rate follow from its number, so no loader, scheduler
    or random state is here.
    """

    step: int = 0
    # The step of the last validation.
    validated: int = 0
    best: Best = field(default_factory=Best)
    # The optimizer's step counts and loss scale, as they were at the last save.
    optimizer: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["step"], saved["validated"], Best(**saved["best"]), saved["optimizer"])
