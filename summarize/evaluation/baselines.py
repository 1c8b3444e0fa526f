"""Baselines that use no model, and the likely cause when a model scores below one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

import numpy as np

from summarize.config.schema import Reading
from summarize.data.corpus.layout import Layout
from summarize.data.corpus.reader import Reader
from summarize.data.findings import Finding
from summarize.data.pairs import Pair, references_of, sources_of
from summarize.evaluation import words
from summarize.evaluation.metrics.base import References
from summarize.evaluation.metrics.rouge import Rouge, rouge_l, tokenizers
from summarize.evaluation.scoring import Scorer, Scores

_MOST_COUNTED = 50_000
_MOST_CANDIDATES = 500
_MOST_REFERENCES = 100
# ROUGE-L's cost grows with each pair of words, so long summaries get fewer candidates.
_MOST_CELLS = 20_000_000
# Repeats are counted in runs of this many words.
_RUN = 4
# How much more of the summaries than of the references must be repeats, for that to be the cause.
_MORE_REPEATS = 0.15
_TOO_SHORT, _TOO_LONG, _MOSTLY = 0.6, 1.7, 0.5

T = TypeVar("T")


@dataclass(frozen=True)
class Baseline:
    """A system to read a model's score against. `text` is its summary, if it has only one."""

    key: str
    name: str
    scores: Scores
    text: str | None = None


def constant_beside(layout: Layout, reading: Reading, trained: Reading | None = None) -> str | None:
    """Return the best constant summary of a folder that has training and validation splits."""
    if not {"train", "val"} <= layout.parts.keys():
        return None
    reader = Reader(reading.model_copy(update={"id_field": None}), trained)
    return best_constant(*(reader.pairs(layout.split(s), scored=True) for s in ("train", "val")))


def baselines(pairs: Sequence[Pair], constant: str | None, scorer: Scorer) -> list[Baseline]:
    """Score each source's opening and, if there is one, the constant summary."""
    references, sources = list(references_of(pairs)), sources_of(pairs)
    found = [lead_baseline(sources, [pair.faq for pair in pairs], references, scorer)]
    if constant is not None:
        scores = scorer([constant] * len(pairs), references, sources)
        found.append(Baseline("constant", "One constant summary", scores, constant))
    return found


def lead_baseline(
    sources: Sequence[str], summaries: Sequence[str], references: References | None, scorer: Scorer
) -> Baseline:
    """Score each source's opening, cut to the average length of the `summaries`."""
    rule = words.sentence_rule(summaries)
    count = round(fmean(len(words.sentences(text, rule)) for text in summaries))
    if count > 1:
        name = f"First {count} sentences"
        openings = ["\n".join(words.sentences(source, rule)[:count]) for source in sources]
    else:
        count = max(1, round(fmean(map(words.count_words, summaries))))
        name = "First word" if count == 1 else f"First {count} words"
        openings = [words.opening_words(source, count) for source in sources]
    return Baseline("lead", name, scorer(openings, references, sources))


def best_constant(train: Sequence[Pair], val: Sequence[Pair]) -> str:
    """Return the training summary with the best validation ROUGE-L, from a seeded sample."""
    references = [pair.faq for pair in _shuffled(val, _MOST_REFERENCES)]
    length = max(1.0, fmean(map(words.count_words, references)))
    affordable = int(_MOST_CELLS / (len(references) * length**2))
    counts = Counter(pair.faq for pair in _shuffled(train, _MOST_COUNTED))
    candidates = [text for text, _ in counts.most_common(min(_MOST_CANDIDATES, max(5, affordable)))]
    splits = tokenizers(words.needs_unicode(references))
    judges = [(split, split(text)) for split, text in zip(splits, references, strict=True)]
    return max(candidates, key=lambda text: sum(rouge_l(r, split(text))[2] for split, r in judges))


def _shuffled(items: Sequence[T], limit: int) -> Iterator[T]:
    return (items[i] for i in np.random.RandomState(0).permutation(len(items))[:limit].tolist())


def below_baseline(
    scores: Scores,
    baselines: Iterable[Baseline],
    summaries: Sequence[str],
    references: Sequence[str],
    cut_sources: int,
    were_decoded: bool = True,
    hit_limit: int = 0,
    has_prompt: bool = False,
) -> list[Finding]:
    """Return a finding on the worst ROUGE score, if the mean ROUGE is below a baseline's.

    The finding names a remedy only if the summaries `were_decoded` here, where flags can help.
    """
    ours = scores.figures()
    columns = [column for column in Rouge.columns if column.key in ours]

    def lead(floor: Baseline) -> float:
        theirs = floor.scores.figures()
        return sum(theirs[column.key] - ours[column.key] for column in columns)

    floor = max((one for one in baselines if one.key != "pretrained"), key=lead, default=None)
    if floor is None or lead(floor) <= 0:
        return []
    theirs = floor.scores.figures()
    column = max(columns, key=lambda c: theirs[c.key] - ours[c.key])
    cause, remedy = _likely_cause(summaries, references, cut_sources, hit_limit)
    if has_prompt:
        remedy += " If the model is only prompted, say more in --prompt, or add --shots."
    facts = {
        "score": column.heading,
        "ours": ours[column.key],
        "theirs": theirs[column.key],
        "baseline": floor.name.lower(),
        "cause": f"{cause} {remedy}" if were_decoded else cause,
    }
    return [Finding("below_baseline", facts=facts)]


def _likely_cause(
    summaries: Sequence[str], references: Sequence[str], cut_sources: int, hit_limit: int
) -> tuple[str, str]:
    """Return the likely cause of a low score, and its remedy."""
    (written, repeats), (wanted, usual) = _measure(summaries), _measure(references)
    lengths = f"they average {written:,.0f} words, and the references {wanted:,.0f}"
    if repeats > usual + _MORE_REPEATS:
        return (
            f"The summaries repeat themselves: {repeats:.0%} of their runs of {_RUN} words are "
            f"repeats, and {usual:.0%} of the references'.",
            "Leave the guard on, and train for longer.",
        )
    if written < _TOO_SHORT * wanted and hit_limit > _MOSTLY * len(summaries):
        return (
            f"The summaries end at the length limit: {lengths}.",
            "Raise --max-target-length, or train for longer.",
        )
    if written < _TOO_SHORT * wanted:
        return f"The summaries stop early: {lengths}.", "Train for longer, or on more pairs."
    if written > _TOO_LONG * wanted:
        return f"The summaries run on: {lengths}.", "Lower --length-penalty, or train for longer."
    if cut_sources > _MOSTLY * len(summaries):
        return "Most sources were cut.", "Raise --max-source-length to read them whole."
    return "It has probably learnt too little.", "Train for more steps, or on more pairs."


def _measure(texts: Sequence[str]) -> tuple[float, float]:
    """Return the mean number of words, and the share of runs of words that are repeats."""
    count = repeats = 0
    for text in texts:
        found = [term[0].casefold() for term in words.terms(text)]
        runs = list(zip(*(found[start:] for start in range(_RUN)), strict=False))
        count, repeats = count + len(found), repeats + len(runs) - len(set(runs))
    return count / len(texts), repeats / max(1, count)
