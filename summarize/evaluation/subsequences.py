"""ROUGE-L of one text against many at once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class Subsequences:
    """Longest common subsequences by the bit-parallel method of Crochemore et al. (2001).

    Each word of `texts` is one bit of a single integer. A spare bit after each text takes its
    carry, so that none reaches the next.
    """

    def __init__(self, texts: Sequence[Sequence[str]]) -> None:
        self._lengths = np.array([len(words) for words in texts])
        self._places: dict[str, int] = defaultdict(int)
        self._all, self._starts, self._bits = 0, [], 0
        for words in texts:
            self._starts.append(self._bits)
            self._all |= ((1 << len(words)) - 1) << self._bits
            for place, word in enumerate(words, self._bits):
                self._places[word] |= 1 << place
            self._bits += len(words) + 1

    def rouge_l(self, words: Sequence[str]) -> NDArray[np.float64]:
        """The F1 against each text, from 0 to 1."""
        unmatched = self._all
        for word in words:
            found = unmatched & self._places.get(word, 0)
            unmatched = ((unmatched + found) | (unmatched - found)) & self._all
        packed = (self._all ^ unmatched).to_bytes(self._bits // 8 + 1, "little")
        matched = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")
        common = np.add.reduceat(matched, self._starts, dtype=np.int64)
        return 2 * common / np.maximum(self._lengths + len(words), 1)
