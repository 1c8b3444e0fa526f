"""The trials. Each gives its summaries of a fold's held-out sources."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from scripts.trials import candidates, losses, pairs
from scripts.trials.folds import Fold, predictions
from summarize import Summarizer
from summarize.config import Inference
from summarize.decoding.engine import TorchEngine, load_engine
from summarize.decoding.reranking import Reranker
from summarize.decoding.summarizer import predict
from summarize.runtime.processes import Processes

PLAIN, LONG = "plain", "long"
_STEADIED = {"label_smoothing": 0.1, "average_last": 0.7}


class Trial(NamedTuple):
    """`against` is the trial that this one changes."""

    change: str
    summarize: Callable[[Fold], list[str]]
    against: str | None = PLAIN


_RUNS: dict[str, Callable[[Fold], dict[str, Any]]] = {
    PLAIN: lambda _: {},
    "seed": lambda _: {"seed": 1},
    "rate": lambda _: {"lr": 1.2e-4},
    "no-dropout": lambda _: {"dropout": 0.0},
    "r-drop": lambda _: {"objective": losses.RDrop},
    "opening": lambda _: {"objective": losses.Opening},
    "swapped": lambda fold: {"data": pairs.swapped(fold.pairs, 6, 0.7), "epochs": 1},
    "thinned": lambda fold: {"data": pairs.thinned(fold.pairs, 4, 0.3), "epochs": 1},
    LONG: lambda _: {"epochs": 10, **_STEADIED},
    "short": lambda _: _STEADIED,
}


def _run(name: str, fold: Fold) -> Path:
    return fold.train(name, **{"epochs": 3, "batch_size": 8} | _RUNS[name](fold))


def _trained(name: str, fold: Fold) -> list[str]:
    return predictions(_run(name, fold))


def _decoded(engine: TorchEngine, fold: Fold) -> list[str]:
    sources = engine.codec.sources(pair.chq for pair in fold.held_out).rows
    return [prediction.text for prediction in predict(engine, sources)]


def _chosen(name: str, fold: Fold) -> list[str]:
    engine = load_engine(str(_run(name, fold)), Inference(), Processes())
    return _decoded(replace(engine, reranker=Reranker.fit(fold.pairs)), fold)


def _ranked(fold: Fold) -> list[str]:
    """The candidates are those of the short run, which has not yet memorised its pairs."""
    objective = partial(losses.Ranking, **candidates.scored_beams(_run(PLAIN, fold), fold.pairs))
    start = _run(LONG, fold)
    return predictions(fold.train("ranked", model=start, objective=objective, epochs=2, lr=1e-5))


def _mixed(model: Path, other: str, share: float, fold: Fold) -> list[str]:
    """Decode with `model`'s weights moved a `share` of the way to the other's."""
    engine, towards = (load_engine(name, Inference(), Processes()) for name in (str(model), other))
    with torch.no_grad():
        for own, theirs in zip(engine.model.parameters(), towards.model.parameters(), strict=True):
            own.lerp_(theirs, share)
    return _decoded(engine, fold)


def _averaged(fold: Fold) -> list[str]:
    return _mixed(_run(PLAIN, fold), str(_run("seed", fold)), 0.5, fold)


def _drawn_back(fold: Fold) -> list[str]:
    return _mixed(_run(LONG, fold), str(fold.settings["model"]), 0.25, fold)


def _wide(fold: Fold) -> list[str]:
    return Summarizer.load(_run(LONG, fold), beams=8)(pair.chq for pair in fold.held_out)


def _training(name: str, change: str) -> dict[str, Trial]:
    return {name: Trial(change, partial(_trained, name), None if name == PLAIN else PLAIN)}


TRIALS = {
    **_training(PLAIN, "None: 3 epochs"),
    **_training("seed", "Another seed, and nothing else"),
    "two-runs": Trial("The mean of those two runs' weights", _averaged),
    **_training("rate", "Learning rate 1.2e-4, not 5e-5"),
    **_training("no-dropout", "No dropout"),
    **_training("r-drop", "R-Drop, at weight 1"),
    **_training("opening", "Four times the loss on a summary's opening"),
    **_training("swapped", "6 epochs, swapping 70% of foci in both texts"),
    **_training("thinned", "4 epochs, deleting 30% of source words"),
    "chosen": Trial("Reranked beams", partial(_chosen, PLAIN)),
    **_training(LONG, "10 epochs, smoothing 0.1, the last 70% averaged"),
    **_training("short", "The same with 3 epochs"),
    "long-chosen": Trial("Reranked beams", partial(_chosen, LONG), LONG),
    "long-back": Trial("Weights a quarter back to the pretrained ones", _drawn_back, LONG),
    "long-wide": Trial("8 beams, not 4", _wide, LONG),
    "long-ranked": Trial("2 more epochs, ranking candidates by ROUGE", _ranked, LONG),
}
