"""One objective on one process, copied by DDP or sharded by FSDP, under an `Accelerator`.

The `Accelerator` wraps the objective in DDP, skips the exchange of gradients between micro-batches,
casts, scales the loss in fp16, clips, and runs the trackers. Four of its services are not used, and
tests/training/test_accelerator.py shows the reason for each:

- its loaders repeat rows to even out the last batch;
- its scheduler steps once for each process;
- `save_state` writes pickles;
- its FSDP plugin is ignored on a CPU, where it could not be tested, and can re-tie flan-T5's head.
"""

import copy
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState, PartialState
from accelerate.utils import DistributedDataParallelKwargs, GradScalerKwargs, patch_environment
from torch import Tensor, distributed, nn
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

from summarize.config.schema import Config, Trait, settings_with
from summarize.data.corpus.splits import SETTINGS, Splits
from summarize.models.families import family_of
from summarize.models.loading import weights_digest
from summarize.runtime.launcher import warnings_for_training
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine
from summarize.runtime.processes import Processes
from summarize.training.objectives.base import Objective

# The usual 65,536 would spend a short run's first steps on overflows.
_FIRST_LOSS_SCALE = 1024


def check_processes_agree(config: Config, splits: Splits, model: Any, processes: Processes) -> None:
    """Refuse machines that would each follow another plan, or hold shards of another model."""
    if processes.count == 1:
        return
    settings = config.flat(exclude=settings_with(Trait.PATH))
    names = (*SETTINGS, "extra", "negatives", "rejected")
    data = {f"the {name} pairs": splits.hashes.get(name) for name in names}
    processes.check_same(settings | data | {"the model's weights": weights_digest(model)})


@contextmanager
def accelerator_for(
    objective: Objective, machine: Machine, tracker: str | None = None, folder: Path | None = None
) -> Iterator[Accelerator]:
    """Yield an `Accelerator` that trains this objective on this machine, and tracks to `folder`."""
    family = family_of(objective.model.config)
    uses_all = objective._uses_all_parameters and family.uses_all_parameters
    ddp = DistributedDataParallelKwargs(
        broadcast_buffers=False,  # All processes change their buffers alike.
        gradient_as_bucket_view=True,
        find_unused_parameters=not uses_all or family.drops_layers,
    )
    with _fresh_state():
        with patch_environment(**_environment(machine)):
            accelerator = Accelerator(
                device_placement=False,
                mixed_precision="no" if machine.precision == "fp32" else machine.precision,
                dynamo_backend="no",
                log_with=tracker,
                project_dir=folder,
                kwargs_handlers=[ddp, GradScalerKwargs(init_scale=_FIRST_LOSS_SCALE)],
            )
        accelerator.gradient_accumulation_steps = 1  # Else `backward` divides the loss by it.
        for warning in warnings_for_training():
            log.warning(warning)
        yield accelerator


@contextmanager
def _fresh_state() -> Iterator[None]:
    """Give Accelerate a fresh state for a while, and then the one that it had.

    Its state is shared by the whole process, and refuses a second precision. Resetting it would
    break an `Accelerator` of the caller's. The process group is torch's, and is not touched.
    """
    with ExitStack() as undo:
        for kind in (PartialState, AcceleratorState, GradientState):
            undo.callback(setattr, kind, "_shared_state", kind._shared_state)
            kind._shared_state = {}
        yield


def _environment(machine: Machine) -> dict[str, object]:
    """Return the variables that make Accelerate use this device and these processes."""
    unused = ("FSDP", "DEEPSPEED", "MEGATRON_LM", "PARALLELISM_CONFIG")
    variables: dict[str, object] = {f"ACCELERATE_USE_{name}": False for name in unused}
    variables["ACCELERATE_USE_CPU"] = machine.device.type == "cpu"
    if not machine.processes.launched:
        # A lone process must not look for a group because Slurm or MPI left a variable behind,
        # nor be refused for the way that its machine's GPUs would talk to each other.
        variables |= {"LOCAL_RANK": -1, "PMI_SIZE": 1, "ACCELERATE_TORCH_DEVICE": machine.device}
        variables |= {"NCCL_P2P_DISABLE": 1, "NCCL_IB_DISABLE": 1}
    return variables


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
            self.module = _wrap_in_ddp(objective, accelerator)

    def total(self, value: Tensor) -> Tensor:
        """Sum a tensor over the processes."""
        if self.machine.processes.count > 1:
            distributed.all_reduce(value)
        return value

    def highest(self, values: Sequence[int]) -> list[int]:
        """Return each value's maximum over the processes."""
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


def _wrap_in_ddp(objective: Objective, accelerator: Accelerator) -> nn.Module:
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
    for module in reversed(_untied_blocks(objective)):
        fully_shard(module, mesh=mesh, mp_policy=policy)
    root = fully_shard(objective, mesh=mesh, mp_policy=policy)
    if family_of(objective.model.config).has_experts:
        root.set_reduce_scatter_unused_params(True)


def _untied_blocks(objective: Objective) -> list[nn.Module]:
    """Return the blocks that share no weight. FSDP must find all users of a weight in one group."""
    listed = (getattr(m, "_no_split_modules", None) or () for m in objective.model.modules())
    kinds = set(chain.from_iterable(listed))
    uses = Counter(id(weight) for _, weight in objective.named_parameters(remove_duplicate=False))
    return [
        module
        for module in objective.modules()
        if type(module).__name__ in kinds and all(uses[id(w)] == 1 for w in module.parameters())
    ]
