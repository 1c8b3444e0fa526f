"""ROUGE, by the rouge-score package."""

from collections.abc import Sequence
from importlib.metadata import version
from operator import attrgetter

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

from summarize.evaluation import words
from summarize.evaluation.languages import in_another_script, needs_unicode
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
        every = [text for texts in references for text in texts]
        other, rule = needs_unicode(every), words.sentence_rule(every)
        chosen = iter(scorers(other, keys))
        table = np.empty((len(references), len(keys), 3))
        for row, text, texts in zip(table, predictions, references, strict=True):
            ours, *theirs = ("\n".join(words.sentences(one, rule)) for one in (text, *texts))
            found = [next(chosen).score(reference, ours) for reference in theirs]
            row[:] = [max((one[key] for one in found), key=attrgetter("fmeasure")) for key in keys]
        precision, recall, f1 = np.moveaxis(100 * table, 2, 0)
        signature = (
            f"rouge-score:{version('rouge-score')}|tokenizer:{_tokenizers(other, references)}"
            f"|sentences:{rule}"
        )
        return PairScores(f1, signature, {"precision": precision, "recall": recall})


def scorers(other: Sequence[bool], keys: Sequence[str]) -> list[RougeScorer]:
    """The scorer for each reference, given whether it needs the Unicode tokenizer."""
    english = RougeScorer(list(keys), tokenizer=words.EnglishWords())
    unicode = RougeScorer(list(keys), tokenizer=words.UnicodeWords())
    return [unicode if is_other else english for is_other in other]


def _tokenizers(other: list[bool], references: Sequence[Sequence[str]]) -> str:
    """Their name in the signature. A mix that the first release made otherwise has its own."""
    if all(other) or not any(other):
        return "unicode" if all(other) else "porter"
    by_pair = in_another_script([texts[0] for texts in references])
    then = [is_other for is_other, texts in zip(by_pair, references, strict=True) for _ in texts]
    return "porter+unicode" if other == then else "porter+unicode2"
