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
from summarize.batching.loaders import rule_pairs
from summarize.config.schema import Inference
from summarize.decoding.summarizer import open_saved
from summarize.runtime.processes import Processes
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


@pytest.fixture(scope="module")
def model(trained):
    return Summarizer.load(trained)


def send(port, body, headers=HEADERS, method="POST", path="/"):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request(method, path, body if isinstance(body, bytes) else json.dumps(body), headers)
    return connection


def answer(connection):
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_many_clients_get_the_texts_of_predict(port, model):
    client = InferenceClient(f"http://127.0.0.1:{port}", token="secret")
    with ThreadPoolExecutor(16) as pool:
        assert [one.summary_text for one in pool.map(client.summarization, TEXTS)] == model(TEXTS)
    longer = client.summarization(TEXTS[0], generate_parameters={"min_length": 7, "num_beams": 1})
    assert [longer.summary_text] == model(TEXTS[:1], min_length=7, beams=1) != model(TEXTS[:1])
    parameters = {"do_sample": True, "seed": 3, "max_length": 4}
    _, found = answer(send(port, {"inputs": TEXTS, "parameters": parameters}))
    drawn = model(TEXTS, temperature=1, seed=3, max_target_length=3)
    assert ([one["summary_text"] for one in found], found[0]["cut_off"]) == (drawn, True)


@pytest.mark.parametrize(
    ("parameters", "settings"),
    [
        ({"temperature": 50, "top_p": 0.99, "top_k": 40, "seed": 1}, {}),
        ({"temperature": 50, "do_sample": True}, {"temperature": 50}),
        ({"temperature": 1e-30, "do_sample": True, "length_penalty": 2.0}, {"beams": 1}),
        ({"num_beams": 1, "length_penalty": 2.0}, {"beams": 1}),
        ({"max_length": 1024, "num_return_sequences": 1}, {}),
        ({"early_stopping": True}, {"early_stopping": True}),
        ({"max_new_tokens": 1024, "use_cache": True, "stop": None}, {}),
        ({"min_new_tokens": 5, "min_length": 2, "guard": False}, {"min_length": 6, "guard": False}),
        ({"min_new_tokens": 3, "max_new_tokens": 3}, {"min_length": 3, "max_target_length": 3}),
    ],
)
def test_a_clients_usual_parameters_mean_what_they_do_in_generate(
    port, model, parameters, settings
):
    client = InferenceClient(f"http://127.0.0.1:{port}", token="secret")
    asked = {"generate_parameters": parameters, "clean_up_tokenization_spaces": True}
    found = [client.summarization(text, **asked).summary_text for text in TEXTS[:3]]
    assert found == model(TEXTS[:3], **settings)


@pytest.mark.parametrize("rule", [True, "never"])
def test_early_stopping_reaches_the_search_for_one_call(trained, rule):
    saved = open_saved(str(trained), Inference(), Processes())
    assert saved.engine(Inference(early_stopping=rule)).settings["early_stopping"] == rule
    assert "early_stopping" not in saved.engine(Inference()).settings


def test_an_answer_names_the_characters_that_the_tokenizer_lost(port):
    _, (lost, whole) = answer(send(port, {"inputs": ["drug1 µ ≤", "drug1"]}))
    assert ({"µ", "≤"} <= set(lost["unknown_characters"]), "unknown_characters" in whole) == (
        True,
        False,
    )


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
    assert (status, said["error"].endswith("pass truncation. A cut keeps 40 tokens.")) == (
        422,
        True,
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "Invalid JSON"),
        (b'{"inputs": "\\ud800"}', "Invalid JSON"),
        ({"inputs": ["a"] * 65}, "1 to 64 texts"),
        ({"inputs": [3]}, "inputs should be"),
        ({"inputs": {"title": "a"}}, "the model has no template"),
        ({"inputs": "a", "parameters": {"num_beams": 9}}, "less than or equal to 8"),
        ({"inputs": "a", "parameters": {"colour": 9}}, "parameters.colour"),
        ({"inputs": "a", "parameters": {"num_return_sequences": 2}}, "num_return_sequences"),
        ({"inputs": "a", "parameters": {"top_k": 9, "do_sample": True}}, "not follow top_k"),
        ({"inputs": "a", "parameters": {"min_length": 99}}, "99, and this server allows at most 8"),
        ({"inputs": "a", "parameters": {"min_new_tokens": 4, "max_length": 4}}, "at most 3 new"),
        ({"inputs": "a", "parameters": {"max_length": 1}}, "greater than or equal to 2"),
        ({"inputs": "a", "parameters": {"temperature": 1e-40}}, "0, or at least 1e-30"),
        (
            {"inputs": "a", "parameters": {"temperature": 1e-40, "do_sample": True}},
            "at least 1e-30",
        ),
        ({"text": "a"}, "inputs should be a text"),
        ({"inputs": "a", "parameters": {"beams": 2}}, "parameters.beams is not one of num_beams"),
        ({"inputs": "a", "parameters": {"length_penalty": 99}}, "length_penalty is 99"),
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


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),  # As through a forwarded port.
        ({"Host": "[::1]"}, 200),
        ({"Origin": "http://localhost:PORT"}, 200),
        ({"Host": "example.test:PORT"}, 403),
        ({"Host": "127.0.0.1.example.test"}, 403),
        ({"Host": "0.0.0.0:PORT"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://example.test:PORT"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_on_loopback_a_foreign_host_or_origin_is_refused(port, headers, status):
    headers = HEADERS | {name: value.replace("PORT", str(port)) for name, value in headers.items()}
    assert answer(send(port, {"inputs": "word1"}, headers))[0] == status
    assert answer(send(port, b"", headers, "GET", "/health"))[0] == status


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


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "0"])
def test_listening_beyond_loopback_needs_a_token_or_no_token(cli, monkeypatch, host):
    def bind_nothing(*_, **__):
        raise OSError(0, "it was about to bind")

    monkeypatch.setattr(socket, "create_server", bind_nothing)
    monkeypatch.delenv("SUMMARIZE_TOKEN", raising=False)
    command = ("serve", "--model", "none", "--host", host)
    status, _, err = cli(*command)
    assert (status, "SUMMARIZE_TOKEN" in err, "--no-token" in err) == (2, True, True)
    assert "about to bind" in cli(*command, "--no-token")[2]
    monkeypatch.setenv("SUMMARIZE_TOKEN", "secret")
    assert "about to bind" in cli(*command)[2]
