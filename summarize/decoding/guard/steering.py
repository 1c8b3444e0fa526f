"""The guard during a search: a cost for repeating a run of words, and one for ending early.

Both are subtracted from log-probabilities, and only where the model has another choice near enough
to take. So a model that is sure of its next word writes it, and a loop breaks where it is in doubt.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import ArrayLike, NDArray

from summarize.data.facts import units
from summarize.data.facts.lexicon import FUNCTION_WORDS
from summarize.data.facts.numerals import is_number_word
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.data.tokens.vocabulary import Vocabulary
from summarize.evaluation.words import UNSPACED

Scores = NDArray[np.float32]
# The next tokens of each beam that a search must offer, so that one is left to turn to.
CHOICES = 8
# A sign or a line break counts as a word.
_RUN_OF_WORDS = 3
# So many words after a number may belong to it, as in "500 mg by mouth every other day".
_WORDS_OF_A_DOSE = 7
# In nats: for each time that a run is written too often, and the most that one word costs.
_REPEAT_COST, _MOST_COST = 6.0, 12.0
# Inside a sentence, a word that is further than this from the model's own would garble it.
_REACH = 5.0
# In nats: for each token that a summary lacks, if there is a way to go on within `_DOUBT`.
_SHORTFALL_COST, _DOUBT = 0.1, 4.0
# A value or a spelling that is further than this from the model's own is no rival to it.
_RIVAL = 2.0
# A beam is looping after so many laps, and so many tokens in them, which is also the longest lap.
_LAPS, _LONGEST_LAP = 3, 12
# Like a number, each of these makes a claim false if it is swapped for another.
_VALUE_WORDS = {*units.UNITS, *units.ADVERBS, *units.TIMES_OF_DAY, "left", "right"}
_NEGATIONS = {"no", "not", "never", "without"}
_IS_UNSPACED = regex.compile(UNSPACED)
_LAST_SENTENCE_END = regex.compile(r"(?r)\n|[.!?](?= \p{Lu}|$)")
_LETTERS_OR_DIGITS = regex.compile(r"\p{L}+|\p{N}+")


class _Piece(NamedTuple):
    """A token's text without its spaces, and whether a word begins with it wherever it stands."""

    text: str
    begins_word: bool = False
    is_value: bool = False

    @property
    def is_sign(self) -> bool:
        return bool(self.text) and not self.text[0].isalnum()


