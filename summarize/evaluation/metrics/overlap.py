"""How much of a summary is copied from its source. It needs no model and no reference."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from summarize.evaluation.metrics.base import Column, Metric, PairScores, References
from summarize.evaluation.words import stems_in_order


class Overlap(Metric):
    """The share of a summary's pairs of adjacent words that its source has too, by their stems."""

    name = "Source overlap"
    columns = (Column("overlap", "Source overlap"),)
    needs_references = False
    needs_sources = True

    def score(
        self, predictions: Sequence[str], references: References, sources: Sequence[str]
    ) -> PairScores:
        shares = self.map_rows(len(predictions), lambda row: _share(predictions[row], sources[row]))
        return PairScores(100 * np.array(shares, np.float64)[:, None], "overlap:bigrams1")


def _share(summary: str, source: str) -> float:
    ours, theirs = stems_in_order(summary), stems_in_order(source)
    if len(ours) < 2:  # A lone word counts by itself.
        return float(any(word in theirs for word in ours))
    known = set(pairwise(theirs))
    return sum(pair in known for pair in pairwise(ours)) / (len(ours) - 1)
