"""The trials. Each gives its summaries of a fold's held-out sources."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from scripts.trials import candidates, losses, pairs
from scripts.trials.folds import Fold, predictions
from summarize.config import Inference
from summarize.decoding.engine import load_engine
from summarize.decoding.summarizer import predict
from summarize.processes import Processes
from summarize.tokens.ragged import Ragged

PLAIN, LONG = "plain", "long"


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
    LONG: lambda _: {"epochs": 10, "label_smoothing": 0.1, "average_last": 0.7},
}


def _run(name: str, fold: Fold) -> Path:
    return fold.train(name, **{"epochs": 3, "batch_size": 8} | _RUNS[name](fold))


def _trained(name: str, fold: Fold) -> list[str]:
    return predictions(_run(name, fold))


def _chosen(name: str, fold: Fold) -> list[str]:
    found = candidates.beams(_run(name, fold), fold.held_out)
    return candidates.choose(found, fold.pairs, fold.held_out)


def _ranked(fold: Fold) -> list[str]:
    """The candidates are those of the short run, which has not yet memorised its pairs."""
    found = candidates.beams(_run(PLAIN, fold), fold.pairs)
    objective = partial(
        losses.Ranking,
        candidates=[Ragged.of([candidate.ids for candidate in own]) for own in found],
        rouge=[table[:, 0] for table in candidates.rouge_l(found, [[p.faq] for p in fold.pairs])],
    )
    start = _run(LONG, fold)
    return predictions(fold.train("ranked", model=start, objective=objective, epochs=2, lr=1e-5))


def _averaged(fold: Fold) -> list[str]:
    runs = [_run(name, fold) for name in (PLAIN, "seed")]
    engine, other = (load_engine(str(run), Inference(), Processes()) for run in runs)
    with torch.no_grad():
        for own, theirs in zip(engine.model.parameters(), other.model.parameters(), strict=True):
            own.lerp_(theirs, 0.5)
    sources = engine.codec.sources(pair.chq for pair in fold.held_out).rows
    return [prediction.text for prediction in predict(engine, sources)]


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
    "chosen": Trial("A regression chooses among the beams", partial(_chosen, PLAIN)),
    **_training(LONG, "10 epochs, smoothing 0.1, the last 70% averaged"),
    "long-chosen": Trial("A regression chooses among the beams", partial(_chosen, LONG), LONG),
    "long-ranked": Trial("2 more epochs, ranking candidates by ROUGE", _ranked, LONG),
}
