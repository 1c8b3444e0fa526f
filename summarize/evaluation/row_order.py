"""Evidence, from their words alone, that two lists of texts belong together in another order.

A low likeness to a text's own row is no evidence, since a weak system has that too. Only a clear
match with another row counts, and only more of those than chance would give.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from summarize.evaluation.words import UNSPACED

_WORD = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]+", regex.V1)
_TWO_CHARACTERS = regex.compile(f"{UNSPACED}{{2}}")
_CHARACTERS_READ, _STEM = 10_000, 6
# A match is clear if its cosine is at least this, and this many times that of the next best.
_LEAST_COSINE, _MARGIN = 0.05, 1.2
_LONGEST_SHIFT, _MOST_PROBES = 5, 500
# Most rows of a short list are enough: this many, or fewer close ones if its order is in doubt.
_FEWEST, _CLOSE = 4, 0.4
# Texts that are drawn at random, even from the right ones, cover only 63% of the rows.
_SHARE_OF_A_PERMUTATION, _FEWEST_OF_A_PERMUTATION = 0.75, 20


class Misplaced(NamedTuple):
    """Rows of one list, in order, each with the row of the other list that it matches."""

    rows: list[tuple[int, int]]
    shift: int | None = None


def keywords(text: str) -> set[str]:
    """The text's words, cut to a rough stem. In a script without spaces, pairs of characters."""
    plain = text[:_CHARACTERS_READ].casefold()
    found = {word[:_STEM] if word.isalpha() else word for word in _WORD.findall(plain)}
    return found if plain.isascii() else {*found, *_TWO_CHARACTERS.findall(plain, overlapped=True)}


class _Vectors:
    """Two lists' texts as sparse unit vectors of keywords. Rare ones weigh most."""

    def __init__(self, ours: Sequence[str], theirs: Sequence[str]) -> None:
        texts = [*ours, *theirs]
        numbers = defaultdict[str, int](count().__next__)
        rows = [np.array([numbers[w] for w in sorted(keywords(t))], np.int32) for t in texts]
        self.size, lengths = len(texts), list(map(len, rows))
        self._starts = np.cumsum([0, *lengths])
        self._words, self._texts = np.concatenate(rows), np.repeat(np.arange(self.size), lengths)
        counts = np.bincount(self._words)
        weights = np.log((self.size + 1) / counts)[self._words]
        self._weights = weights / np.sqrt(np.bincount(self._texts, weights**2))[self._texts]
        self._by_word = np.split(np.argsort(self._words), np.cumsum(counts))
        self._dense = np.zeros(len(counts))

    def _entries(self, start: int, stop: int) -> slice:
        return slice(self._starts[start], self._starts[stop])

    def shared(self, text: int, other: int) -> int:
        """How many keywords two texts have in common."""
        ours, theirs = (self._words[self._entries(one, one + 1)] for one in (text, other))
        return len(np.intersect1d(ours, theirs))

    def cosines(self, text: int, among: range | None = None) -> NDArray[np.float64]:
        """The text's cosine with each of a range of texts, or with every text."""
        own = self._entries(text, text + 1)
        entries: slice | NDArray[np.intp]
        if among is None:
            among = range(self.size)
            sharing = (self._by_word[word] for word in self._words[own])
            entries = np.concatenate([np.empty(0, np.intp), *sharing])
        else:
            entries = self._entries(among.start, among.stop)
        self._dense[self._words[own]] = self._weights[own]
        products = self._dense[self._words[entries]] * self._weights[entries]
        self._dense[self._words[own]] = 0
        return np.bincount(self._texts[entries] - among.start, products, len(among)).astype(float)


def _clear_best(cosines: NDArray[np.float64]) -> int | None:
    best = int(cosines.argmax())
    runner_up = np.partition(cosines, -2)[-2]
    return best if cosines[best] >= max(_LEAST_COSINE, _MARGIN * runner_up) else None


