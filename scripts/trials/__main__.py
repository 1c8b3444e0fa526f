"""Cross-validate what might raise ROUGE. Finished trials are skipped, and stopped ones resumed.

python -m scripts.trials --data data/meqsum [NAME ...] [--folds N ...]
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from scripts.experiments import figures, flags
from scripts.trials.catalogue import TRIALS
from scripts.trials.folds import IN_ORDER, SHUFFLED, Fold, halves
from summarize import UserError
from summarize.data.pairs import digest
from summarize.evaluation.scoring import Scorer
from summarize.runtime.formatting import aligned


def _key(name: str, fold: int) -> str:
    return f"{name}/fold-{fold}"


def measure(name: str, fold: Fold) -> dict[str, Any]:
    scores = Scorer()(TRIALS[name].summarize(fold), [pair.faq for pair in fold.held_out])
    return {
        "name": _key(name, fold.number),
        "data_sha256": digest(fold.held_out),
        "rougeL_by_pair": scores.by_pair("rougeL").round(2).tolist(),
    }


def _joined(found: figures.Figures, name: str, folds: list[int]) -> dict[str, Any]:
    parts = [found[_key(name, fold)] for fold in folds]
    scores = np.concatenate([part["rougeL_by_pair"] for part in parts])
    hashes = [part["data_sha256"] for part in parts]
    return {"data_sha256": hashes, "rougeL": scores.mean(), "rougeL_by_pair": scores}


def table(found: figures.Figures, numbers: tuple[int, int]) -> str:
    titles = [f"fold {number}" for number in numbers]
    rows = [["trial", "change", *titles, "against", "difference (95% interval)"]]
    for name, (change, _, against) in TRIALS.items():
        if folds := [fold for fold in numbers if _key(name, fold) in found]:
            scores = [
                f"{_joined(found, name, [n])['rougeL']:.2f}" if n in folds else "" for n in numbers
            ]
            both = [fold for fold in folds if against and _key(against, fold) in found]
            sides = [_joined(found, str(side), both) for side in (name, against) if both]
            gain = figures.difference(*sides) if sides else ""
            rows.append([name, change, *scores, against or "", gain])
    return aligned(rows)


def main() -> None:
    parser = flags.parser(__doc__, TRIALS, Path(__file__).parent)
    every = SHUFFLED + IN_ORDER
    parser.add_argument("--folds", type=int, nargs="+", choices=every, default=every)
    args = parser.parse_args()

    found, settings = figures.read(args.figures), {"model": args.model, "config": args.config}
    folds = halves(args.data, args.out, settings) if args.data else []
    for name in args.names or TRIALS:
        for fold in folds:
            if fold.number in args.folds and _key(name, fold.number) not in found:
                found[_key(name, fold.number)] = measure(name, fold)
                figures.write(args.figures, found)
    print(table(found, SHUFFLED), table(found, IN_ORDER), sep="\n\n")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"error: {error}")
