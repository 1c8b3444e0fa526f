"""The checks of `evaluate --out`, which are in `destinations`."""

from summarize.runs.destinations import check_evaluation as check_destination
from summarize.runs.destinations import check_pairs

__all__ = ["check_destination", "check_pairs"]
