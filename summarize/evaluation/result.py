"""One model's summaries of one split: their scores, baselines and signs of faults."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

from summarize.data.findings import Finding
from summarize.data.pairs import Pairs
from summarize.data.texts import SIGNATURE
from summarize.evaluation import leaks, unsupported, words
from summarize.evaluation.baselines import (
    Baseline,
    baselines,
    below_baseline,
    lead_baseline,
)
from summarize.evaluation.phrasing import overused_phrase
from summarize.evaluation.scoring import Scorer, Scores

CUT_KEY = "cut_references"
_FEW_PAIRS = 30
_REPEATED_SHARE = 0.2
_MANY_SOURCES = 3
CHECKS = {
    "empty": "Empty",
    "cut_off": "Cut off at the length limit",
    "repetitive": "Repetitive",
    "same": f"The same for {_MANY_SOURCES} or more sources",
}


class Cut(NamedTuple):
    """Scores against references that `opening` cuts to their first `limit` tokens or words."""

    limit: int
    unit: str
    opening: Callable[[str, int], str]

    def scores(
        self,
        scorer: Scorer,
        predictions: Sequence[str],
        references: Iterable[Sequence[str]],
        sources: Sequence[str] | None,
        uncut: Scores,
    ) -> dict[str, Any]:
        """Return the scores against the cut references, for `CUT_KEY` in scores.json."""
        short = [[self.opening(text, self.limit) for text in texts] for texts in references]
        summary = scorer(predictions, short, sources, like=uncut).summary()
        summary["signature"] += f"|cut:{self.limit}-{self.unit}"
        return {"limit": self.limit, "unit": self.unit, **summary}


def with_cut(name: str, scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return a table's row for `scores`, and a row for the cut references if there is one."""
    if not (cut := scores.get(CUT_KEY)):
        return {name: scores}
    return {name: scores, f"{name}, references cut to {cut['limit']:,} {cut['unit']}": cut}


class Prediction(NamedTuple):
    """A summary, whether the length limit ended it, and any further candidates.

    `source_cut_at` is the number of its source's characters that were read, if not all were.
    `confidence` is the mean log-probability of its tokens, if that was asked for.
    `left_out` has the passages that the guard took out as unsupported.
    It is `doubtful` if it was verified and failed, and nothing better could take its place.
    """

    text: str
    hit_limit: bool = False
    alternatives: tuple[str, ...] = ()
    source_cut_at: int | None = None
    confidence: float | None = None
    left_out: tuple[str, ...] = ()
    doubtful: bool = False


@dataclass(frozen=True)
class Evaluation:
    """One model's predictions for a split, with the pairs and settings to score and report them.

    `pretrained` has the predictions of the model before its fine-tuning, if they were asked for.
    `command` repeats the evaluation, unless a run made it. `had_marks` says that sentence marks
    were taken out of the summaries. Unless it `has_references`, the pairs' summaries are blank.
    """

    model: str
    split: str
    pairs: Pairs
    predictions: Sequence[Prediction]
    decoding: Mapping[str, Any]
    constant: str | None = None
    input_findings: Sequence[Finding] = ()
    engine: str | None = None
    pretrained: Sequence[Prediction] | None = None
    cut: Cut | None = None
    command: str | None = None
    had_marks: bool = False
    scorer: Scorer = field(default_factory=Scorer)
    has_references: bool = True

    def scored(self) -> Self:
        """Work out every score now. All processes must call this before any reads a score."""
        _ = self.summary, self.baselines
        return self

    @cached_property
    def _texts(self) -> list[str]:
        return [prediction.text for prediction in self.predictions]

    def _score(self, texts: Sequence[str]) -> Scores:
        references = list(self.pairs.references()) if self.has_references else None
        return self.scorer(texts, references, self.pairs.source_list)

    @cached_property
    def scores(self) -> Scores:
        scores = self._score(self._texts)
        return replace(scores, signature=scores.signature + self._signature_end)

    @property
    def _signature_end(self) -> str:
        engine = f"|engine:{self.engine}" if self.engine else ""
        return engine + (SIGNATURE if self.had_marks else "")

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of scores.json."""
        first = self.scores.summary() | {unsupported.KEY: unsupported.share(self.marks)}
        first |= leaks.entry(leaks.sentences(self.input_findings))
        if self.cut is None:
            return first
        references, sources = self.pairs.references(), self.pairs.source_list
        second = self.cut.scores(self.scorer, self._texts, references, sources, self.scores)
        second["signature"] += self._signature_end
        return first | {CUT_KEY: second}

    @cached_property
    def marks(self) -> list[list[unsupported.Mark]]:
        """What each prediction says and its source does not."""
        return list(map(unsupported.unsupported, self.pairs.sources(), self._texts))

    @cached_property
    def baselines(self) -> list[Baseline]:
        if not self.has_references:
            return [lead_baseline(self.pairs.source_list, self._texts, None, self.scorer)]
        found = baselines(self.pairs, self.constant, self.scorer)
        if self.pretrained is None:
            return found
        before = self._score([prediction.text for prediction in self.pretrained])
        return [Baseline("pretrained", "Before fine-tuning", before), *found]

    @property
    def hit_limit(self) -> int:
        return sum(prediction.hit_limit for prediction in self.predictions)

    @cached_property
    def output_findings(self) -> list[Finding]:
        """What is amiss with the summaries themselves."""
        texts, hit_limit = self._texts, self.hit_limit
        cut = sum(prediction.source_cut_at is not None for prediction in self.predictions)
        references = [text for row in self.pairs.references() for text in row]
        how = bool(self.decoding), hit_limit, "prompt" in (self.decoding or ())
        below = below_baseline(self.scores, self.baselines, texts, references, cut, *how)
        overused = overused_phrase(texts, list(self.pairs.targets())) if self.has_references else []
        faults = [*limit_findings(hit_limit, len(texts)), *empty_findings(self.scores)]
        return [*faults, *below, *overused]


def limit_findings(count: int, total: int) -> list[Finding]:
    return [Finding("length_limit", count, {"total": total})] if count else []


def empty_findings(scores: Scores) -> list[Finding]:
    return [Finding("empty", scores.empty, {"total": len(scores.table)})] if scores.empty else []


def size_findings(pairs: int) -> list[Finding]:
    return [Finding("few_pairs", pairs, {"limit": _FEW_PAIRS})] if pairs < _FEW_PAIRS else []


def examine(
    sources: Sequence[str], summaries: Sequence[str], cut_off: Sequence[bool]
) -> list[list[str]]:
    """Return the `CHECKS` that each summary fails."""
    plain = [" ".join(summary.casefold().split()) for summary in summaries]
    given_for = Counter(summary for _, summary in set(zip(map(hash, sources), plain, strict=True)))
    found = []
    for summary, key, cut in zip(summaries, plain, cut_off, strict=True):
        verdicts = {
            "empty": not key,
            "cut_off": cut,
            "repetitive": _is_repetitive(summary),
            "same": bool(key) and given_for[key] >= _MANY_SOURCES,
        }
        found.append([name for name in CHECKS if verdicts[name]])
    return found


def _is_repetitive(summary: str) -> bool:
    neighbours = list(pairwise(words.stems_in_order(summary)))
    return len(neighbours) - len(set(neighbours)) > _REPEATED_SHARE * len(neighbours)
