"""The guard on a finished summary. It only takes text out, so it cannot change a value."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise

import regex

from summarize.data.facts.lexicon import FUNCTION_WORDS
from summarize.data.facts.numerals import is_number_word
from summarize.evaluation import words
from summarize.evaluation.marks import Mark

Span = tuple[int, int]
# A sentence with fewer words, such as "Normal.", may rightly stand under many headings.
_FEWEST_WORDS = 5
# After a label, one or two words may answer any number of labels, as in "Lungs: Clear."
_FEWEST_AFTER_A_LABEL = 3
# Taking out the sentences between two copies makes neighbours of them.
_PASSES = 3
# Real notes say a sentence again in another paragraph, and a phrase twice in a row.
_SENTENCES_IN_ALL, _PHRASES_IN_A_ROW = 2, 2
_LONGEST_LAP = 40
_FILLERS, _NEGATIONS = {"a", "an", "the", "and", "or", "nor", "also", "in", "at"}, {"no", "not"}
# A word with its punctuation. A sign after a letter ends one, but none ends a number.
_WORD = regex.compile(rf"{words.UNSPACED}|\S+?(?:(?<=\p{{L}})[/,;|-]+|(?=\s|$|{words.UNSPACED}))")
_PUNCTUATION = regex.compile(r"(?r)\p{P}*$")
_LIST_NUMBER = regex.compile(r"^\d{1,2}\.(?!\d)")
# A list's next item: a few words without digits, after a comma, "and" or "or".
_ITEM = regex.compile(
    r"(?:, (?:and |or )?| and | or )(?P<item>(?:[\p{L}'-]+ ){0,3}?[\p{L}'-]+)"
    r"(?=, | and | or |\.(?:\s|$)|$)",
    regex.MULTILINE,
)
# A longer item may be a clause with a subject of its own, as in "and father had gout".
_WORDS_OF_A_BARE_ITEM, _CHARACTERS_OF_AN_ITEM = 2, 200
# A measure that describes the noun after it, as in "a 45-year-old woman" or "a pleasant ...".
_MEASURE = regex.compile(
    r"\b(?P<article>[Aa])n? (?P<adjective>\p{L}+ )?(?P<measure>\w+(?:-\w+)+) "
    r"(?=(?P<noun>\p{L}+)\b(?<!ing|ed))"
)


def without_loops(source: str, summary: str, more: int = 0) -> str:
    """Return the summary without what it repeats more often than a writer, or its source, would.

    `more` repeats of anything are allowed beyond the usual.
    """
    source_words = _SourceWords(source)
    for _ in range(_PASSES):
        before, summary = summary, _without_repeated_sentences(summary, more, source_words)
        if summary == before:
            break
    summary = _without_repeated_phrases(summary, _PHRASES_IN_A_ROW + more, source_words)
    return summary if more else _without_repeated_items(summary, source_words)


def without_claims(
    summary: str, faults: Callable[[str], list[Mark]]
) -> tuple[str, tuple[str, ...]]:
    """Return the summary without the claims in which `faults` finds a mark, and those claims.

    A claim is a measure before a noun, or else the whole sentence: half of a sentence may say the
    opposite of the whole. If no sentence would be left, all stay.
    """
    if not (marks := faults(summary)):
        return summary, ()
    measures: list[str] = []

    def without_measure(found: regex.Match) -> str:
        start, end = found.span("measure")
        adjective, noun = found["adjective"] or "", found["noun"]
        is_marked = any(start <= mark.start < end and mark.kind != "word" for mark in marks)
        if not is_marked or {adjective.strip(), noun.lower()} & FUNCTION_WORDS:
            return found[0]
        measures.append(found["measure"])
        if adjective:
            return found[0].removesuffix(found["measure"] + " ")
        return found["article"] + ("n " if noun[0] in "aeiouAEIOU" else " ")

    summary = _MEASURE.sub(without_measure, summary)
    marks = faults(summary) if measures else marks
    spans = _sentences(summary)
    claims = [(start, end) for start, end in spans if any(start <= m.start < end for m in marks)]
    if len(claims) == len(spans):
        claims = []
    return _without(summary, spans, claims), (*measures, *(summary[slice(*at)] for at in claims))


def without_sentences_at(summary: str, places: Collection[int]) -> tuple[str, tuple[str, ...]]:
    """Return the summary without the sentences that hold these characters, and those sentences."""
    spans = _sentences(summary)
    gone = [(start, end) for start, end in spans if any(start <= at < end for at in places)]
    return _without(summary, spans, gone), tuple(summary[slice(*at)] for at in gone)


class _SourceWords:
    """A source's words, which are read only if a summary repeats itself."""

    def __init__(self, text: str) -> None:
        self._text, self._words = text, ""

    def count(self, run: str) -> int:
        """Return how often the source has the words of `run` in a row."""
        self._words = self._words or f" {_normalized(self._text)} ".replace(" ", "  ")
        return self._words.count(f" {run.replace(' ', '  ')} ")


def _normalized(text: str) -> str:
    return " ".join(term[0].casefold() for term in words.terms(text))


