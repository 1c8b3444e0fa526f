"""A pair's focus: the phrase that source and summary share, such as the disease or the drug.

No tagger is needed. Words of a focus are rare among the summaries, and are copied from the source.
Words of the wording around it, such as "treatments", are common, and often not in the source.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from summarize.data.pairs import Pair

_WORD = re.compile(r"[^\W_]+")
_JOINED = re.compile(r"[ \t]*+[-/'’]?[ \t]*+|\.")
FUNCTION_WORDS = frozenset(
    """
    a an the this that these those some any all each both either other another such no not more most
    much many very too so also only just still ever again there here i me my mine we us our you your
    he him his she her it its they them their someone anyone one who whom whose what which when
    where why how whether if because while than as and or but nor of for to in on at by with without
    from into onto about after before during since until between among over under through off out up
    down against around be am is are was were been being have has had having do does did done can
    could may might must shall should will would get gets got take takes taken taking use used using
    make makes made find know need go s t
    """.split()  # noqa: SIM905
)
# A word is wording if this many summaries have it, and their sources have it this seldom.
_OFTEN, _SELDOM = 3, 0.7
_LONGEST = 6
_LETTERS_COMPARED = 6
# Enough to take "disease" into "Lyme disease", and too little to be a focus alone.
_WORDING = 0.01


class Span(NamedTuple):
    """A stretch of a text, by its characters."""

    start: int
    end: int


def _key(word: str) -> str:
    """A word cut short, so that it matches its plural and many of its misspellings."""
    word = word.casefold()
    is_plural = len(word) > 3 and word.endswith("s") and not word.endswith("ss")
    return (word[:-1] if is_plural else word)[:_LETTERS_COMPARED]


def _keys(text: str) -> list[str]:
    return list(map(_key, _WORD.findall(text)))


class FocusFinder:
    """Finds a pair's focus. It learns which words are mere wording from the training `pairs`."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._pairs, self._used, self._copied = 0, Counter[str](), Counter[str]()
        for pair in pairs:
            words = set(_keys(pair.faq))
            self._pairs += 1
            self._used.update(words)
            self._copied.update(words.intersection(_keys(pair.chq)))

    def _weight(self, word: str) -> float:
        key = _key(word)
        used, copied = self._used[key], self._copied[key]
        if word.casefold() in FUNCTION_WORDS:
            return 0.0
        if used >= _OFTEN and copied < _SELDOM * used:
            return _WORDING
        return math.log((self._pairs + 2) / (used + 1))

    def __call__(self, pair: Pair) -> Span | None:
        """Where the focus stands in the summary, if it has one."""
        source = _keys(pair.chq)
        text, best, most = f" {' '.join(source)} ", None, 0.0
        for phrase in self._phrases(pair.faq):
            for first in range(len(phrase)):
                for last in range(first, min(first + _LONGEST, len(phrase))):
                    words = [word[0] for word in phrase[first : last + 1]]
                    wanted = f" {' '.join(map(_key, words))} "
                    if (at := text.find(wanted)) < 0:
                        break
                    weights = list(map(self._weight, words))
                    named = any(
                        weight > _WORDING and len(word) > 1 and not word.isdigit()
                        for word, weight in zip(words, weights, strict=True)
                    )
                    # What a text is about comes early in it, and comes again.
                    score = sum(weights) * text.count(wanted) ** 0.25 * (1.5 - at / len(text))
                    if named and score > most:
                        best, most = Span(phrase[first].start(), phrase[last].end()), score
        return best

    def _phrases(self, summary: str) -> Iterator[list[re.Match[str]]]:
        """Runs of words with no function word and no punctuation between them."""
        words = list(_WORD.finditer(summary))

        def counts(word: re.Match[str]) -> bool:
            before = summary[word.start() - 1 : word.start()]
            return self._weight(word[0]) > 0 or before in ("'", "’", "-")

        for kept, run in groupby(words, counts):
            phrase: list[re.Match[str]] = []
            for word in run if kept else ():
                if phrase and not _JOINED.fullmatch(summary, phrase[-1].end(), word.start()):
                    yield phrase
                    phrase = []
                if phrase or self._weight(word[0]) > 0:
                    phrase.append(word)
            yield phrase
