"""How far a training has come."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

# One figure's parts: each validation pair's score, or its statistics if the figure is corpus-level.
ByPair = list[Any]


@dataclass
class Leader:
    """The validation with the best figure so far. An older checkpoint has no `by_pair`."""

    step: int = 0
    value: float = 0.0
    by_pair: ByPair | None = None


@dataclass
class Best:
    """The validation whose model is kept: the latest that is within noise of the leader.

    Each validation is held against the leader and not against the kept one, so that small losses
    cannot add up. Only a later model ever replaces the kept one, so no other weights are needed.
    `without_gain` counts the validations in a row that were not kept, or only tied the leader.
    """

    step: int = 0
    value: float = 0.0
    without_gain: int = 0
    leader: Leader = field(default_factory=Leader)

    @classmethod
    def of(cls, saved: Mapping[str, Any]) -> Self:
        leader = saved.get("leader") or {"step": saved["step"], "value": saved["value"]}
        return cls(saved["step"], saved["value"], saved["without_gain"], Leader(**leader))

    def offer(
        self,
        step: int,
        value: float,
        by_pair: ByPair,
        select_by: str,
        leads: Callable[[ByPair, ByPair], bool],
    ) -> bool:
        """Take a validation into account, and say whether its model is now the one to keep.

        `leads` says whether the first of two validations is ahead by more than noise.
        """
        new, old = _merit(value, select_by), _merit(self.leader.value, select_by)
        if (first := self.step == 0) or new >= old:
            self.leader, behind = Leader(step, value, by_pair), False
        elif self.leader.by_pair is None or not math.isfinite(value):
            behind = True
        else:
            behind = leads(self.leader.by_pair, by_pair)
        self.without_gain = self.without_gain + 1 if behind or (new == old and not first) else 0
        if not behind or select_by == "last":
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
        return cls(saved["step"], saved["validated"], Best.of(saved["best"]), saved["optimizer"])
