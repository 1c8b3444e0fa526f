"""The names and the made-up words of a summary that its source lacks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise

from summarize.data.facts import lexicon, names
from summarize.data.facts.numerals import ROMAN, is_number_word
from summarize.data.facts.quantities import MONTHS, mentions
from summarize.data.facts.scanning import Tokens
from summarize.data.facts.units import UNITS
from summarize.evaluation.marks import Kind, Mark

_SHORTEST_NAME, _SHORTEST_WORD, _LONGEST_WORD = 3, 5, 60
# A text is English if the list has this share of its words.
_ENGLISH, _SOURCE_WORDS_TRIED = 0.6, 20
_ALIKE, _MOST_COMPARED = 0.8, 30
# "MRI", "NSAIDs", "EtOH"
_ACRONYM = re.compile(r"(?=.{,7}$)[a-z]?(?:[A-Z][a-z]?){2,}")
_INFLECTIONS = ("s", "es", "ed", "d", "ing", "n", "an", "ian")


def unsupported_words(source: str, summary: str) -> list[Mark]:
    """Return the `name` and `word` marks."""
    tokens, known = Tokens(summary), _SourceWords(source)
    new = [
        at
        for at, word in enumerate(tokens.words)
        if word.isalpha() and len(word) >= _SHORTEST_NAME
        if names.normalized(word) not in known.words
    ]
    if not new:
        return []
    judge = _english_fault if _is_english(tokens, known) else _foreign_fault
    marks = []
    for at in new:
        if not _is_split(tokens, at, known) and (kind := judge(tokens, at, known)):
            start, end = tokens.span(at, at + 1)
            marks.append(Mark(summary[start:end], start, end, kind))
    return marks


def misspelt_copies(source: str, summary: str) -> list[Mark]:
    """Return the surest `word` marks: damaged copies of a word that the source spells right."""
    marks = [mark for mark in unsupported_words(source, summary) if mark.kind == "word"]
    if not marks:
        return []
    known = _SourceWords(source)
    drugs = {word[:_SHORTEST_WORD] for word in known.words if names.is_drug(word)}

    def is_copy(word: str) -> bool:
        # A word that begins as a drug does may end as anything, as "lisinipidemia" does.
        return word[:_SHORTEST_WORD] in drugs or any(map(lexicon.is_listed, known.alike(word)))

    return [mark for mark in marks if is_copy(names.normalized(mark.text))]


class _SourceWords:
    """A source's words, in lower case and without accents."""

    def __init__(self, source: str) -> None:
        self._tokens = Tokens(source)
        self.in_order = [names.normalized(word) for word in self._tokens.words if word.isalpha()]
        self.words = set(self.in_order)

    @cached_property
    def _spellings(self) -> set[str]:
        """The words, each two neighbours as one word, and what is spelt out as "M R I"."""
        joined = {first + second for first, second in pairwise(self.in_order)}
        spelt = "".join(word if len(word) == 1 else " " for word in self.in_order).split()
        return self.words | joined | set(spelt)

    @cached_property
    def _by_edge(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for word in sorted(self.words):
            for edge in _edges(word):
                found[edge].append(word)
        return found

    @cached_property
    def substances(self) -> set[str]:
        return {same for word in self.words for same in lexicon.drugs().get(word, ())}

    @cached_property
    def months(self) -> set[int]:
        """The months that the source names, or that the numbers of its dates may be."""
        tokens, signs = self._tokens, ("/", "-")
        numbered = (
            int(value)
            for one in mentions(tokens)
            if tokens[one.first - 1] in signs or tokens[one.first + 1] in signs or one.parts
            for value in (one.value, *one.parts)
        )
        return {*numbered, *(MONTHS[word] for word in self.words & MONTHS.keys())}

    def has(self, word: str) -> bool:
        """Whether the source has the word in some inflection or spelling."""
        forms = {word, *(word.removesuffix(ending) for ending in _INFLECTIONS)}
        # "Hepatiti" and "diabete" are no singulars.
        if lexicon.is_listed(word) or not lexicon.is_listed(word + "s"):
            forms |= {word + "s", word + "es"} - {word[:-1] + "is", word[:-1] + "us"}
        if not forms.isdisjoint(self._spellings):
            return True
        return lexicon.american(word) in map(lexicon.american, self.alike(word))

    def alike(self, word: str) -> Iterator[str]:
        """Yield the source's words that are spelt nearly like `word`."""
        for edge in _edges(word):
            for other in self._by_edge.get(edge, [])[:_MOST_COMPARED]:
                matcher = SequenceMatcher(None, word, other[:_LONGEST_WORD])
                if matcher.real_quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE:
                    yield other


def _edges(word: str) -> tuple[str, str]:
    return f"{word[:3]}-", f"-{word[-3:]}"


def _is_split(tokens: Tokens, at: int, known: _SourceWords) -> bool:
    """Whether the token and a neighbour are one word in the source."""
    before, after = (tokens[at + step * (1 + (tokens[at + step] == "-"))] for step in (-1, 1))
    joined = before + tokens[at], tokens[at] + after
    return not known.words.isdisjoint(map(names.normalized, joined))


def _is_english(summary: Tokens, known: _SourceWords) -> bool:
    if summary.languages[0] != "en" and len(summary) > _SOURCE_WORDS_TRIED:
        return False
    words = [*filter(str.isalpha, summary.words), *known.in_order[:_SOURCE_WORDS_TRIED]]
    words = [word for word in words if len(word) > 2]
    listed = sum(lexicon.is_ordinary(word) or lexicon.is_proper(word) for word in words)
    if listed < _ENGLISH * len(words):
        listed = sum(map(lexicon.is_listed, words))
    return listed >= _ENGLISH * len(words)


def _english_fault(tokens: Tokens, at: int, known: _SourceWords) -> Kind | None:
    word, written = names.normalized(tokens[at]), tokens.written(at)
    if _ACRONYM.fullmatch(written) or (tokens[at + 1], tokens[at + 2]) == ("'", "t"):
        return None
    if not word.isascii() or word in UNITS or ROMAN.fullmatch(word) or is_number_word(word):
        return None
    if len(word) > _LONGEST_WORD:
        return "word"
    if word in MONTHS and written.istitle():
        is_month = word not in ("may", "march") or not names.opens_sentence(tokens, at)
        return "name" if is_month and MONTHS[word] not in known.months else None
    is_drug, is_name = names.is_drug(word), names.is_name(tokens, at)
    if not (is_drug or is_name or not lexicon.is_listed(word)) or known.has(word):
        return None
    alike = list(known.alike(word))
    if lexicon.is_listed(word):
        is_corrected = not all(map(lexicon.is_listed, alike))
        is_synonym = is_drug and not known.substances.isdisjoint(lexicon.drugs().get(word, ()))
        return None if is_corrected or is_synonym else "name"
    if any(_is_garbled(word, other) for other in alike):
        return "word"
    if is_name:
        return "name"
    return "word" if len(word) >= _SHORTEST_WORD and not lexicon.is_well_formed(word) else None


def _is_garbled(word: str, original: str) -> bool:
    """Whether an unlisted word is a damaged copy of the original, and not derived from it."""
    if len(original) < _SHORTEST_WORD:
        return False
    if not lexicon.is_listed(original):  # The source's spelling may be the faulty one.
        return original.startswith(word) or not lexicon.is_well_formed(word)
    return not lexicon.is_derived(word, original)


def _foreign_fault(tokens: Tokens, at: int, known: _SourceWords) -> Kind | None:
    """With no word list, only a capital inside a sentence tells a name. In German not even that."""
    word = names.normalized(tokens[at])
    if not tokens.written(at).istitle() or known.has(word) or any(known.alike(word)):
        return None
    if names.opens_sentence(tokens, at) or "de" in tokens.languages:
        return "name" if names.is_drug(word) and word not in known.substances else None
    return "name"
