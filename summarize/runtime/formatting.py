"""Figures and settings as plain text."""

import json
from collections.abc import Mapping
from typing import Any


def aligned(rows: list[list[str]]) -> str:
    """A Markdown table, padded so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def literal(value: Any) -> str:
    """A setting's value, with a text in quotes so that its spaces show."""
    return json.dumps(value, ensure_ascii=False)


def describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={literal(value)}" for name, value in settings.items())
