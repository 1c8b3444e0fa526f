"""One model's summaries of one split, scored beside the baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from summarize.data.pairs import Pair
from summarize.evaluation.baselines import Baseline, baselines
from summarize.evaluation.rouge import Scores, score_pairs


class Prediction(NamedTuple):
    text: str
    hit_limit: bool = False


@dataclass(frozen=True)
class Evaluation:
    model: str
    split: str
    pairs: Sequence[Pair]
    predictions: Sequence[Prediction]
    decoding: Mapping[str, Any]
    constant: str | None = None
    warnings: Sequence[str] = ()
    engine: str | None = None

    @cached_property
    def scores(self) -> Scores:
        scores = score_pairs([p.text for p in self.predictions], [p.faq for p in self.pairs])
        engine = f"|engine:{self.engine}" if self.engine else ""
        return replace(scores, signature=scores.signature + engine)

    @cached_property
    def baselines(self) -> list[Baseline]:
        return baselines(self.pairs, self.constant)

    @cached_property
    def systems(self) -> dict[str, dict[str, Any]]:
        """The rows of the table: the model, then the baselines."""
        others = {baseline.name: baseline.scores.summary() for baseline in self.baselines}
        return {"Model": self.scores.summary(), **others}

    @property
    def notes(self) -> list[str]:
        """All that a reader should know before trusting the table."""
        return [*self.warnings, *output_warnings(self.predictions), *empty_warning(self.scores)]


def output_warnings(predictions: Sequence[Prediction]) -> list[str]:
    if not (count := sum(prediction.hit_limit for prediction in predictions)):
        return []
    return [
        f"{count:,} of {len(predictions):,} summaries reached the length limit and may be cut "
        "off (--max-target-length)."
    ]


def empty_warning(scores: Scores) -> list[str]:
    if not scores.empty:
        return []
    return [f"{scores.empty:,} of {len(scores.table):,} summaries are empty, and score 0."]
