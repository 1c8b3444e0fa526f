"""chrF and BLEU, by sacreBLEU with its defaults.

The two private methods used here are the ones that sacreBLEU's significance tests use.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import regex

from summarize.evaluation.metrics.base import Column, Metric, PairScores, References

_HAN = regex.compile(r"\p{Han}")
_OTHER_UNSPACED = regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_SPACED_WORD = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Arabic}\p{Hangul}]+")


@cache
def _sacrebleu(name: str, **options: Any) -> Any:
    import sacrebleu  # Here, so that ROUGE alone does not wait for it.

    return getattr(sacrebleu, name)(**options)


def _chrf(statistics: list[int]) -> float:
    return _sacrebleu("CHRF")._compute_score_from_stats(statistics).score


def _bleu(statistics: list[int]) -> float:
    return _sacrebleu("BLEU")._compute_score_from_stats(statistics).score


class _CorpusMetric(Metric):
    """Several references count together, in sacreBLEU's way, whatever --references-rule is."""

    @abstractmethod
    def scorers(self, references: References) -> tuple[Any, Any]:
        """Return sacreBLEU's metric for the corpus, and its metric for a single pair."""

    def score(
        self, predictions: Sequence[str], references: References, sources: Sequence[str]
    ) -> PairScores:
        (column,), (corpus, single) = self.columns, self.scorers(references)

        def count(row: int) -> list[int]:
            streams = [[text] for text in references[row]]
            return corpus._extract_corpus_statistics([predictions[row]], streams)[0]

        counts = self.map_rows(len(predictions), count)
        table = np.array([[single._compute_score_from_stats(row).score] for row in counts])
        sizes = set(map(len, references))
        corpus.num_refs = sizes.pop() if len(sizes) == 1 else -1
        signature = f"sacrebleu-{column.key}:[{corpus.get_signature()}]"
        return PairScores(table, signature, statistics={column.key: np.array(counts)})


class ChrF(_CorpusMetric):
    name = "chrF"
    columns = (Column("chrf", "chrF", of_statistics=_chrf),)

    def scorers(self, references: References) -> tuple[Any, Any]:
        return _sacrebleu("CHRF"), _sacrebleu("CHRF")


class Bleu(_CorpusMetric):
    name = "BLEU"
    columns = (Column("bleu", "BLEU", of_statistics=_bleu),)

    def scorers(self, references: References) -> tuple[Any, Any]:
        tokenizer = _tokenizer([text for texts in references for text in texts])
        return _sacrebleu("BLEU", tokenize=tokenizer), _sacrebleu("BLEU", effective_order=True)


def _tokenizer(references: Sequence[str]) -> str:
    """Choose BLEU's tokenizer. The default would give 0 to a script that has no spaces."""
    if all(text.isascii() for text in references):
        return "13a"
    han, other, words = (
        sum(len(pattern.findall(text)) for text in references)
        for pattern in (_HAN, _OTHER_UNSPACED, _SPACED_WORD)
    )
    if han + other <= words:
        return "13a"
    return "zh" if han > 10 * other else "char"
