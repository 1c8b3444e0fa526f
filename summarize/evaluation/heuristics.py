"""Signs of the faults that ROUGE hides. They say where to look, and prove nothing."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from summarize.evaluation import words

_REPEATED_SHARE = 0.2
_MANY_SOURCES = 3

CHECKS = {
    "empty": "Empty",
    "cut_off": "Cut off at the length limit",
    "repetitive": "Repetitive",
    "same": f"The same for {_MANY_SOURCES} or more sources",
}


def examine(
    sources: Sequence[str], summaries: Sequence[str], cut_off: Sequence[bool]
) -> list[list[str]]:
    """The `CHECKS` that each summary fails."""
    plain = [" ".join(summary.casefold().split()) for summary in summaries]
    given_for = Counter(summary for _, summary in set(zip(sources, plain, strict=True)))
    found = []
    for summary, key, cut in zip(summaries, plain, cut_off, strict=True):
        verdicts = {
            "empty": not key,
            "cut_off": cut,
            "repetitive": _is_repetitive([words.stem(term[0]) for term in words.terms(summary)]),
            "same": bool(key) and given_for[key] >= _MANY_SOURCES,
        }
        found.append([name for name in CHECKS if verdicts[name]])
    return found


def _is_repetitive(stems: list[str]) -> bool:
    neighbours = list(pairwise(stems))
    return len(neighbours) - len(set(neighbours)) > _REPEATED_SHARE * len(neighbours)