def misplaced(
    ours: Sequence[str], theirs: Sequence[str], is_in_doubt: bool = False
) -> Misplaced | None:
    """The rows that show two equally long lists to be out of step, if there are enough of them.

    The order `is_in_doubt` if something else, such as the rows' ids, speaks against it.
    """
    if len(ours) < 2 or ours == theirs:
        return None
    vectors = _Vectors(ours, theirs)
    return _shifted(vectors) or _reordered(vectors, is_in_doubt) or _permuted(vectors)


def _shifted(vectors: _Vectors) -> Misplaced | None:
    """The best stretch of rows that keep matching the row a fixed distance from their own."""
    size, shifts = vectors.size // 2, list[int | None]()
    for row in range(size):
        first, last = max(0, row - _LONGEST_SHIFT), min(size, row + _LONGEST_SHIFT + 1)
        best = _clear_best(vectors.cosines(row, range(size + first, size + last)))
        shifts.append(None if best is None else first + best - row)
    # A longer file has more stretches that may look shifted by chance.
    needed, found = 3 + math.log(size), None
    for shift in sorted({shift for shift in shifts if shift}):
        gains = [1 if one == shift else -1 if one == 0 else -0.25 for one in shifts]
        totals = np.cumsum([0, *gains])
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        start = int(totals[: stop + 1].argmin())
        if totals[stop] - totals[start] > needed:
            needed = totals[stop] - totals[start]
            rows = [(row, row + shift) for row in range(start, stop) if shifts[row] == shift]
            found = Misplaced(rows, shift)
    return found


def _reordered(vectors: _Vectors, is_in_doubt: bool) -> Misplaced | None:
    """The rows that match another row of the other list, if they outnumber chance's matches.

    Two texts match if each is clearly the other's nearest, among those of both lists. Related rows
    match by chance, but then as often within a list as across the two.
    """
    size = vectors.size // 2

    def nearest(text: int) -> int | None:
        cosines = vectors.cosines(text)
        cosines[text] = 0
        return _clear_best(cosines)

    def is_close(text: int, other: int) -> bool:
        return vectors.cosines(text, range(other, other + 1)).item() >= _CLOSE

    probes, across, within = range(0, size, math.ceil(size / _MOST_PROBES)), [], [0, 0]
    for text in (side + row for side in (0, size) for row in probes):
        if (other := nearest(text)) is None or abs(other - text) == size or nearest(other) != text:
            continue
        if other // size == text // size:
            within[text // size] += 1
        elif text < size and (vectors.shared(text, other) > 1 or is_close(text, other)):
            across.append((text, other - size))
    # A list with no match within it does not show that there would be none across.
    chance = math.sqrt((within[0] + 2) * (within[1] + 2)) - 2
    excess = len(across) - chance
    is_significant = excess > max(chance, 3 * math.sqrt(len(across) + chance))
    is_most = excess > len(probes) / 2 and (
        excess >= _FEWEST or (is_in_doubt and all(is_close(a, size + b) for a, b in across))
    )
    return Misplaced(across) if is_significant or is_most else None


def _permuted(vectors: _Vectors) -> Misplaced | None:
    """The rows that match another row of the other list one to one, if nearly all do.

    This finds a shuffle of texts that are made from one form, and so are nearest to their own list.
    """
    size = vectors.size // 2
    if size < _FEWEST_OF_A_PERMUTATION:
        return None
    probes, found = range(0, size, math.ceil(size / _MOST_PROBES)), list[tuple[int, int]]()
    for tried, row in enumerate(probes, 1):
        other = _clear_best(vectors.cosines(row)[size:])
        if other is not None and other != row == vectors.cosines(size + other)[:size].argmax():
            found.append((row, other))
        if tried - len(found) > (1 - _SHARE_OF_A_PERMUTATION) * len(probes):
            return None
    return Misplaced(found)
