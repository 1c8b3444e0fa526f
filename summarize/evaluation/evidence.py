"""What a source has on a sentence: the pieces that bear on it, its words, and who said them."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import regex
from numpy.typing import NDArray

from summarize.evaluation import words

Span = tuple[int, int]

_PASSAGE_PIECES, _PASSAGE_CHARACTERS = 3, 300
# A sentence of a source, or as much of a long one as makes half a passage.
_PIECE = regex.compile(
    rf"(?s)\S.{{0,{_PASSAGE_CHARACTERS - 1}}}\Z"
    rf"|\S.{{0,{_PASSAGE_CHARACTERS // 2 - 1}}}(?<=\S)(?=\s)|\S{{1,{_PASSAGE_CHARACTERS // 2}}}"
)
# A line, and who speaks it: "Dr. Lee:" or "[patient]".
_LINE = regex.compile(r"(?m)^[ \t]*(\p{L}[^\n:]{0,30}:(?=\s)|\[[^\n\]]{1,30}\])?.*$")
# A word that the evidence already has still counts this much, since a source may correct itself.
_FOUND_AGAIN = 0.3


def sentence_spans(text: str) -> Iterator[Span]:
    end = 0
    for sentence in filter(None, map(str.strip, words.sentences(text))):
        start = text.index(sentence, end)
        yield start, (end := start + len(sentence))


def _pairs(text: str) -> set[str]:
    return set(map(" ".join, pairwise(words.stems_in_order(text))))


def _terms(text: str) -> set[str]:
    """Return a text's stems, and its pairs of neighbouring stems."""
    return words.stems(text) | _pairs(text)


class Source:
    """A source in short pieces, with who speaks each and the words that it has."""

    def __init__(self, text: str) -> None:
        self._text, self._terms = text, _terms(text)
        self._pieces = [
            piece.span() for span in sentence_spans(text) for piece in _PIECE.finditer(text, *span)
        ]
        self._piece_terms = [_terms(text[slice(*span)]) for span in self._pieces]
        self._pieces_with: dict[str, list[int]] = defaultdict(list)
        for at, terms in enumerate(self._piece_terms):
            for term in terms:
                self._pieces_with[term].append(at)
        lines = list(_LINE.finditer(text))
        starts = [line.start() for line in lines]
        self._lines = [lines[bisect_right(starts, start) - 1] for start, _ in self._pieces]
        self._said_by: dict[str, set[str]] = defaultdict(set)
        for line in lines:
            if line[1] and (name := " ".join(words.stems_in_order(line[1]))):
                self._said_by[name] |= _pairs(text[line.end(1) : line.end()])

    @property
    def has_words(self) -> bool:
        return bool(self._terms)

    def new_pairs(self, sentence: str) -> int:
        """Count the pairs of neighbouring words that the source lacks, or else a lone word."""
        return len((_pairs(sentence) or words.stems(sentence)) - self._terms)

    def said_by_others(self, sentence: str) -> float:
        """Return the share of copied word pairs that the first speaker it names never said."""
        stems = f" {' '.join(words.stems_in_order(sentence))} "
        named = [(at, -len(n), n) for n in self._said_by if (at := stems.find(f" {n} ")) >= 0]
        if not named:
            return 0.0
        pairs = _pairs(sentence)
        copied = {pair for said in self._said_by.values() for pair in pairs & said}
        return len(copied - self._said_by[min(named)[-1]]) / (len(copied) + 1)

    def quotes(self) -> list[str]:
        """Return each piece as it is quoted without the one before it."""
        return [self._quoted([at]) for at in range(len(self._pieces))]

    def evidence(self, sentence: str, costs: Sequence[int], room: int) -> str:
        """Quote the pieces that bear most on a sentence, in order, at a cost of at most `room`.

        A piece comes with its neighbours, since "No." has none of the words of its question.
        """
        weights = self._weights(sentence)
        prices, chosen = np.minimum(costs, room), np.zeros(len(costs), bool)
        while (affordable := ~chosen & (prices <= room)).any():
            # Of pieces with none of the words, take the nearest to those chosen, or the first.
            merits = self._merits(weights) + np.convolve(chosen, [1, 2, 0, 2, 1])[2:-2] / 10
            best = int(np.argmax(np.where(affordable, merits, -1)))
            for at in (best, best + 1, best - 1):
                if 0 <= at < len(costs) and not chosen[at] and prices[at] <= room:
                    room, chosen[at] = room - prices[at], True
                    for term in weights.keys() & self._piece_terms[at]:
                        weights[term] *= _FOUND_AGAIN
        return self._quoted(np.flatnonzero(chosen).tolist())

    def passage(self, sentence: str) -> Span:
        """Return the shortest passage that has most of the sentence's words, to show a reader."""
        if not self._pieces:
            return 0, 0
        weights = self._weights(sentence)
        best, found = int(self._merits(weights).argmax()), []
        for first in range(max(0, best - _PASSAGE_PIECES + 1), best + 1):
            for last in range(best, min(first + _PASSAGE_PIECES, len(self._pieces))):
                start, end = self._pieces[first][0], self._pieces[last][1]
                terms = set().union(*self._piece_terms[first : last + 1])
                if end - start <= _PASSAGE_CHARACTERS:
                    shared = sum(weight for term, weight in weights.items() if term in terms)
                    found.append((-shared, end - start, (start, end)))
        return min(found)[-1]

    def _weights(self, sentence: str) -> dict[str, float]:
        """Weigh the sentence's terms that the source has. One that is rare there counts more."""
        shared = sorted(_terms(sentence) & self._pieces_with.keys())
        return {t: math.log1p(len(self._pieces) / len(self._pieces_with[t])) for t in shared}

    def _merits(self, weights: dict[str, float]) -> NDArray[np.float64]:
        merits = np.zeros(len(self._pieces))
        for term, weight in weights.items():
            merits[self._pieces_with[term]] += weight
        return merits

    def _quoted(self, chosen: Sequence[int]) -> str:
        """Join pieces. One from the middle of a turn gets its speaker's name."""
        parts, last = [], None
        for at in chosen:
            (start, end), line = self._pieces[at], self._lines[at]
            if line is not last and line[1] and start >= line.end(1):
                parts.append(line[1])
            parts.append(self._text[start:end])
            last = line
        return " ".join(" ".join(parts).split())
