"""Whether a model falls back on one phrase, where the references fit their words to the source."""

import math
from collections import Counter
from collections.abc import Sequence

from summarize.data.findings import Finding
from summarize.evaluation.words import UnicodeWords

_WORDS = 4
_PAIRS_READ = 2000
# The phrase is in this share of the summaries, in this many times as many as of the references,
# and ahead by this many standard errors: three, since it is the most extreme of many phrases.
_LEAST_SHARE, _LEAST_RATIO, _LEAST_ERRORS = 0.1, 2, 3


def overused_phrase(summaries: Sequence[str], references: Sequence[str]) -> list[Finding]:
    """Return a finding on the phrase that the summaries overuse the most, if they overuse any."""
    every = math.ceil(len(summaries) / _PAIRS_READ)
    ours, theirs = (_texts_with(texts[::every]) for texts in (summaries, references))
    total = len(summaries[::every])
    overused = [
        phrase
        for phrase, count in ours.items()
        if count >= max(_LEAST_SHARE * total, _LEAST_RATIO * theirs[phrase])
        and count - theirs[phrase] >= _LEAST_ERRORS * math.sqrt(count + theirs[phrase])
    ]
    if not overused:
        return []
    phrase = max(overused, key=lambda phrase: ours[phrase] - theirs[phrase])
    facts = {"total": total, "references": theirs[phrase]}
    return [Finding("phrasing", ours[phrase], facts, quoted=f'"{" ".join(phrase)}"')]


def _texts_with(texts: Sequence[str]) -> Counter[tuple[str, ...]]:
    """Count the texts that have each run of words."""
    counts = Counter[tuple[str, ...]]()
    for words in map(UnicodeWords().tokenize, texts):
        runs = zip(*(words[start:] for start in range(_WORDS)), strict=False)
        counts.update(dict.fromkeys(runs, 1))
    return counts