def _without_repeated_sentences(summary: str, more: int, source: _SourceWords) -> str:
    """Leave out each sentence that follows itself, or that its paragraph or two others have.

    A short sentence that is no heading may stand once more.
    """
    spans = _sentences(summary)
    keys = [_normalized(_LIST_NUMBER.sub("", summary[start:end])) for start, end in spans]
    repeats = {spans[at] for laps in _surplus_laps(keys, 1 + more, source) for at in laps}
    gaps = (summary.count("\n", left[1], right[0]) for left, right in pairwise(spans))
    opens_paragraph = [True, *(lines > 1 for lines in gaps), True]
    kept, paragraph, shorts = "", list[str](), Counter[str]()
    for at, (span, key) in enumerate(zip(spans, keys, strict=True)):
        if opens_paragraph[at]:
            paragraph = []
        is_heading = opens_paragraph[at] and opens_paragraph[at + 1]
        # A label, as in "Lungs: ...", does not make a claim new.
        claims = (_normalized(summary[slice(*span)].rpartition(": ")[2]), key)
        if claim := next((one for one in claims if len(one.split()) >= _FEWEST_WORDS), None):
            in_all = kept.count(f" {claim} ")
            in_paragraph = sum(_says(sentence, claim) for sentence in paragraph)
            is_frequent = in_all >= _SENTENCES_IN_ALL + more or in_paragraph > more
            if is_frequent and in_all >= source.count(claim):
                repeats.add(span)
        short = claims[0] if len(claims[0].split()) >= _FEWEST_AFTER_A_LABEL else key
        most = _SENTENCES_IN_ALL + more + (not is_heading)
        if shorts[short] >= most and shorts[short] >= source.count(short):
            repeats.add(span)
        if span not in repeats:
            kept += f" {key} "
            paragraph.append(key)
            shorts[short] += 1
    return _without(summary, spans, repeats)


def _says(sentence: str, claim: str) -> bool:
    """Whether a sentence has all of a claim's words. With a number, their order counts too."""
    if f" {claim} " in f" {sentence} ":
        return True
    claimed, said = set(claim.split()) - _FILLERS, set(sentence.split())
    adds_negation = bool((_NEGATIONS & said) - claimed)
    return claimed <= said and not adds_negation and not any(map(is_number_word, claimed))


def _without_repeated_phrases(summary: str, most: int, source: _SourceWords) -> str:
    """Shorten each run of words that follows itself, as in "pain, pain, pain"."""
    found = list(_WORD.finditer(summary))
    keys = [_normalized(word[0]) or word[0] for word in found]
    parts, kept_from = [], 0
    for laps in _surplus_laps(keys, most, source):
        # The last word that stays takes the last lap's punctuation.
        kept, last = (
            _PUNCTUATION.search(summary, *found[at - 1].span()) for at in (laps.start, laps.stop)
        )
        parts.append(summary[kept_from : kept.start()])
        kept_from = last.start()
    return "".join(parts) + summary[kept_from:]


def _without_repeated_items(summary: str, source: _SourceWords) -> str:
    """Leave out each item that its list has already, as in "fever, hives, and hives"."""
    listed, end = list[str](), 0

    def kept(found: regex.Match) -> str:
        nonlocal listed, end
        if not end or found.start() != end:  # The first item has the sentence's start before it.
            start = max(end, found.start() - _CHARACTERS_OF_AN_ITEM)
            listed = [_normalized(summary[start : found.start()])]
        item, end = _normalized(found["item"]), found.end()
        if not any(f" {one}".endswith(f" {item}") for one in listed):
            is_bare = len(item.split()) <= _WORDS_OF_A_BARE_ITEM
            listed = [*listed[-_LONGEST_LAP:], item] if is_bare else [item]
            return found[0]
        has_number = any(map(is_number_word, item.split()))
        return found[0] if has_number or source.count(f"{item} {_normalized(found[0])}") else ""

    return _ITEM.sub(kept, summary)


def _surplus_laps(keys: list[str], most: int, source: _SourceWords) -> Iterator[range]:
    """Find each run of keys that stands over `most` times in a row, and yield its later laps.

    One lap stays, or as many as the source has in a row.
    """
    at = 0
    while at < len(keys):
        for size, key in enumerate(keys[at + 1 : at + 1 + _LONGEST_LAP], 1):
            if key != keys[at]:
                continue
            lap, laps, kept = keys[at : at + size], 1, 1
            while keys[at + laps * size : at + (laps + 1) * size] == lap:
                laps += 1
            while most < laps > kept and source.count(" ".join(lap * (kept + 1))):
                kept += 1
            if most < laps > kept:
                end = at + laps * size
                # The length limit may have cut a last lap short, even inside a word.
                if " ".join(lap).startswith(" ".join(keys[end : end + size + 1])):
                    end = len(keys)
                yield range(at + kept * size, end)
                at = end - 1
                break
        at += 1


def _sentences(text: str) -> list[Span]:
    """Return each sentence's span. A list's number and a stop as in "p.o. daily" end none."""
    spans, end, is_cased = list[Span](), 0, not text.islower()
    for sentence in words.sentences(text):
        start = text.index(sentence, end)
        is_same_line = bool(spans) and "\n" not in text[end:start]
        follows_number = is_same_line and _LIST_NUMBER.fullmatch(text[slice(*spans[-1])])
        goes_on = follows_number or (is_same_line and is_cased and sentence[0].islower())
        end = start + len(sentence)
        spans.append((spans.pop()[0] if goes_on else start, end))
    return spans


def _without(text: str, sentences: list[Span], dropped: Collection[Span]) -> str:
    """Return the text without the `dropped` sentences. Of the gaps around one, the widest stays."""
    if not dropped:
        return text
    parts, gap, last = list[str](), "", 0
    for start, end in sentences:
        gap, last = max(text[last:start], gap, key=lambda spaces: spaces.count("\n")), end
        if (start, end) not in dropped:
            parts += [gap if parts else "", text[start:end]]
            gap = ""
    return "".join(parts)
