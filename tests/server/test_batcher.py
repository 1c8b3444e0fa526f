import threading
from concurrent.futures import wait
from types import SimpleNamespace

import pytest

from summarize import UserError
from summarize.config.schema import Inference
from summarize.decoding.engine import at_pause, pause
from summarize.decoding.summarizer import Predictor
from summarize.server.batcher import Batcher, QueueFull, size_class


class Model:
    """Writes capitals. A batch with "a" goes from pause to pause until the model is `free`."""

    def __init__(self):
        self.batches, self.busy, self.free = [], threading.Event(), threading.Event()

    def __call__(self, sources, settings):
        self.batches.append("".join(sources))
        while "a" in sources and not self.free.wait(0.001):
            self.busy.set()
            pause()
        if "x" in sources:
            raise settings["error"]
        return [text.upper() for text in sources]


@pytest.fixture
def model():
    yield (model := Model())
    model.free.set()


@pytest.mark.parametrize("error", [UserError("too long"), ZeroDivisionError()])
def test_requests_that_wait_together_are_decoded_together_and_a_fault_is_one_callers(model, error):
    batcher, bad = Batcher(model, most_waiting=6), {"error": error}
    first = batcher.submit("a", {})
    model.busy.wait()
    asked = [("bc", {}), ("x", bad), ("d", {}), ("y", bad), ("e", {"beams": 2})]
    second, failed, *rest = (batcher.submit(*one) for one in asked)
    with pytest.raises(QueueFull):
        batcher.submit("f", {})
    model.free.set()
    found = [one.result() for one in (first, second, *rest)]
    assert (found, failed.exception()) == ([["A"], ["B", "C"], ["D"], ["Y"], ["E"]], error)
    assert model.batches == ["a", "bcd", "xy", "x", "y", "e"]


def test_a_short_request_passes_long_ones_and_joins_none(model):
    batcher = Batcher(model, most_waiting=9)
    running = batcher.submit("a", {}, size=2)
    model.busy.wait()
    queued, short = batcher.submit("b", {}, size=2), batcher.submit("c", {}, size=1)
    assert short.result(60) == ["C"]
    model.free.set()
    assert (running.result(), queued.result(), model.batches) == (["A"], ["B"], ["a", "c", "b"])


def test_a_long_request_goes_on_between_short_ones(monkeypatch):
    order, queued = [], threading.Event()
    clock = SimpleNamespace(monotonic=lambda: len(order) / 8)
    monkeypatch.setattr("summarize.server.batcher.time", clock)

    def decode(sources, _):
        queued.wait()
        for _ in range(5 if sources == ["L"] else 2):
            order.extend(sources)
            pause()
        return sources

    batcher = Batcher(decode, most_waiting=9)
    batcher.submit("-", {"first": True})
    long = batcher.submit("L", {}, size=1)
    short = [batcher.submit("s", {"seed": seed}) for seed in range(4)]
    queued.set()
    wait([long, *short])
    assert "".join(order) == "--ssLLssLLssLss"


def test_a_batch_ends_only_when_all_its_callers_have_gone(model):
    batcher = Batcher(model, most_waiting=9)
    running = batcher.submit("a", {}, size=0)
    model.busy.wait()
    gone, stays = batcher.submit("ab", {}, size=1), batcher.submit("c", {}, size=1)
    running.cancel()
    assert batcher.submit("d", {}, size=0).result(60) == ["D"]
    gone.cancel()
    assert batcher.submit("e", {}, size=0).result(60) == ["E"]
    model.free.set()
    assert (stays.result(60), model.batches.count("abc")) == (["C"], 1)


def test_many_texts_a_long_source_or_a_long_summary_make_a_request_long():
    usual, text = {"max_target_length": 64, "min_length": 0, "beams": 4}, "word " * 100
    assert size_class([""], usual) == size_class([text], usual) == 0
    assert size_class([text] * 64, usual) > size_class([text * 50], usual) > 0
    assert size_class([text], usual | {"max_target_length": 500, "min_length": 400}) > 0


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("run", {}), ("run", {"temperature": 2, "beams": 2}), ("export", {})],
    ids=["our search", "generate", "export"],
)
def test_a_pause_may_end_a_search_or_decode_another_and_no_text_changes(
    cli, trained, kind, settings
):
    if kind == "export":
        assert cli("export", "--model", trained, "--out", "export")[0] == 0
    predictor = Predictor(str(trained) if kind == "run" else kind, Inference(max_tokens=8))
    long, short, inner = ["drug1 symptom2 word3", "word4 drug5"], ["symptom7 drug3"], []
    expected = predictor(long, settings), predictor(short, settings)

    def decode_another():
        outer = at_pause.set(lambda: None)
        inner.append(predictor(short, settings))
        at_pause.reset(outer)

    before = at_pause.set(lambda: 1 / 0)
    try:
        with pytest.raises(ZeroDivisionError):
            predictor(long, settings)
        at_pause.set(decode_another)
        assert predictor(long, settings) == expected[0]
    finally:
        at_pause.reset(before)
    assert inner == [expected[1]] * len(inner)
    assert len(inner) >= (2 if kind == "export" else 5)
