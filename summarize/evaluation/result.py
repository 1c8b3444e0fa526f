"""One model's summaries of one split, scored beside the baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from summarize.data.pairs import Pairs
from summarize.evaluation import cutting
from summarize.evaluation.baselines import Baseline, Learnt, baselines
from summarize.evaluation.rouge import Scores, score_pairs

_FEW_PAIRS = 30


class Prediction(NamedTuple):
    text: str
    hit_limit: bool = False
    alternatives: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evaluation:
    """`pretrained` has the summaries of the model before fine-tuning; `command` repeats this."""

    model: str
    split: str
    pairs: Pairs
    predictions: Sequence[Prediction]
    decoding: Mapping[str, Any]
    learnt: Learnt | None = None
    warnings: Sequence[str] = ()
    engine: str | None = None
    pretrained: Sequence[Prediction] | None = None
    cut: cutting.Cut | None = None
    command: str | None = None

    def _score(self, predictions: Sequence[Prediction]) -> Scores:
        return score_pairs([p.text for p in predictions], list(self.pairs.references()))

    @cached_property
    def scores(self) -> Scores:
        scores = self._score(self.predictions)
        return replace(scores, signature=scores.signature + self._engine_mark)

    @property
    def _engine_mark(self) -> str:
        return f"|engine:{self.engine}" if self.engine else ""

    def summary(self) -> dict[str, Any]:
        """The content of scores.json."""
        if self.cut is None:
            return self.scores.summary()
        second = self.cut.scores([p.text for p in self.predictions], self.pairs.references())
        second["signature"] += self._engine_mark
        return self.scores.summary() | {cutting.KEY: second}

    def baselines(self) -> list[Baseline]:
        found = baselines(self.pairs, self.learnt.constant if self.learnt else None)
        if self.pretrained is None:
            return found
        return [Baseline("pretrained", "Before fine-tuning", self._score(self.pretrained)), *found]

    @property
    def hit_limit(self) -> int:
        return sum(prediction.hit_limit for prediction in self.predictions)

    @property
    def notes(self) -> list[str]:
        """All that a reader should know before trusting the table."""
        long = limit_warning(self.hit_limit, len(self.predictions))
        return [*self.warnings, *long, *empty_warning(self.scores)]


def limit_warning(count: int, total: int) -> list[str]:
    if not count:
        return []
    return [
        f"{count:,} of {total:,} summaries reached the length limit and may be cut off "
        "(--max-target-length)."
    ]


def empty_warning(scores: Scores) -> list[str]:
    if not scores.empty:
        return []
    return [f"{scores.empty:,} of {len(scores.table):,} summaries are empty, and score 0."]


def few_warning(count: int) -> list[str]:
    if count >= _FEW_PAIRS:
        return []
    return [f"With fewer than {_FEW_PAIRS} pairs, as here ({count}), intervals are too narrow."]
