"""A self-contained HTML page, whose content security policy lets it fetch nothing."""

import base64
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import summarize
from summarize.reporting import tables
from summarize.reporting.examples import Listing
from summarize.runtime.files import json_line
from summarize.runtime.logging import printable

# "ROUGE-Lsum" stays on one line.
_LONGEST_UNWRAPPED = 12


def render(template: str, listing: Listing | None = None, **values: Any) -> Iterator[str]:
    """Fill in a template, piece by piece. `listing` has the page's examples, if it has any."""
    return _environment().get_template(template).generate(listing=listing, **values)


def has_examples(page: Path) -> bool:
    """Whether a saved page holds the data's text."""
    return b'<script id="listing"' in page.read_bytes()


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))


def _sha256(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _breakable(name: str) -> Markup:
    """Return a name that may wrap between the parts of a path."""
    return Markup("<wbr>").join(re.split(r"(?<=[/\\_])", name))


def _data(listing: Listing) -> Iterator[Markup]:
    """Yield a listing as JSON, a row at a time, without "<", so that no text ends its script."""

    def text(value: Any) -> str:
        return json_line(value).rstrip().replace("<", "\\u003c")

    rest = listing._asdict()
    yield Markup('{"rows": [')
    for at, row in enumerate(rest.pop("rows")):
        yield Markup(", " * bool(at) + text(row))
    yield Markup("], " + text(rest).removeprefix("{"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "theme": (theme := _asset("theme.css")),
        # For browsers from before 2024.
        "light_theme": Markup(re.sub(r"light-dark\((#\w+), #\w+\)", r"\1", theme)),
        "style": _asset("page.css"),
        "scripts": {name: _asset(f"{name}.js") for name in ("page", "examples")},
        "version": summarize.__version__,
    }
    environment.filters |= {
        "shown": tables.shown,
        "spelt": printable,
        "breakable": _breakable,
        "sha256": _sha256,
        "data": _data,
    }
    environment.tests["estimate"] = lambda cell: isinstance(cell, tables.Estimate)
    environment.tests["short"] = lambda cell: len(tables.shown(cell)) <= _LONGEST_UNWRAPPED
    return environment
