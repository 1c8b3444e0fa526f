"""Where our time goes: the benchmark's own rounds, under torch's profiler."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from scripts.benchmarks import decoding, latency, training
from scripts.benchmarks.turns import Clock
from scripts.benchmarks.workloads import Workload

# An operator counts for the first kind that names it, or names one that called it.
_KINDS = {
    "optimizer": r"^Optimizer\.|_foreach_",
    "attention": r"^_Tiled|bmm|scaled_dot_product|aten::_softmax",
    "linear layers": r"^_Linear|mkldnn|aten::(add)?mm",
    "dropout": r"^_Drop",
    "other operators": "",
}
# On a GPU, a kernel counts for the first kind that names it. A graph's kernels have no callers.
_KERNELS = {
    "optimizer and weight copies": r"multi_tensor_apply|lpnorm",
    "attention": r"flash|fmha|^_forward|^_backward|^_row_products",
    "linear layers": r"nvjet|gemm|gemv|cublas|cutlass",
    "norms": r"(?i)norm|GammaBeta",
    "other kernels": "",
}


def _kind(event: Any) -> str:
    names = []
    while event:
        names.append(event.name)
        event = event.cpu_parent
    return next(kind for kind, name in _KINDS.items() if any(re.search(name, n) for n in names))


class _ProfilingClock(Clock):
    activity, kinds, rest = ProfilerActivity.CPU, _KINDS, "Python and NumPy"

    def __init__(self) -> None:
        super().__init__()
        self.spent = dict.fromkeys(self.kinds, 0.0)

    def begin(self) -> None:
        self._profiler = profile(activities=[self.activity])
        self._profiler.start()
        super().begin()

    def end(self, work: float) -> None:
        super().end(work)
        self._profiler.stop()
        self._count()

    def _count(self) -> None:
        for event in self._profiler.events():
            self.spent[_kind(event)] += event.self_cpu_time_total / 1e6


class _KernelClock(_ProfilingClock):
    activity, kinds, rest = ProfilerActivity.CUDA, _KERNELS, "idle"

    def _count(self) -> None:
        by_name: Counter[str] = Counter()
        # The raw events, since `events()` takes minutes to build a tree of so many.
        for event in self._profiler.profiler.kineto_results.events():
            if event.device_type() == DeviceType.CUDA:
                by_name[event.name()] += event.duration_ns()
        for name, nanoseconds in by_name.items():
            kind = next(kind for kind, pattern in _KERNELS.items() if re.search(pattern, name))
            self.spent[kind] += nanoseconds / 1e9


def _table(system: Callable[[Clock], None], device: str) -> str:
    """Each kind's share of the time. The profiler's own cost falls mostly on the last."""
    system(clock := _KernelClock() if device == "cuda" else _ProfilingClock())
    seconds = sum(clock.result.seconds)
    spent = clock.spent | {clock.rest: seconds - sum(clock.spent.values())}
    shares = [f"{part / seconds:.0%}" for part in spent.values()]
    rows = ["seconds", *spent], ["---"] * (1 + len(spent)), [f"{seconds:.1f}", *shares]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def of_training(epoch: training.Epoch) -> str:
    return _table(partial(training.ours, epoch, epoch.our_precision), epoch.workload.device)


def of_decoding(workload: Workload, rounds: int) -> str:
    make = partial(decoding.ours, workload.model, workload.device)
    return _table(partial(decoding.run, make, workload, rounds), workload.device)


def of_one_at_a_time(workload: Workload, rounds: int) -> str:
    return _table(latency.systems(workload, rounds)["summarize"], workload.device)
