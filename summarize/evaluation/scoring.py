"""Scoring predictions by the metrics that were asked for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from summarize.config.schema import Config, Hardware, Scoring, flag, parse
from summarize.data.pairs import Pair
from summarize.data.predictions import Texts, without_markup
from summarize.data.texts import signed, without_marks
from summarize.evaluation import unsupported
from summarize.evaluation.alignment import SAME_ORDER, Aligned, align
from summarize.evaluation.metrics import METRICS, all_columns, metric_of
from summarize.evaluation.metrics.base import Metric, PairScores
from summarize.evaluation.metrics.custom import CustomMetric, name_of
from summarize.evaluation.scores import SIGNATURE, Column, ScoreTable
from summarize.runtime.errors import UserError, as_list
from summarize.runtime.logging import log

if TYPE_CHECKING:
    from summarize.runtime.processes import Processes

# A source's one reference, or all of them.
Reference = str | Sequence[str]


@dataclass(frozen=True)
class Scores:
    """Every metric's scores for each pair. `empty` counts the predictions that are blank."""

    by_metric: Mapping[Metric, PairScores]
    signature: str
    empty: int

    @property
    def columns(self) -> list[Column]:
        return [column for metric in self.by_metric for column in metric.columns]

    @cached_property
    def table(self) -> ScoreTable:
        each = self.by_metric.values()
        statistics = {key: counts for one in each for key, counts in one.statistics.items()}
        return ScoreTable(self.columns, np.hstack([one.table for one in each]), statistics)

    def by_pair(self, key: str) -> NDArray[np.float64]:
        return self.table.values[:, [column.key for column in self.columns].index(key)]

    def figures(self) -> dict[str, float]:
        """Return each column's score for all the pairs, by its key."""
        return dict(zip((c.key for c in self.columns), self.table.figures().tolist(), strict=True))

    def mean(self, key: str) -> float:
        return self.figures()[key]

    def summary(self) -> dict[str, Any]:
        """Return the content of scores.json."""
        summary = {"count": len(self.table), "signature": self.signature, "empty": self.empty}
        for metric, scores in self.by_metric.items():
            summary |= metric.summary(scores)
        return summary

    def lines(self) -> Iterator[dict[str, Any]]:
        """Yield each pair's part of its line in predictions.jsonl."""
        keys, table = [column.key for column in self.columns], self.table
        for row, values in enumerate(table.values.tolist()):
            line: dict[str, Any] = dict(zip(keys, values, strict=True))
            for _, column in table.corpus_level:
                line[column.statistics_key] = table.statistics[column.key][row].tolist()
            for scores in self.by_metric.values():
                line |= scores.pair_details[row] if scores.pair_details else {}
            yield line


