"""Who may use the server: the bearer token, and on loopback no web page."""

import hmac
import ipaddress
import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

TOKEN = "SUMMARIZE_TOKEN"


def check_token(headers: Mapping[str, str], token: str | None) -> None:
    """Refuse a request that lacks the server's token, if the server has one."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    matches = hmac.compare_digest(given.encode("latin-1"), os.fsencode(token or ""))
    if token and not (scheme.lower() == "bearer" and matches):
        raise HTTPException(401, "Send the server's bearer token.", {"WWW-Authenticate": "Bearer"})


def check_is_local(headers: Mapping[str, str], own_name: str) -> None:
    """Refuse what a web page sends to a server that listens on loopback as `own_name`.

    A browser names the page in Origin. A page whose own name leads to loopback has that in Host.
    """
    if (port := _local_port(f"//{headers.get('host', 'localhost')}", own_name)) is None:
        raise HTTPException(
            403,
            "Host is not this machine. Send localhost or a loopback address, also from a proxy.",
        )
    if "origin" in headers and _local_port(headers["origin"], own_name) != port:
        raise HTTPException(403, "Origin is another site, and this server answers no web page.")


def _local_port(url: str, own_name: str) -> int | None:
    """The port of a URL on loopback, or None for any other URL."""
    try:
        parts = urlsplit(url)
        name = parts.hostname or ""
        if name in ("localhost", own_name.lower()) or ipaddress.ip_address(name).is_loopback:
            return parts.port or 80
    except ValueError:
        pass
    return None
