"""ROUGE, with the rouge-score package's tokenizer and exactly its scores."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from importlib.metadata import version
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq

from summarize.evaluation import words
from summarize.evaluation.metrics.base import Column, Metric, PairScores, References
from summarize.evaluation.metrics.lcs import union_hits

ROUGE_L = Column("rougeL", "ROUGE-L", "f1")
Tokenize = Callable[[str], list[str]]
# Precision, recall and F1, from 0 to 1.
Score = tuple[float, float, float]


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
        asked = self.settings
        # The language is told from all the references, so that no process's share changes it.
        every = [text for texts in references for text in texts]
        if asked.rouge_tokenizer == "auto":
            unicode = words.needs_unicode(every)
        else:
            unicode = [asked.rouge_tokenizer == "unicode"] * len(every)
        rule = "lines" if asked.sentences == "lines" else words.sentence_rule(every)
        in_order = iter(tokenizers(unicode, stemming=not asked.no_stem))
        chosen = [[next(in_order) for _ in texts] for texts in references]

        def sentences(text: str) -> list[str]:
            return text.split("\n") if rule == "lines" else words.sentences(text, rule)

        def score_pair(row: int) -> NDArray[np.float64]:
            ours, each = sentences(predictions[row]), []
            for split, theirs in zip(chosen[row], map(sentences, references[row]), strict=True):
                each.append(_all_scores(list(map(split, theirs)), list(map(split, ours))))
            return _of_several(np.array(each), asked.references_rule)

        table = np.array(self.map_rows(len(references), score_pair))
        precision, recall, f1 = np.moveaxis(100 * table, 2, 0)
        named = "unicode" if all(unicode) else "porter+unicode" if any(unicode) else "porter"
        signature = (
            f"rouge-score:{version('rouge-score')}|tokenizer:{named}"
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


def tokenizers(needs_unicode: Sequence[bool], stemming: bool = True) -> list[Tokenize]:
    """Return the tokenizer for each reference, given whether it needs Unicode words."""
    english, unicode = words.EnglishWords(stemming).tokenize, words.UnicodeWords().tokenize
    return [unicode if needed else english for needed in needs_unicode]


def rouge_l(reference: list[str], prediction: list[str]) -> Score:
    return _score(LCSseq.similarity(reference, prediction), len(reference), len(prediction))


def _all_scores(reference: list[list[str]], prediction: list[list[str]]) -> list[Score]:
    """Return a score for each of the metric's columns, given the words of each sentence."""
    theirs, ours = (list(chain.from_iterable(text)) for text in (reference, prediction))
    whole = by_sentence = rouge_l(theirs, ours)
    if len(reference) > 1 or len(prediction) > 1:
        by_sentence = _score(union_hits(reference, prediction), len(theirs), len(ours))
    return [_shared(theirs, ours), _shared(pairwise(theirs), pairwise(ours)), whole, by_sentence]


def _shared(reference: Iterable[Hashable], prediction: Iterable[Hashable]) -> Score:
    theirs, ours = Counter(reference), Counter(prediction)
    return _score((theirs & ours).total(), theirs.total(), ours.total())


def _score(hits: int, in_reference: int, in_prediction: int) -> Score:
    if not hits:
        return 0.0, 0.0, 0.0
    precision, recall = hits / in_prediction, hits / in_reference
    return precision, recall, 2 * precision * recall / (precision + recall)
