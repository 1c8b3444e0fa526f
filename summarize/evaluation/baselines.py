"""Baselines that use no model: the floor that a score is read against."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, TypeVar

import numpy as np

from summarize.config import Reading
from summarize.data.layout import Layout
from summarize.data.pairs import Pair, references_of
from summarize.data.reader import Reader
from summarize.evaluation import words
from summarize.evaluation.languages import needs_unicode
from summarize.evaluation.metrics.rouge import ROUGE_L, scorers
from summarize.evaluation.scoring import Scorer, Scores

_MOST_COUNTED = 50_000
_MOST_CANDIDATES = 500
_MOST_REFERENCES = 100
# ROUGE-L fills a cell for each pair of words, so long summaries get fewer candidates.
_MOST_CELLS = 20_000_000

T = TypeVar("T")


@dataclass(frozen=True)
class Baseline:
    """A system to read a model's score against. `text` is its summary, if it has only one."""

    key: str
    name: str
    scores: Scores
    text: str | None = None


class TrainingPriors(NamedTuple):
    """What an evaluation takes from the training pairs: the constant summary for a baseline."""

    constant: str

    @classmethod
    def of(cls, train: Sequence[Pair], val: Sequence[Pair]) -> "TrainingPriors":
        return cls(best_constant(train, val))

    @classmethod
    def beside(
        cls, layout: Layout, reading: Reading, own: Reading | None = None
    ) -> "TrainingPriors | None":
        """Those of a folder's training and validation splits, if it has both."""
        if not {"train", "val"} <= layout.parts.keys():
            return None
        reader = Reader(reading.model_copy(update={"id_field": None}), own)
        return cls.of(*(reader.pairs(layout.split(s), scored=True) for s in ("train", "val")))


def baselines(pairs: Sequence[Pair], constant: str | None, scorer: Scorer) -> list[Baseline]:
    """Score each source's opening and, if there is one, the constant summary."""
    references, sources = list(references_of(pairs)), [pair.chq for pair in pairs]
    name, openings = _openings(pairs)
    found = [Baseline("lead", name, scorer(openings, references, sources))]
    if constant is not None:
        scores = scorer([constant] * len(pairs), references, sources)
        found.append(Baseline("constant", "One constant summary", scores, constant))
    return found


def baselines_without_references(
    sources: Sequence[str], summaries: Sequence[str], scorer: Scorer
) -> list[Baseline]:
    """Score each source's opening, as long as the average summary."""
    name, openings = _openings(list(map(Pair, sources, summaries)))
    return [Baseline("lead", name, scorer(openings, None, sources))]


def _openings(pairs: Sequence[Pair]) -> tuple[str, list[str]]:
    """Each source's opening, as long as the average reference."""
    rule = words.sentence_rule(pair.faq for pair in pairs)
    count = round(fmean(len(words.sentences(pair.faq, rule)) for pair in pairs))
    if count > 1:
        openings = ["\n".join(words.sentences(pair.chq, rule)[:count]) for pair in pairs]
        return f"First {count} sentences", openings
    count = max(1, round(fmean(words.count_words(pair.faq) for pair in pairs)))
    name = "First word" if count == 1 else f"First {count} words"
    return name, [words.opening_words(pair.chq, count) for pair in pairs]


def best_constant(train: Sequence[Pair], val: Sequence[Pair]) -> str:
    """The training summary with the best validation ROUGE-L, from a bounded, seeded sample."""
    references = [pair.faq for pair in _shuffled(val, _MOST_REFERENCES)]
    length = max(1.0, fmean(map(words.count_words, references)))
    affordable = int(_MOST_CELLS / (len(references) * length**2))
    counts = Counter(pair.faq for pair in _shuffled(train, _MOST_COUNTED))
    candidates = [text for text, _ in counts.most_common(min(_MOST_CANDIDATES, max(5, affordable)))]
    judges = list(zip(scorers(needs_unicode(references), [ROUGE_L.key]), references, strict=True))
    return max(
        candidates,
        key=lambda text: sum(judge.score(r, text)[ROUGE_L.key].fmeasure for judge, r in judges),
    )


def _shuffled(items: Sequence[T], limit: int) -> Iterator[T]:
    return (items[i] for i in np.random.RandomState(0).permutation(len(items))[:limit].tolist())
