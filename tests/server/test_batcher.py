import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from summarize import UserError
from summarize.server.batcher import Batcher, QueueFull


def test_requests_that_wait_together_are_decoded_together_and_a_fault_is_one_batchs():
    batches, busy, free = [], threading.Event(), threading.Event()

    def decode(sources, settings):
        batches.append("".join(sources))
        busy.set()
        free.wait()
        return [text.upper() for text in sources] if settings != {"bad": 1} else 1 / 0

    async def clients():
        batcher = Batcher(decode, most_waiting=5)
        tasks = [asyncio.create_task(batcher("a", {}))]
        await asyncio.to_thread(busy.wait)
        asked = [("bc", {}), ("x", {"bad": 1}), ("d", {}), ("e", {"beams": 2})]
        tasks += [asyncio.create_task(batcher(*one)) for one in asked]
        await asyncio.sleep(0)
        with pytest.raises(QueueFull):
            await batcher("f", {})
        free.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    with ThreadPoolExecutor() as pool:  # The browser's tests may have left this thread a loop.
        first, second, failed, *rest = pool.submit(asyncio.run, clients()).result()
    assert [first, second, *rest] == [["A"], ["B", "C"], ["D"], ["E"]]
    assert isinstance(failed, ZeroDivisionError)
    assert batches == ["a", "bcd", "x", "e"]


def test_one_callers_refused_text_fails_no_other_caller():
    def decode(sources, _):
        if "x" in sources:
            raise UserError("too long")
        return [text.upper() for text in sources]

    async def clients():
        batcher = Batcher(decode, most_waiting=5)
        return await asyncio.gather(*(batcher(text, {}) for text in "axb"), return_exceptions=True)

    with ThreadPoolExecutor() as pool:
        first, refused, last = pool.submit(asyncio.run, clients()).result()
    assert (first, str(refused), last) == (["A"], "too long", ["B"])
