"""BERTScore, as the bert-score package gives it with no idf weights and no rescaling."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from summarize.evaluation.metrics.base import Column, ModelMetric, PairScores, References
from summarize.evaluation.words import Language, language_of
from summarize.runtime.logging import log

if TYPE_CHECKING:
    from summarize.evaluation.judges.similarity import Similarity

# As in the bert-score package.
DEFAULT_MODELS: dict[Language, str] = {
    "english": "FacebookAI/roberta-large",
    "chinese": "google-bert/bert-base-chinese",
    "other": "google-bert/bert-base-multilingual-cased",
}


class BertScore(ModelMetric["Similarity"]):
    """Of several references, precision, recall and F1 each take their best, or their mean."""

    name = "BERTScore"
    columns = (Column("bertscore", "BERTScore", "f1"),)

    def model_for(self, references: References, sources: Sequence[str]) -> str:
        every = [text for texts in references for text in texts]
        return self.settings.bertscore_model or DEFAULT_MODELS[language_of(every)]

    def open(self, name: str) -> "Similarity":
        from summarize.evaluation.judges.similarity import Similarity

        return Similarity(name, self.settings.bertscore_layer, self.device)

    def score(
        self, predictions: Sequence[str], references: References, sources: Sequence[str]
    ) -> PairScores:
        self.choose_judge(references, sources)
        rows = zip(predictions, references, strict=True)
        pairs = [(ours, theirs) for ours, several in rows for theirs in several]
        self._warn_of_long({text for pair in pairs for text in pair})
        matches = iter(self.judged(pairs, self.judge.matches))
        combine = np.mean if self.settings.references_rule == "mean" else np.max
        table = np.array([combine(list(islice(matches, len(r))), axis=0) for r in references])
        precision, recall, f1 = np.hsplit(100 * table, 3)
        space = "-space" if self.judge.prefix else ""
        signature = f"bertscore:{self.judge.identity}-layer{self.judge.layer}{space}-noidf-raw"
        return PairScores(f1, signature, {"precision": precision, "recall": recall})

    def _warn_of_long(self, texts: set[str]) -> None:
        if count := sum(map(self.judge.is_long, texts)):
            log.warning(
                f"BERTScore reads {count:,} of {len(texts):,} texts in overlapping windows, since "
                f"they exceed {self.judge.positions} tokens. The bert-score package would cut "
                "them, so its scores differ."
            )
