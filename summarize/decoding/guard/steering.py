"""The guard during a search: a cost for repeating a run of words, and one for ending early.

Both are subtracted from log-probabilities, and only where the model has a likely alternative. So
a model that is sure of its next word writes it, and a loop breaks where the model is in doubt.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import ArrayLike, NDArray

from summarize.data.facts import is_number_word
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.data.tokens.vocabulary import Vocabulary
from summarize.evaluation.words import UNSPACED

Scores = NDArray[np.float32]
# The next tokens of each beam that a search must offer, so that one is left to turn to.
CHOICES = 8
_RUN_OF_WORDS = 4
# So many words after a number may belong to it, as in "500 mg by mouth every day".
_WORDS_OF_A_DOSE = 6
# In nats: for each time that a run was written too often, and for each token that a summary lacks.
_REPEAT_COST, _SHORTFALL_COST = 2.0, 0.1
# An alternative is likely if it is within so many nats of the model's first choice.
_DOUBT = 4.0
_IS_UNSPACED = regex.compile(UNSPACED)
_LETTERS_OR_DIGITS = regex.compile(r"\p{L}+|\p{N}+")


class _Piece(NamedTuple):
    """A token's text without its spaces, and whether a word begins with it wherever it stands."""

    text: str
    begins_word: bool


class Steering:
    """Lowers the scores of next tokens, for one batch of sources.

    `expected` has each source's expected summary length, and `ends` the tokens that end a summary.
    """

    def __init__(
        self, vocabulary: Vocabulary, sources: Ragged, expected: Ints, ends: Sequence[int]
    ) -> None:
        self._expected, self._ends = expected, list(ends)
        self._sources = [_searchable(sources[row]) for row in range(len(sources))]

        @cache
        def piece(token: int) -> _Piece:
            text, twice = vocabulary.decode([token]), vocabulary.decode([token, token])
            return _Piece(text, " " in twice or bool(_IS_UNSPACED.match(text)))

        self._piece = piece

    def __call__(self, sources: Ints, written: Ints, tokens: Ints, scores: Scores) -> Scores:
        """Return the `scores` of each beam's next `tokens`, best first, less their costs.

        Each row is a beam: the number of its source, and the ids that it has `written`.
        """
        ends, likely = np.isin(tokens, self._ends), scores + _DOUBT > scores[:, :1]
        shortfall = shortfall_cost(self._expected[sources], written.shape[1])
        pays = ends | (~likely & np.logical_or.accumulate(ends & likely, axis=1))
        costs = pays * (shortfall * (likely & ~ends).any(1))[:, None]
        repeated = _may_repeat(written, tokens)
        for row in np.flatnonzero((repeated & likely).any(1) & (likely.sum(1) > 1)):
            own = self._repeat_costs(sources[row], written[row], tokens[row], repeated[row])
            # Only a likely word, or the end, gains by a repeat's cost. Any other token pays as much
            # as those that the model prefers to it, so that it never takes their place.
            own[ends[row]], own[~likely[row]] = 0, np.nan
            if (own == 0).any():
                costs[row] += np.where(
                    np.isnan(own), np.maximum.accumulate(np.nan_to_num(own)), own
                )
        return scores - costs.astype(scores.dtype)

    def _repeat_costs(
        self, source: int, written: Ints, tokens: Ints, repeated: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        """The cost of each of one beam's next tokens, or NaN for one that does not begin a word.

        A number is no word, and nothing costs within a dose.
        """
        costs = np.full(len(tokens), np.nan)
        starts, words = self._last_words(written)
        if len(starts) < _RUN_OF_WORDS - 1 or any(map(is_number_word, words)):
            return costs
        past, before = _searchable(written), int(written[-1])
        context = _searchable(written[starts[_RUN_OF_WORDS - 2] :])
        for at, token in enumerate(tokens.tolist()):
            text = self._piece(token).text
            if self._begins_word(before, token) and text[0].isalpha() and not is_number_word(text):
                run = context + _searchable(tokens[at])
                times = past.count(run) + 1 if repeated[at] else 1
                allowed = max(1, self._sources[source].count(run)) if times > 1 else 1
                costs[at] = _REPEAT_COST * max(0, times - allowed)
        return costs

    def _begins_word(self, before: int, token: int) -> bool:
        piece = self._piece(token)
        return bool(piece.text) and (piece.begins_word or not self._piece(before).text)

    def _last_words(self, written: Ints) -> tuple[list[int], list[str]]:
        """Where the last few words start, the latest first, and their letters and digits."""
        starts, text = list[int](), ""
        for at in range(len(written) - 1, 0, -1):
            text = self._piece(token := int(written[at])).text + text
            if self._begins_word(int(written[at - 1]), token):
                starts, text = [*starts, at], " " + text
                if len(starts) == _WORDS_OF_A_DOSE:
                    break
        return starts, _LETTERS_OR_DIGITS.findall(text)


def shortfall_cost(expected: Ints, length: ArrayLike) -> NDArray[np.float64]:
    """The cost of ending a summary at `length` tokens."""
    return _SHORTFALL_COST * np.maximum(0, np.subtract(expected, length))


def _may_repeat(written: Ints, tokens: Ints) -> NDArray[np.bool_]:
    """Which of each beam's next `tokens` end a run of tokens that it has written before.

    A word is a token at least, so this quickly rules out nearly all runs of words.
    """
    found, size = np.zeros(tokens.shape, bool), _RUN_OF_WORDS - 1
    if (places := written.shape[1] - size) > 0:
        same = [written[:, at : at + places] == written[:, places + at, None] for at in range(size)]
        rows, starts = np.nonzero(np.logical_and.reduce(same))
        hits, choices = np.nonzero(tokens[rows] == written[rows, starts + size, None])
        found[rows[hits], choices] = True
    return found


def _searchable(ids: Ints) -> bytes:
    """Ids as bytes, in which `count` finds a run of them."""
    return ids.astype("<i4").tobytes()
