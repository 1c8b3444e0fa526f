"""Checking the lists that Python callers pass."""

from collections.abc import Iterable, KeysView, Mapping, Set
from typing import Any


def as_list(given: Any, name: str) -> list[Any]:
    """The items of the argument `name`, in order.

    Looping over a text, a mapping or a table gives letters, keys or column names, and over a set,
    any order. Those would pass for texts, so they are a `TypeError` that says what to pass.
    """
    # The type is asked, since a Series answers to the names in its index.
    kind = type(given)
    if isinstance(given, str):
        remedy = "For one text, pass [text]."
    elif hasattr(kind, "columns") or hasattr(kind, "column_names"):
        remedy = 'Pass one of its columns, as in table["name"].'
    elif isinstance(given, Mapping):
        remedy = 'Pass the list that it holds, as in mapping["name"], or list(mapping.values()).'
    elif isinstance(given, Set) and not isinstance(given, KeysView):
        remedy = "That has no order. Pass a list."
    elif isinstance(given, bytes | bytearray) or not _is_iterable(given):
        remedy = "Pass the texts themselves."
    else:
        return list(given)
    raise TypeError(f"{name} must be a list of strings, not {kind.__name__}. {remedy}")


def _is_iterable(given: Any) -> bool:
    """Whether `list` takes it. A torch data set, for one, has only `__getitem__`."""
    return isinstance(given, Iterable) or hasattr(given, "__getitem__")
