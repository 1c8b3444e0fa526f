"""One `Accelerator` for each training.

It wraps the objective in DDP, skips the exchange of gradients between micro-batches, casts, scales
the loss in fp16, clips, and runs the trackers. Four of its services are not used, and
tests/training/test_accelerator.py shows the reason for each:

- its loaders repeat rows to even out the last batch;
- its scheduler steps once for each process;
- `save_state` writes pickles;
- its FSDP plugin is ignored on a CPU, where it could not be tested.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState, PartialState
from accelerate.utils import (
    DistributedDataParallelKwargs,
    GradScalerKwargs,
    patch_environment,
)

from summarize.models.families import family_of
from summarize.runtime.launcher_options import warnings_for_training
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine
from summarize.training.objectives.base import Objective

# The usual 65,536 would spend a short run's first steps on overflows.
_FIRST_LOSS_SCALE = 1024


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
    with _own_state():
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
def _own_state() -> Iterator[None]:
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
    """The variables that make Accelerate take the device and processes that we have found."""
    unused = ("FSDP", "DEEPSPEED", "MEGATRON_LM", "PARALLELISM_CONFIG")
    variables: dict[str, object] = {f"ACCELERATE_USE_{name}": False for name in unused}
    variables["ACCELERATE_USE_CPU"] = machine.device.type == "cpu"
    if not machine.processes.launched:
        # A lone process must not look for a group because Slurm or MPI left a variable behind,
        # nor be refused for the way that its machine's GPUs would talk to each other.
        variables |= {"LOCAL_RANK": -1, "PMI_SIZE": 1, "ACCELERATE_TORCH_DEVICE": machine.device}
        variables |= {"NCCL_P2P_DISABLE": 1, "NCCL_IB_DISABLE": 1}
    return variables
