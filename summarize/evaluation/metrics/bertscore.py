"""BERTScore, as the bert-score package gives it with no idf weights and no rescaling."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from summarize.evaluation.metrics.base import Column, PairScores
from summarize.evaluation.metrics.model_based import ModelMetric, Texts
from summarize.runtime.logging import log

if TYPE_CHECKING:
    from summarize.evaluation.judges.similarity import Similarity

DEFAULT_MODEL = "FacebookAI/roberta-large"


class BertScore(ModelMetric["Similarity"]):
    """Of several references, precision, recall and F1 each take their best, or their mean."""

    name = "BERTScore"
    columns = (Column("bertscore", "BERTScore", "f1"),)

    def open(self) -> "Similarity":
        from summarize.evaluation.judges.similarity import Similarity

        name = self.settings.bertscore_model or DEFAULT_MODEL
        return Similarity(name, self.settings.bertscore_layer, self.device)

    def score(
        self,
        predictions: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[str],
    ) -> PairScores:
        rows = zip(predictions, references, strict=True)
        pairs = [Texts(ours, theirs) for ours, several in rows for theirs in several]
        self._warn_of_long({text for pair in pairs for text in pair})
        matches = iter(self.shared_out(pairs, self.judge.matches))
        combine = np.mean if self.settings.references_rule == "mean" else np.max
        table = np.array([combine(list(islice(matches, len(r))), axis=0) for r in references])
        precision, recall, f1 = np.hsplit(100 * table, 3)
        signature = f"bertscore:{self.judge.identity}-layer{self.judge.layer}-noidf-raw"
        return PairScores(f1, signature, {"precision": precision, "recall": recall})

    def _warn_of_long(self, texts: set[str]) -> None:
        if count := sum(map(self.judge.is_long, texts)):
            log.warning(
                f"BERTScore reads {count:,} of {len(texts):,} texts in overlapping windows, since "
                f"they exceed {self.judge.positions} tokens. The bert-score package would cut "
                "them, so its scores differ."
            )