class Scorer:
    """Does all the scoring of one command, so that every figure is made alike.

    `custom` has the user's functions and classes. Each of the `processes` must make every call.
    """

    def __init__(
        self,
        settings: Scoring | None = None,
        custom: Sequence[Any] = (),
        device: str = "auto",
        processes: "Processes | None" = None,
    ) -> None:
        settings = settings or Scoring()
        named = _in_order(settings.metrics)
        self.settings = settings = settings.model_copy(update={"metrics": named})
        self.metrics: list[Metric] = [METRICS[name](settings, device, processes) for name in named]
        self.metrics += [CustomMetric(one, settings, processes) for one in custom]
        if not self.metrics:
            raise UserError("There is no metric to score by. Name at least one, such as rouge.")
        names = [metric.name for metric in self.metrics]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UserError(f"Two metrics are named {twice}. Give one another `name`.")

    @property
    def needs_sources(self) -> bool:
        return any(metric.needs_sources for metric in self.metrics)

    def check(
        self, references: Iterable[Reference] | None = None, sources: Iterable[str] | None = None
    ) -> Self:
        """Make sure that every metric can run, on the texts that are given or else on English.

        The processes do not talk to each other here.
        """
        used = {"metrics", *self.settings.scoring_options}
        for name in self.settings.model_dump(exclude_defaults=True, exclude=used):
            log.warning(f"{flag(name)} has no effect, since its metric is not among --metrics.")
        if with_models := [metric for metric in self.metrics if metric.uses_model]:
            several, read = _as_rows(references), list(sources or ())
            for metric in with_models:
                metric.check(several, read)
        return self

    def for_validation(self, criterion: str) -> Self:
        """Return a copy without the metrics that run a model, but for the one of `criterion`."""
        quick = copy(self)
        quick.metrics = [
            metric
            for metric in self.metrics
            if not metric.uses_model or criterion in (column.key for column in metric.columns)
        ]
        return quick

    def __call__(
        self,
        predictions: Sequence[str],
        references: Sequence[Reference] | None,
        sources: Sequence[str] | None = None,
        *,
        like: Scores | None = None,
    ) -> Scores:
        """Score by every metric. `like` has the same predictions' scores on other references."""
        self.check_given(references is not None, sources is not None)
        _check_counts(predictions, references, sources)
        several = _as_rows(references)
        by_metric = {
            metric: like.by_metric[metric]
            if like and not metric.needs_references
            else metric.score(predictions, several, sources or [])
            for metric in self.metrics
        }
        parts = [*(scores.signature for scores in by_metric.values()), SIGNATURE]
        most = max(map(len, several), default=0)
        if most > 1 and any(metric.needs_references for metric in self.metrics):
            parts.append(f"references:{self.settings.references_rule}-of-{most}")
        return Scores(by_metric, "|".join(parts), sum(not text.strip() for text in predictions))

    def check_given(self, references: bool, sources: bool) -> None:
        """Refuse to go on without the texts that a metric needs."""
        for metric in self.metrics:
            if metric.needs_references and not references:
                noun = "references"
            elif metric.needs_sources and not sources:
                noun = "sources"
            else:
                continue
            raise UserError(
                f"{metric.name} needs the {noun}. Pass {flag(noun)} ({noun}= in Python), "
                "or choose other --metrics."
            )


def _as_rows(references: Iterable[Reference] | None) -> list[Sequence[str]]:
    return [[given] if isinstance(given, str) else given for given in references or ()]


def _check_counts(predictions: Sized, references: Sized | None, sources: Sized | None) -> None:
    for noun, texts in (("reference", references), ("source", sources)):
        if texts is not None and len(texts) != len(predictions):
            raise UserError(
                f"There are {len(predictions):,} predictions and {len(texts):,} {noun}s. "
                f"Give one prediction for each {noun}, in the same order."
            )
    if not predictions:
        raise UserError("There is nothing to score. Give at least one prediction and reference.")


def _in_order(names: Sequence[str]) -> tuple[str, ...]:
    """Return each name once, in the order of `METRICS`, so that one set has one signature."""
    if unknown := [name for name in names if name not in METRICS]:
        raise UserError(
            f"There is no metric {unknown[0]!r}. After --metrics, name any of these with spaces "
            f"between them: {' '.join(METRICS)}."
        )
    return tuple(name for name in METRICS if name in names)


def uses_model(settings: Scoring) -> bool:
    return any(METRICS[name].uses_model for name in _in_order(settings.metrics))


def without_references(asked: Scoring) -> Scoring:
    """Return the settings for predictions with no references, where ROUGE is no default."""
    if "metrics" not in asked.model_fields_set:
        log.info(
            "With no references, only the overlap with the source is scored. --metrics "
            "faithfulness has a model judge each sentence."
        )
    return Scoring(metrics=("overlap",)).overridden(asked)


def scoring_of(config: Config) -> Scoring:
    """Return a run's scoring settings, with ROUGE and the metric that chooses its model."""
    named = ["rouge", *config.scoring.metrics, metric_of(config.learning.select_by) or "rouge"]
    return Scoring.model_validate(config.scoring.model_dump() | {"metrics": _in_order(named)})


