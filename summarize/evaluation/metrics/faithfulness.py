"""Faithfulness: how well the source supports the summary's least supported sentence."""

from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from summarize.evaluation.languages import language_of
from summarize.evaluation.metrics.base import Column, PairScores
from summarize.evaluation.metrics.model_based import ModelMetric, Texts
from summarize.evaluation.support import METHOD, Source, Support, claims
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

if TYPE_CHECKING:
    from summarize.evaluation.judges.base import Report
    from summarize.evaluation.judges.entailment import Entailment

DEFAULT_MODEL = "google/flan-t5-base"
# From scripts/metric_agreement.py, with the default model.
FLAG_ACCURACY = (
    "Of 400 summaries of doctors' visits that people had judged, 147 had a flagged sentence. Of "
    "those, 52 (35%) had a wrong or invented fact, against 34 (13%) of the others, and it caught "
    "23 of the 33 with an invented one. It also flagged 64 of 100 correct summaries of questions."
)


class Faithfulness(ModelMetric["Entailment"]):
    """An empty summary scores 0. `sentence_mean` is the mean of a summary's sentences."""

    name = "Faithfulness"
    columns = (Column("faithfulness", "Faithfulness"),)
    needs_references = False
    needs_sources = True

    def check(self, references: Sequence[Sequence[str]], sources: Sequence[str]) -> None:
        if not self.settings.faithfulness_model and language_of(sources) != "english":
            raise UserError(
                f"The sources are not in English, and {DEFAULT_MODEL}, the default model of "
                "faithfulness, is known to judge only that. Give --faithfulness-model a "
                "multilingual classifier for NLI, or choose other --metrics."
            )
        super().check(references, sources)

    def model_for(self, references: Sequence[Sequence[str]], sources: Sequence[str]) -> str:
        return self.settings.faithfulness_model or DEFAULT_MODEL

    def open(self, name: str) -> "Entailment":
        from summarize.evaluation.judges.entailment import Entailment

        return Entailment(name, self.device)

    def score(
        self,
        predictions: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[str],
    ) -> PairScores:
        self.choose_judge(references, sources)
        pairs = [Texts(*texts) for texts in zip(predictions, sources, strict=True)]
        self._warn_of_unreadable(pairs)
        found = self.shared_out(pairs, self._support)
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

    def _support(self, pairs: list[Texts], report: "Report") -> list[list[Support]]:
        each = [(source, claims(prediction)) for prediction, source in pairs]
        asked = [(source, claim.text) for source, own in each for claim in own]
        verdicts, found = iter(self.judge.verdicts(asked, report)), []
        for text, own in each:
            source = Source(text)
            found.append([source.support(claim, next(verdicts)) for claim in own])
        return found

    def _warn_of_unreadable(self, pairs: list[Texts]) -> None:
        if count := sum(self.judge.cannot_read(pair.prediction) for pair in pairs):
            log.warning(
                f"{count:,} of {len(pairs):,} summaries have characters that {self.judge.name} "
                "does not know, so only the count of shared words sees those. For another "
                "language, name a --faithfulness-model that reads it."
            )
