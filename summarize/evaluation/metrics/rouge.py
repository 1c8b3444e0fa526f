"""ROUGE, by the rouge-score package."""

from collections.abc import Sequence
from importlib.metadata import version
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray
from rouge_score.rouge_scorer import RougeScorer

from summarize.evaluation import words
from summarize.evaluation.languages import in_another_script, needs_unicode
from summarize.evaluation.metrics.base import Column, Metric, PairScores
from summarize.evaluation.sharing import ALONE, Sharing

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
        return self.score_shared(predictions, references, ALONE)

    def score_shared(
        self, predictions: Sequence[str], references: Sequence[Sequence[str]], processes: Sharing
    ) -> PairScores:
        keys = [column.key for column in self.columns]
        # The language is told from all the references, so that no process's share changes it.
        every = [text for texts in references for text in texts]
        other, rule = needs_unicode(every), words.sentence_rule(every)
        in_order = iter(scorers(other, keys))
        chosen = [[next(in_order) for _ in texts] for texts in references]

        def score_pair(row: int) -> NDArray[np.float64]:
            texts = predictions[row], *references[row]
            ours, *theirs = ("\n".join(words.sentences(text, rule)) for text in texts)
            found = [s.score(text, ours) for s, text in zip(chosen[row], theirs, strict=True)]
            best = [max((one[key] for one in found), key=attrgetter("fmeasure")) for key in keys]
            return np.array(best, np.float64)

        order = range(len(references))
        table = np.array(processes.share_out(order, lambda rows: list(map(score_pair, rows))))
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
