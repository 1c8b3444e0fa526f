"""A real server in a thread of this process, whose model can be held in the middle of a search."""

import socket
import threading
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest

from summarize.config.schema import Inference
from summarize.decoding.engine import pause
from summarize.decoding.summarizer import Predictor
from summarize.server import network
from summarize.server.app import make_app
from tests.server.test_app import answer, send

LONG = {"inputs": ["held"] + ["word1 " * 20] * 63}


class Held(Predictor):
    """Goes from pause to pause on the text "held", until it is `free`."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.busy, self.free, self.seen = threading.Event(), threading.Event(), []

    def __call__(self, sources, settings):
        self.seen += sources
        while "held" in sources and not self.free.wait(0.001):
            self.busy.set()
            pause()
        return super().__call__(sources, settings)


@pytest.fixture
def served(trained):
    model = Held(str(trained), Inference())
    server = network.http_server(make_app(model, 256, None))
    with network.listen("127.0.0.1", 0, beyond_loopback=False) as listener:
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        yield SimpleNamespace(port=listener.getsockname()[1], model=model, server=server)
        model.free.set()
        server.should_exit = True
        thread.join()


@pytest.fixture(autouse=True)
def no_endless_wait():
    socket.setdefaulttimeout(60)
    yield
    socket.setdefaulttimeout(None)


def wait_for_queue(port, count):
    for _ in range(10_000):
        if answer(send(port, b"", {}, "GET", "/health"))[1]["waiting"] == count:
            return
    raise AssertionError(f"{count} texts never waited")


def test_nothing_more_is_decoded_for_a_client_that_hung_up(served):
    running = send(served.port, {"inputs": "held"})
    served.model.busy.wait()
    queued = send(served.port, {"inputs": "word1"})
    wait_for_queue(served.port, 1)
    queued.close()
    wait_for_queue(served.port, 0)
    running.close()
    assert answer(send(served.port, {"inputs": "word2"}))[0] == 200
    assert served.model.seen == ["held", "word2"]


def test_a_short_request_is_answered_while_a_long_one_is_decoded(served):
    long = send(served.port, LONG)
    served.model.busy.wait()
    assert answer(send(served.port, {"inputs": "word2"}))[0] == 200
    served.model.free.set()
    assert len(answer(long)[1]) == 64


def test_stalled_headers_lose_their_connection_and_a_slow_answer_does_not(served, monkeypatch):
    kept = send(served.port, {"inputs": "word1"})
    assert answer(kept)[0] == 200
    monkeypatch.setattr(network, "_SECONDS_FOR_HEADERS", 0.5)
    slow = send(served.port, {"inputs": "held"})
    kept.request("GET", "/health")
    assert answer(kept)[0] == 200
    silent, stalled = (socket.create_connection(("127.0.0.1", served.port)) for _ in range(2))
    for unfinished in (stalled, kept.sock):
        unfinished.sendall(b"POST / HTTP/1.1\r\nHost: local")
    assert [one.recv(1) for one in (silent, stalled, kept.sock)] == [b""] * 3
    served.model.free.set()
    assert answer(slow)[0] == 200


def test_an_answer_is_sent_without_delay(served):
    connection = HTTPConnection("127.0.0.1", served.port)
    connection.request("GET", "/health")
    assert answer(connection)[0] == 200
    (accepted,) = (
        one.transport.get_extra_info("socket") for one in served.server.server_state.connections
    )
    assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
