"""Faithfulness: the chance that the source supports the summary's least supported sentence.

Any change to a score or a flag needs a new `METHOD`, and the flag's accuracy measured again.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np
import regex

from summarize.evaluation import words
from summarize.evaluation.evidence import Source, Span, sentence_spans
from summarize.evaluation.metrics.base import Column, ModelMetric, PairScores, References, TextPair
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

if TYPE_CHECKING:
    from summarize.evaluation.judges.base import Progress
    from summarize.evaluation.judges.entailment import Entailment

DEFAULT_MODEL = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"
# From scripts/checker_accuracy.py, with the default model.
FLAG_ACCURACY = (
    "By people's judgements, 24 of 55 flagged summaries of doctors' visits were false, and 14 of "
    "the 145 others. So were 83 of 110 flagged sentences about meetings, and 77 of the 273 others."
)
METHOD = "worst-sentence2"
# A sentence is flagged below this, which balanced the two errors on the summaries that were fitted.
LEAST_SCORE = 65
_HEADING_WORDS = 5
_LIST_MARK = regex.compile(r"(?:\d{1,2}[.)]|[-*•])(?:\s+|\Z)")


class Signs(NamedTuple):
    """What is known of a sentence. The log-odds that it is supported are their weighted sum."""

    constant: float
    # The model's log-odds of entailment against contradiction.
    verdict: float
    # log(1 + a count), and not a share, since one invention makes a long sentence false too.
    new_pairs: float
    said_by_others: float


# Fitted to people's judgements by scripts/checker_accuracy.py.
WEIGHTS = Signs(constant=2.34, verdict=0.18, new_pairs=-1.07, said_by_others=-1.47)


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
    columns = (Column("faithfulness", "Faithfulness", method=METHOD),)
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
        found = self.judged(list(zip(predictions, sources, strict=True)), self.support)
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

    def support(self, pairs: list[TextPair], report: "Progress") -> list[list[Support]]:
        """Judge each sentence of each pair, which is a summary and its source."""
        found = []
        for (summary, _), (source, signs) in zip(pairs, self.signs(pairs, report), strict=True):
            each = zip(claims(summary), signs, strict=True)
            found.append([_support(claim, source, its_signs) for claim, its_signs in each])
        return found

    def signs(self, pairs: list[TextPair], report: "Progress") -> list[tuple[Source, list[Signs]]]:
        """Return each pair's source, and the signs of each of its summary's sentences."""
        source_of = cache(Source)
        asked = [(source_of(text), one.text) for summary, text in pairs for one in claims(summary)]
        verdicts, found = iter(self.judge.verdicts(asked, report)), []
        for summary, text in pairs:
            source = source_of(text)
            signs = [
                Signs(
                    constant=1,
                    verdict=next(verdicts),
                    new_pairs=math.log1p(source.new_pairs(said)),
                    said_by_others=source.said_by_others(said),
                )
                for _, said in claims(summary)
            ]
            found.append((source, signs))
        return found

    def _warn_of_unreadable(self, predictions: Sequence[str]) -> None:
        if count := sum(map(self.judge.cannot_read, predictions)):
            log.warning(
                f"{count:,} of {len(predictions):,} summaries have characters that "
                f"{self.judge.name} does not know, so only the count of shared words sees those. "
                "For another language, name a --faithfulness-model that reads it."
            )


def _support(claim: Claim, source: Source, signs: Signs) -> Support:
    # Nothing supports a sentence with no words, and a source with none supports nothing.
    judged = source.has_words and words.stems(claim.text)
    score = 50 * (1 + math.tanh(np.dot(WEIGHTS, signs) / 2)) if judged else 0.0
    return Support(
        span=list(claim.span),
        score=score,
        supported=score >= LEAST_SCORE,
        passage=list(source.passage(claim.text)),
    )


def claims(summary: str) -> list[Claim]:
    """Split a summary into sentences. A heading or a list's number joins the next sentence."""
    found, spans = [], list(sentence_spans(summary))
    waiting: list[Span] = []
    for span in spans:
        waiting.append(span)
        if span == spans[-1] or not _introduces(summary[slice(*span)]):
            texts = [summary[start:end] for start, end in waiting]
            said = " ".join(filter(None, map(_without_list_mark, texts))) or " ".join(texts)
            found.append(Claim((waiting[0][0], span[1]), said))
            waiting = []
    return found


def _introduces(text: str) -> bool:
    heading = text.endswith(":") or (text.isupper() and text[-1].isalpha())
    if heading and words.count_words(text) <= _HEADING_WORDS:
        return True
    return not words.stems_in_order(_without_list_mark(text))


def _without_list_mark(text: str) -> str:
    return text[mark.end() :] if (mark := _LIST_MARK.match(text)) else text
