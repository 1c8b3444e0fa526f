"""ROUGE from rouge-score, as means with seeded intervals and a signature."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rouge_score.rouge_scorer import RougeScorer

from summarize.errors import UserError
from summarize.evaluation import words

METRICS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
_RESAMPLES = 1000
_SEED = 0


@dataclass(frozen=True)
class Scores:
    """`table[pair, metric]` is (precision, recall, F1), from 0 to 100."""

    table: NDArray[np.float64]
    signature: str
    empty: int

    def f1(self, metric: str) -> float:
        return float(self.table[:, METRICS.index(metric), 2].mean())

    def summary(self) -> dict[str, Any]:
        """The content of scores.json."""
        means, intervals = self.table.mean(axis=0), bootstrap_intervals(self.table[:, :, 2])
        summary = {"count": len(self.table), "signature": self.signature, "empty": self.empty}
        for metric, (precision, recall, f1), ci95 in zip(
            METRICS, means.tolist(), intervals.tolist(), strict=True
        ):
            summary[metric] = {"f1": f1, "precision": precision, "recall": recall, "ci95": ci95}
        return summary


def bootstrap_intervals(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The percentile bootstrap of each column's mean."""
    # RandomState, because NumPy promises that its numbers never change between releases.
    random, count = np.random.RandomState(_SEED), len(values)
    means = [
        np.bincount(random.randint(count, size=count), minlength=count) @ values / count
        for _ in range(_RESAMPLES)
    ]
    return np.percentile(means, [2.5, 97.5], axis=0).T


def scorers(references: Sequence[str], metrics: Sequence[str]) -> tuple[list[RougeScorer], str]:
    """The scorer that suits each reference, and the name of their tokenizers."""
    english = RougeScorer(list(metrics), tokenizer=words.EnglishWords())
    unicode = RougeScorer(list(metrics), tokenizer=words.UnicodeWords())
    other = words.needs_unicode(references)
    name = "unicode" if all(other) else "porter+unicode" if any(other) else "porter"
    return [unicode if is_other else english for is_other in other], name


def score_pairs(predictions: Sequence[str], references: Sequence[str]) -> Scores:
    if len(predictions) != len(references):
        raise UserError(
            f"There are {len(predictions):,} predictions and {len(references):,} references. "
            "Give one prediction for each reference, in the same order."
        )
    if not references:
        raise UserError("There is nothing to score. Give at least one prediction and reference.")
    chosen, tokenizer = scorers(references, METRICS)
    table = np.empty((len(references), len(METRICS), 3))
    for row, scorer, prediction, reference in zip(
        table, chosen, predictions, references, strict=True
    ):
        result = scorer.score(*("\n".join(words.sentences(t)) for t in (reference, prediction)))
        row[:] = [result[metric] for metric in METRICS]
    signature = (
        f"rouge-score:{version('rouge-score')}|tokenizer:{tokenizer}"
        f"|sentences:{words.SENTENCE_RULE}|ci:bootstrap{_RESAMPLES}-seed{_SEED}"
    )
    return Scores(100 * table, signature, sum(not text.strip() for text in predictions))


def score(predictions: Iterable[str], references: Iterable[str]) -> dict[str, Any]:
    """ROUGE-1, -2, -L and -Lsum from 0 to 100, in the form of scores.json."""
    columns = []
    for name, texts in (("predictions", predictions), ("references", references)):
        columns.append(column := list(texts))
        if isinstance(texts, str) or not all(isinstance(text, str) for text in column):
            raise TypeError(f"{name} must be a list of strings")
    return score_pairs(*columns).summary()