def check_select_by(name: str, custom: Sequence[Any] = ()) -> None:
    known = [*(column.key for column in all_columns()), *map(name_of, custom), "loss", "last"]
    if name not in known:
        raise UserError(
            f"--select-by should be one of {', '.join(map(repr, known))}, not {name!r}."
        )


def split_metrics(given: Any) -> tuple[list[str], list[Any]]:
    """Split Python's `metrics=` into names, and custom functions and classes."""
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    return [m for m in items if isinstance(m, str)], [m for m in items if not isinstance(m, str)]


def score(
    predictions: Iterable[str],
    references: Iterable[Reference] | None = None,
    *,
    sources: Iterable[str] | None = None,
    metrics: Any = None,
    keep_marks: bool = False,
    check_order: bool = True,
    device: str = "auto",
    **settings: Any,
) -> dict[str, Any]:
    """Scores from 0 to 100, in the form of scores.json: by default ROUGE-1, -2, -L and -Lsum.

    `metrics` has names as for --metrics, and functions or classes of your own. `settings` are the
    other scoring flags with underscores, such as `no_stem=True`. A reference may be a list of
    texts. Sentence marks, subword marks and reasoning are taken out, unless `keep_marks`. Lists
    whose words show them to be in different orders are refused, unless `check_order` is False.
    """
    predictions = _strings(predictions, "predictions")
    rows = None if references is None else list(map(_texts, as_list(references, "references")))
    sources = None if sources is None else _strings(sources, "sources")
    names, custom = (None, []) if metrics is None else split_metrics(metrics)
    given = {k: v for k, v in (settings | {"metrics": names}).items() if v is not None}
    asked = parse(Scoring, given)
    if rows is None and sources is not None:
        asked = without_references(asked)
    scorer = Scorer(asked, custom, parse(Hardware, {"device": device}).device)
    scorer.check_given(rows is not None, sources is not None)
    _check_counts(predictions, rows, sources)
    texts = Aligned(
        _as_texts("predictions", [[text] for text in predictions], keep_marks),
        _as_texts("references", rows, keep_marks) if rows else None,
        _as_texts("sources", [[text] for text in sources], keep_marks=True) if sources else None,
    )
    try:
        texts = align(*texts) if check_order and (rows or sources) else texts
    except UserError as error:
        remedy = "Put the lists in the same order, or pass check_order=False."
        raise UserError(str(error).replace(SAME_ORDER, remedy)) from None
    scorer.check(*texts.against)
    summary = scorer(texts.predictions.firsts, *texts.against).summary() | unsupported_entry(texts)
    return signed(summary) if texts.had_marks else summary


def unsupported_entry(texts: Aligned) -> dict[str, Any]:
    """Return the part of scores.json on unsupported marks, or {} if there are no sources."""
    if texts.sources is None:
        return {}
    return {
        unsupported.KEY: unsupported.count_marks(texts.sources.firsts, texts.predictions.firsts)
    }


def _strings(given: Iterable[str], name: str) -> list[str]:
    texts = as_list(given, name)
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"{name} must be a list of strings")
    return texts


def _texts(reference: object) -> list[str]:
    """Return the one or more texts of an item of `references`."""
    if isinstance(reference, Pair):
        raise TypeError("references must be summaries, not pairs. Pass each pair's faq.")
    if isinstance(reference, str):
        return [reference]
    texts = as_list(reference, "a row of references")
    if not (texts and all(isinstance(text, str) for text in texts)):
        raise TypeError("references must be a list of strings, or of lists of one or more strings")
    return texts


def _as_texts(noun: str, rows: list[list[str]], keep_marks: bool) -> Texts:
    """Read a caller's texts in the same way as the lines of a file."""
    given = [text for row in rows for text in row]
    plain = given if keep_marks else without_marks(given, noun)
    each = iter(plain)
    found = [tuple(next(each) for _ in row) for row in rows]
    texts = Texts(noun, found, {}, had_marks=plain != given, noun=noun)
    return texts if keep_marks else without_markup(texts)
