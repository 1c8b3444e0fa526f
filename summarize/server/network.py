"""The listening socket, its connections, and who may use them."""

import asyncio
import hmac
import ipaddress
import os
import socket
from collections.abc import Mapping
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from uvicorn.protocols.http.h11_impl import H11Protocol

from summarize.runtime.errors import UserError

TOKEN = "SUMMARIZE_TOKEN"
_SECONDS_FOR_HEADERS = 10


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def listen(host: str, port: int, *, beyond_loopback: bool) -> socket.socket:
    """Return a listening socket. An address `beyond_loopback` is bound only if that is allowed."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        *_, address = socket.getaddrinfo(host or None, port, family, flags=socket.AI_PASSIVE)[0]
        if not (beyond_loopback or is_loopback(str(address[0]))):
            raise UserError(
                f"Anyone who reaches {address[0]} could use the model. Set {TOKEN} to a secret "
                "that requests must send, or pass --no-token."
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is no host name")
        raise UserError(
            f"Cannot listen on {host}, port {port}: {cause}. Check --host and --port."
        ) from error


def http_server(app: Starlette) -> uvicorn.Server:
    """Return a server for the app, whose `run` takes a list of listening sockets."""
    config = uvicorn.Config(
        app, http=_Connection, ws="none", access_log=False, log_level="warning", server_header=False
    )
    return uvicorn.Server(config)


class _Connection(H11Protocol):
    """uvicorn's connection, with a deadline for each request's headers, and no delayed writes.

    uvicorn's own timeout starts only after an answer, and any byte ends it.
    """

    _headers_due: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_headers()
        # asyncio sets this only where the listener names its protocol, and `create_server`'s does
        # not. Without it, an answer's body waits until the client has acknowledged its headers.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def on_response_complete(self) -> None:
        self._headers_due.cancel()
        self._await_headers()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._headers_due.cancel()
        super().connection_lost(exc)

    def _await_headers(self) -> None:
        self._headers_due = self.loop.call_later(_SECONDS_FOR_HEADERS, self._close_if_stalled)

    def _close_if_stalled(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()


def check_token(headers: Mapping[str, str], token: str | None) -> None:
    """Refuse a request that lacks the server's token, if the server has one."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    matches = hmac.compare_digest(given.encode("latin-1"), os.fsencode(token or ""))
    if token and not (scheme.lower() == "bearer" and matches):
        raise HTTPException(401, "Send the server's bearer token.", {"WWW-Authenticate": "Bearer"})


def check_is_local(headers: Mapping[str, str], local_name: str | None) -> None:
    """Refuse what a web page sends to a server that listens on loopback as `local_name`.

    A browser names the page in Origin. A page whose own name leads to loopback has that in Host.
    """
    if not local_name:  # The server listens beyond loopback.
        return
    if (port := _local_port(f"//{headers.get('host', 'localhost')}", local_name)) is None:
        raise HTTPException(
            403,
            "Host is not this machine. Send localhost or a loopback address, also from a proxy.",
        )
    if "origin" in headers and _local_port(headers["origin"], local_name) != port:
        raise HTTPException(403, "Origin is another site, and this server answers no web page.")


def _local_port(url: str, local_name: str) -> int | None:
    """The port of a URL on loopback, or None for any other URL."""
    try:
        parts = urlsplit(url)
        name = parts.hostname or ""
        if name in ("localhost", local_name.lower()) or ipaddress.ip_address(name).is_loopback:
            return parts.port or 80
    except ValueError:
        pass
    return None
