"""The guard: what a search may not write. Every engine and every command uses this one. No torch.

A ban forces a model off the word that it believes, and so misspells drugs and changes doses. The
guard bans nothing. During the search it makes repeats and an early end cost something (`steering`).
After the search, beams pay for words that the source lacks (`Guard.word_costs`). From the best one
it takes out loops, unsupported numbers and misspelt copies (`editing`).
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from summarize.config.schema import as_flags
from summarize.data.facts.lexicon import FUNCTION_WORDS
from summarize.data.facts.quantities import mentions, numbers
from summarize.data.facts.scanning import Tokens
from summarize.data.pairs import Pair
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.decoding.guard.editing import without_claims, without_loops
from summarize.decoding.guard.steering import is_value
from summarize.evaluation.marks import Mark
from summarize.evaluation.marks.numbers import unsupported_numbers
from summarize.evaluation.marks.words import misspelt_copies
from summarize.evaluation.words import count_words, language_of, stem, stems, terms
from summarize.runs import averaged
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

_MOST_PAIRS_READ, _MOST_CHARACTERS_READ = 500, 8000
# Summaries derive numbers if their sources lack this share of all numbers, or one in this share of
# the summaries that have any. In ACI-Bench, whose notes only add an age, they are 6% and 42%.
_SHARE_OF_NUMBERS, _SHARE_OF_SUMMARIES = 0.2, 0.7
# In tokens. Below this, an expected length padded MTS-Dialog's summaries with invented claims.
_PARAGRAPH = 64
_RATIO_QUANTILE, _LENGTH_QUANTILE = 0.5, 0.75
# The guard may see a loop in at most this share of the training summaries.
_SHARE_WITH_LOOPS, _MOST_REPEATS = 0.05, 8
# A fixed minimum length holds in full only for a source that is four times as long.
_RATIO_OF_A_FIXED_LENGTH = 0.25
_MOST_VALIDATION_PAIRS = 200
# In nats a token. It was chosen by blind labels of three data sets' validation summaries.
_WORD_COST = 0.1
# Summaries with a larger share of new words are codes or translations, and rightly so.
_SHARE_OF_NEW_WORDS = 2 / 3


class Guarded(NamedTuple):
    """A summary as the guard leaves it, the beam that it is from, and the claims that it lost.

    It is `doubtful` if it failed the verifier, as all the other beams did.
    """

    text: str
    beam: int
    left_out: tuple[str, ...] = ()
    doubtful: bool = False


@dataclass(frozen=True)
class Guard:
    """What the guard knows of a model's training summaries. It is saved with the model.

    Unless it `drops_numbers`, an unsupported number stands with its mark. It allows `more_repeats`
    than most writers make. A summary is expected to have `length_ratio` tokens for each token of
    its source, up to `length`. It `replaces` the model's own settings of these names, which then
    hold only where the guard is turned off. Each word that the source lacks lowers a finished
    beam's mean log-probability by `word_cost`.
    """

    drops_numbers: bool = True
    more_repeats: int = 0
    length_ratio: float = 0.0
    length: int = 0
    replaces: Sequence[str] = ()
    word_cost: float = 0.0

    @classmethod
    def fit(cls, pairs: Sequence[Pair], sources: Ints, targets: Ints) -> Self:
        """Learn from pairs and their lengths. Paragraphs get an expected length, no word cost."""
        sample = list(pairs[:: len(pairs) // _MOST_PAIRS_READ + 1])
        guard = cls(not _derives_numbers(sample), _more_repeats(sample))
        if np.median(targets) < _PARAGRAPH:
            return replace(guard, word_cost=_WORD_COST if _keeps_to_its_words(sample) else 0)
        ratio = float(f"{np.quantile(targets / sources, _RATIO_QUANTILE):.2g}")
        length = int(np.quantile(targets, _LENGTH_QUANTILE))
        return replace(guard, length_ratio=ratio, length=length)

    @classmethod
    def for_model(cls, model: str, settings: Mapping[str, Any], replaced: Sequence[str]) -> Self:
        """Return a guard for a model saved without one, in place of its `replaced` settings.

        A minimum length among those settings becomes the expected length.
        """
        run = Run.of_model(model) or averaged.first_run(model)
        bans = {name: settings[name] for name in replaced if settings.get(name)}
        if bans:
            log.info(f"Unless it is turned off, the guard replaces the model's {as_flags(bans)}.")
        ratio, length = bans.get("min_length_ratio", 0), bans.get("min_length", 0)
        return cls(
            drops_numbers=not _derives_numbers(_validation_pairs(run)[:_MOST_VALIDATION_PAIRS]),
            length_ratio=ratio or (_RATIO_OF_A_FIXED_LENGTH if length else 0),
            length=settings["max_target_length"] * 3 // 4 if ratio else length,
            replaces=list(bans),
        )

    def expected_lengths(self, sources: Ragged) -> Ints:
        return np.minimum(self.length_ratio * sources.lengths, self.length).astype(np.int64)

    def word_costs(
        self, codec: Codec, source: Ints, beams: Sequence[Sequence[int]]
    ) -> NDArray[np.float64]:
        """Return what each finished beam pays, in nats, for the words that its source lacks."""
        if not self.word_cost:
            return np.zeros(len(beams))
        known = stems(codec.source_text(source))
        counts = [len(_content_words(codec.summary_text(ids)) - known) * len(ids) for ids in beams]
        return self.word_cost * np.array(counts)

    def faults(self, source: str, text: str) -> list[Mark]:
        """Return the marks for which a claim is left out."""
        wrong_numbers = unsupported_numbers(source, text) if self.drops_numbers else []
        return wrong_numbers + misspelt_copies(source, text)

    def choose(
        self, source: str, beams: Sequence[str], is_long_enough: Callable[[str], bool]
    ) -> Guarded:
        """Return the summary for a source, given its finished beams, best first.

        The summary is the first beam, edited. If that beam has a fault, a later beam serves in its
        place, provided that it only leaves words out, and fewer than the edit does. So one value
        is never traded for another. No result is taken that is not `is_long_enough`.
        """
        faults_of = cache(partial(self.faults, source))
        text = without_loops(source, beams[0], self.more_repeats)
        text, left_out = without_claims(text, faults_of)
        text = without_loops(source, text, self.more_repeats) if left_out else text
        best = Guarded(text, 0, left_out)
        if best.text != beams[0] and not is_long_enough(best.text):
            best = Guarded(beams[0], 0)
        has_fault = bool(faults_of(best.text))
        if not (has_fault or best.left_out):
            return best
        faults = faults_of(beams[0])
        allowed = _values(beams[0], faults)
        fewest_words = 1 if has_fault else count_words(best.text)
        for rank, beam in enumerate(beams[1:], 1):
            text = without_loops(source, beam, self.more_repeats)
            if (
                count_words(text) >= fewest_words
                and _only_leaves_out(text, beams[0])
                and _values(text) <= allowed
                and not faults_of(text)
                and is_long_enough(text)
            ):
                return Guarded(text, rank, tuple(mark.text for mark in faults))
        return best


def _validation_pairs(run: Run | None) -> list[Pair]:
    """Return the pairs that a run keeps with its scores. Its training pairs may be gone."""
    with suppress(UserError, OSError):
        if run and (saved := run.evaluations().get("val")):
            texts = zip(saved.values("chq"), saved.references, strict=True)
            return [Pair(source, references[0]) for source, references in texts]
    return []


def _derives_numbers(pairs: Sequence[Pair]) -> bool:
    """Whether the summaries often hold numbers that their sources lack: sums, dates or codes."""
    counts = [
        (count, len(unsupported_numbers(pair.chq, pair.faq)))
        for pair in pairs
        if (count := len(numbers(pair.faq)))
    ]
    written, lacking = np.reshape(counts, (-1, 2)).T
    return bool(
        lacking.sum() > _SHARE_OF_NUMBERS * written.sum()
        or np.count_nonzero(lacking) > _SHARE_OF_SUMMARIES * len(counts)
    )


def _content_words(text: str) -> set[str]:
    """Return the stems that may cost. If a value did, another value would be a way round that."""
    written = (term[0] for term in terms(text))
    return {stem(one) for one in written if not (one.lower() in FUNCTION_WORDS or is_value(one))}


def _keeps_to_its_words(pairs: Sequence[Pair]) -> bool:
    """Whether the summaries are in English, and largely in their sources' words."""
    written = [_content_words(pair.faq) for pair in pairs]
    lacking = sum(len(one - stems(pair.chq)) for one, pair in zip(written, pairs, strict=True))
    is_english = language_of([pair.faq for pair in pairs]) == "english"
    return is_english and lacking < _SHARE_OF_NEW_WORDS * sum(map(len, written))


def _more_repeats(pairs: Sequence[Pair]) -> int:
    """Return the fewest further repeats to allow, for nearly all summaries to stay whole."""
    looping = [Pair(pair.chq, pair.faq[:_MOST_CHARACTERS_READ]) for pair in pairs]
    for more in range(_MOST_REPEATS):
        looping = [p for p in looping if without_loops(p.chq, p.faq, more) != p.faq]
        if len(looping) <= _SHARE_WITH_LOOPS * len(pairs):
            return more
    return _MOST_REPEATS


def _only_leaves_out(text: str, whole: str) -> bool:
    """Whether all the words of `text` stand in `whole`, in the same order."""
    left, wanted = ((term[0].casefold() for term in terms(one)) for one in (whole, text))
    return all(word in left for word in wanted)


def _values(text: str, faults: Sequence[Mark] = ()) -> Counter[object]:
    """Count a text's values outside `faults`, each with its unit and the word before it."""
    tokens = Tokens(text)
    return Counter(
        (tokens[one.first - 1], one.value, one.unit, one.period)
        for one in mentions(tokens)
        if one.role != "article" and not any(f.start <= one.start < f.end for f in faults)
    )
