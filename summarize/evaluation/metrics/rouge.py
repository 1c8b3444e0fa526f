"""ROUGE, by the rouge-score package."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.evaluation import words
from summarize.evaluation.metrics.base import Column, Metric, PairScores, References

ROUGE_L = Column("rougeL", "ROUGE-L", "f1")


class Rouge(Metric):
    """The F1 of shared words, pairs of words and longest common subsequences."""

    name = "ROUGE"
    columns = (
        Column("rouge1", "ROUGE-1", "f1"),
        Column("rouge2", "ROUGE-2", "f1"),
        ROUGE_L,
        Column("rougeLsum", "ROUGE-Lsum", "f1", prominent=False),
    )

    def score(
        self, predictions: Sequence[str], references: References, sources: Sequence[str]
    ) -> PairScores:
        keys, asked = [column.key for column in self.columns], self.settings
        # The language is told from all the references, so that no process's share changes it.
        every = [text for texts in references for text in texts]
        if asked.rouge_tokenizer == "auto":
            unicode = words.needs_unicode(every)
        else:
            unicode = [asked.rouge_tokenizer == "unicode"] * len(every)
        rule = "lines" if asked.sentences == "lines" else words.sentence_rule(every)
        in_order = iter(scorers(unicode, keys, stemming=not asked.no_stem))
        chosen = [[next(in_order) for _ in texts] for texts in references]

        def as_lines(text: str) -> str:
            return text if rule == "lines" else "\n".join(words.sentences(text, rule))

        def score_pair(row: int) -> NDArray[np.float64]:
            ours, theirs = as_lines(predictions[row]), map(as_lines, references[row])
            found = [s.score(text, ours) for s, text in zip(chosen[row], theirs, strict=True)]
            each = np.array([[one[key] for key in keys] for one in found], np.float64)
            return _of_several(each, asked.references_rule)

        table = np.array(self.map_rows(len(references), score_pair))
        precision, recall, f1 = np.moveaxis(100 * table, 2, 0)
        tokenizers = "unicode" if all(unicode) else "porter+unicode" if any(unicode) else "porter"
        signature = (
            f"rouge-score:{version('rouge-score')}|tokenizer:{tokenizers}"
            f"{'|stem:no' if asked.no_stem else ''}|sentences:{rule}"
        )
        return PairScores(f1, signature, {"precision": precision, "recall": recall})


def _of_several(each: NDArray[np.float64], rule: str) -> NDArray[np.float64]:
    """Combine a pair's scores, given as [reference, column, precision or recall or F1]."""
    if len(each) == 1:
        return each[0]
    if rule == "mean":
        return each.mean(axis=0)
    best = each[:, :, 2].argmax(axis=0)
    return each[best[0]] if rule == "best-rouge1" else each[best, np.arange(len(best))]


def scorers(needs_unicode: Sequence[bool], keys: Sequence[str], stemming: bool = True) -> list[Any]:
    """Return rouge-score's scorer for each reference, given whether it needs Unicode words."""
    from rouge_score.rouge_scorer import RougeScorer  # Only now, because it imports nltk.

    english = RougeScorer(list(keys), tokenizer=words.EnglishWords(stemming))
    unicode = RougeScorer(list(keys), tokenizer=words.UnicodeWords())
    return [unicode if needed else english for needed in needs_unicode]
