"""The steps of a search as CUDA graphs.

A graph serves one shape. So it is recorded for a stretch of steps, during which the history has
room and finished sources keep their rows.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from summarize.data.tokens.ragged import Ints
from summarize.decoding.caches import WholeHistory
from summarize.decoding.steps import Steps
from summarize.models.fast.attention import to_device
from summarize.models.fast.recording import Recorder, Replay

# By then the sources' keys are cached, and the beams have parted even after a forced first token.
_FIRST_STEP = 2
# A recording costs about two ordinary steps.
_FEWEST_STEPS, _MOST_STEPS = 4, 32
# With more beams than this, the GPU sets the pace. The rows of so few cost nothing if they idle.
_MOST_BEAMS, _FEW_BEAMS = 2048, 512


@dataclass
class _Stretch:
    """A recorded step. `alive` lists the rows of the sources that the search still has."""

    history: WholeHistory
    # The tokens, their positions and their parents, as [3, source, beam].
    inputs: Tensor
    states: Tensor
    alive: Ints
    end: int
    replay: Replay | None = None


class ReplayedSteps(Steps):
    """Steps that are replayed wherever that is quicker. There are at most `most_steps`."""

    def __init__(self, *arguments: Any, recorder: Recorder, most_steps: int) -> None:
        super().__init__(*arguments)
        self._recorder, self._most_steps = recorder, most_steps
        self._stretch: _Stretch | None = None

    def advance(self, tokens: Ints, parents: Ints) -> Tensor:
        if self._stretch and not self._goes_on(self._stretch, tokens):
            self._keep(self._stretch.alive)
            self._stretch = None
        if (stretch := self._stretch or self._begin(tokens)) is None:
            return super().advance(tokens, parents)
        self._stretch = stretch

        inputs = np.zeros(stretch.inputs.shape, np.int64)
        inputs[0, stretch.alive], inputs[1], inputs[2, stretch.alive] = tokens, self._step, parents
        stretch.inputs.copy_(torch.from_numpy(inputs), non_blocking=True)
        self._history.branch(stretch.inputs[2], self._step)
        stretch.history.follow()
        if stretch.replay is None:
            work = partial(self._run, stretch.inputs, stretch.history, stretch.states)
            if not self._recorder.has_recorded:
                self._recorder.rehearse(work)
            stretch.replay = self._recorder.record(work)
        stretch.replay()
        self._step += 1
        return stretch.states[to_device(stretch.alive, self._device)].flatten(0, 1)

    def keep(self, alive: Any) -> Ints:
        if self._stretch is None:
            return super().keep(alive)
        self._stretch.alive = self._stretch.alive[alive]
        return np.flatnonzero(alive)

    def _begin(self, tokens: Ints) -> _Stretch | None:
        steps = min(_MOST_STEPS, self._most_steps - self._step)
        if self._step < _FIRST_STEP or steps < _FEWEST_STEPS or tokens.size > _MOST_BEAMS:
            return None
        sources, beams = tokens.shape
        self._history.make_room(steps * beams)
        return _Stretch(
            WholeHistory(self._history, beams),
            torch.zeros(3, sources, beams, dtype=torch.long, device=self._device),
            torch.zeros(sources, beams, self._memory.shape[-1], device=self._device),
            np.arange(sources),
            self._step + steps,
        )

    def _goes_on(self, stretch: _Stretch, tokens: Ints) -> bool:
        _, sources, beams = stretch.inputs.shape
        wasteful = sources * beams > max(_FEW_BEAMS, 2 * tokens.size)
        return self._step < stretch.end and tokens.shape[1] == beams and not wasteful

    def _run(self, inputs: Tensor, history: WholeHistory, states: Tensor) -> None:
        ids, positions, _ = inputs.flatten(1)
        states.copy_(self._decode(ids, positions, history).view_as(states))
