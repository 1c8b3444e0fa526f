"""One HTML file with all that it needs inside, and a policy that lets it fetch nothing."""

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import summarize
from summarize.reporting import tables
from summarize.runtime.files import json_line
from summarize.runtime.logging import printable


@cache
def _environment() -> Environment:
    made = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = (
        (files(__package__) / "templates" / name).read_text(encoding="utf-8")
        for name in ("page.css", "examples.js")
    )
    made.globals |= {
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "version": summarize.__version__,
    }
    made.filters |= {"shown": tables.shown, "spelt": printable}
    made.tests["estimate"] = lambda cell: isinstance(cell, tables.Estimate)
    return made


def render(template: str, listing: Mapping[str, Any] | None, **values: Any) -> str:
    """Fill in a template. `listing` is the data of the page's examples, if it has any."""
    # With no "<" in it, no text can end the element that holds it.
    data = listing and Markup(json_line(listing).replace("<", "\\u003c"))
    return _environment().get_template(template).render(listing=data, **values)
