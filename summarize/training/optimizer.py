"""The optimizer, with gradient clipping, and the mean of the weights over the last steps."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim import AdamW

from summarize.config.schema import Learning
from summarize.training.schedule import Schedule


def _adamw_state(weight: Tensor, step: int) -> dict[str, Any]:
    moments = {kind: torch.zeros_like(weight) for kind in ("exp_avg", "exp_avg_sq")}
    return {"step": torch.tensor(float(step), device=weight.device), **moments}


def _adafactor(groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    """Make Adafactor as `Seq2SeqTrainer` does: with the schedule's rate, and none of its own."""
    from transformers.optimization import Adafactor

    optimizer = Adafactor(groups, lr=0.0, scale_parameter=False, relative_step=False)
    # The state that it would make itself cannot be mixed with FSDP's sharded gradients.
    for weight in (weight for group in groups for weight in group["params"]):
        optimizer.state[weight] = _adafactor_state(weight, 0)
    return optimizer


def _adafactor_state(weight: Tensor, step: int) -> dict[str, Any]:
    if weight.ndim < 2:
        return {"step": step, "exp_avg_sq": torch.zeros_like(weight)}
    *others, rows, columns = weight.shape
    return {
        "step": step,
        "exp_avg_sq_row": weight.new_zeros((*others, rows)),
        "exp_avg_sq_col": weight.new_zeros((*others, columns)),
    }


class Algorithm(NamedTuple):
    """An optimizer: how it is made, and the state that it keeps for a weight."""

    make: Callable[[list[dict[str, Any]]], torch.optim.Optimizer]
    zeroed_state: Callable[[Tensor, int], dict[str, Any]]
    # The names of the state's tensors. Each is a file of a checkpoint.
    moments: tuple[str, ...]
    # The size of those tensors together, roughly, as a multiple of the weights' size.
    copies: int


ALGORITHMS = {
    "adamw": Algorithm(partial(AdamW, fused=True), _adamw_state, ("exp_avg", "exp_avg_sq"), 2),
    "adafactor": Algorithm(
        _adafactor, _adafactor_state, ("exp_avg_sq", "exp_avg_sq_row", "exp_avg_sq_col"), 0
    ),
}


class Optimizer:
    """Updates a module's trainable parameters. Its state is saved by parameter name."""

    def __init__(self, module: nn.Module, accelerator: Accelerator, settings: Learning) -> None:
        self._named = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self._parameters = list(self._named.values())
        matrices = [p for p in self._parameters if p.ndim > 1]
        groups = [
            {"params": matrices, "weight_decay": settings.weight_decay},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._algorithm = ALGORITHMS[settings.optimizer]
        self._inner = accelerator.prepare_optimizer(self._algorithm.make(groups))
        self._max_norm = settings.max_grad_norm or math.inf
        # There is a loss scaler only in fp16.
        self._accelerator, self._scaler = accelerator, accelerator.scaler

    @property
    def loss_scale(self) -> float:
        return self._scaler.get_scale() if self._scaler else 1.0

    def clip(self) -> Tensor:
        """Unscale and clip the gradient, and return the norm that it had."""
        norm = self._accelerator.clip_grad_norm_(self._parameters, self._max_norm)
        return norm.full_tensor() if hasattr(norm, "full_tensor") else norm

    def step(self, lr: float) -> None:
        for group in self._inner.param_groups:
            group["lr"] = lr
        self._inner.step()
        self._inner.zero_grad()

    def zero_grad(self) -> None:
        self._inner.zero_grad()

    def discard(self) -> None:
        """Drop a gradient that has been clipped, without applying it."""
        if self._scaler:
            self._scaler.update()
        self._inner.zero_grad()

    def release(self) -> None:
        """Free the moments. No step can follow."""
        self._inner.state.clear()

    def _states(self) -> dict[str, dict[str, Tensor]]:
        """Return the state of each parameter that has had a gradient. Layer drop can delay that."""
        states = self._inner.state
        return {name: states[p] for name, p in self._named.items() if states.get(p)}

    def moments(self) -> dict[str, dict[str, Tensor]]:
        """Return each kind of moment, by parameter name."""
        states = self._states().items()
        return {
            kind: {name: state[kind] for name, state in states if kind in state}
            for kind in self._algorithm.moments
        }

    def counters(self) -> dict[str, Any]:
        """Return the step counts and the loss scale, in a form for JSON."""
        steps = {name: int(state["step"]) for name, state in self._states().items()}
        return {"steps": steps, "scaler": self._scaler.state_dict() if self._scaler else {}}

    def restore(self, counters: dict[str, Any]) -> None:
        """Restore `counters`, and make zeroed moments for the caller to fill."""
        for name, parameter in self._named.items():
            if (step := counters["steps"].get(name)) is not None:
                self._inner.state[parameter] = self._algorithm.zeroed_state(parameter, step)
        if self._scaler and counters["scaler"]:
            self._scaler.load_state_dict(counters["scaler"])


class Average:
    """The running mean of the trained weights over the last `share` of the steps.

    A lead-in is never part of the mean. With a share of 0 it does nothing, and takes no memory.
    """

    def __init__(self, model: nn.Module, share: float, schedule: Schedule) -> None:
        self._live = {n: p for n, p in model.named_parameters() if p.requires_grad and share}
        self._unaveraged = schedule.last_step - math.ceil(round(share * schedule.steps, 6))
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
                live = self._live[name].clone()
                self._live[name].copy_(mean)
                mean.copy_(live)
