"""The time that a run has taken."""

import time


class Stopwatch:
    """Counts from when it is made, on top of the seconds `before` that a resumed run had spent."""

    def __init__(self) -> None:
        self.before = 0.0
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return self.before + time.perf_counter() - self._started
