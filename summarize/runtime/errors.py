"""The error that users see, and checks and hints that every command shares."""

import re
from collections.abc import Iterable, KeysView, Mapping, Set
from difflib import get_close_matches
from typing import Any

from summarize.runtime.trainer_flags import EXPLAINED, RENAMED

# Two swapped letters in five are this similar, and max_epochs and epochs are less so.
_LEAST_SIMILARITY = 0.8


class UserError(ValueError):
    """Something the user can put right. The message gives the cause and the remedy."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence on what to write for an unknown flag or key, or "" if that is unclear."""
    name, ours = _name(word), {_name(spelt): spelt for spelt in known}
    is_flag = word.startswith("-")
    if name in ours:
        return f" Did you mean {ours[name]}?"
    if name in RENAMED:
        options = RENAMED[name].split()
        if taken := [ours[option] for option in options if option in ours]:
            return f" Use {taken[0]}."
        elsewhere = f"--{options[0].replace('_', '-')}" if is_flag else options[0]
        return f" It is {elsewhere} in `train`, and has no use here."
    if name in EXPLAINED:
        advice = EXPLAINED[name]
        return f" {advice if is_flag else re.sub('--[a-z-]+', lambda m: _name(m[0]), advice)}"
    nearest = get_close_matches(name, ours, n=1, cutoff=_LEAST_SIMILARITY)
    nearest = nearest or [other for other in ours if other.startswith(f"{name}_")]
    return f" Did you mean {ours[nearest[0]]}?" if len(nearest) == 1 else ""


def _name(word: str) -> str:
    return word.lstrip("-").lower().replace("-", "_")


def as_list(given: Any, name: str) -> list[Any]:
    """Return the items of the argument `name`, in order.

    Looping over a text, a mapping or a table gives letters, keys or column names, and over a set,
    any order. Those would pass for texts, so they are a `TypeError` that says what to pass.
    """
    # The type is asked, since a Series answers to the names in its index.
    kind = type(given)
    # A torch data set has only `__getitem__`.
    is_iterable = isinstance(given, Iterable) or hasattr(given, "__getitem__")
    if isinstance(given, str):
        remedy = "For one text, pass [text]."
    elif hasattr(kind, "columns") or hasattr(kind, "column_names"):
        remedy = 'Pass one of its columns, as in table["name"].'
    elif isinstance(given, Mapping):
        remedy = 'Pass the list that it holds, as in mapping["name"], or list(mapping.values()).'
    elif isinstance(given, Set) and not isinstance(given, KeysView):
        remedy = "That has no order. Pass a list."
    elif isinstance(given, bytes | bytearray) or not is_iterable:
        remedy = "Pass the texts themselves."
    else:
        return list(given)
    raise TypeError(f"{name} must be a list of strings, not {kind.__name__}. {remedy}")
