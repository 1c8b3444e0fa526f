"""What a summary says and its source does not: numbers, units, names and made-up words."""

from collections.abc import Iterable, Sequence
from typing import Any

from summarize.evaluation.marks import Mark
from summarize.evaluation.marks.numbers import unsupported_numbers
from summarize.evaluation.marks.words import unsupported_words

KEY = "unsupported"
KINDS = {
    "number": "A number that is not in the source",
    "unit": "A unit or period that is not the source's",
    "name": "A name that is not in the source",
    "word": "A made-up word",
}


def unsupported(source: str, summary: str) -> list[Mark]:
    """Return the marks on a summary, in its order: each has `text`, `start`, `end` and `kind`.

    The kinds are "number", "unit", "name" and "word". No model and no reference is needed.
    """
    if not (isinstance(source, str) and isinstance(summary, str)):
        raise TypeError("source and summary must be strings")
    found = [*unsupported_numbers(source, summary), *unsupported_words(source, summary)]
    marks: list[Mark] = []
    for mark in sorted(found, key=lambda mark: (mark.start, -mark.end)):
        if not marks or mark.start >= marks[-1].end:
            marks.append(mark)
    return marks


def as_json(
    marks: Iterable[Mark], left_out: Sequence[str] = (), doubtful: bool = False
) -> dict[str, Any]:
    """Return a summary's keys in JSON: its marks, and what the guard did with it, if anything."""
    keys = {KEY: [mark._asdict() for mark in marks]} | ({"doubtful": True} if doubtful else {})
    return keys | ({"left_out": list(left_out)} if left_out else {})


def share(marks: Sequence[Sequence[Mark]]) -> dict[str, Any]:
    """Return the entry of scores.json: how many summaries have a mark, in all and of each kind."""
    kinds = [{mark.kind for mark in found} for found in marks]
    marked = sum(map(bool, kinds))
    return {
        "summaries": marked,
        "percent": 100 * marked / len(marks),
        "by_kind": {kind: sum(kind in found for found in kinds) for kind in KINDS},
    }


def count_marks(sources: Sequence[str], summaries: Sequence[str]) -> dict[str, Any]:
    return share(list(map(unsupported, sources, summaries)))


def sentence(marked: int, total: int, left_out: int = 0) -> str:
    """Say how many summaries have marks, and how many lost a passage to the guard."""
    text = (
        f"Unsupported: {marked:,} of {total:,} summaries ({100 * marked / total:.1f}%) have a "
        "number, unit, name or word that their source lacks."
    )
    return text + (f" The guard took a passage out of {left_out:,}." if left_out else "")


def readable(marks: Iterable[Mark], left_out: Sequence[str] = (), doubtful: bool = False) -> str:
    """Return the marks on one line, as in "500 (number); Helen (name); Aged 9. (left out)"."""
    found = [*((mark.text, mark.kind) for mark in marks), *((one, "left out") for one in left_out)]
    found += [("The summary", "doubtful")] * doubtful
    return "; ".join(f"{' '.join(text.split())} ({kind})" for text, kind in found)
