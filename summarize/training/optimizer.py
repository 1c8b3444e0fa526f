"""AdamW with clipping, and loss scaling for fp16."""

import torch
from torch import Tensor, nn

from summarize.machine import Machine

WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0


class Optimizer:
    def __init__(self, module: nn.Module, machine: Machine) -> None:
        self._parameters = [p for p in module.parameters() if p.requires_grad]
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
        """In fp16 an infinite gradient is routine: the step is skipped and the scale lowered."""
        return self._scaler.is_enabled()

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
