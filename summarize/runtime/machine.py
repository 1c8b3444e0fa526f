"""The device and the arithmetic that this process works with."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from summarize.runtime.allocator import cache_few_kernels
from summarize.runtime.errors import UserError
from summarize.runtime.launcher import check_for_training, env_flag, training_precision
from summarize.runtime.logging import log
from summarize.runtime.processes import Processes, device_type

_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


@contextmanager
def clearing_autocast_cache() -> Iterator[None]:
    """Drop autocast's copies of the weights afterwards, since the weights will change.

    torch drops them only when the outermost autocast ends, even one that is turned off.
    """
    try:
        yield
    finally:
        torch.clear_autocast_cache()


@dataclass(frozen=True)
class Machine:
    """Where a model runs: this process's device, the precision, and the other processes."""

    device: torch.device
    precision: str = "fp32"
    processes: Processes = field(default_factory=Processes)
    sharded: bool = False

    @property
    def half(self) -> torch.dtype | None:
        """The type of the arithmetic, unless that is float32."""
        return _HALF.get(self.precision)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        with (
            clearing_autocast_cache(),
            torch.autocast(self.device.type, self.half, self.half is not None),
        ):
            yield

    def seed(self, seed: int) -> None:
        """Seed torch's generators for the CPU and for this device, and no other."""
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Work with gradients on and autocast off, whatever the caller has set.

        Afterwards the caller's modes and torch's random state are as they were.
        """
        kind = self.device.type
        with (
            torch.random.fork_rng([] if kind == "cpu" else [self.device], device_type=kind),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(kind, enabled=False),
        ):
            yield

    @property
    def parallelism(self) -> str:
        return "fsdp" if self.sharded else "ddp" if self.processes.launched else "none"

    def device_name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return f"{self.device.type} ({platform.machine()}, {torch.get_num_threads()} threads)"

    def describe(self) -> str:
        count = self.processes.count
        how = f", {self.parallelism.upper()}" if self.processes.launched else ""
        noun = "process" if count == 1 else "processes"
        return f"{count} {noun} on {self.device_name()}{how}, {self.precision}"


def find_machine(device: str, precision: str, processes: Processes, *, training: bool) -> Machine:
    """Return the machine that --device and --precision stand for here."""
    if training:
        check_for_training()
        precision = training_precision(precision)
    kind = device_type(device)
    # On joining, Accelerate made this process's own GPU the current one.
    name = f"cuda:{torch.cuda.current_device()}" if kind == "cuda" else kind
    sharded = training and processes.launched and env_flag("ACCELERATE_USE_FSDP")
    precision = _precision(precision, kind, training)
    if kind == "cpu" and precision == "bf16":
        cache_few_kernels()
    return Machine(torch.device(name), precision, processes, sharded)


def _precision(asked: str, kind: str, training: bool) -> str:
    has_bf16 = _has_bf16(kind)
    if asked == "auto":
        # Decoding stays float32 unless asked, so that a score does not depend on the device.
        return "bf16" if training and has_bf16 else "fp32"
    if asked == "fp16" and kind != "cuda":
        raise UserError("fp16 needs a CUDA GPU. Use --precision fp32.")
    if asked == "bf16" and kind == "cuda" and not has_bf16:
        raise UserError("This GPU has no bf16. Use --precision fp32, or fp16 with BART.")
    if asked == "bf16" and kind == "cpu" and not has_bf16:
        log.info("This processor lacks AVX-512's bf16, so --precision fp32 may be much quicker.")
    return asked


def _has_bf16(kind: str) -> bool:
    """Whether the device multiplies in bf16 with instructions of its own."""
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    uses_avx512 = kind == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return uses_avx512 and torch.cpu._is_avx512_bf16_supported()
