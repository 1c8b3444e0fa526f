"""How well each metric agrees with the judgements of MTS-Dialog's 400 machine summaries.

python scripts/metric_agreement.py FOLDER [--metrics rouge faithfulness] [--keep DIR]

FOLDER has the two CSV files of Correlation-Study in github.com/abachaa/MTS-Dialog.
"""

import argparse
import csv
import json
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.config.schema import Scoring
from summarize.evaluation.metrics import METRICS
from summarize.evaluation.metrics.rouge import Rouge
from summarize.evaluation.scoring import Scorer
from summarize.evaluation.significance import concordance
from summarize.evaluation.words import count_words
from summarize.runtime.logging import aligned

SUMMARIES = "MTS-Dialog-Automatic-Summaries-ValidationSet.csv"
JUDGEMENTS = "MTS-Dialog-Manual-Scores4CorrelationStudy.csv"
JUDGED = {
    "FactualF1": "factual F1",
    "OmissionRate": "omission",
    "HallucinationRate": "hallucination",
}
RESAMPLES = 1000
Floats = NDArray[np.float64]


def read_columns(path: Path) -> dict[str, list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {name: values for name, *values in zip(*csv.reader(file), strict=True)}


def measure(settings: Scoring, texts: Sequence[list[str]], keep: Path | None) -> dict[str, Any]:
    """Each pair's line, and the CPU seconds a pair with the model already loaded."""
    asked = settings.model_dump(mode="json")
    saved = keep and keep / f"{settings.metrics[0]}.json"
    if saved and saved.exists() and (found := json.loads(saved.read_bytes()))["asked"] == asked:
        return found
    scorer, started = Scorer(settings).check(), time.process_time()
    scores = scorer(*texts)
    seconds = (time.process_time() - started) / len(texts[0])
    found = {"asked": asked, "seconds": seconds, "lines": list(scores.lines())}
    if saved:
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(json.dumps(found))
    return found


def baselines(predictions: list[str], sources: list[str]) -> Iterator[tuple[str, Sequence[float]]]:
    yield "No model: shortness", [-count_words(text) for text in predictions]
    copied = Rouge(Scoring()).score(predictions, [[source] for source in sources], [])
    for n in (1, 2):
        yield f"No model: ROUGE-{n} source precision", copied.details["precision"][:, n - 1]


def auc(scores: Floats, hallucination: Floats) -> float:
    """How often, in 100, a summary with no hallucination outscores one that has one."""
    return concordance(scores, hallucination == 0)


def pearson(scores: Floats, judged: Floats) -> float:
    return np.corrcoef(scores, judged)[0, 1]


def resamples(sources: list[str]) -> list[NDArray[np.int64]]:
    """Bootstrap samples of rows. A source's summaries are alike, so they are drawn together."""
    _, group = np.unique(sources, return_inverse=True)
    rows = [np.flatnonzero(group == one) for one in range(group.max() + 1)]
    drawn = np.random.RandomState(0).randint(len(rows), size=(RESAMPLES, len(rows)))
    return [np.concatenate([rows[one] for one in sample]) for sample in drawn]


def with_interval(
    statistic: Callable[[Floats, Floats], float],
    scores: Floats,
    judged: Floats,
    samples: list[NDArray[np.int64]],
    digits: int,
) -> str:
    low, high = np.nanpercentile([statistic(scores[s], judged[s]) for s in samples], [2.5, 97.5])
    return f"{statistic(scores, judged):.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=list(METRICS))
    parser.add_argument("--bertscore-model")
    parser.add_argument("--faithfulness-model")
    parser.add_argument("--keep", type=Path, help="Keep the scores here, and use those it has")
    args = parser.parse_args()
    table = read_columns(args.folder / SUMMARIES)
    texts = [table[name] for name in ("Automatic Summary", "Reference Summary", "Dialogue")]
    predictions, _, sources = texts
    judged = {k: np.array(v, float) for k, v in read_columns(args.folder / JUDGEMENTS).items()}
    samples = resamples(sources)

    def row(heading: str, values: Sequence[float], seconds: str = "") -> list[str]:
        scores = np.array(values, float)
        correlations = (with_interval(pearson, scores, judged[name], samples, 2) for name in JUDGED)
        separation = with_interval(auc, scores, judged["HallucinationRate"], samples, 1)
        return [heading, *correlations, separation, seconds]

    rows = [["metric", *JUDGED.values(), "AUC", "CPU s a pair"]]
    for name in args.metrics:
        model = {key: value for key, value in vars(args).items() if key == f"{name}_model"}
        found = measure(Scoring(metrics=(name,), **model), texts, args.keep)
        lines = found["lines"]
        for column in METRICS[name].columns:
            values = [line[column.key] for line in lines]
            rows.append(row(column.heading, values, f"{found['seconds']:.2g}"))
    rows += [row(*baseline) for baseline in baselines(predictions, sources)]
    print(aligned(rows))


if __name__ == "__main__":
    main()
