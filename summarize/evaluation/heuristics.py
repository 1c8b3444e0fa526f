"""Signs of the faults that ROUGE hides. They say where to look, and prove nothing."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from summarize.data.focus import FUNCTION_WORDS
from summarize.data.pairs import Pair
from summarize.evaluation import words

_MOST_COUNTED = 5000
# A word is phrasing if this many summaries have it, and their sources have it this seldom.
_OFTEN, _OFTEN_SHARE, _SELDOM = 3, 0.005, 0.7
_REPEATED_SHARE = 0.2
_MANY_SOURCES = 3

CHECKS = {
    "new_words": "Content words that are not in the source",
    "new_numbers": "Numbers that are not in the source",
    "empty": "Empty",
    "cut_off": "Cut off at the length limit",
    "repetitive": "Repetitive",
    "same": f"The same for {_MANY_SOURCES} or more sources",
}
Span = tuple[int, int]


class Signs(NamedTuple):
    """The `CHECKS` that one summary fails, and where its new words and numbers stand."""

    failed: list[str]
    new: list[Span]


def common_phrasing(train: Sequence[Pair]) -> list[str]:
    """The stems that training summaries often bring of their own, such as "treatment".

    A common disease is not among them, since its summaries copy it from their sources.
    """
    sample = train[:: len(train) // _MOST_COUNTED + 1]
    used, copied = Counter[str](), Counter[str]()
    for pair in sample:
        used.update(found := words.stems(pair.faq))
        copied.update(found & words.stems(pair.chq))
    often = max(_OFTEN, _OFTEN_SHARE * len(sample))
    return sorted(
        stem
        for stem, count in used.items()
        if count >= often and copied[stem] < _SELDOM * count and not stem[0].isdecimal()
    )


def examine(
    sources: Sequence[str],
    summaries: Sequence[str],
    cut_off: Sequence[bool],
    phrasing: Collection[str],
) -> list[Signs]:
    """Run the `CHECKS` on each summary. Stems in `phrasing` never count as new words."""
    plain = [" ".join(summary.casefold().split()) for summary in summaries]
    given_for = Counter(summary for _, summary in set(zip(sources, plain, strict=True)))
    allowed, found = set(phrasing), []
    for source, summary, key, cut in zip(sources, summaries, plain, cut_off, strict=True):
        terms, known = list(words.terms(summary)), words.stems(source)
        stems = [words.stem(term[0]) for term in terms]
        if any(stem.isdecimal() and stem not in known for stem in stems):
            known |= words.spelt_numbers(source)
        new = [
            (term.span(), stem[0].isdecimal())
            for term, stem in zip(terms, stems, strict=True)
            if not (stem in known or stem in allowed or term[0].casefold() in FUNCTION_WORDS)
        ]
        verdicts = {
            "new_words": any(not is_number for _, is_number in new),
            "new_numbers": any(is_number for _, is_number in new),
            "empty": not key,
            "cut_off": cut,
            "repetitive": _is_repetitive(stems),
            "same": bool(key) and given_for[key] >= _MANY_SOURCES,
        }
        found.append(Signs([name for name in CHECKS if verdicts[name]], [at for at, _ in new]))
    return found


def _is_repetitive(stems: list[str]) -> bool:
    neighbours = list(pairwise(stems))
    return len(neighbours) - len(set(neighbours)) > _REPEATED_SHARE * len(neighbours)
