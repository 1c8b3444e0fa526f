"""ROUGE, by the rouge-score package."""

from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

from summarize.evaluation import words
from summarize.evaluation.metrics.base import Column, Metric, PairScores

ROUGE_L = Column("rougeL", "ROUGE-L", "f1")


class Rouge(Metric):
    """Of several references, the one with the best F1 counts, for each column by itself."""

    name = "ROUGE"
    columns = (
        Column("rouge1", "ROUGE-1", "f1"),
        Column("rouge2", "ROUGE-2", "f1"),
        ROUGE_L,
        Column("rougeLsum", "ROUGE-Lsum", "f1", prominent=False),
    )

    def score(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> PairScores:
        keys = [column.key for column in self.columns]
        chosen, tokenizer = scorers([texts[0] for texts in references], keys)
        table = np.empty((len(references), len(keys), 3))
        for row, scorer, text, texts in zip(table, chosen, predictions, references, strict=True):
            ours, first, *others = ("\n".join(words.sentences(one)) for one in (text, *texts))
            found = (
                scorer.score_multi([first, *others], ours) if others else scorer.score(first, ours)
            )
            row[:] = [found[key] for key in keys]
        precision, recall, f1 = np.moveaxis(100 * table, 2, 0)
        signature = (
            f"rouge-score:{version('rouge-score')}|tokenizer:{tokenizer}"
            f"|sentences:{words.SENTENCE_RULE}"
        )
        return PairScores(f1, signature, {"precision": precision, "recall": recall})


def scorers(references: Sequence[str], keys: Sequence[str]) -> tuple[list[RougeScorer], str]:
    """The scorer that suits each reference, and the name of their tokenizers."""
    english = RougeScorer(list(keys), tokenizer=words.EnglishWords())
    unicode = RougeScorer(list(keys), tokenizer=words.UnicodeWords())
    other = words.needs_unicode(references)
    name = "unicode" if all(other) else "porter+unicode" if any(other) else "porter"
    return [unicode if is_other else english for is_other in other], name
