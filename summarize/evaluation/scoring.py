"""Scoring predictions by every metric."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.data import sentences
from summarize.data.arguments import as_list
from summarize.data.pairs import Pair
from summarize.evaluation import intervals, metrics
from summarize.evaluation.metrics.base import Column, Metric, PairScores
from summarize.evaluation.sharing import ALONE, Sharing
from summarize.runtime.errors import UserError

# A source's one reference, or all of them.
Reference = str | Sequence[str]


@dataclass(frozen=True)
class Scores:
    """Every metric's scores for each pair. `empty` counts the predictions that are blank."""

    by_metric: Mapping[Metric, PairScores]
    signature: str
    empty: int

    @property
    def columns(self) -> list[Column]:
        return [column for metric in self.by_metric for column in metric.columns]

    @cached_property
    def table(self) -> NDArray[np.float64]:
        """The scores as [pair, column]."""
        return np.hstack([scores.table for scores in self.by_metric.values()])

    def by_pair(self, key: str) -> NDArray[np.float64]:
        return self.table[:, [column.key for column in self.columns].index(key)]

    def mean(self, key: str) -> float:
        return float(self.by_pair(key).mean())

    def summary(self) -> dict[str, Any]:
        """The content of scores.json."""
        summary = {"count": len(self.table), "signature": self.signature, "empty": self.empty}
        for metric, scores in self.by_metric.items():
            summary |= metric.summary(scores)
        return summary


def score_pairs(
    predictions: Sequence[str], references: Sequence[Reference], processes: Sharing = ALONE
) -> Scores:
    """Score by every metric. All of the `processes` must call this, and all get the scores."""
    if len(predictions) != len(references):
        raise UserError(
            f"There are {len(predictions):,} predictions and {len(references):,} references. "
            "Give one prediction for each reference, in the same order."
        )
    if not references:
        raise UserError("There is nothing to score. Give at least one prediction and reference.")
    several = [[given] if isinstance(given, str) else given for given in references]
    by_metric = {
        metric: metric.score_shared(predictions, several, processes) for metric in metrics.METRICS
    }
    parts = [*(scores.signature for scores in by_metric.values()), intervals.SIGNATURE]
    if (most := max(map(len, several))) > 1:
        parts.append(f"references:best-of-{most}")
    return Scores(by_metric, "|".join(parts), sum(not text.strip() for text in predictions))


def score(
    predictions: Iterable[str], references: Iterable[Reference], *, keep_marks: bool = False
) -> dict[str, Any]:
    """ROUGE-1, -2, -L and -Lsum from 0 to 100, in the form of scores.json.

    A reference may be a list of texts, of which the best counts. Sentence marks that run through
    the texts are sentence ends, unless `keep_marks`.
    """
    ours = as_list(predictions, "predictions")
    if not all(isinstance(text, str) for text in ours):
        raise TypeError("predictions must be a list of strings")
    return _of_texts(ours, list(map(_texts, as_list(references, "references"))), keep_marks)


def _texts(reference: object) -> list[str]:
    """The one or more texts of an item of `references`."""
    if isinstance(reference, Pair):
        raise TypeError("references must be summaries, not pairs. Pass each pair's faq.")
    if isinstance(reference, str):
        return [reference]
    texts = as_list(reference, "a row of references")
    if not (texts and all(isinstance(text, str) for text in texts)):
        raise TypeError("references must be a list of strings, or of lists of one or more strings")
    return texts


def _of_texts(
    predictions: list[str], references: Sequence[Sequence[str]], keep_marks: bool
) -> dict[str, Any]:
    if keep_marks:
        return score_pairs(predictions, references).summary()
    every = [text for row in references for text in row]
    ours = sentences.without_marks(predictions, "predictions")
    theirs = iter(plain := sentences.without_marks(every, "references"))
    summary = score_pairs(ours, [[next(theirs) for _ in row] for row in references]).summary()
    return summary if (ours, plain) == (predictions, every) else sentences.signed(summary)
