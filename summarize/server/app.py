"""The routes, and the listening."""

import asyncio
import hmac
import ipaddress
import os
import socket
from collections.abc import Mapping
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse
from starlette.routing import Route

from summarize.config import Inference
from summarize.data.facts import lexicon
from summarize.decoding.summarizer import Predictor
from summarize.evaluation import unsupported
from summarize.evaluation.result import Prediction
from summarize.runtime.errors import UserError
from summarize.runtime.formatting import describe
from summarize.runtime.logging import log, quietly
from summarize.server.batcher import Batcher, QueueFull
from summarize.server.requests import Parameters, Request

TOKEN = "SUMMARIZE_TOKEN"
MOST_BYTES = 1_000_000
# A caller that never finishes its body must not hold up the server's end.
_SECONDS_FOR_A_BODY = 30


def make_app(predictor: Predictor, most_waiting: int, token: str | None) -> Starlette:
    batcher, own = Batcher(predictor, most_waiting), predictor.engine.settings

    async def health(_: HttpRequest) -> JSONResponse:
        return JSONResponse({"status": "ok", "waiting": batcher.waiting})

    async def summarize(http: HttpRequest) -> JSONResponse:
        _check_token(http.headers, token)
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            request = Request.of(await http.body())
        asked = request.parameters or Parameters()
        try:
            sources = predictor.sources(request.texts)
        except TypeError:
            raise UserError(
                "inputs should be texts, or objects if the model has a template."
            ) from None
        try:
            found = await batcher(sources, asked.settings(own))
        except UserError as error:
            raise UserError(asked.reworded(str(error))) from None
        return JSONResponse(await asyncio.to_thread(lambda: list(map(_answer, sources, found))))

    def failing(status: int, message: str = "", **headers: str) -> Any:
        return lambda _, error: JSONResponse({"error": message or str(error)}, status, headers)

    return Starlette(
        routes=[Route("/", summarize, methods=["POST"]), Route("/health", health)],
        max_body_size=MOST_BYTES,
        exception_handlers={
            HTTPException: lambda _, e: JSONResponse({"error": e.detail}, e.status_code, e.headers),
            UserError: failing(422),
            TimeoutError: failing(408, "The body did not arrive in time."),
            ClientDisconnect: failing(400, "The body broke off."),
            QueueFull: failing(503, "Too many texts are waiting.", **{"Retry-After": "1"}),
        },
    )


def _check_token(headers: Mapping[str, str], token: str | None) -> None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    matches = hmac.compare_digest(given.encode("latin-1"), os.fsencode(token or ""))
    if token and not (scheme.lower() == "bearer" and matches):
        raise HTTPException(401, "Send the server's bearer token.", {"WWW-Authenticate": "Bearer"})


def _answer(source: str, prediction: Prediction) -> dict[str, Any]:
    answer: dict[str, Any] = {"summary_text": prediction.text}
    marks = unsupported.unsupported(source, prediction.text)
    answer |= unsupported.as_json(marks, prediction.left_out)
    if prediction.source_cut_at is not None:
        answer["source_cut_at"] = prediction.source_cut_at
    return answer | ({"cut_off": True} if prediction.hit_limit else {})


def serve(
    model: str, asked: Inference, host: str, port: int, most_waiting: int, no_token: bool = False
) -> None:
    """Answer requests until a signal comes, and then finish those that were accepted."""
    if (token := os.environ.get(TOKEN)) == "":
        raise UserError(f"{TOKEN} is empty. Set it to a secret, or unset it to require none.")
    try:  # Before the model loads, which takes far longer than finding the port taken.
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port."
        ) from error
    with listener:
        address, port = listener.getsockname()[:2]
        if not (token or ipaddress.ip_address(address).is_loopback):
            log.warning(
                f"Anyone who reaches {address} can use the model. Set {TOKEN} to limit that."
            )
        predictor = Predictor(model, asked)
        with quietly():
            predictor(["The first call checks the fast search."], {})
        lexicon.load()
        log.info(f"Decoding: {describe(predictor.engine.settings)}")
        log.info(f"Serving at http://{f'[{address}]' if ':' in address else address}:{port}")
        app = make_app(predictor, most_waiting, token)
        config = uvicorn.Config(app, access_log=False, log_level="warning", server_header=False)
        with quietly():  # Some warnings quote characters of a text, and each answer has its own.
            uvicorn.Server(config).run([listener])
