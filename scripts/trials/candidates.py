"""A search's finished beams, and choosing among them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from rouge_score.rouge_scorer import RougeScorer

from summarize import Pair
from summarize.config import Inference
from summarize.decoding.engine import load_engine
from summarize.decoding.search import ranked_search
from summarize.decoding.steps import Steps
from summarize.evaluation.words import EnglishWords
from summarize.processes import Processes

_SOURCES_AT_ONCE = 64
_FEWEST_SOURCES_OF_A_WORD = 3
# The search's score is in nats a token, and the other two terms are in ROUGE-L from 0 to 1.
_SEARCH_WEIGHT, _CONSENSUS_WEIGHT = 0.25, 0.5


class Candidate(NamedTuple):
    score: float
    ids: list[int]
    text: str


@torch.no_grad()
def beams(run: Path, pairs: Sequence[Pair]) -> list[list[Candidate]]:
    """For each source, best first."""
    engine, found = load_engine(str(run), Inference(), Processes()), []
    assert engine.blocks is not None, "This trial needs the fast search"
    config, text = engine.model.eval().generation_config, engine.codec.vocabulary.decode
    for start in range(0, len(pairs), _SOURCES_AT_ONCE):
        sources = engine.codec.sources(p.chq for p in pairs[start : start + _SOURCES_AT_ONCE]).rows
        steps = Steps(engine.blocks, sources, engine.machine.device, engine.max_tokens)
        for ranked in ranked_search(steps, len(sources), config):
            found.append([Candidate(score, ids, text(ids)) for score, ids in ranked])
    return found


def rouge_l(candidates: Sequence[Sequence[Candidate]], texts: Sequence[Sequence[str]]) -> list[Any]:
    """For each source, a table of its candidates against its `texts`, from 0 to 1."""
    scorer = RougeScorer(["rougeL"], tokenizer=EnglishWords())
    return [
        np.array([[scorer.score(t, c.text)["rougeL"].fmeasure for t in others] for c in own])
        for own, others in zip(candidates, texts, strict=True)
    ]


def likeness(training: Sequence[Pair], pairs: Sequence[Pair]) -> Any:
    """[pair, training pair]: the weights of a ridge regression on the sources' words."""
    words = EnglishWords().tokenize
    bags = [set(words(pair.chq)) for pair in [*training, *pairs]]
    counts = Counter(word for bag in bags[: len(training)] for word in bag)
    known = sorted(word for word, count in counts.items() if count >= _FEWEST_SOURCES_OF_A_WORD)
    rarity = np.log([(len(training) + 1) / (counts[word] + 1) for word in known])
    table = np.array([[word in bag for word in known] for bag in bags]) * rarity
    table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)
    seen, new = np.split(table - table[: len(training)].mean(axis=0), [len(training)])
    return np.linalg.solve(seen @ seen.T + np.eye(len(seen)), seen @ new.T).T


def choose(
    candidates: Sequence[Sequence[Candidate]], training: Sequence[Pair], pairs: Sequence[Pair]
) -> list[str]:
    """By the search's score, agreement with the other beams, and ROUGE as a regression expects."""
    agreement = rouge_l(candidates, [[c.text for c in own] for own in candidates])
    with_training = rouge_l(candidates, [[pair.faq for pair in training]] * len(pairs))
    chosen = []
    for row, (own, weights) in enumerate(zip(candidates, likeness(training, pairs), strict=True)):
        scores = np.array([candidate.score for candidate in own])
        totals = scores * [len(candidate.ids) for candidate in own]
        shares = np.exp(totals - np.logaddexp.reduce(totals))
        merits = _SEARCH_WEIGHT * scores + _CONSENSUS_WEIGHT * agreement[row] @ shares
        chosen.append(own[np.argmax(merits + with_training[row] @ weights)].text)
    return chosen
