"""`serve` under load, beside a plain `generate` behind the same routes."""

import http.client
import json
import multiprocessing
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np
import transformers
import uvicorn

from summarize import Summarizer
from summarize.config.schema import Inference
from summarize.decoding.summarizer import Predictor
from summarize.evaluation.result import Prediction
from summarize.runtime.logging import quietly
from summarize.server import batcher
from summarize.server.app import make_app

_REQUESTS = {1: 24, 16: 96}  # By the number of clients.
_QUEUE = 256


class PlainGenerate(Predictor):
    """Decodes with a model and a tokenizer of its own, as a user's script would."""

    def __init__(self, model: str, asked: Inference) -> None:
        super().__init__(model, asked)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self._plain = transformers.AutoModelForSeq2SeqLM.from_pretrained(model).to(
            asked.hardware.device
        )

    def __call__(self, sources: Sequence[str], settings: Mapping[str, Any]) -> list[Prediction]:
        codec = self.engine.codec
        inputs = self._tokenizer(
            [codec.prefix + source.strip() for source in sources],
            padding=True,
            truncation=True,
            max_length=codec.max_source_length,
            return_tensors="pt",
        )
        outputs = self._plain.generate(**inputs.to(self._plain.device))
        texts = self._tokenizer.batch_decode(outputs, skip_special_tokens=True)
        return [Prediction(text.strip()) for text in texts]


class System(NamedTuple):
    predictor: type[Predictor]
    together: bool


SYSTEMS = {
    "generate, a request at a time": System(PlainGenerate, False),
    "generate, with our batching": System(PlainGenerate, True),
    "summarize": System(Predictor, True),
}


def _serve(system: System, model: str, device: str, listener: socket.socket) -> None:
    if not system.together:
        batcher._TEXTS_AT_ONCE = 1
    with quietly():
        app = make_app(system.predictor(model, Inference(device=device, guard=False)), _QUEUE, None)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


@contextmanager
def serving(system: System, model: str, device: str) -> Iterator[tuple[int, int]]:
    """Run a server in a process of its own, and give its port and process id."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = system, model, device, listener
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=arguments)
        process.start()
        port = listener.getsockname()[1]
    try:
        post(port, json.dumps({"inputs": "w1 w2"}).encode())
        yield port, process.pid or 0
    finally:
        process.terminate()
        process.join()


class Answer(NamedTuple):
    status: int
    body: bytes
    seconds: float


def post(port: int, body: bytes) -> Answer:
    started = time.perf_counter()
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/", body)
        response = connection.getresponse()
        return Answer(response.status, response.read(), time.perf_counter() - started)


def load(port: int, bodies: Sequence[bytes], clients: int) -> list[Answer]:
    """Each client sends its next request as soon as it has its answer."""
    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(lambda body: post(port, body), bodies))


def compare(model: str, texts: list[str], device: str) -> str:
    texts = texts[: max(_REQUESTS.values())]
    with quietly():
        expected = Summarizer.load(model, device=device, guard=False)(texts)
    lines = [
        "| system | clients | summaries a second | median latency | 95th percentile | same texts |",
        "|---" * 6 + "|",
    ]
    for name, system in SYSTEMS.items():
        with serving(system, model, device) as (port, _):
            for clients, count in _REQUESTS.items():
                if clients == 1 and system == System(PlainGenerate, True):
                    continue  # With one client, nothing is batched.
                bodies = [json.dumps({"inputs": text}).encode() for text in texts[:count]]
                started = time.perf_counter()
                answers = load(port, bodies, clients)
                rate = len(answers) / (time.perf_counter() - started)
                usual, slow = np.percentile([one.seconds for one in answers], [50, 95])
                found = [json.loads(one.body)[0]["summary_text"] for one in answers]
                same = sum(a == b for a, b in zip(found, expected, strict=False))
                lines.append(
                    f"| {name} | {clients} | {rate:.2f} | {usual:.2f} s | {slow:.2f} s "
                    f"| {same} of {len(found)} |"
                )
    return "\n".join(lines)
