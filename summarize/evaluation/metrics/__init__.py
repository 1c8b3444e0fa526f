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
    """The name for --metrics of the metric that has this column, unless it is a user's own."""
    return next((n for n, m in METRICS.items() if key in (c.key for c in m.columns)), None)


def columns_in(saved: Saved) -> list[Column]:
    """The columns that some saved scores have. A user's own are known by their form."""
    own = (
        Column(key, key)
        for key, found in saved.items()
        if isinstance(found, Mapping) and found.keys() & {"ci95", "by_seed"} and not metric_of(key)
    )
    return [*(column for column in all_columns() if column.key in saved), *own]


def title_of(column: Column) -> str:
    """The name of a column's metric, as a title has it."""
    return METRICS[name].name if (name := metric_of(column.key)) else column.heading


def is_reference_free(column: Column) -> bool:
    name = metric_of(column.key)
    return name is not None and not METRICS[name].needs_references


def names_in(saved: Saved) -> str:
    """The names of the metrics that some saved scores have, for a title."""
    return ", ".join(dict.fromkeys(map(title_of, columns_in(saved))))


def prominent_columns(saved: Saved) -> list[Column]:
    """The columns to show where there is little room, with the headline first."""
    shown = (column for column in columns_in(saved) if column.prominent)
    return sorted(shown, key=lambda column: column != HEADLINE)


def headline_of(saved: Saved) -> Column:
    """`HEADLINE`, or the first column of scores that have no ROUGE."""
    return prominent_columns(saved)[0]
