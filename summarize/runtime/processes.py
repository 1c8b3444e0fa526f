"""The processes of one launch, and the few things that they say to each other.

A lone process needs neither torch nor Accelerate for this, so it imports neither.
"""

import atexit
import gc
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from summarize.runtime.errors import UserError

T = TypeVar("T")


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
        """Every process's value, by rank, on every process."""
        if self.count == 1:
            return [value]
        from accelerate.utils import gather_object

        return gather_object([value])  # It flattens one level, and would keep only a dict's keys.

    def on_main(self, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Call `action` on the first process only. All get its result, or its error."""
        with self.together():
            result = [action(*arguments, **options)] if self.is_main else []
        return self.gather(result)[0][0]

    @contextmanager
    def together(self) -> Iterator[None]:
        """Make a block that fails on any process fail on all, so that none waits for ever.

        The processes must not talk to each other inside it.
        """
        try:
            yield
        except Exception as error:
            plain = isinstance(error, UserError)
            self.gather(str(error) if plain else f"{type(error).__name__}: {error}")
            raise
        for rank, failure in enumerate(self.gather("")):
            if failure:
                raise UserError(f"Process {rank} failed: {failure}")

    def share_out(self, order: Sequence[int], work: Callable[[list[int]], Sequence[T]]) -> list[T]:
        """Deal the rows in `order` round the processes. All get every result, by row number."""
        mine = list(order[self.rank :: self.count])
        with self.together():
            done = dict(zip(mine, work(mine), strict=True))
        for others in self.gather(done):
            done |= others
        return [done[row] for row in range(len(order))]

    def command(self, arguments: list[str], device: str) -> str:
        """The shell command that starts summarize with these arguments, on processes like these."""
        python = Path(sys.executable)
        words = [str(python.relative_to(Path.cwd()) if Path.cwd() in python.parents else python)]
        ours = ["-m", "summarize", *arguments]
        if not self.launched:
            return shlex.join(words + ours)
        if int(os.environ.get("LOCAL_WORLD_SIZE", "1")) != self.count:
            return f"the same launch, ending in: {shlex.join(ours)}"
        words += ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={self.count}"]
        sharded = ["ACCELERATE_USE_FSDP=true"] if launcher_says("ACCELERATE_USE_FSDP") else []
        return shlex.join([*sharded, *words, *ours, "--device", device])


def launcher_says(name: str) -> bool:
    """Whether an environment variable is set to true, as launchers pass their options."""
    return os.environ.get(name, "").lower() in {"1", "true", "yes"}


def device_type(asked: str) -> str:
    """The kind of device that --device stands for on this machine."""
    import torch

    if asked == "auto":
        usable = torch.cuda.is_available() and not launcher_says("ACCELERATE_USE_CPU")
        return "cuda" if usable else "cpu"
    if asked != "cpu" and not getattr(torch, asked).is_available():
        raise UserError(
            f"torch {torch.__version__} finds no {asked} device. Check its driver, or use the CPU."
        )
    return asked


def join(device: str) -> Processes:
    """Join the other processes, if a launcher started this one."""
    expected = int(os.environ.get("WORLD_SIZE", "1"))
    if expected == 1 and not {"LOCAL_RANK", "MASTER_ADDR"} <= os.environ.keys():
        return Processes()
    for variable, name in (("DEEPSPEED", "DeepSpeed"), ("MEGATRON_LM", "Megatron-LM")):
        if launcher_says(f"ACCELERATE_USE_{variable}"):
            raise UserError(f"{name} is not supported. Launch with scripts/launch/fsdp.yaml.")
    remedy = "Start it with `accelerate launch` or `torchrun`, or unset WORLD_SIZE."
    if missing := sorted({"RANK", "LOCAL_RANK", "MASTER_ADDR"} - os.environ.keys()):
        raise UserError(f"WORLD_SIZE is {expected}, but {', '.join(missing)} is not set. {remedy}")

    import torch
    from accelerate import PartialState

    kind, joined_already = device_type(device), torch.distributed.is_initialized()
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


def _leave(destroy_group: Callable[[], None]) -> None:
    # The backend's threads need the interpreter to free the last exchange's tensors, and abort the
    # process if it has begun to shut down. So let them finish, and drop DDP's hold on the group.
    time.sleep(0.5)
    gc.collect()
    destroy_group()
