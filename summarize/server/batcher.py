"""Decoding the requests that wait at the same time together, and short ones ahead of long ones."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from summarize.decoding.engine import at_pause, pause

# Takes sources and settings, and returns a result for each source.
Decode = Callable[[Sequence[str], Mapping[str, Any]], list[Any]]
# A larger batch gains little, and keeps its first request waiting for its last.
_TEXTS_AT_ONCE = 64
# Work is counted in source tokens. A step of the search costs so many, and one more for each beam.
_BYTES_A_TOKEN, _WORK_OF_A_STEP = 4, 16
# The most work of size class 0, and the factor from each class to the next.
_SHORT, _FACTOR = 3000, 4
_LONGEST_TURN_IN_SECONDS = 1.0


class QueueFull(Exception):
    """More texts are waiting than the server takes."""


class _Abandoned(BaseException):
    """Ends a search whose callers have all gone. No handler of errors on the way may catch it."""


class _Request(NamedTuple):
    sources: Sequence[str]
    settings: Mapping[str, Any]
    size: int
    answer: Future[list[Any]]


def size_class(sources: Sequence[str], settings: Mapping[str, Any]) -> int:
    """Estimate a request's work from its sources and all the settings in force. 0 is the least."""
    limit = settings["max_target_length"]
    tokens = [len(source.encode()) / _BYTES_A_TOKEN for source in sources]
    steps = (max(settings["min_length"], min(limit, count), limit / 4) for count in tokens)
    work = sum(tokens) + sum(steps) * (_WORK_OF_A_STEP + settings["beams"])
    return max(0, math.ceil(math.log(work / _SHORT, _FACTOR)))


class Batcher:
    """Decodes in one thread: the oldest request, with others of its settings and size class.

    At each pause of its search, a batch ends if nobody waits for it, or else lets a batch of a
    smaller class run. That one runs inside the pause, so the model never serves two threads.
    """

    def __init__(self, decode: Decode, most_waiting: int) -> None:
        self._decode, self._most_waiting = decode, most_waiting
        self._queue: list[_Request] = []
        self._lock, self._thread = threading.RLock(), ThreadPoolExecutor(1)

    @property
    def waiting(self) -> int:
        """The number of texts whose decoding has not begun."""
        with self._lock:
            self._queue = [one for one in self._queue if not one.answer.cancelled()]
            return sum(len(one.sources) for one in self._queue)

    def submit(
        self, sources: Sequence[str], settings: Mapping[str, Any], size: int = 0
    ) -> Future[list[Any]]:
        """Queue a request of a size class. Cancelling the future that is returned withdraws it."""
        answer: Future[list[Any]] = Future()
        with self._lock:
            if (waiting := self.waiting) and waiting + len(sources) > self._most_waiting:
                raise QueueFull
            self._queue.append(_Request(sources, settings, size, answer))
        self._thread.submit(lambda: self._answer(self._next_batch(below=math.inf)))
        return answer

    def _next_batch(self, below: float) -> list[_Request]:
        """Take from the queue the oldest request of a class `below`, and those that go with it."""
        batch, left, count = list[_Request](), [], 0
        with self._lock:
            for one in self._queue:
                if one.answer.cancelled():
                    continue
                first = batch[0] if batch else one
                is_alike = (one.size, one.settings) == (first.size, first.settings)
                fits = one is first or count + len(one.sources) <= _TEXTS_AT_ONCE
                if one.size < below and is_alike and fits:
                    batch.append(one)
                    count += len(one.sources)
                else:
                    left.append(one)
            self._queue = left
        return batch

    def _answer(self, batch: list[_Request]) -> None:
        if not batch:
            return
        try:
            found = iter(self._decode_with_pauses(batch))
        except _Abandoned:
            return
        except Exception as error:
            if len(batch) == 1:
                if batch[0].answer.set_running_or_notify_cancel():
                    batch[0].answer.set_exception(error)
                return
        else:
            for one in batch:
                results = [next(found) for _ in one.sources]
                if one.answer.set_running_or_notify_cancel():
                    one.answer.set_result(results)
            return
        # One caller's text must not fail another's. The retries stand outside `except`, whose
        # traceback would keep the failed batch's memory.
        for one in batch:
            self._answer([one])

    def _decode_with_pauses(self, batch: list[_Request]) -> list[Any]:
        turn_ends = 0.0

        def give_way() -> None:
            nonlocal turn_ends
            if all(one.answer.cancelled() for one in batch):
                raise _Abandoned
            started = time.monotonic()
            if started >= turn_ends and (shorter := self._next_batch(below=batch[0].size)):
                self._answer(shorter)
                # A turn of its own follows, or a stream of short requests would starve the batch.
                ended = time.monotonic()
                turn_ends = ended + min(ended - started, _LONGEST_TURN_IN_SECONDS)

        before = at_pause.set(give_way)
        try:
            pause()
            return self._decode([text for one in batch for text in one.sources], batch[0].settings)
        finally:
            at_pause.reset(before)
