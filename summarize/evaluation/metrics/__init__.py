"""The metrics. Each is one file, listed here; tables, `compare` and --select-by follow."""

from collections.abc import Container

from summarize.evaluation.metrics.base import Column, Metric
from summarize.evaluation.metrics.rouge import ROUGE_L, Rouge
from summarize.runtime.errors import UserError

METRICS: list[Metric] = [Rouge()]
# The score that verdicts go by, and that examples are first sorted by.
HEADLINE = ROUGE_L


def all_columns() -> list[Column]:
    return [column for metric in METRICS for column in metric.columns]


def metric_of(column: Column) -> Metric:
    return next(metric for metric in METRICS if column in metric.columns)


def columns_in(saved: Container[str]) -> list[Column]:
    """The columns that some saved scores have, which may be fewer than there are now."""
    return [column for column in all_columns() if column.key in saved]


def names_in(saved: Container[str]) -> str:
    """The names of the metrics that some saved scores have, for a title."""
    return ", ".join(metric.name for metric in METRICS if metric.columns[0].key in saved)


def prominent_columns(saved: Container[str]) -> list[Column]:
    """The columns to show where there is little room, with the headline first."""
    shown = (column for column in columns_in(saved) if column.prominent)
    return sorted(shown, key=lambda column: column != HEADLINE)


def check_select_by(name: str) -> None:
    if name not in (known := [*(column.key for column in all_columns()), "loss", "last"]):
        raise UserError(
            f"--select-by should be one of {', '.join(map(repr, known))}, not {name!r}."
        )
