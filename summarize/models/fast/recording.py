"""Recording CUDA graphs.

With small tensors, a GPU mostly waits for Python to hand it the next of a few thousand kernels. A
graph records them once, for inputs of one shape at fixed addresses, and then hands over all at
once.
"""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from summarize.models.memory import is_out_of_memory
from summarize.runtime.errors import UserError
from summarize.runtime.launcher import launcher_says

SWITCH = "SUMMARIZE_NO_CUDA_GRAPHS"
Replay = Callable[[], None]


def can_record(device: torch.device) -> bool:
    return device.type == "cuda" and not torch.version.hip and not launcher_says(SWITCH)


class CannotRecord(RuntimeError):
    """The work cannot be replayed. Nothing is harmed, and it can be done directly."""


class Recorder:
    """Records graphs that share their memory, so only one may run at a time.

    Work must leave its results in tensors that were made before. On a CPU, where the tests run, a
    replay is the work itself.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream: torch.cuda.Stream | None = None
        # The memory lasts as long as some graph does.
        self._last: torch.cuda.CUDAGraph | None = None

    @property
    def has_recorded(self) -> bool:
        return self._last is not None

    def rehearse(self, work: Callable[[], None]) -> None:
        """Do the work directly, and raise any fault now that would ruin a recording."""
        if self._device.type != "cuda":
            return work()
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # That the mode is a prototype.
            torch.cuda.set_sync_debug_mode("error")
        try:
            work()
        except RuntimeError as error:
            if "synchronizing CUDA operation" not in str(error):
                raise
            raise CannotRecord("the model waits for the GPU in the middle of a pass") from error
        finally:
            torch.cuda.set_sync_debug_mode(before)

    def record(self, work: Callable[[], None]) -> Replay:
        """Record work that has been rehearsed, without doing it."""
        if self._device.type != "cuda":
            return work
        graph, self._stream = torch.cuda.CUDAGraph(), self._stream or torch.cuda.Stream()
        torch.cuda.synchronize()
        try:
            # Not `torch.cuda.graph`, which would free all cached memory each time.
            with _no_collection(), torch.cuda.stream(self._stream):
                # "thread_local", because NCCL's own threads go on using the GPU meanwhile.
                graph.capture_begin(self._last.pool() if self._last else None, "thread_local")
                try:
                    work()
                finally:
                    graph.capture_end()
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            # After a broken recording, torch's random generator and allocator are unusable.
            raise UserError(
                f"A CUDA graph could not be recorded: {error}\nSet {SWITCH}=1 and run the command "
                "again, with --resume if it trains."
            ) from error
        torch.cuda.current_stream().wait_stream(self._stream)
        self._last = graph
        return graph.replay


@contextmanager
def _no_collection() -> Iterator[None]:
    """Pause garbage collection, since freeing another graph would break a recording."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
