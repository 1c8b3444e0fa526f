"""Faithfulness: how well the source supports the summary's least supported sentence.

Any change to a score or a flag needs a new `METHOD`, and the flag's accuracy measured again.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np
import regex

from summarize.evaluation import words
from summarize.evaluation.metrics.base import Column, ModelMetric, PairScores, References, TextPair
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

if TYPE_CHECKING:
    from summarize.evaluation.judges.base import Progress
    from summarize.evaluation.judges.entailment import Entailment

DEFAULT_MODEL = "google/flan-t5-base"
# From scripts/metric_agreement.py, with the default model.
FLAG_ACCURACY = (
    "Of 400 summaries of doctors' visits that people had judged, 147 had a flagged sentence. Of "
    "those, 52 (35%) had a wrong or invented fact, against 34 (13%) of the others, and it caught "
    "23 of the 33 with an invented one. It also flagged 64 of 100 correct summaries of questions."
)
METHOD = "worst-sentence1"
# A sentence is flagged below either. The second is for one that is copied but for a "not".
_LEAST_SCORE, _LEAST_PROBABILITY = 25, 0.1
_HEADING_WORDS = 5
_PASSAGE_SENTENCES, _PASSAGE_CHARACTERS = 3, 300
_LIST_MARK = regex.compile(r"(?:\d{1,2}[.)]|[-*•])(?:\s+|\Z)")
# A sentence of a source, or as much of a long one as makes half a passage.
_PIECE = regex.compile(
    rf"(?s)\S.{{0,{_PASSAGE_CHARACTERS - 1}}}\Z"
    rf"|\S.{{0,{_PASSAGE_CHARACTERS // 2 - 1}}}(?<=\S)(?=\s)|\S{{1,{_PASSAGE_CHARACTERS // 2}}}"
)

Span = tuple[int, int]
# For each window of a source, the probability that it implies a sentence.
Verdicts = Mapping[Span, float]


class Claim(NamedTuple):
    """A sentence of a summary: where it stands, and what it says without a list's number."""

    span: Span
    text: str


class Support(TypedDict):
    """An item of `support` in predictions.jsonl."""

    span: list[int]
    score: float
    supported: bool
    passage: list[int]


class Faithfulness(ModelMetric["Entailment"]):
    """An empty summary scores 0. `sentence_mean` is the mean of a summary's sentences."""

    name = "Faithfulness"
    columns = (Column("faithfulness", "Faithfulness"),)
    needs_references = False
    needs_sources = True

    def check(self, references: References, sources: Sequence[str]) -> None:
        if not self.settings.faithfulness_model and words.language_of(sources) != "english":
            raise UserError(
                f"The sources are not in English, and {DEFAULT_MODEL}, the default model of "
                "faithfulness, is known to judge only that. Give --faithfulness-model a "
                "multilingual classifier for NLI, or choose other --metrics."
            )
        super().check(references, sources)

    def model_for(self, references: References, sources: Sequence[str]) -> str:
        return self.settings.faithfulness_model or DEFAULT_MODEL

    def open(self, name: str) -> "Entailment":
        from summarize.evaluation.judges.entailment import Entailment

        return Entailment(name, self.device)

    def score(
        self, predictions: Sequence[str], references: References, sources: Sequence[str]
    ) -> PairScores:
        self.choose_judge(references, sources)
        self._warn_of_unreadable(predictions)
        found = self.judged(list(zip(predictions, sources, strict=True)), self._support)
        scores = [[sentence["score"] for sentence in support] or [0.0] for support in found]
        return PairScores(
            np.array([[min(row)] for row in scores]),
            f"faithfulness:{self.judge.identity}-{self.judge.method}-{METHOD}",
            {"sentence_mean": np.array([[fmean(row)] for row in scores])},
            pair_details=[{"support": support} for support in found],
        )

    def summary(self, scores: PairScores) -> dict[str, Any]:
        summary = super().summary(scores)
        if self.judge.name == DEFAULT_MODEL:
            summary["faithfulness"]["flag_accuracy"] = FLAG_ACCURACY
        return summary

    def _support(self, pairs: list[TextPair], report: "Progress") -> list[list[Support]]:
        each = [(source, claims(prediction)) for prediction, source in pairs]
        asked = [(source, claim.text) for source, said in each for claim in said]
        verdicts, found = iter(self.judge.verdicts(asked, report)), []
        for text, said in each:
            source = Source(text)
            found.append([source.support(claim, next(verdicts)) for claim in said])
        return found

    def _warn_of_unreadable(self, predictions: Sequence[str]) -> None:
        if count := sum(map(self.judge.cannot_read, predictions)):
            log.warning(
                f"{count:,} of {len(predictions):,} summaries have characters that "
                f"{self.judge.name} does not know, so only the count of shared words sees those. "
                "For another language, name a --faithfulness-model that reads it."
            )


