"""A real server in a process of its own, and real clients."""

import json
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
from huggingface_hub import InferenceClient

from summarize import Summarizer, unsupported
from summarize.batching.synthetic import rule_pairs
from tests.support import finish, start

TEXTS = [pair.chq for pair in rule_pairs(16, 5)]
HEADERS = {"Authorization": "Bearer secret"}


def serving(model):
    command = [sys.executable, "-m", "summarize", "serve", "--model", model, "--port", 0]
    process = start(
        [*command, "--max-source-length", 40], {"SUMMARIZE_TOKEN": "secret", "START_WARM": "1"}
    )
    for line in process.stderr:
        if line.startswith("Serving at http://127.0.0.1:"):
            return process, int(line.rsplit(":", 1)[1])
    raise AssertionError(finish(process))


@pytest.fixture(scope="module")
def port(trained):
    process, number = serving(trained)
    yield number
    process.terminate()
    assert finish(process)[1:] == ("", "")


def send(port, body, headers=HEADERS, method="POST", path="/"):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request(method, path, body if isinstance(body, bytes) else json.dumps(body), headers)
    return connection


def answer(connection):
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_many_clients_get_the_texts_of_predict(port, trained):
    client, model = (
        InferenceClient(f"http://127.0.0.1:{port}", token="secret"),
        Summarizer.load(trained),
    )
    with ThreadPoolExecutor(16) as pool:
        assert [one.summary_text for one in pool.map(client.summarization, TEXTS)] == model(TEXTS)
    longer = client.summarization(TEXTS[0], generate_parameters={"min_length": 7, "num_beams": 1})
    assert [longer.summary_text] == model(TEXTS[:1], min_length=7, beams=1) != model(TEXTS[:1])
    parameters = {"do_sample": True, "seed": 3, "max_length": 4}
    _, found = answer(send(port, {"inputs": TEXTS, "parameters": parameters}))
    drawn = model(TEXTS, temperature=1, seed=3, max_target_length=3)
    assert ([one["summary_text"] for one in found], found[0]["cut_off"]) == (drawn, True)


def test_each_answer_has_its_marks(port):
    # The model writes names such as "drug3", so a source with other numbers contradicts them.
    texts = [*TEXTS, "drug999 word999"]
    _, found = answer(send(port, {"inputs": texts}))
    for text, one in zip(texts, found, strict=True):
        assert one["unsupported"] == [m._asdict() for m in unsupported(text, one["summary_text"])]
    assert found[-1]["unsupported"]


def test_a_source_is_cut_as_the_caller_asks_or_else_as_the_model_was_trained(port):
    long = " ".join(["word1"] * 50)
    _, (cut, whole) = answer(send(port, {"inputs": [long, "word1"]}))
    assert (cut["source_cut_at"], "source_cut_at" in whole) == (37 * 6 - 1, False)
    uncut = {"parameters": {"truncation": False}}
    assert "source_cut_at" not in answer(send(port, {"inputs": long, **uncut}))[1][0]
    status, said = answer(send(port, {"inputs": "word1 " * 17_000, **uncut}))
    assert (status, said["error"].endswith("Shorten it, or pass truncation.")) == (422, True)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "Invalid JSON"),
        (b'{"inputs": "\\ud800"}', "Invalid JSON"),
        ({"inputs": ["a"] * 65}, "1 to 64 texts"),
        ({"inputs": [3]}, "inputs should be"),
        ({"inputs": {"title": "a"}}, "if the model has a template"),
        ({"inputs": "a", "parameters": {"num_beams": 9}}, "less than or equal to 8"),
        ({"inputs": "a", "parameters": {"top_k": 9}}, "parameters.top_k"),
        ({"inputs": "a", "parameters": {"max_new_tokens": 9}}, "at most 8 new tokens"),
        ({"inputs": "a", "parameters": {"min_length": 99}}, "min_length is 99, above max_new_to"),
        ({"inputs": "a", "parameters": {"max_length": 1}}, "greater than or equal to 2"),
        ({"inputs": "a", "parameters": {"max_length": 10}}, "at most 8 new tokens"),
        ({"inputs": "a", "parameters": {"num_beams": 1, "length_penalty": 2}}, "Raise num_beams"),
    ],
)
def test_a_bad_request_gets_its_cause(port, body, cause):
    status, said = answer(send(port, body))
    assert (status, cause in said["error"]) == (422, True), said


def test_the_token_the_size_limit_and_the_health_route(port):
    for headers in ({}, {"Authorization": "Bearer s\xe9cret"}):
        assert answer(send(port, {"inputs": "a"}, headers))[0] == 401
    assert send(port, b"", HEADERS | {"Content-Length": "1000001"}).getresponse().status == 413
    assert answer(send(port, b"", {}, "GET", "/health")) == (200, {"status": "ok", "waiting": 0})


def test_sigterm_finishes_what_was_accepted(trained):
    process, port = serving(trained)
    sent = [send(port, {"inputs": TEXTS * 4, "parameters": {"num_beams": n}}) for n in (6, 7, 8)]
    assert answer(send(port, b"", {}, "GET", "/health"))[0] == 200
    process.send_signal(signal.SIGTERM)
    assert [len(answer(connection)[1]) for connection in sent] == [64] * 3
    assert finish(process)[2] == ""


def test_a_port_that_is_taken_is_named_before_any_model_loads(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = cli("serve", "--model", "none", "--port", taken.getsockname()[1])
    assert (status, "Check --host and --port" in err) == (2, True)
