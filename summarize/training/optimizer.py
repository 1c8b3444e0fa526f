"""The optimizer, with gradient clipping."""

from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn

WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0
MOMENTS = ("exp_avg", "exp_avg_sq")


class Optimizer:
    """AdamW on a module's trainable parameters, whose state is saved by parameter name."""

    def __init__(self, module: nn.Module, accelerator: Accelerator) -> None:
        self._named = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self._parameters = list(self._named.values())
        groups = [
            {"params": [p for p in self._parameters if p.ndim > 1], "weight_decay": WEIGHT_DECAY},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._adamw = accelerator.prepare_optimizer(torch.optim.AdamW(groups, fused=True))
        # There is a loss scaler only in fp16.
        self._accelerator, self._scaler = accelerator, accelerator.scaler

    @property
    def loss_scale(self) -> float:
        return self._scaler.get_scale() if self._scaler else 1.0

    @property
    def skips_overflows(self) -> bool:
        """Whether an infinite gradient is routine: fp16 skips the step and lowers the scale.

        Once the scale is down to 1, it is not the cause.
        """
        return self.loss_scale > 1

    def clip(self) -> Tensor:
        """Unscale and clip the gradient, and return the norm that it had."""
        norm = self._accelerator.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        return norm.full_tensor() if hasattr(norm, "full_tensor") else norm

    def step(self, lr: float) -> None:
        for group in self._adamw.param_groups:
            group["lr"] = lr
        self._adamw.step()
        self._adamw.zero_grad()

    def zero_grad(self) -> None:
        self._adamw.zero_grad()

    def discard(self) -> None:
        """Drop a gradient that has been clipped, without applying it."""
        if self._scaler:
            self._scaler.update()
        self._adamw.zero_grad()

    def release(self) -> None:
        """Free the moments. No step can follow."""
        self._adamw.state.clear()

    def _states(self) -> dict[str, dict[str, Tensor]]:
        """The state of each parameter that has had a gradient. Layer drop can delay the first."""
        return {
            name: state for name, p in self._named.items() if (state := self._adamw.state.get(p))
        }

    def moments(self, kind: str) -> dict[str, Tensor]:
        return {name: state[kind] for name, state in self._states().items()}

    def counters(self) -> dict[str, Any]:
        """All of the state but the moments, in a form for JSON."""
        steps = {name: int(state["step"]) for name, state in self._states().items()}
        return {"steps": steps, "scaler": self._scaler.state_dict() if self._scaler else {}}

    def restore(self, counters: dict[str, Any]) -> None:
        """Restore `counters`, and make zeroed moments for the caller to fill."""
        for name, parameter in self._named.items():
            if name in counters["steps"]:
                step = torch.tensor(float(counters["steps"][name]), device=parameter.device)
                moments = {kind: torch.zeros_like(parameter) for kind in MOMENTS}
                self._adamw.state[parameter] = {"step": step, **moments}
        if self._scaler and counters["scaler"]:
            self._scaler.load_state_dict(counters["scaler"])
