"""A search's finished beams, with their ROUGE-L."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from summarize import Pair
from summarize.config import Inference
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.engine import load_engine
from summarize.evaluation.scoring import Scorer
from summarize.runtime.processes import Processes

_SOURCES_AT_ONCE = 64


@torch.no_grad()
def scored_beams(run: Path, pairs: Sequence[Pair]) -> dict[str, list[Any]]:
    """For each pair, its `candidates` as ids and their `rouge` from 0 to 1."""
    engine, found = load_engine(str(run), Inference(), Processes()), []
    assert engine.blocks is not None, "This trial needs the fast search"
    engine.model.eval()
    for start in range(0, len(pairs), _SOURCES_AT_ONCE):
        sources = engine.codec.sources(p.chq for p in pairs[start : start + _SOURCES_AT_ONCE]).rows
        found += [[ids for _, ids in beams] for beams in engine.beams(sources)]
    texts = [engine.codec.vocabulary.decode(ids) for own in found for ids in own]
    references = [pair.faq for pair, own in zip(pairs, found, strict=True) for _ in own]
    rouge = Scorer()(texts, references).by_pair("rougeL") / 100
    ends = np.cumsum([len(own) for own in found])
    return {"candidates": [Ragged.of(own) for own in found], "rouge": np.split(rouge, ends[:-1])}
