"""`summarize.score`, with its intervals, against a plain loop over `RougeScorer`."""

import random
import re
import time
from string import ascii_lowercase

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

import summarize
from summarize.evaluation.metrics.rouge import Rouge

METRICS = [column.key for column in Rouge.columns]

_NEW_WORDS, _KEPT = 0.05, 0.5


def made_up(count: int, lines: int, words: tuple[int, int]) -> tuple[list[str], list[str]]:
    """Texts of the sample's words. New words keep coming, as in real data.

    Each line is a sentence, because rouge-score leaves finding sentences to its caller.
    """
    draw, pairs = random.Random(0), summarize.load_dataset("sample")[0]
    known = re.findall(r"[\w'-]+", " ".join(pair.chq for pair in pairs))

    def word() -> str:
        is_new = draw.random() < _NEW_WORDS
        return "".join(draw.choices(ascii_lowercase, k=8)) if is_new else draw.choice(known)

    def texts(sentences: list[list[str]]) -> list[str]:
        written = list(map(" ".join, sentences))
        return ["\n".join(written[at : at + lines]) for at in range(0, len(written), lines)]

    references = [[word() for _ in range(draw.randint(*words))] for _ in range(count * lines)]
    predictions = [[w if draw.random() < _KEPT else word() for w in text] for text in references]
    return texts(predictions), texts(references)


def compare() -> str:
    summarize.score(["loading"], ["loaded"])  # Imports are not timed.
    short, long = made_up(100_000, 1, (5, 15)), made_up(300, 25, (10, 30))
    return f"One-line summaries. {_compare(*short)}\n\nSummaries of 500 words. {_compare(*long)}"


def _compare(predictions: list[str], references: list[str]) -> str:
    started = time.perf_counter()
    scores = summarize.score(predictions, references)
    ours, scorer = time.perf_counter() - started, RougeScorer(list(METRICS), use_stemmer=True)
    started = time.perf_counter()
    plain = [scorer.score(*both) for both in zip(references, predictions, strict=True)]
    theirs = time.perf_counter() - started
    expected = 100 * np.mean([[row[metric] for metric in METRICS] for row in plain], axis=0)
    found = [[scores[metric][part] for part in ("precision", "recall", "f1")] for metric in METRICS]
    return (
        f"Scoring {len(plain):,} pairs takes {ours:.1f} s with intervals, and the plain loop "
        f"{theirs:.1f} s without: {theirs / ours:.2f}×. The twelve means differ by at most "
        f"{np.abs(expected - found).max():.0e}."
    )
