"""How well faithfulness tells supported summaries from others, by people's judgements.

python -m scripts.checker_accuracy JUDGED STUDY [--fit] [--sets NAME ...]

JUDGED has diasumfact-qmsum.jsonl, summedits-sales-call.jsonl and summedits-scitldr.jsonl. Their
rows have `source`, `prediction`, `supported` and, in SummEdits, `split`. STUDY is Correlation-Study
in github.com/abachaa/MTS-Dialog. `--fit` prints the weights in place of the table.
"""

import argparse
import json
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scripts.metric_agreement import (
    JUDGEMENTS,
    SUMMARIES,
    Floats,
    read_columns,
    resamples,
    with_interval,
)
from summarize.config.schema import Scoring
from summarize.evaluation.evidence import Source
from summarize.evaluation.metrics.faithfulness import LEAST_SCORE, Faithfulness, Signs, claims
from summarize.evaluation.significance import concordance
from summarize.runtime.logging import aligned

FITTED = ("visits-fitted", "meetings-fitted")
HELD_OUT = ("visits", "meetings", "papers", "calls")
RIDGE, ROUNDS = 0.5, 200


class Judged(NamedTuple):
    summary: str
    source: str
    supported: bool


def read_sets(judged: Path, study: Path) -> dict[str, list[Judged]]:
    def lines(name: str) -> list[Judged]:
        rows = map(json.loads, (judged / f"{name}.jsonl").read_bytes().splitlines())
        tested = (row for row in rows if row.get("split", "test") == "test")
        return [Judged(row["prediction"], row["source"], row["supported"]) for row in tested]

    table = read_columns(study / SUMMARIES) | read_columns(study / JUDGEMENTS)
    names = "Automatic Summary", "Dialogue", "HallucinationRate", "FactualPrecision"
    visits = [
        Judged(summary, source, float(invented) == 0 and float(right) >= 1)
        for summary, source, invented, right in zip(*(table[name] for name in names), strict=True)
    ]
    sets = {"papers": lines("summedits-scitldr"), "calls": lines("summedits-sales-call")}
    for name, rows, every in (("visits", visits, 2), ("meetings", lines("diasumfact-qmsum"), 3)):
        fitted = list(dict.fromkeys(row.source for row in rows))[::every]
        sets[f"{name}-fitted"] = [row for row in rows if row.source in fitted]
        sets[name] = [row for row in rows if row.source not in fitted]
    return sets


def fit(metric: Faithfulness, rows: list[Judged]) -> Signs:
    """Fit a logistic model of sentences, where a summary is supported if all of its are.

    Only summaries were judged, so each round first shares out the blame for a false one.
    """
    found = metric.signs([(row.summary, row.source) for row in rows], lambda _: None)
    signs = np.array([one for _, each in found for one in each], float)
    owner = np.repeat(range(len(rows)), [len(each) for _, each in found])
    supported = np.array([row.supported for row in rows])[owner]
    weights = np.zeros(signs.shape[1])
    for _ in range(ROUNDS):
        chance = 1 / (1 + np.exp(-signs @ weights))
        any_false = 1 - np.exp(np.bincount(owner, np.log(chance)))[owner]
        truth = np.where(supported, 1, 1 - (1 - chance) / any_false)
        curvature = (signs.T * chance * (1 - chance)) @ signs + RIDGE * np.eye(len(weights))
        weights += np.linalg.solve(curvature, signs.T @ (truth - chance) - RIDGE * weights)
    return Signs(*weights.round(2).tolist())


def balanced_accuracy(scores: Floats, supported: Floats) -> float:
    passed = scores >= LEAST_SCORE
    return 50 * (passed[supported == 1].mean() + (~passed[supported == 0]).mean())


def scored(metric: Faithfulness, rows: list[Judged]) -> tuple[Floats, Floats]:
    summaries, sources, supported = map(list, zip(*rows, strict=True))
    return metric.score(summaries, [], sources).table[:, 0], np.array(supported)


def measure(metric: Faithfulness, rows: list[Judged]) -> dict[str, str]:
    started = time.perf_counter()
    scores, supported = scored(metric, rows)
    seconds = (time.perf_counter() - started) / len(rows)
    samples = resamples([row.source for row in rows])
    false, flagged = supported == 0, scores < LEAST_SCORE
    new_pairs = [
        max(Source(row.source).new_pairs(claim.text) for claim in claims(row.summary))
        for row in rows
    ]
    return {
        "false": f"{false.sum()} of {len(rows)}",
        "AUC": with_interval(concordance, scores, supported, samples, 0),
        "by new word pairs alone": f"{concordance(-np.array(new_pairs), supported):.0f}",
        "balanced accuracy": with_interval(balanced_accuracy, scores, supported, samples, 0),
        "flags that are right": f"{false[flagged].sum()} of {flagged.sum()}",
        "right, with half found": f"{false[scores <= np.median(scores[false])].mean():.0%}",
        "seconds a pair": f"{seconds:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("judged", type=Path)
    parser.add_argument("study", type=Path)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--sets", nargs="+", choices=HELD_OUT + FITTED, default=HELD_OUT)
    parser.add_argument("--faithfulness-model")
    args = parser.parse_args()
    sets = read_sets(args.judged, args.study)
    metric = Faithfulness(Scoring(faithfulness_model=args.faithfulness_model))
    metric.choose_judge([], [])
    if args.fit:
        print(fit(metric, [row for name in FITTED for row in sets[name]]))
        return
    found = [{"set": name} | measure(metric, sets[name]) for name in args.sets]
    print(aligned([list(found[0]), *(list(row.values()) for row in found)]))


if __name__ == "__main__":
    main()
