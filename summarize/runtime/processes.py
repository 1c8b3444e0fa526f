"""The processes of one launch, and the few things that they say to each other.

A lone process needs neither torch nor Accelerate for this, so it imports neither.
"""

import atexit
import gc
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from summarize.runtime.errors import UserError
from summarize.runtime.launcher import env_flag
from summarize.runtime.logging import log

T = TypeVar("T")
# The variables that a printed command must set again. --gpu_ids arrives as the first.
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_LAUNCH_VARIABLES = (
    *("ACCELERATE_USE_FSDP", "ACCELERATE_CPU_AFFINITY", "OMP_NUM_THREADS"),
    *("NCCL_P2P_DISABLE", "NCCL_IB_DISABLE", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"),
)


@dataclass(frozen=True)
class Processes:
    """This process's place among those of one launch. A lone process is a group of one."""

    rank: int = 0
    count: int = 1
    launched: bool = False

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Return every process's value, by rank, on every process."""
        if self.count == 1:
            return [value]
        from accelerate.utils import gather_object

        return gather_object([value])  # It flattens one level, and would keep only a dict's keys.

    def on_main(self, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Call `action` on the first process only. All get its result, or its error."""
        with self.failing_together():
            result = [action(*arguments, **options)] if self.is_main else []
        return self.gather(result)[0][0]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Make a block that fails on any process fail on all, so that none waits for ever.

        The processes must not talk to each other inside it.
        """
        try:
            yield
        except Exception as error:
            kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
            self.gather(f"{kind}{error}")
            raise
        for rank, failure in enumerate(self.gather("")):
            if failure:
                raise UserError(f"Process {rank} failed: {failure}")

    def share_out(self, order: Sequence[int], work: Callable[[list[int]], Sequence[T]]) -> list[T]:
        """Deal the rows in `order` round the processes. All get every result, by row number."""
        mine = list(order[self.rank :: self.count])
        with self.failing_together():
            done = dict(zip(mine, work(mine), strict=True))
        for others in self.gather(done):
            done |= others
        return [done[row] for row in range(len(order))]

    def check_same(self, values: Mapping[str, Any]) -> None:
        """Refuse processes that differ in any of the `values`, whose keys the message names."""
        first, *others = self.gather(values)
        for rank, other in enumerate(others, 1):
            if differing := [name for name in first if first[name] != other.get(name)]:
                raise UserError(
                    f"Processes 0 and {rank} differ in {', '.join(differing)}. Give every machine "
                    "the same data, model and settings."
                )

    def command(self, arguments: list[str], device: str) -> str:
        """Return the shell command that starts summarize with these arguments, launched alike."""
        python = Path(sys.executable)
        words = [str(python.relative_to(Path.cwd()) if Path.cwd() in python.parents else python)]
        ours = ["-m", "summarize", *arguments]
        if not self.launched:
            return _assignments(_GPU_VARIABLES) + shlex.join(words + ours)
        if int(os.environ.get("LOCAL_WORLD_SIZE", "1")) != self.count:
            return f"the same launch, ending in: {shlex.join(ours)}"
        words += ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={self.count}"]
        variables = _assignments(_GPU_VARIABLES + _LAUNCH_VARIABLES)
        return variables + shlex.join([*words, *ours, "--device", device])


def _assignments(names: Sequence[str]) -> str:
    """Return NAME=value for each of these variables that is set, to start a shell command."""
    return "".join(f"{n}={shlex.quote(os.environ[n])} " for n in names if n in os.environ)


def device_type(asked: str, launched: bool = False) -> str:
    """Return the kind of device that --device stands for on this machine."""
    import torch

    from summarize.runtime.gpus import gpu_fault

    if asked == "auto" and env_flag("ACCELERATE_USE_CPU"):
        return "cpu"
    if asked in ("auto", "cuda") and (fault := gpu_fault()):
        if launched or asked == "cuda" or torch.cuda.is_available():
            raise UserError(f"{fault}\nTo use the CPU instead, pass --device cpu.")
        log.warning(f"Using the CPU, because {fault}")
    if asked == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if asked != "cpu" and not getattr(torch, asked).is_available():
        raise UserError(
            f"torch {torch.__version__} finds no {asked} device. Check its driver, or use the CPU."
        )
    return asked


def join(device: str) -> Processes:
    """Join the other processes, if a launcher started this one."""
    expected = int(os.environ.get("WORLD_SIZE", "1"))
    if expected == 1 and not {"WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR"} <= os.environ.keys():
        return Processes()
    for variable, name in (("DEEPSPEED", "DeepSpeed"), ("MEGATRON_LM", "Megatron-LM")):
        if env_flag(f"ACCELERATE_USE_{variable}"):
            raise UserError(f"{name} is not supported. Launch with scripts/launch/fsdp.yaml.")
    remedy = "Start it with `accelerate launch` or `torchrun`, or unset WORLD_SIZE."
    if missing := sorted({"RANK", "LOCAL_RANK", "MASTER_ADDR"} - os.environ.keys()):
        raise UserError(f"WORLD_SIZE is {expected}, but {', '.join(missing)} is not set. {remedy}")

    import torch
    from accelerate import PartialState

    kind, joined_already = device_type(device, launched=True), torch.distributed.is_initialized()
    here = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    if kind == "mps":
        raise UserError("MPS serves one process. Start it without a launcher, or use --device cpu.")
    if kind == "cuda" and not joined_already and here > torch.cuda.device_count():
        raise UserError(
            f"{here} processes were started on a machine with {torch.cuda.device_count()} GPU(s). "
            "Start one process for each GPU."
        )
    # Saying `cpu` outright makes CPU processes join under any launcher. Left to guess, Accelerate
    # lets those of torchrun each train alone.
    state = PartialState(cpu=kind == "cpu", timeout=timedelta(minutes=30))
    if state.num_processes != expected:
        raise UserError(
            f"WORLD_SIZE is {expected}, but Accelerate joined {state.num_processes}. {remedy}"
        )
    if not joined_already:
        atexit.register(_leave, state.destroy_process_group)
    return Processes(state.process_index, state.num_processes, launched=True)


def abandon(status: int) -> NoReturn:
    """End a process of a launch that has failed or was stopped, without leaving its group.

    Under NCCL, leaving waits for processes that may be waiting for this one.
    """
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    time.sleep(0.5)  # The launcher then ends the others, which may have a last line to print.
    os._exit(status)


def _leave(destroy_group: Callable[[], None]) -> None:
    if error := getattr(sys, "last_value", None):  # An exception has ended the program.
        abandon(130 if isinstance(error, KeyboardInterrupt) else 1)
    # The backend's threads need the interpreter to free the last exchange's tensors, and abort the
    # process if it has begun to shut down. So let them finish, and drop DDP's hold on the group.
    time.sleep(0.5)
    gc.collect()
    destroy_group()
