"""A metric of the user's own, made of a function or a class."""

import inspect
import math
import pkgutil
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from summarize.config.schema import Scoring
from summarize.evaluation.metrics import METRICS, metric_of
from summarize.evaluation.metrics.base import Column, Metric, PairScores, Sharing
from summarize.runtime.errors import UserError

_OF_A_PAIR = ("prediction", "reference", "source")
_OF_ALL = ("predictions", "references", "sources")
# The other keys of the files in which a metric's name is a key, and the values of --select-by.
_TAKEN = {
    *("count", "signature", "empty", "cut_references", "limit", "unit", "name", "against", "seeds"),
    *("id", "chq", "faq", "prediction", "groups", "cut_off", "unsupported", "left_out"),
    *("step", "epoch", "seconds", "lr", "loss", "losses", "val_loss", "last", "leaked"),
}


def name_of(given: Any) -> str:
    """Its `name`, or else the name of the function or the class."""
    inner = given.func if isinstance(given, partial) else given
    name = getattr(given, "name", None) or getattr(inner, "__name__", type(inner).__name__)
    return "custom" if name == "<lambda>" else str(name)


def import_metric(name: str) -> Any:
    """What MODULE:NAME stands for, from the working directory or an installed package."""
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


class OwnMetric(Metric):
    """Calls a function, or an object's `score` method, with what its parameters name.

    That is a pair's `prediction`, `reference` (or all its `references`) and `source`, or else the
    lists `predictions`, `references` and `sources` of many pairs.
    """

    def __init__(self, given: Any, settings: Scoring, device: str, processes: Sharing) -> None:
        super().__init__(settings, device, processes)
        given = given() if isinstance(given, type) else given
        self.name, self._function = name_of(given), getattr(given, "score", given)
        if not callable(self._function):
            raise TypeError(f"a metric must be a name, a function or a class, not {given!r}")
        is_ours = self.name in METRICS or metric_of(self.name.removesuffix("_statistics"))
        if not (self.name.isascii() and self.name.isidentifier()) or self.name in _TAKEN or is_ours:
            raise UserError(
                f"A metric cannot be named {self.name!r}. Rename it, or give it a `name` of "
                "letters, digits and _ that no other score or field has."
            )
        self.columns = (Column(self.name, self.name),)
        version = getattr(given, "signature", None)
        self._signature = f"own:{self.name}" + (f"-{version}" if version else "")
        self._takes = inspect.signature(self._function).parameters
        self._parameters = self._read_parameters()
        wanted = set(self._parameters.values())
        self.needs_references = bool(wanted & {"reference", "references"})
        self.needs_sources = bool(wanted & {"source", "sources"})

    def _read_parameters(self) -> dict[str, str]:
        """What to pass for each parameter. One with another name is known by its place."""
        found = {}
        for at, one in enumerate(self._takes.values()):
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
        self,
        predictions: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[str],
    ) -> PairScores:
        wanted = self._parameters.values()
        combine = fmean if self.settings.references_rule == "mean" else max

        def call(**texts: Any) -> Any:
            named = {name: texts[kind] for name, kind in self._parameters.items()}
            by_place = [
                n for n in named if self._takes[n].kind is inspect.Parameter.POSITIONAL_ONLY
            ]
            return self._function(*[named.pop(name) for name in by_place], **named)

        def score_pair(row: int) -> float:
            texts = {
                "prediction": predictions[row],
                "references": list(references[row]) if references else None,
                "source": sources[row] if sources else None,
            }
            each = references[row] if "reference" in wanted else [""]
            return combine([self._number(call(**texts, reference=one), row) for one in each])

        def score_share(rows: list[int]) -> list[float]:
            if "predictions" not in wanted or not rows:
                return list(map(score_pair, rows))
            found = call(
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

        scores = self.processes.share_out(range(len(predictions)), score_share)
        return PairScores(np.array(scores, np.float64)[:, None], self._signature)

    def _number(self, value: Any, row: int) -> float:
        if hasattr(value, "__float__") and not np.shape(value) and math.isfinite(value):
            return float(value)
        raise UserError(
            f"The metric {self.name} gave {value!r:.60} for pair {row + 1:,}. Let it return a "
            "finite number for every pair, also where the prediction is empty."
        )
