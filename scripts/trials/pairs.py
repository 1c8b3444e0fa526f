"""More varied training pairs. Each function gives several epochs' worth, to be trained on once."""

import random
from collections.abc import Iterator, Sequence

from summarize import Pair
from summarize.data.focus import _WORD, _WORDING, FocusFinder, Span, _key, _keys


def _mentions(source: str, focus: str) -> Iterator[Span]:
    words, keys, wanted, at = list(_WORD.finditer(source)), _keys(source), _keys(focus), 0
    while at < len(words):
        if keys[at : at + len(wanted)] == wanted:
            yield Span(words[at].start(), words[at + len(wanted) - 1].end())
            at += len(wanted)
        else:
            at += 1


def _replace(text: str, place: Span, other: str, other_place: Span) -> str:
    return text[: place.start] + other[slice(*other_place)] + text[place.end :]


def swapped(pairs: Sequence[Pair], epochs: int, share: float) -> list[Pair]:
    """A `share` get another pair's focus, in each text as that pair's text spells it."""
    find, draw, made = FocusFinder(pairs), random.Random(0), []
    found = {
        row: (span, list(_mentions(pair.chq, pair.faq[slice(*span)])))
        for row, pair in enumerate(pairs)
        if (span := find(pair))
    }
    donors = list(found)
    for row in [*range(len(pairs))] * epochs:
        source, summary = pairs[row]
        if row in found and draw.random() < share:
            donor = draw.choice(donors)
            (span, mentions), (new_span, new_mentions) = found[row], found[donor]
            summary = _replace(summary, span, pairs[donor].faq, new_span)
            for at, place in reversed(list(enumerate(mentions))):
                new_place = new_mentions[at % len(new_mentions)]
                source = _replace(source, place, pairs[donor].chq, new_place)
        made.append(Pair(source, summary))
    return made


def thinned(pairs: Sequence[Pair], epochs: int, share: float) -> list[Pair]:
    """On average a `share` of a source's words go, but no rare word that its summary has."""
    find, draw, made = FocusFinder(pairs), random.Random(0), []
    for source, summary in [*pairs] * epochs:
        needed = {_key(word) for word in _WORD.findall(summary) if find._weight(word) > _WORDING}
        rate = draw.uniform(0, 2 * share)
        kept = [w for w in source.split(" ") if draw.random() > rate or needed & set(_keys(w))]
        made.append(Pair(" ".join(kept).strip() or source, summary))
    return made
