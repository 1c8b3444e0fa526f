"""How well `predict --confidence` ranks good summaries above bad ones, by their ROUGE-L.

summarize predict --model RUN --data HELD_OUT_PAIRS --confidence --out scored.jsonl
python scripts/confidence_agreement.py scored.jsonl [MORE.jsonl]

The rows of several files, such as those of several folds, are measured together.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from summarize.config.schema import Scoring
from summarize.evaluation.scores import central_95
from summarize.evaluation.scoring import Scorer
from summarize.evaluation.significance import concordance
from summarize.evaluation.words import count_words
from summarize.runtime.logging import aligned

RESAMPLES = 1000
Floats = NDArray[np.float64]


def row(heading: str, guesses: Floats, scores: Floats) -> list[str]:
    drawn = np.random.RandomState(0).randint(len(scores), size=(RESAMPLES, len(scores)))
    low, high = central_95(np.array([concordance(guesses[at], scores[at]) for at in drawn]))
    quarters = np.array_split(scores[np.argsort(-guesses, kind="stable")], 4)
    agreement = f"{concordance(guesses, scores):.0f} ({low:.0f} to {high:.0f})"
    return [heading, agreement, *(f"{quarter.mean():.1f}" for quarter in quarters)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--target-field", default="faq")
    args = parser.parse_args()
    rows = [json.loads(line) for file in args.files for line in file.read_bytes().splitlines()]
    predictions, references = [r["prediction"] for r in rows], [r[args.target_field] for r in rows]
    scores = Scorer(Scoring())(predictions, references).by_pair("rougeL")
    confidence = np.array([r["confidence"] for r in rows])
    shortness = np.array([-count_words(r["chq"]) for r in rows], float)
    print(f"{len(rows)} summaries. The median confidence is {np.median(confidence):.2f}.")
    headings = ["ranked by", "concordance", "ROUGE-L: first quarter", "second", "third", "last"]
    by = {"Confidence": confidence, "The source's shortness": shortness}
    print(aligned([headings, *(row(name, guesses, scores) for name, guesses in by.items())]))


if __name__ == "__main__":
    main()
