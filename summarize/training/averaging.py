"""The mean of the weights over the last steps, which usually does better than the last alone."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


class Average:
    """The running mean of the trained weights over the last `share` of `steps`.

    `steps_before` come first, and are never part of it. With a share of 0 it does nothing, and
    takes no memory.
    """

    def __init__(self, model: nn.Module, share: float, steps: int, steps_before: int = 0) -> None:
        self._live = {n: p for n, p in model.named_parameters() if p.requires_grad and share}
        self._unaveraged = steps_before + steps - math.ceil(round(share * steps, 6))
        self.tensors = {name: torch.zeros_like(p) for name, p in self._live.items()}

    @torch.no_grad()
    def add(self, step: int) -> None:
        if step > self._unaveraged:
            for name, mean in self.tensors.items():
                mean.lerp_(self._live[name], 1 / (step - self._unaveraged))

    @contextmanager
    def in_place(self, step: int) -> Iterator[None]:
        """Give the model the mean so far, if there is one, and then its own weights back."""
        self._swap(step)
        yield
        self._swap(step)

    @torch.no_grad()
    def _swap(self, step: int) -> None:
        if step > self._unaveraged:
            for name, mean in self.tensors.items():
                own = self._live[name].clone()
                self._live[name].copy_(mean)
                mean.copy_(own)