class Steering:
    """Lowers the scores of next tokens, for one batch of sources.

    `expected` has each source's expected summary length, and `ends` the tokens that end a summary.
    A run of words is free once, or as often as the source has it, and `more_repeats` times more.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        sources: Ragged,
        expected: Ints,
        ends: Sequence[int],
        more_repeats: int = 0,
    ) -> None:
        self._expected, self._ends, self._more_repeats = expected, list(ends), more_repeats
        self._sources = [_as_bytes(sources[row]) for row in range(len(sources))]
        letter = vocabulary.encode(["a"])[0][-1:]

        @cache
        def piece(token: int) -> _Piece:
            if not (text := vocabulary.decode([token])):
                return _Piece("\n" * ("\n" in vocabulary.decode([*letter, token, *letter])))
            begins_word = " " in vocabulary.decode([token, token]) or _IS_UNSPACED.match(text)
            return _Piece(text, bool(begins_word), is_value(text) or text.lower() in _NEGATIONS)

        self._piece = piece

    def __call__(self, sources: Ints, written: Ints, tokens: Ints, scores: Scores) -> Scores:
        """Return the `scores` of each beam's next `tokens`, best first, less their costs.

        Each row is a beam: the number of its source, and the ids that it has `written`.
        """
        with np.errstate(invalid="ignore"):
            gaps = scores[:, :1] - scores
        ends, near = np.isin(tokens, self._ends), gaps < _DOUBT
        shortfall = shortfall_cost(self._expected[sources], written.shape[1])
        # An unlikely token pays as much as a likely end, so that it never takes its place.
        pays = ends | (~near & np.logical_or.accumulate(ends & near, axis=1))
        costs = pays * (shortfall * (near & ~ends).any(1))[:, None]

        repeated = _may_repeat(written, tokens)
        for row in np.flatnonzero(repeated.any(1)):
            source = self._sources[sources[row]]
            repeats, reach = self._repeat_costs(source, written[row], tokens[row], repeated[row])
            repeats[ends[row]] = 0
            costs[row] += _where_avoidable(repeats, gaps[row], reach)
            if self._is_looping(source, written[row]):
                costs[row] += _MOST_COST * ~ends[row]

        # Another spelling would escape the costs of the words after it, and so win.
        for row in np.flatnonzero((written == tokens[:, :1]).any(1)):
            if self._is_fixed(int(written[row, -1]), int(tokens[row, 0])):
                costs[row] += np.where(gaps[row] < _RIVAL, 0, _RUN_OF_WORDS * _MOST_COST)
        return scores - costs.astype(scores.dtype)

    def _repeat_costs(
        self, source: bytes, written: Ints, tokens: Ints, repeated: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], float]:
        """Return the cost of each of one beam's next tokens, and how unlikely a free one may be.

        The cost is NaN for a token that is no ordinary word.
        """
        costs, (starts, last) = np.full(len(tokens), np.nan), self._last_words(written)
        if len(starts) < _RUN_OF_WORDS - 1:
            return costs, 0
        end = _LAST_SENTENCE_END.search(last)
        words = _LETTERS_OR_DIGITS.findall(last, end.end() if end else 0)
        # If a run with a value in it cost anything, another value would be a way round the cost.
        if any(map(is_value, words[1 - _RUN_OF_WORDS :])):
            return costs, 0
        is_in_dose = any(map(is_number_word, words))
        opens_sentence = end is not None and not words
        wants_capital = opens_sentence and self._piece(int(tokens[0])).text[:1].isupper()
        past, before = _as_bytes(written), int(written[-1])
        context = _as_bytes(written[starts[_RUN_OF_WORDS - 2] :])
        for at, token in enumerate(tokens.tolist()):
            piece = self._piece(token)
            if piece.text == "\n" and opens_sentence:
                costs[at] = 0
            elif (
                piece.text[:1].isalpha()
                and not self._is_fixed(before, token)
                and not (wants_capital and piece.text[0].islower())
                and not (is_in_dose and piece.text in FUNCTION_WORDS)
            ):
                run = context + _as_bytes(tokens[at])
                times = past.count(run) + 1 - self._more_repeats if repeated[at] else 1
                allowed = max(1, source.count(run)) if times > 1 else 1
                costs[at] = min(_MOST_COST, _REPEAT_COST * max(0, times - allowed))
        return costs, _MOST_COST if opens_sentence else _REACH

    def _is_looping(self, source: bytes, written: Ints) -> bool:
        """Whether a beam ends in laps of the same tokens, as "mg/mg/mg", and its source has none.

        All its next tokens then pay alike, so it loses to other beams without being turned aside.
        """
        past = _as_bytes(written)
        for size in range(1, _LONGEST_LAP + 1):
            count = max(_LAPS, _LONGEST_LAP // size) + self._more_repeats
            if past.endswith(laps := past[-4 * size :] * count):
                return laps not in source
        return False

    def _is_fixed(self, before: int, token: int) -> bool:
        """Whether the token is a value, or the rest of a word. No such token costs, or gains."""
        piece = self._piece(token)
        return piece.is_value or (piece.text[:1].isalnum() and not self._begins_word(before, token))

    def _begins_word(self, before: int, token: int) -> bool:
        piece = self._piece(token)
        return bool(piece.text) and (piece.begins_word or not self._piece(before).text.strip())

    def _last_words(self, written: Ints) -> tuple[list[int], str]:
        """Return where the last few words and signs start, the latest first, and their text."""
        starts, text = list[int](), ""
        for at in range(len(written) - 1, 0, -1):
            before, token = written[at - 1 : at + 1].tolist()
            piece, is_spaced = self._piece(token), self._begins_word(before, token)
            text = " " * is_spaced + piece.text + text
            if is_spaced or piece.is_sign or self._piece(before).is_sign:
                starts.append(at)
                if len(starts) == _WORDS_OF_A_DOSE:
                    break
        return starts, text


def shortfall_cost(expected: Ints, length: ArrayLike) -> NDArray[np.float64]:
    """Return the cost of ending a summary at `length` tokens."""
    return _SHORTFALL_COST * np.maximum(0, np.subtract(expected, length))


def is_value(word: str) -> bool:
    return word.lower() in _VALUE_WORDS or is_number_word(word)


def _where_avoidable(costs: NDArray[np.float64], gaps: Scores, reach: float) -> ArrayLike:
    """Return one beam's costs of repeats if a free token is near enough to be taken, or else 0.

    A token without a cost of its own pays as much as those that the model prefers to it.
    """
    above = np.maximum.accumulate(np.nan_to_num(costs))
    if not ((costs == 0) & (gaps < min(reach, above[-1]))).any():
        return 0.0
    pays_as_above = np.isnan(costs) | (gaps >= np.minimum(reach, above))
    return np.where(pays_as_above, np.fmax(above, costs), costs)


def _may_repeat(written: Ints, tokens: Ints) -> NDArray[np.bool_]:
    """Return which of each beam's next `tokens` end a run that the beam has written before.

    A word is a token at least, so this quickly rules out nearly all runs of words.
    """
    found, size = np.zeros(tokens.shape, bool), _RUN_OF_WORDS - 1
    if (places := written.shape[1] - size) > 0:
        same = [written[:, at : at + places] == written[:, places + at, None] for at in range(size)]
        rows, starts = np.nonzero(np.logical_and.reduce(same))
        hits, choices = np.nonzero(tokens[rows] == written[rows, starts + size, None])
        found[rows[hits], choices] = True
    return found


def _as_bytes(ids: Ints) -> bytes:
    """Return ids as bytes, in which `count` finds a run of ids."""
    return ids.astype("<i4").tobytes()
