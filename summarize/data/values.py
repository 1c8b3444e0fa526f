"""The values of a row's other fields, made fit to be written out again."""

import json
from typing import Any

from summarize.data.table import Number, Unusable, is_blank


def for_json(value: Any) -> Any:
    """A cell's value as something that JSON can hold."""
    value = value.value if isinstance(value, Unusable) else value
    if isinstance(value, Number):
        # A number that would not be written back the same stays the text that it was.
        number = json.loads(value) if len(value) < 100 else None
        return number if json.dumps(number) == value else str(value)
    if isinstance(value, dict):
        return {str(key): for_json(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [for_json(inner) for inner in value]
    if isinstance(value, str | int):
        return value
    if is_blank(value):
        return None
    return value if isinstance(value, float) and abs(value) < float("inf") else str(value)


def as_text(value: Any) -> str:
    """A cell's value as text: empty if it is missing, and JSON if it is no string."""
    plain = for_json(value)
    if plain is None or isinstance(plain, str):
        return (plain or "").encode(errors="backslashreplace").decode()
    return json.dumps(plain, ensure_ascii=False).encode(errors="backslashreplace").decode()
