"""Cross-validation over the training and validation pairs. The test split is not read."""

import json
import random
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import summarize
from summarize import Pair
from summarize.config import Config
from summarize.data.splits import Corpus

# The folds' numbers. MeQSum's wording changes along the workbook, so halves in its order ask
# whether a gain carries over to summaries in another style.
SHUFFLED, IN_ORDER = (1, 2), (3, 4)
_SEED = 0
# One validation, at the end: choosing among several would flatter the pairs that are scored.
_ALWAYS = {"recipe": "plain", "no_test": True, "validate_every": 10**6, "resume": True}


@dataclass(frozen=True)
class Fold:
    """`settings` are those of `train` that all trials start from."""

    number: int
    pairs: list[Pair]
    held_out: list[Pair]
    out: Path
    settings: Mapping[str, Any]

    def train(self, name: str, **settings: Any) -> Path:
        """The run, made or resumed if it is not finished."""
        out = self.out / name / f"fold-{self.number}"
        own = {"data": self.pairs, "val_data": self.held_out, "out": out}
        return summarize.train(**{**_ALWAYS, **self.settings, **own, **settings}).path


def predictions(run: Path) -> list[str]:
    lines = (run / "val" / "predictions.jsonl").read_bytes().splitlines()
    return [json.loads(line)["prediction"] for line in lines]


def halves(data: str, out: Path, settings: Mapping[str, Any]) -> list[Fold]:
    """Two folds score every pair for the cost of about one whole run. Five would cost five."""
    splits = Corpus(Config(data=data, no_test=True), {}).load()
    in_order = [*splits.train, *splits.val]
    random.Random(_SEED).shuffle(shuffled := list(in_order))
    middle, folds = len(in_order) // 2, []
    for pairs, (one, other) in ((shuffled, SHUFFLED), (in_order, IN_ORDER)):
        first, second = pairs[:middle], pairs[middle:]
        folds += [
            Fold(one, first, second, out, settings),
            Fold(other, second, first, out, settings),
        ]
    return folds
