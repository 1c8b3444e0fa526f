"""ROUGE from rouge-score, as means with seeded intervals and a signature."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rouge_score.rouge_scorer import RougeScorer

from summarize.evaluation import words
from summarize.runtime.errors import UserError

METRICS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
NAMES = ("ROUGE-1", "ROUGE-2", "ROUGE-L", "ROUGE-Lsum")
_RESAMPLES = 1000
_SEED = 0
# A source's one reference, or all of them.
Reference = str | Sequence[str]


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


def score_pairs(predictions: Sequence[str], references: Sequence[Reference]) -> Scores:
    """Of several references, the one with the best F1 counts, for each metric by itself."""
    if len(predictions) != len(references):
        raise UserError(
            f"There are {len(predictions):,} predictions and {len(references):,} references. "
            "Give one prediction for each reference, in the same order."
        )
    if not references:
        raise UserError("There is nothing to score. Give at least one prediction and reference.")
    several = [[given] if isinstance(given, str) else given for given in references]
    chosen, tokenizer = scorers([texts[0] for texts in several], METRICS)
    table = np.empty((len(references), len(METRICS), 3))
    for row, scorer, prediction, texts in zip(table, chosen, predictions, several, strict=True):
        ours, *theirs = ("\n".join(words.sentences(text)) for text in (prediction, *texts))
        result = scorer.score_multi(theirs, ours) if theirs[1:] else scorer.score(theirs[0], ours)
        row[:] = [result[metric] for metric in METRICS]
    signature = (
        f"rouge-score:{version('rouge-score')}|tokenizer:{tokenizer}"
        f"|sentences:{words.SENTENCE_RULE}|ci:bootstrap{_RESAMPLES}-seed{_SEED}"
    )
    if (most := max(map(len, several))) > 1:
        signature += f"|references:best-of-{most}"
    return Scores(100 * table, signature, sum(not text.strip() for text in predictions))


def score(predictions: Iterable[str], references: Iterable[Reference]) -> dict[str, Any]:
    """ROUGE-1, -2, -L and -Lsum from 0 to 100, in the form of scores.json.

    A reference may be a list of texts, of which the best counts.
    """
    ours, theirs = list(predictions), list(references)
    if isinstance(predictions, str) or not all(isinstance(text, str) for text in ours):
        raise TypeError("predictions must be a list of strings")
    if isinstance(references, str) or not all(map(_is_reference, theirs)):
        raise TypeError("references must be a list of strings, or of lists of one or more strings")
    return score_pairs(ours, theirs).summary()


def _is_reference(given: object) -> bool:
    texts = given if isinstance(given, list | tuple) else [given]
    return bool(texts) and all(isinstance(text, str) for text in texts)
