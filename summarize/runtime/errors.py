"""The error that users see, and the hint for a setting that does not exist."""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher

from summarize.runtime.counterparts import EXPLAINED, RENAMED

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
