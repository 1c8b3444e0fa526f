"""The metrics. Each is one file, listed here; tables, `compare` and --select-by follow."""

from collections.abc import Mapping
from typing import Any

from summarize.evaluation.metrics.base import Column, Metric
from summarize.evaluation.metrics.bertscore import BertScore
from summarize.evaluation.metrics.faithfulness import Faithfulness
from summarize.evaluation.metrics.overlap import Overlap
from summarize.evaluation.metrics.rouge import ROUGE_L, Rouge
from summarize.evaluation.metrics.sacre import Bleu, ChrF

# By their names for --metrics, in the order of a table's columns.
METRICS: dict[str, type[Metric]] = {
    "rouge": Rouge,
    "chrf": ChrF,
    "bleu": Bleu,
    "bertscore": BertScore,
    "faithfulness": Faithfulness,
    "overlap": Overlap,
}
# The score that verdicts go by, and that examples are first sorted by, wherever there is one.
HEADLINE = ROUGE_L
# What scores.json, seeds.json or comparison.json holds of a system, or a line of metrics.jsonl.
Saved = Mapping[str, Any]


def all_columns() -> list[Column]:
    return [column for metric in METRICS.values() for column in metric.columns]


def metric_of(key: str) -> str | None:
    """Return the --metrics name of the metric with this column, or None for a custom metric."""
    return next((n for n, m in METRICS.items() if key in (c.key for c in m.columns)), None)


def columns_in(saved: Saved) -> list[Column]:
    """Return the columns of saved scores. A custom metric's column is known by its form."""
    custom = (
        Column(key, key)
        for key, found in saved.items()
        if isinstance(found, Mapping) and found.keys() & {"ci95", "by_seed"} and not metric_of(key)
    )
    return [*(column for column in all_columns() if column.key in saved), *custom]


def title_of(column: Column) -> str:
    """Return the name of a column's metric, for a title."""
    return METRICS[name].name if (name := metric_of(column.key)) else column.heading


def is_reference_free(column: Column) -> bool:
    name = metric_of(column.key)
    return name is not None and not METRICS[name].needs_references


def names_in(saved: Saved) -> str:
    """Return the names of the metrics in saved scores, for a title."""
    return ", ".join(dict.fromkeys(map(title_of, columns_in(saved))))


def prominent_columns(saved: Saved) -> list[Column]:
    """Return the columns to show where there is little room, with the headline first."""
    shown = (column for column in columns_in(saved) if column.prominent)
    return sorted(shown, key=lambda column: column != HEADLINE)


def headline_of(saved: Saved) -> Column:
    """Return `HEADLINE`, or the first column of scores that have no ROUGE."""
    return prominent_columns(saved)[0]
