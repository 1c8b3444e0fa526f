"""Cross-validate what might raise ROUGE. Finished trials are skipped, and stopped ones resumed.

python -m scripts.trials --data data/meqsum [--fold N] [NAME ...]
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

from scripts.experiments import figures
from scripts.trials.catalogue import TRIALS
from scripts.trials.folds import Fold, halves
from summarize import UserError
from summarize.data.pairs import digest
from summarize.evaluation.report import aligned
from summarize.evaluation.rouge import METRICS, score_pairs

_FOLDS = (1, 2)


def _key(name: str, fold: int) -> str:
    return f"{name}/fold-{fold}"


def measure(name: str, fold: Fold) -> dict[str, Any]:
    scores = score_pairs(TRIALS[name].summarize(fold), [pair.faq for pair in fold.held_out])
    return {
        "name": _key(name, fold.number),
        "data_sha256": digest(fold.held_out),
        "rougeL_by_pair": scores.table[:, METRICS.index("rougeL"), 2].round(2).tolist(),
    }


def _joined(found: figures.Figures, name: str, folds: list[int]) -> dict[str, Any]:
    parts = [found[_key(name, fold)] for fold in folds]
    scores = np.concatenate([part["rougeL_by_pair"] for part in parts])
    hashes = [part["data_sha256"] for part in parts]
    return {"data_sha256": hashes, "rougeL": scores.mean(), "rougeL_by_pair": scores}


def table(found: figures.Figures) -> str:
    rows = [["trial", "change", "fold 1", "fold 2", "against", "difference (95% interval)"]]
    for name, (change, _, against) in TRIALS.items():
        if folds := [fold for fold in _FOLDS if _key(name, fold) in found]:
            scores = [
                f"{_joined(found, name, [n])['rougeL']:.2f}" if n in folds else "" for n in _FOLDS
            ]
            both = [fold for fold in folds if against and _key(against, fold) in found]
            sides = [_joined(found, str(side), both) for side in (name, against) if both]
            gain = figures.difference(*sides) if sides else ""
            rows.append([name, change, *scores, against or "", gain])
    return aligned(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Of: {', '.join(TRIALS)}")
    parser.add_argument("--data", help="Without it, the table is only printed")
    parser.add_argument("--fold", type=int, choices=_FOLDS, help="Only this one")
    parser.add_argument("--model", default="facebook/bart-base")
    parser.add_argument("--config", help="Further settings for every run")
    parser.add_argument("--out", type=Path, default=Path("runs/trials"))
    parser.add_argument(
        "--figures",
        type=Path,
        default=Path(__file__).with_name("figures.jsonl"),
        help="Name a new file to measure all afresh",
    )
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in TRIALS]:
        parser.error(f"there is no trial {unknown[0]}")

    found, settings = figures.read(args.figures), {"model": args.model, "config": args.config}
    folds = halves(args.data, args.out, settings) if args.data else []
    for name in args.names or TRIALS:
        for fold in folds:
            if args.fold in (None, fold.number) and _key(name, fold.number) not in found:
                found[_key(name, fold.number)] = measure(name, fold)
                figures.write(args.figures, found)
    print(table(found))


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"error: {error}")
