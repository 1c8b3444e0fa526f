"""AdamW with clipping, and loss scaling for fp16."""

from typing import Any

import torch
from torch import Tensor, nn

from summarize.runtime.machine import Machine

WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0
MOMENTS = ("exp_avg", "exp_avg_sq")


class Optimizer:
    def __init__(self, module: nn.Module, machine: Machine) -> None:
        self._named = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self._parameters = list(self._named.values())
        groups = [
            {"params": [p for p in self._parameters if p.ndim > 1], "weight_decay": WEIGHT_DECAY},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._adamw = torch.optim.AdamW(groups, fused=True)
        self._scaler = torch.GradScaler(
            # A modest start: the default of 65,536 spends a short run's first steps on overflows.
            machine.device.type,
            init_scale=1024,
            enabled=machine.precision == "fp16",
        )

    @property
    def skips_overflows(self) -> bool:
        """In fp16 an infinite gradient is routine: the step is skipped and the scale lowered.

        Once the scale is down to 1, it is not the cause.
        """
        return self._scaler.is_enabled() and self.loss_scale > 1

    @property
    def loss_scale(self) -> float:
        return self._scaler.get_scale()

    def backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()

    def clip(self) -> Tensor:
        """Clip the gradient, and return the norm that it had."""
        self._scaler.unscale_(self._adamw)
        norm = nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        return norm.full_tensor() if hasattr(norm, "full_tensor") else norm

    def step(self, lr: float) -> None:
        for group in self._adamw.param_groups:
            group["lr"] = lr
        self._scaler.step(self._adamw)
        self._scaler.update()
        self._adamw.zero_grad()

    def zero(self) -> None:
        self._adamw.zero_grad()

    def discard(self) -> None:
        """Drop a gradient that has been clipped."""
        self._scaler.update()
        self._adamw.zero_grad()

    def _states(self) -> dict[str, dict[str, Tensor]]:
        """A parameter has none until it has had a gradient, which layer drop can delay."""
        return {
            name: state for name, p in self._named.items() if (state := self._adamw.state.get(p))
        }

    def moments(self, kind: str) -> dict[str, Tensor]:
        return {name: state[kind] for name, state in self._states().items()}

    def counters(self) -> dict[str, Any]:
        """All state but the moments, for JSON."""
        steps = {name: int(state["step"]) for name, state in self._states().items()}
        return {"steps": steps, "scaler": self._scaler.state_dict()}

    def restore(self, counters: dict[str, Any]) -> None:
        """Take up `counters`, with zeroed moments for the caller to fill."""
        for name, parameter in self._named.items():
            if name in counters["steps"]:
                step = torch.tensor(float(counters["steps"][name]), device=parameter.device)
                moments = {kind: torch.zeros_like(parameter) for kind in MOMENTS}
                self._adamw.state[parameter] = {"step": step, **moments}
        if counters["scaler"]:
            self._scaler.load_state_dict(counters["scaler"])
