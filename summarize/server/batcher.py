"""Decoding the requests that wait at the same time together."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from summarize.evaluation.result import Prediction
from summarize.runtime.errors import UserError

Decode = Callable[[Sequence[str], Mapping[str, Any]], list[Prediction]]
# A larger batch gains little, and keeps its first request waiting for its last.
_TEXTS_AT_ONCE = 64


class QueueFull(Exception):
    """More texts are waiting than the server takes."""


class _Waiting(NamedTuple):
    sources: Sequence[str]
    settings: Mapping[str, Any]
    answer: "asyncio.Future[list[Prediction]]"


class Batcher:
    """Runs one batch at a time in a thread: the oldest request, and others with its settings."""

    def __init__(self, decode: Decode, most_waiting: int) -> None:
        self._decode, self._most_waiting = decode, most_waiting
        self._queue: list[_Waiting] = []
        self._worker: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        return sum(len(one.sources) for one in self._queue)

    async def __call__(
        self, sources: Sequence[str], settings: Mapping[str, Any]
    ) -> list[Prediction]:
        if self._queue and self.waiting + len(sources) > self._most_waiting:
            raise QueueFull
        answer = asyncio.get_running_loop().create_future()
        self._queue.append(_Waiting(sources, settings, answer))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await asyncio.shield(answer)

    def _next_batch(self) -> list[_Waiting]:
        batch, left, size = [self._queue[0]], [], len(self._queue[0].sources)
        for one in self._queue[1:]:
            if one.settings == batch[0].settings and size + len(one.sources) <= _TEXTS_AT_ONCE:
                batch.append(one)
                size += len(one.sources)
            else:
                left.append(one)
        self._queue = left
        return batch

    async def _work(self) -> None:
        while self._queue:
            await self._answer(self._next_batch())

    async def _answer(self, batch: list[_Waiting]) -> None:
        sources = [source for one in batch for source in one.sources]
        try:
            found = iter(await asyncio.to_thread(self._decode, sources, batch[0].settings))
        except Exception as error:  # It is these requests' answer, and the others go on.
            for one in batch:
                if isinstance(error, UserError) and len(batch) > 1:
                    await self._answer([one])  # One caller's text must not fail another's.
                else:
                    one.answer.set_exception(error)
        else:
            for one in batch:
                one.answer.set_result([next(found) for _ in one.sources])
