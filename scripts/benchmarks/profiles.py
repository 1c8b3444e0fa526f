"""Where our time goes on a CPU: the benchmark's own rounds, under torch's profiler."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from torch.profiler import ProfilerActivity, profile

from scripts.benchmarks import decoding, latency, training
from scripts.benchmarks.turns import Clock
from scripts.benchmarks.workloads import Workload

# An operator counts for the first kind that names it, or names one that called it.
_KINDS = {
    "optimizer": r"^Optimizer\.|_foreach_",
    "attention": r"^_Product|bmm|scaled_dot_product|aten::_softmax",
    "linear layers": r"^_Linear|mkldnn|aten::(add)?mm",
    "dropout": r"^_Drop",
    "other operators": "",
}


def _kind(event: Any) -> str:
    names = []
    while event:
        names.append(event.name)
        event = event.cpu_parent
    return next(kind for kind, name in _KINDS.items() if any(re.search(name, n) for n in names))


class _ProfilingClock(Clock):
    def __init__(self) -> None:
        super().__init__()
        self.spent = dict.fromkeys(_KINDS, 0.0)

    def begin(self) -> None:
        self._profiler = profile(activities=[ProfilerActivity.CPU])
        self._profiler.start()
        super().begin()

    def end(self, work: float) -> None:
        super().end(work)
        self._profiler.stop()
        for event in self._profiler.events():
            self.spent[_kind(event)] += event.self_cpu_time_total / 1e6


def _table(system: Callable[[Clock], None]) -> str:
    """Each kind's share of the time. The profiler's own cost falls mostly on Python's."""
    system(clock := _ProfilingClock())
    seconds = sum(clock.result.seconds)
    spent = clock.spent | {"Python and NumPy": seconds - sum(clock.spent.values())}
    shares = [f"{part / seconds:.0%}" for part in spent.values()]
    rows = ["seconds", *spent], ["---"] * (1 + len(spent)), [f"{seconds:.1f}", *shares]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def of_training(epoch: training.Epoch) -> str:
    return _table(partial(training.ours, epoch, "fp32"))


def of_decoding(workload: Workload, rounds: int) -> str:
    make = partial(decoding.ours, workload.model, workload.device)
    return _table(partial(decoding.run, make, workload, rounds))


def of_one_at_a_time(workload: Workload, rounds: int) -> str:
    return _table(latency.systems(workload, rounds)["summarize"])
