"""A custom metric, made of a user's function or class."""

import inspect
import math
import pkgutil
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from summarize.config.schema import Scoring
from summarize.evaluation.metrics import METRICS, metric_of
from summarize.evaluation.metrics.base import Column, Metric, PairScores, References
from summarize.runtime.errors import UserError

if TYPE_CHECKING:
    from summarize.runtime.processes import Processes

_OF_A_PAIR = ("prediction", "reference", "source")
_OF_ALL = ("predictions", "references", "sources")
# The other keys of the files in which a metric's name is a key, and the values of --select-by.
_TAKEN = {
    *("count", "signature", "empty", "cut_references", "limit", "unit", "name", "against", "seeds"),
    *("id", "chq", "faq", "prediction", "groups", "cut_off", "unsupported", "left_out"),
    "doubtful",
    *("step", "epoch", "seconds", "lr", "loss", "losses", "val_loss", "last", "leaked"),
}


def name_of(given: Any) -> str:
    """Return a custom metric's `name`, or else the name of its function or class."""
    inner = given.func if isinstance(given, partial) else given
    name = getattr(given, "name", None) or getattr(inner, "__name__", type(inner).__name__)
    return "custom" if name == "<lambda>" else str(name)


def import_metric(name: str) -> Any:
    """Import MODULE:NAME from the working directory or an installed package."""
    sys.path.append(here := str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise UserError(
            f"Cannot import the metric {name}: {error}. For a function `kept` in mine.py in this "
            "folder, pass mine:kept."
        ) from error
    finally:
        sys.path.remove(here)
    if not (callable(found) or hasattr(found, "score")):
        raise UserError(f"The metric {name} is neither a function nor a class. Name one that is.")
    return found


class CustomMetric(Metric):
    """Calls a function, or an object's `score` method, with the texts that its parameters name.

    The names are a pair's `prediction`, `reference` (or all its `references`) and `source`, or
    else the lists `predictions`, `references` and `sources` of many pairs.
    """

    def __init__(self, given: Any, settings: Scoring, processes: "Processes | None") -> None:
        super().__init__(settings, processes=processes)
        given = given() if isinstance(given, type) else given
        self.name, self._function = name_of(given), getattr(given, "score", given)
        if not callable(self._function):
            raise TypeError(f"a metric must be a name, a function or a class, not {given!r}")
        is_built_in = self.name in METRICS or metric_of(self.name.removesuffix("_statistics"))
        is_valid = self.name.isascii() and self.name.isidentifier()
        if not is_valid or is_built_in or self.name in _TAKEN:
            raise UserError(
                f"A metric cannot be named {self.name!r}. Rename it, or give it a `name` of "
                "letters, digits and _ that no other score or field has."
            )
        self.columns = (Column(self.name, self.name),)
        version = getattr(given, "signature", None)
        self._signature = f"own:{self.name}" + (f"-{version}" if version else "")
        parameters = inspect.signature(self._function).parameters.values()
        self._parameters = self._texts_for(parameters)
        self._by_place = {one.name for one in parameters if one.kind is one.POSITIONAL_ONLY}
        wanted = set(self._parameters.values())
        self.needs_references = bool(wanted & {"reference", "references"})
        self.needs_sources = bool(wanted & {"source", "sources"})

    def _texts_for(self, parameters: Iterable[inspect.Parameter]) -> dict[str, str]:
        """Return the kind of text for each parameter, by its name or else by its place."""
        found = {}
        for at, one in enumerate(parameters):
            if one.name in _OF_A_PAIR + _OF_ALL:
                found[one.name] = one.name
            elif one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
                found[one.name] = _OF_A_PAIR[at] if at < len(_OF_A_PAIR) else ""
        wanted = set(found.values())
        of_a_pair = "prediction" in wanted and wanted <= {*_OF_A_PAIR, "references"}
        of_all = "predictions" in wanted and wanted <= set(_OF_ALL)
        if len(wanted) < len(found) or not (of_a_pair or of_all):
            raise UserError(
                f"The metric {self.name} takes ({', '.join(found)}). Let it take `prediction` "
                "and any of `reference` and `source`, or `predictions` and any of `references` "
                "and `sources`."
            )
        return found

    def score(
        self, predictions: Sequence[str], references: References, sources: Sequence[str]
    ) -> PairScores:
        wanted = self._parameters.values()
        combine = fmean if self.settings.references_rule == "mean" else max

        def score_pair(row: int) -> float:
            texts = {
                "prediction": predictions[row],
                "references": list(references[row]) if references else None,
                "source": sources[row] if sources else None,
            }
            each = references[row] if "reference" in wanted else [""]
            return combine([self._number(self._call(**texts, reference=one), row) for one in each])

        def score_share(rows: list[int]) -> list[float]:
            if "predictions" not in wanted or not rows:
                return list(map(score_pair, rows))
            found = self._call(
                predictions=[predictions[row] for row in rows],
                references=references and [list(references[row]) for row in rows],
                sources=sources and [sources[row] for row in rows],
            )
            if np.shape(found) != (len(rows),):
                raise UserError(
                    f"The metric {self.name} should return a list of {len(rows):,} numbers, one "
                    "for each prediction. Intervals and tests need each pair's score."
                )
            return list(map(self._number, found, rows))

        scores = self.share_out(len(predictions), score_share)
        return PairScores(np.array(scores, np.float64)[:, None], self._signature)

    def _call(self, **texts: Any) -> Any:
        named = {name: texts[kind] for name, kind in self._parameters.items()}
        by_place = [named.pop(name) for name in self._parameters if name in self._by_place]
        return self._function(*by_place, **named)

    def _number(self, value: Any, row: int) -> float:
        if hasattr(value, "__float__") and not np.shape(value) and math.isfinite(value):
            return float(value)
        raise UserError(
            f"The metric {self.name} gave {value!r:.60} for pair {row + 1:,}. Let it return a "
            "finite number for every pair, also where the prediction is empty."
        )
