"""The error that users see, and checks and hints that every command shares."""

import re
from collections.abc import Collection, Iterable, KeysView, Mapping, Set
from difflib import SequenceMatcher
from typing import Any

from summarize.runtime.trainer_flags import EXPLAINED, RENAMED

_LETTERS_FOR_ANOTHER_SLIP = 12


class UserError(ValueError):
    """Something the user can put right. The message gives the cause and the remedy."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence on what to write for an unknown flag or key, or nothing if that is not clear."""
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
    nearest = _nearest(name, ours)
    return f" Did you mean {' or '.join(ours[one] for one in nearest)}?" if nearest else ""


def _name(word: str) -> str:
    return word.lstrip("-").lower().replace("-", "_")


def _nearest(name: str, names: Collection[str]) -> list[str]:
    """The names that this one is a mistyping of, or else the only one that it is the start of."""
    if len(name) < 4:  # One slip turns a short word into many others.
        return []
    slips = {other: _slips(name, other) for other in names}
    fewest = min(slips.values(), default=0)
    if fewest <= 1 + len(name) // _LETTERS_FOR_ANOTHER_SLIP:
        return [other for other in names if slips[other] == fewest]
    longer = [other for other in names if other.startswith(name)]
    return longer if len(longer) == 1 else []


def _slips(one: str, other: str) -> int:
    """About how many letters are missing, added, wrong or swapped."""
    shared = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    return max(len(one), len(other)) - shared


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
