"""One objective on one process, copied by DDP, or sharded by FSDP.

FSDP is applied here and not by Accelerate's plugin, which is ignored on a CPU (so it could not be
tested there) and can re-tie flan-T5's separate output layer.
"""

import copy
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, distributed, nn
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

from summarize.models.families import family_of
from summarize.runtime.machine import Machine
from summarize.training.objectives.base import Objective


class Parallel:
    """Spreads an objective over the processes, and moves its tensors to and from the first one.

    `module` is what a training pass calls: the objective, or DDP's wrapper around it.
    """

    def __init__(self, objective: Objective, machine: Machine, accelerator: Accelerator) -> None:
        objective._place(machine)
        self.objective, self.machine, self.accelerator = objective, machine, accelerator
        self.module: nn.Module = objective
        # An ordinary model to decode and save. Under FSDP it is a copy, kept in host memory.
        self.model = objective.model
        if machine.sharded:
            self.model = copy.deepcopy(objective.model.to("cpu"))
            _shard(objective, machine)
        elif machine.processes.launched:
            self.module = _replicate(objective, accelerator)

    def total(self, value: Tensor) -> Tensor:
        """Sum a tensor over the processes."""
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
        """Gather whole tensors into the first process's host memory. All must call this."""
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

    def gather_model(self) -> Any:
        """Give `model` the current weights on the device, and return it. All must call this."""
        if self.machine.sharded:
            self.model.to(self.machine.device)
            with torch.no_grad():
                for name, shard in self.objective.model.named_parameters():
                    self.model.get_parameter(name).copy_(shard.full_tensor())
        return self.model

    @contextmanager
    def whole_model(self) -> Iterator[Any]:
        """Yield the gathered model, and free the device of any copy afterwards."""
        yield self.gather_model()
        if self.machine.sharded:
            self.model.to("cpu")


def _replicate(objective: Objective, accelerator: Accelerator) -> nn.Module:
    """Wrap the objective in DDP."""
    forward = objective.forward
    with warnings.catch_warnings():
        # torch has renamed the argument, and Accelerate knows only the old name.
        warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
        module = accelerator.prepare_model(objective)
        # Accelerate leaves a launch on one GPU unwrapped, which would then rehearse nothing.
        if distributed.is_initialized() and not isinstance(module, DistributedDataParallel):
            module = DistributedDataParallel(module, **accelerator.ddp_handler.to_kwargs())
    # Accelerate puts `forward` under autocast for good, and a step that is made again must not be.
    objective.forward = forward  # type: ignore[method-assign]
    return module


def _shard(objective: Objective, machine: Machine) -> None:
    """Apply FSDP to each block, and then to what remains.

    Weights are gathered in the run's precision. Their shards and gradients stay float32.
    """
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    mesh = init_device_mesh(machine.device.type, (machine.processes.count,))
    policy = MixedPrecisionPolicy(machine.half, torch.float32, cast_forward_inputs=False)
    for module in reversed(_untied(objective, objective._no_split_modules)):
        fully_shard(module, mesh=mesh, mp_policy=policy)
    root = fully_shard(objective, mesh=mesh, mp_policy=policy)
    if family_of(objective.model.config).has_experts:
        root.set_reduce_scatter_unused_params(True)


def _untied(objective: Objective, kinds: set[str]) -> list[nn.Module]:
    """The modules of these classes that share no weight, as BERT's embeddings do with its head.

    FSDP must find all users of a weight in one group.
    """
    uses = Counter(id(weight) for _, weight in objective.named_parameters(remove_duplicate=False))
    return [
        module
        for module in objective.modules()
        if type(module).__name__ in kinds and all(uses[id(w)] == 1 for w in module.parameters())
    ]
