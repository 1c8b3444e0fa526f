"""The union of longest common subsequences that ROUGE-Lsum counts, a machine word at a time.

Two sentences often have several longest common subsequences, and the union depends on which is
taken. This takes the one that rouge-score does, without filling its table cell by cell.

A column of that table is an integer with a bit for each word of the reference, which is clear where
the length grows from the row above (Hyyrö, "Bit-parallel LCS-length computation revisited", 2004).
All sentences of the reference lie in one integer, each after a spare bit that stops carries.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain

Sentence = Sequence[str]
# Of a longer sentence's columns, only one in so many is kept, and the others are made again.
_COLUMNS_KEPT = 1024
_MIRRORED_BYTES = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def union_hits(reference: Sequence[Sentence], prediction: Sequence[Sentence]) -> int:
    """Count the reference's words that are in a sentence's subsequence with a predicted sentence.

    A word counts no more often than the prediction has it.
    """
    counts = Counter(chain.from_iterable(prediction))
    bits, union = _Reference(reference, counts), 0
    for sentence in prediction:
        union |= bits.subsequences_with(sentence)
    return sum(min(counts[word], (union & at).bit_count()) for word, at in bits.mirrored.items())


class _Reference:
    """A reference's sentences as bits: the places of each of the `wanted` words, and of the ends.

    The way back through the table runs against the carries, so it works on `mirrored` integers.
    """

    def __init__(self, sentences: Sequence[Sentence], wanted: Counter[str]) -> None:
        self._places = defaultdict[str, int](int)
        spares = lasts = at = 0
        for sentence in filter(None, sentences):
            spares |= 1 << at
            for place, word in enumerate(sentence, at + 1):
                if word in wanted:
                    self._places[word] |= 1 << place
            at += len(sentence) + 1
            lasts |= 1 << (at - 1)
        self._size, self._all = (at + 7) // 8, (1 << at) - 1
        self._words, self._lasts = self._all ^ spares, self._mirror(lasts)
        self.mirrored = {word: self._mirror(places) for word, places in self._places.items()}

    def subsequences_with(self, sentence: Sentence) -> int:
        """Return the mirrored places of each sentence's longest subsequence with `sentence`."""
        rows, found = self._lasts, 0
        for word, column in self._columns_backwards(sentence):
            matches = self.mirrored.get(word, 0)
            # Each sentence goes up to a match, a row where the length grows, or its spare bit.
            stops = self._mirror(self._all ^ column) | matches
            rows = stops & ~(stops - rows)
            taken = rows & matches
            found |= taken
            rows += taken
        return found

    def _columns_backwards(self, sentence: Sentence) -> Iterator[tuple[str, int]]:
        parts = [sentence[at : at + _COLUMNS_KEPT] for at in range(0, len(sentence), _COLUMNS_KEPT)]
        firsts = [self._words]
        for part in parts[:-1]:
            firsts.append(self._columns(firsts[-1], part)[-1])
        for part in reversed(parts):
            yield from zip(
                reversed(part), reversed(self._columns(firsts.pop(), part)), strict=False
            )

    def _columns(self, first: int, words: Sentence) -> list[int]:
        return list(accumulate(words, self._next_column, initial=first))

    def _next_column(self, column: int, word: str) -> int:
        matches = column & self._places.get(word, 0)
        return ((column + matches) | (column - matches)) & self._words

    def _mirror(self, bits: int) -> int:
        return int.from_bytes(bits.to_bytes(self._size, "little").translate(_MIRRORED_BYTES), "big")
