"""Hard negatives: a pair's summary with another pair's focus in the place of its own.

A pair's focus is the phrase that source and summary share, such as the disease or the drug.

No tagger is needed. Words of a focus are rare among the summaries, and are copied from the source.
Words of the wording around it, such as "treatments", are common, and often not in the source.
"""

import hashlib
import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from summarize.config.schema import Reading
from summarize.data import fields
from summarize.data.corpus.layout import Part
from summarize.data.corpus.reader import open_part
from summarize.data.corpus.rows import SourceReader, SummaryReader
from summarize.data.facts.lexicon import FUNCTION_WORDS
from summarize.data.pairs import Pair, Pairs
from summarize.data.table import Row, Table, Unusable, is_blank, text_of
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_line, write_lines
from summarize.runtime.logging import quietly

_WORD = re.compile(r"[^\W_]+")
_JOINED = re.compile(r"[ \t]*+[-/'’]?[ \t]*+|\.")
# A word is wording if this many summaries have it, and their sources have it this seldom.
_OFTEN, _SELDOM = 3, 0.7
_MOST_FOCUS_WORDS = 6
_LETTERS_COMPARED = 6
# Enough to take "disease" into "Lyme disease", and too little to be a focus alone.
_WORDING = 0.01
# The most negatives that a pair gets.
_PER_PAIR = 128
# QFCL's own tools spell it so, and read only this spelling.
_FIELD = "peturbations"
FILES = ("contrast.perturb", "contrast.noperturb")


class Span(NamedTuple):
    """A stretch of a text, by its characters."""

    start: int
    end: int


def _key(word: str) -> str:
    """Return a word cut short, so that it matches its plural and many of its misspellings."""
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
        """Return the span of the focus in the summary, if it has one."""
        source = _keys(pair.chq)
        text, best, most = f" {' '.join(source)} ", None, 0.0
        for phrase in self._phrases(pair.faq):
            for first in range(len(phrase)):
                for last in range(first, min(first + _MOST_FOCUS_WORDS, len(phrase))):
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
        """Yield the runs of words with no function word and no punctuation between them."""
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


class MadeNegatives:
    """Hard negatives for the training `pairs`, made row by row, and the same each time."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs, find = pairs, FocusFinder(pairs)
        self._spans = [find(pair) for pair in pairs]
        self.with_focus = len(pairs) - self._spans.count(None)
        foci = sorted(filter(None, map(self.focus, range(len(pairs)))))
        self._foci = sorted({focus.casefold(): focus for focus in foci}.values())

    def focus(self, row: int) -> str | None:
        span = self._spans[row]
        return self._pairs[row].faq[span.start : span.end] if span else None

    def __getitem__(self, row: int) -> list[str]:
        if (span := self._spans[row]) is None:
            return []
        source, summary = self._pairs[row]
        random = np.random.RandomState(zlib.crc32(summary.encode()))
        count, asked_about = len(self._foci), f"{source} {summary}".casefold()
        few = count <= 4 * _PER_PAIR
        drawn = random.permutation(count) if few else random.randint(count, size=2 * _PER_PAIR)
        # With a focus that the source has too, the summary might still be right.
        others = [self._foci[at] for at in dict.fromkeys(drawn.tolist())]
        others = [focus for focus in others if focus.casefold() not in asked_about][:_PER_PAIR]
        return [summary[: span.start] + focus + summary[span.end :] for focus in others]


class GivenNegatives(list[list[str]]):
    """Hard negatives that came with the data, by row."""

    @cached_property
    def digest(self) -> dict[str, int | str]:
        sha = hashlib.sha256()
        for row in self:
            sha.update(json.dumps(row).encode())
        return {"pairs": sum(map(bool, self)), "sha256": sha.hexdigest()}


def read_negatives(parts: Sequence[Part], pairs: Pairs, reading: Reading) -> GivenNegatives | None:
    """Return the hard negatives in the files that `pairs` were read from, if they have any."""
    found, wants = dict[Pair, list[str]](), fields.for_pairs(reading)
    for part in parts:
        with quietly(), open_part(part, wants, reading.encoding) as table:
            field = next((name for name in (_FIELD, "perturbations") if name in table.fields), None)
            if field is None:
                continue
            source_field, summary_field = table.choose(wants)
            sources = SourceReader(table, source_field, reading)
            summaries = SummaryReader(table, wants[1], summary_field, reading, scored=False)
            for row in table.rows([*sources.names, *summaries.names, field]):
                with suppress(Unusable):  # Reading the pairs has reported or skipped such a row.
                    source, right = sources(row), summaries(row)
                    if (texts := _negatives_of(table, row, field)) is not None:
                        wrong = [text for text in texts if text not in right]
                        found |= {Pair(source, summary): wrong for summary in right}
    return GivenNegatives(found.get(pair, []) for pair in pairs) if any(found.values()) else None


def _negatives_of(table: Table, row: Row, field: str) -> list[str] | None:
    number, cells = row
    if isinstance(cells, Unusable) or is_blank(texts := cells.get(field)):
        return None
    if isinstance(texts, list):
        with suppress(Unusable):
            return [text_of(table, (number, {field: text}), field) for text in texts]
    raise UserError(
        f"{table.place(number)}: the field {field!r} is not a list of texts. Correct it, or make "
        "the files again with `summarize negatives`."
    )


def write_negatives(pairs: Pairs, out: Path) -> dict[str, int]:
    """Write the pairs with negatives and those without, and return the count of each file."""
    made, without = MadeNegatives(pairs), []

    def with_negatives() -> Iterator[str]:
        for row, pair in enumerate(pairs):
            if texts := made[row]:
                yield json_line(pair._asdict() | {"focus": [made.focus(row)], _FIELD: texts})
            else:
                without.append(row)

    write_lines(out / FILES[0], with_negatives())
    write_lines(out / FILES[1], (json_line(pairs[row]._asdict()) for row in without))
    return {FILES[0]: len(pairs) - len(without), FILES[1]: len(without)}
