"""How much of a summary is copied from its source. It needs no model and no reference."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from summarize.evaluation import words
from summarize.evaluation.metrics.base import Column, Metric, PairScores


class Overlap(Metric):
    """The share of a summary's pairs of adjacent words that its source has too, by their stems."""

    name = "Source overlap"
    columns = (Column("overlap", "Source overlap"),)
    needs_references = False
    needs_sources = True

    def score(
        self,
        predictions: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[str],
    ) -> PairScores:
        shares = self.processes.share_out(
            range(len(predictions)), lambda rows: [_share(predictions[r], sources[r]) for r in rows]
        )
        return PairScores(100 * np.array(shares, np.float64)[:, None], "overlap:bigrams1")


def _share(summary: str, source: str) -> float:
    ours, theirs = ([words.stem(t[0]) for t in words.terms(text)] for text in (summary, source))
    if len(ours) < 2:  # A lone word counts by itself.
        return float(any(word in theirs for word in ours))
    known = set(pairwise(theirs))
    return sum(pair in known for pair in pairwise(ours)) / (len(ours) - 1)
