"""One objective on one process, copied by DDP, or sharded by FSDP.

FSDP is applied here and not by Accelerate's plugin, which is ignored on a CPU (so it could not be
tested there) and can re-tie flan-T5's separate output layer.
"""

import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

from summarize.models.families import family_of
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine
from summarize.runtime.processes import launcher_says
from summarize.training.objectives import Objective

# All processes change their buffers alike, so none is ever sent. torch renamed the argument.
_SYNC_BUFFERS = next(
    name
    for name in ("forward_sync_buffers", "broadcast_buffers")
    if name in inspect.signature(DistributedDataParallel).parameters
)


class Parallel:
    def __init__(self, objective: Objective, machine: Machine) -> None:
        objective._place(machine)
        self.objective = objective
        self.machine = machine
        self.module: nn.Module = objective
        self._unsharded = objective.model
        if machine.sharded:
            self._unsharded = copy.deepcopy(objective.model.to("cpu"))
            _shard(objective, machine)
            return
        if machine.processes.launched:
            family = family_of(objective.model.config)
            uses_all = objective._uses_all_parameters and family.uses_all_parameters
            options: dict[str, Any] = {_SYNC_BUFFERS: False}
            self.module = DistributedDataParallel(
                objective,
                **options,
                gradient_as_bucket_view=True,
                find_unused_parameters=not uses_all or family.drops_layers,
            )

    def accumulating(self, more_passes: bool) -> AbstractContextManager[Any]:
        """DDP exchanges gradients once a step. FSDP does so every pass, to hold only its shard."""
        if more_passes and isinstance(self.module, DistributedDataParallel):
            return self.module.no_sync()
        return nullcontext()

    def total(self, value: Tensor) -> Tensor:
        if self.machine.processes.count > 1:
            distributed.all_reduce(value)
        return value

    def highest(self, values: Sequence[int]) -> list[int]:
        """Each value's maximum over the processes."""
        if self.machine.processes.count == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.int32, device=self.machine.device)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    @torch.no_grad()
    def collect(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Unsharded, in the first process's host memory. All processes must call this."""
        found = {}
        for name, tensor in tensors.items():
            whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
            if self.machine.processes.is_main:
                found[name] = whole.detach().cpu().contiguous()
        return found

    @torch.no_grad()
    def distribute(self, whole: Tensor | None, tensor: Tensor) -> None:
        """Fill each process's `tensor`, or its shard of it, from the first one's `whole`."""
        if whole is None:
            whole = torch.empty(tensor.shape, dtype=tensor.dtype, device=self.machine.device)
        whole = whole.to(self.machine.device)
        if isinstance(tensor, DTensor):
            whole = distribute_tensor(whole, tensor.device_mesh, tensor.placements)
        elif self.machine.processes.count > 1:
            distributed.broadcast(whole, src=0)
        tensor.copy_(whole)

    @contextmanager
    def whole_model(self) -> Iterator[Any]:
        """The current weights in an ordinary model, to decode or save. All processes must enter."""
        if not self.machine.sharded:
            yield self._unsharded
            return
        self._unsharded.to(self.machine.device)
        with torch.no_grad():
            for name, shard in self.objective.model.named_parameters():
                self._unsharded.get_parameter(name).copy_(shard.full_tensor())
        yield self._unsharded
        self._unsharded.to("cpu")

    @torch.no_grad()
    def broadcast(self, model: Any) -> None:
        """Give every process the first one's weights; machines need not share a disk."""
        if self.machine.processes.count > 1:
            for parameter in model.parameters():
                distributed.broadcast(parameter.detach(), src=0)


def _shard(objective: Objective, machine: Machine) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    for variable, advice in (
        ("FSDP_OFFLOAD_PARAMS", "add GPUs"),
        ("FSDP_ACTIVATION_CHECKPOINTING", "pass --gradient-checkpointing"),
    ):
        if launcher_says(variable):
            log.warning(f"The launcher's {variable.lower()} is not used: {advice} instead.")
    mesh = init_device_mesh(machine.device.type, (machine.processes.count,))
    blocks = objective._no_split_modules
    for module in reversed(list(objective.modules())):
        if type(module).__name__ in blocks:
            fully_shard(module, mesh=mesh)
    fully_shard(objective, mesh=mesh)
