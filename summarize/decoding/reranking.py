"""Choosing among a search's finished beams by the ROUGE-L that each can expect. No torch."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist

from summarize.config import migrations
from summarize.data.pairs import Pair
from summarize.evaluation.words import EnglishWords, UnicodeWords, needs_unicode
from summarize.runs.averaged import reranking_run
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_line, read_versioned, write_text
from summarize.runtime.logging import log

FORMAT_VERSION = 1
_MOST_PAIRS = 1000
_FEWEST_SOURCES_OF_A_WORD = 3
# A beam's likelihood is in nats a token, and the other two terms are in ROUGE-L from 0 to 1.
# A stored run's summaries depend on these, so other values need a new format version.
_LIKELIHOOD_WEIGHT, _AGREEMENT_WEIGHT = 0.25, 0.5


class Candidate(NamedTuple):
    text: str
    log_probability: float
    tokens: int


class Reranker:
    """Orders a search's candidates, by a regression from a source's words to each one's ROUGE-L.

    `summaries` are training summaries, and `words` has the words of each one's source. `unicode`
    says that those are the Unicode tokenizer's.
    """

    def __init__(self, summaries: list[str], words: list[list[str]], unicode: bool) -> None:
        self._stored = {"summaries": summaries, "words": words, "unicode": unicode}
        self._words = (UnicodeWords() if unicode else EnglishWords()).tokenize
        self._summaries = [self._words(summary) for summary in summaries]
        counts = Counter(word for bag in words for word in bag)
        self._columns = {word: column for column, word in enumerate(counts)}
        self._idf = np.log([(len(words) + 1) / (count + 1) for count in counts.values()])
        table = np.zeros((len(words), len(counts)))
        for row, bag in zip(table, words, strict=True):
            columns, values = self._features(bag)
            row[columns] = values
        mean = table.mean(axis=0)
        table -= mean
        # A ridge regression's prediction is a weighted sum of its training targets. The weights
        # depend on the source alone, so one solution serves every candidate.
        self._by_word = np.linalg.solve(table @ table.T + np.eye(len(table)), table).T.copy()
        self._offset = mean @ self._by_word

    @classmethod
    def fit(cls, pairs: Sequence[Pair]) -> Self:
        """Learn from up to 1,000 training pairs, taken evenly from all of them."""
        count = min(len(pairs), _MOST_PAIRS)
        used = [pairs[row * len(pairs) // count] for row in range(count)]
        summaries = [pair.faq for pair in used]
        unicode = all(needs_unicode(summaries))
        tokenize = (UnicodeWords() if unicode else EnglishWords()).tokenize
        bags = [set(tokenize(pair.chq)) for pair in used]
        counts = Counter(word for bag in bags for word in bag)
        known = {word for word, sources in counts.items() if sources >= _FEWEST_SOURCES_OF_A_WORD}
        return cls(summaries, [sorted(bag & known) for bag in bags], unicode)

    def save(self, run: Run) -> None:
        write_text(run.reranker, json_line({"format_version": FORMAT_VERSION, **self._stored}))

    def _features(self, words: Sequence[str]) -> tuple[list[int], NDArray[np.float64]]:
        columns = sorted({self._columns[word] for word in words if word in self._columns})
        values = self._idf[columns]
        return columns, values / max(float(np.linalg.norm(values)), 1e-9)

    def merits(self, source: str, candidates: Sequence[Candidate]) -> NDArray[np.float64]:
        """Rate candidates by likelihood, by agreement with the rest, and by the regression."""
        columns, values = self._features(self._words(source))
        weights = values @ self._by_word[columns] - self._offset
        texts = [self._words(candidate.text) for candidate in candidates]
        totals = np.array([candidate.log_probability for candidate in candidates])
        shares = np.exp(totals - np.logaddexp.reduce(totals))
        return (
            _LIKELIHOOD_WEIGHT * totals / [candidate.tokens for candidate in candidates]
            + _AGREEMENT_WEIGHT * _rouge_l(texts, texts) @ shares
            + _rouge_l(texts, self._summaries) @ weights
        )


def load_reranker(model: str, asked: bool | None) -> Reranker | None:
    """Return the reranker of a run, or of a mean's first run. None if it has none or is off."""
    if asked is False:
        return None
    named = Run.at(model)
    run = named if named and named.read_config().methods.rerank else reranking_run(model)
    if run is None:
        if asked:
            raise UserError(
                f"{model} is not a run that was trained with --rerank. Name one, or leave it out."
            )
        if (owner := Run.of_model_folder(Path(model).expanduser())) and owner.reranker.is_file():
            log.warning(
                f"{model} alone gives the first beam, and its run's scores are of reranked beams. "
                f"Name the run, {owner.path}, or pass --no-rerank."
            )
        return None
    if not (file := run.reranker).is_file():
        if not (named or asked):  # A mean is a model folder, which may be passed on alone.
            log.warning(
                f"{model} gives the first beam, since its runs' reranker, {file}, is not there. "
                "Restore it, or pass --no-rerank."
            )
            return None
        raise UserError(f"{file} is missing. Restore it, or pass --no-rerank.")
    stored = read_versioned(file, FORMAT_VERSION)
    try:
        stored = migrations.reranker(stored)
        return Reranker(stored["summaries"], stored["words"], stored["unicode"])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{file} is damaged. Restore it, or pass --no-rerank.") from error


def _rouge_l(texts: Sequence[list[str]], others: Sequence[list[str]]) -> NDArray[np.float64]:
    """Return the F1 of each text's words against each of the others', from 0 to 1."""
    common = cdist(texts, others, scorer=LCSseq.similarity)
    lengths = np.add.outer(list(map(len, texts)), list(map(len, others)))
    return 2 * common / np.maximum(lengths, 1)
