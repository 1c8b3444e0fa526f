"""The unit of data, and facts about collections of it."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Pair(NamedTuple):
    """A source text (`chq`) and its summary (`faq`)."""

    chq: str
    faq: str


def digest(pairs: Iterable[Pair]) -> str:
    """The sha256 of the pairs as read, so that saving a file differently does not change it."""
    sha = hashlib.sha256()
    for pair in pairs:
        sha.update(json.dumps([pair.chq, pair.faq]).encode() + b"\n")
    return sha.hexdigest()


def count_seen(pairs: Sequence[Pair], training: Iterable[Pair]) -> int:
    """How many of `pairs` have a source that is also a training source."""
    seen = {pair.chq for pair in training}
    return sum(pair.chq in seen for pair in pairs)