def claims(summary: str) -> list[Claim]:
    """Split a summary into sentences. A heading or a list's number joins the next sentence."""
    found, spans = [], list(_sentences(summary))
    waiting: list[Span] = []
    for span in spans:
        waiting.append(span)
        if span == spans[-1] or not _introduces(summary[slice(*span)]):
            texts = [summary[start:end] for start, end in waiting]
            said = " ".join(filter(None, map(_without_list_mark, texts))) or " ".join(texts)
            found.append(Claim((waiting[0][0], span[1]), said))
            waiting = []
    return found


def _sentences(text: str) -> Iterator[Span]:
    end = 0
    for sentence in filter(None, map(str.strip, words.sentences(text))):
        start = text.index(sentence, end)
        yield start, (end := start + len(sentence))


def _introduces(text: str) -> bool:
    heading = text.endswith(":") or (text.isupper() and text[-1].isalpha())
    if heading and words.count_words(text) <= _HEADING_WORDS:
        return True
    return not words.stems_in_order(_without_list_mark(text))


def _without_list_mark(text: str) -> str:
    return text[mark.end() :] if (mark := _LIST_MARK.match(text)) else text


class Source:
    """A source's words, its pairs of neighbouring words, and its short pieces."""

    def __init__(self, text: str) -> None:
        in_order = words.stems_in_order(text)
        self._words, self._pairs = set(in_order), set(pairwise(in_order))
        self._pieces = [
            piece.span() for span in _sentences(text) for piece in _PIECE.finditer(text, *span)
        ]
        self._piece_words = [words.stems(text[start:end]) for start, end in self._pieces]
        self._pieces_with = Counter(stem for stems in self._piece_words for stem in stems)

    def support(self, claim: Claim, verdicts: Verdicts) -> Support:
        """Score a claim by the mean of the model's best verdict and the two `overlap` measures."""
        said, probability = words.stems_in_order(claim.text), max(verdicts.values())
        # Nothing supports a sentence with no words, and a source with none supports nothing.
        judged = said and self._words
        score = 100 * fmean([probability, *self.overlap(claim.text)]) if judged else 0.0
        return Support(
            span=list(claim.span),
            score=score,
            supported=score >= _LEAST_SCORE and probability >= _LEAST_PROBABILITY,
            passage=list(self._passage(set(said), verdicts)),
        )

    def overlap(self, sentence: str) -> tuple[float, float]:
        """Return 1 / (1 + the words that the source lacks), and the same for pairs of neighbours.

        These are counts and not shares, since one invention makes a long sentence false too.
        """
        said = words.stems_in_order(sentence)
        new_words = len(set(said) - self._words)
        new_pairs = len(set(pairwise(said)) - self._pairs) if len(said) > 1 else new_words
        return 1 / (1 + new_words), 1 / (1 + new_pairs)

    def _passage(self, said: set[str], verdicts: Verdicts) -> Span:
        """Return the shortest passage with most of the claim's words, in a supporting window.

        A word that is rare in the source counts for more.
        """
        weights = {s: 1 / self._pieces_with[s] for s in sorted(said) if s in self._pieces_with}
        whole = sum(weights.values()) or 1

        def candidates() -> Iterator[tuple[float, int, Span]]:
            for window, probability in verdicts.items():
                for (start, end), stems in self._passages_in(window):
                    shared = sum(weight for stem, weight in weights.items() if stem in stems)
                    yield -(probability + shared / whole), end - start, (start, end)

        return min(candidates(), default=(0, 0, (0, 0)))[-1]

    def _passages_in(self, window: Span) -> Iterator[tuple[Span, set[str]]]:
        """Yield each short run of the pieces that reach into the window, with its words."""
        low = bisect_right(self._pieces, window[0], key=lambda piece: piece[1])
        high = bisect_left(self._pieces, window[1], key=lambda piece: piece[0])
        for first in range(low, high):
            stems: set[str] = set()
            for last in range(first, min(first + _PASSAGE_SENTENCES, high)):
                start, end = self._pieces[first][0], self._pieces[last][1]
                if end - start <= _PASSAGE_CHARACTERS:
                    stems = stems | self._piece_words[last]
                    yield (start, end), stems
