"""A self-contained HTML page, whose content security policy lets it fetch nothing."""

import base64
import hashlib
import re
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


def render(template: str, listing: Listing | None = None, **values: Any) -> str:
    """Fill in a template. `listing` has the page's examples, if it has any."""
    return _environment().get_template(template).render(listing=listing, **values)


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


def _data(listing: Listing) -> Markup:
    """Return a listing as JSON without "<", so that no text can end its script element."""
    return Markup(json_line(listing._asdict()).replace("<", "\\u003c"))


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
