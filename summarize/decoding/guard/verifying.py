"""The guard's last, optional step: the faithfulness model reads each finished summary."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from summarize.config.schema import Scoring
from summarize.decoding.guard import Guarded
from summarize.decoding.guard.editing import without_sentences_at
from summarize.evaluation import words
from summarize.evaluation.metrics.faithfulness import Faithfulness
from summarize.runtime.errors import UserError
from summarize.runtime.logging import progress


class Choice(NamedTuple):
    """A source, its summaries from the best on, and the test of a shortened one."""

    source: str
    summaries: Iterator[Guarded]
    is_long_enough: Callable[[str], bool]


class Verifier:
    """Leaves out the sentences that the default faithfulness model flags."""

    def __init__(self, device: str) -> None:
        self._metric = Faithfulness(Scoring(), device)
        self._metric.choose_judge([], [])

    def __call__(self, choices: Sequence[Choice]) -> list[Guarded]:
        """Return each source's first summary with a supported sentence, without its flagged ones.

        If no summary has such a sentence, the least doubtful is returned whole, as `doubtful`.
        """
        best: dict[int, tuple[float, Guarded]] = {}
        waiting = set(range(len(choices)))
        while asked := {
            at: s for at in sorted(waiting) if (s := next(choices[at].summaries, None))
        }:
            pairs = [(summary.text, choices[at].source) for at, summary in asked.items()]
            with progress("verifying", len(pairs)) as advance:
                found = self._metric.support(pairs, lambda s: advance(int(s * len(asked)), ""))
            for (at, summary), sentences in zip(asked.items(), found, strict=True):
                flagged = [one["span"][1] - 1 for one in sentences if not one["supported"]]
                text, gone = without_sentences_at(summary.text, flagged)
                score = min((one["score"] for one in sentences), default=0)
                is_usable = text and (not gone or choices[at].is_long_enough(text))
                if is_usable and len(flagged) < len(sentences):
                    best[at] = score, Guarded(text, summary.beam, summary.left_out + gone)
                    waiting.remove(at)
                elif at not in best or score > best[at][0]:
                    best[at] = score, summary._replace(doubtful=bool(flagged))
        return [best[at][1] for at in range(len(choices))]


@lru_cache(maxsize=1)
def verifier_on(device: str) -> Verifier:
    """Return the process's one verifier, since its model is large."""
    return Verifier(device)


def check_verifiable(sources: Sequence[str]) -> None:
    if words.language_of(sources) != "english":
        raise UserError(
            "The sources are not in English, and --verify judges only that. Pass --no-verify."
        )
