"""The routes, and the server's start."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from summarize.config.schema import Inference
from summarize.data.facts import lexicon
from summarize.decoding.summarizer import Predictor
from summarize.evaluation import unsupported
from summarize.evaluation.result import Prediction
from summarize.runs.evaluation import brief
from summarize.runtime.errors import UserError
from summarize.runtime.logging import describe, log, quietly
from summarize.server import network
from summarize.server.batcher import Batcher, QueueFull, size_class
from summarize.server.requests import Parameters, RequestBody

MOST_BYTES = 1_000_000
# A caller that never finishes its body must not hold up the server's end.
_SECONDS_FOR_A_BODY = 30
# A prediction, and the characters of its source that the tokenizer lost, if it lost any text.
Decoded = tuple[Prediction, list[str] | None]


def serve(
    model: str, asked: Inference, host: str, port: int, most_waiting: int, no_token: bool = False
) -> None:
    """Answer requests until a signal comes, and then finish those that were accepted."""
    if (token := os.environ.get(network.TOKEN)) == "":
        raise UserError(f"{network.TOKEN} is empty. Set it to a secret, or unset it.")
    # Before the model loads, which takes far longer than finding the port taken.
    with network.listen(host, port, beyond_loopback=bool(token) or no_token) as listener:
        address, port = listener.getsockname()[:2]
        predictor = Predictor(model, asked)
        with quietly():
            predictor(["The first call checks the fast search."], {})
        lexicon.load()
        log.info(f"Decoding: {describe(brief(predictor.engine.settings))}")
        log.info(f"Serving at http://{f'[{address}]' if ':' in address else address}:{port}")
        local_name = host if network.is_loopback(address) else None
        app = make_app(predictor, most_waiting, token, local_name)
        with quietly():  # Some warnings quote characters of a text, and each answer has its own.
            network.http_server(app).run([listener])


def make_app(
    predictor: Predictor, most_waiting: int, token: str | None, local_name: str | None = "localhost"
) -> Starlette:
    """Return the app. `local_name` is the host that it listens as, or None beyond loopback."""
    batcher = Batcher(partial(_decode, predictor), most_waiting)
    defaults = predictor.engine.settings

    async def health(http: Request) -> JSONResponse:
        network.check_is_local(http.headers, local_name)
        return JSONResponse({"status": "ok", "waiting": batcher.waiting})

    async def summarize(http: Request) -> JSONResponse:
        network.check_is_local(http.headers, local_name)
        network.check_token(http.headers, token)
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            request = RequestBody.of(await http.body())
        asked, sources = request.parameters or Parameters(), request.sources(predictor)
        settings = asked.settings(defaults)
        decoding = batcher.submit(sources, settings, size_class(sources, defaults | settings))
        try:
            found = await _unless_hung_up(http, decoding)
        except UserError as error:
            raise UserError(asked.reworded(str(error))) from None
        return JSONResponse(await asyncio.to_thread(lambda: list(map(_answer, sources, found))))

    def error_handler(status: int, message: str = "", **headers: str) -> Any:
        return lambda _, error: JSONResponse({"error": message or str(error)}, status, headers)

    return Starlette(
        routes=[Route("/", summarize, methods=["POST"]), Route("/health", health)],
        max_body_size=MOST_BYTES,
        exception_handlers={
            HTTPException: lambda _, e: JSONResponse({"error": e.detail}, e.status_code, e.headers),
            UserError: error_handler(422),
            TimeoutError: error_handler(408, "The body did not arrive in time."),
            ClientDisconnect: error_handler(400, "The client hung up."),
            QueueFull: error_handler(503, "Too many texts are waiting.", **{"Retry-After": "1"}),
        },
    )


async def _unless_hung_up(http: Request, decoding: Future[list[Decoded]]) -> list[Decoded]:
    """Return the result of `decoding`, or cancel it if the client hangs up first."""
    # Once the body is read, the only message that can still come is the disconnection.
    hung_up: asyncio.Future[Any] = asyncio.ensure_future(http.receive())
    found = asyncio.wrap_future(decoding)
    try:
        await asyncio.wait([found, hung_up], return_when=asyncio.FIRST_COMPLETED)
        if not found.done():
            raise ClientDisconnect
        return found.result()
    finally:
        found.cancel()
        hung_up.cancel()


def _decode(
    predictor: Predictor, sources: Sequence[str], settings: Mapping[str, Any]
) -> list[Decoded]:
    """Decode a batch. Losses are found here too, since a tokenizer serves one thread at a time."""
    losses = (predictor.engine.codec.cut_sources([source.strip()]).losses for source in sources)
    unknown = [sorted(lost.unknown) if lost.rows_with_unknown else None for lost in losses]
    return list(zip(predictor(sources, settings), unknown, strict=True))


def _answer(source: str, decoded: Decoded) -> dict[str, Any]:
    prediction, unknown = decoded
    marks = unsupported.unsupported(source, prediction.text)
    signs = unsupported.as_json(marks, prediction.left_out, prediction.doubtful)
    answer = {"summary_text": prediction.text} | signs
    if unknown is not None:
        answer["unknown_characters"] = unknown
    if prediction.source_cut_at is not None:
        answer["source_cut_at"] = prediction.source_cut_at
    return answer | ({"cut_off": True} if prediction.hit_limit else {})
