"""What language texts are in, as far as a metric's tokenizer or model depends on it."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import regex

from summarize.data.facts import lexicon

Language = Literal["english", "chinese", "other"]

_LETTERS = regex.compile(r"\p{L}+")
_ACCENTED = regex.compile(r"(?![a-z])\p{Latin}")
# English borrows its accents from the languages of Latin-1, and seldom has others.
_BEYOND_LATIN_1 = regex.compile(r"(?![\0-\xff])\p{Latin}")
_ENGLISH = "the of and to is are was for with from by has have that this what how".split()  # noqa: SIM905
# The share of words with an accent is under 1% in English, and 10% or more in most that use them.
_SHARE_OF_ALL, _SHARE_OF_ONE = 0.05, 0.25
_SEVERAL = 3
_HAN, _KANA = regex.compile(r"\p{Han}"), regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_TEXTS_READ, _CHARACTERS_READ = 200, 1000
# The word lists have over 90% of English's words, medical ones too, and under half of others'.
_LISTED_SHARE, _SHORTEST_WORD = 0.7, 3


def language_of(texts: Sequence[str]) -> Language:
    """The language of most of the texts, from an even sample of them. With no words, English."""
    sample = [text[:_CHARACTERS_READ] for text in texts[:: len(texts) // _TEXTS_READ + 1]]
    whole = " ".join(sample)
    if is_mostly_not_ascii(whole):
        han, letters = len(_HAN.findall(whole)), sum(map(str.isalpha, whole))
        return "chinese" if 2 * han > letters and han > 10 * len(_KANA.findall(whole)) else "other"
    words = [
        word
        for word in _words(sample).elements()
        if len(word) >= _SHORTEST_WORD or not word.isascii()
    ]
    listed = sum(map(lexicon.is_listed, words))
    return "english" if listed >= _LISTED_SHARE * len(words) else "other"


def needs_unicode(references: Sequence[str]) -> list[bool]:
    """For each reference, whether it takes the Unicode tokenizer.

    All do if most do, or if together they are rich in accents: that is then the data's language.
    """
    other = [not text.isascii() and _is_foreign(text) for text in references]
    rest = [text for text, is_other in zip(references, other, strict=True) if not is_other]
    return [True] * len(other) if _most(other) or _are_rich_in_accents(rest, references) else other


def in_another_script(references: Sequence[str]) -> list[bool]:
    """The first release's rule for the same, which overlooks accents."""
    other = [is_mostly_not_ascii(text) for text in references]
    return [True] * len(other) if _most(other) else other


def is_mostly_not_ascii(text: str) -> bool:
    return not text.isascii() and _most([not c.isascii() for c in text if c.isalpha()])


def _most(verdicts: Sequence[bool]) -> bool:
    return 2 * sum(verdicts) > len(verdicts)


def _is_foreign(text: str) -> bool:
    """Whether a text shows it by itself. That takes strong signs, since it may be a few names."""
    if is_mostly_not_ascii(text):
        return True
    accented = _telling_accents(_words([text]), _SHARE_OF_ONE)
    return len(accented) >= _SEVERAL and any(map(_BEYOND_LATIN_1.search, accented))


def _are_rich_in_accents(texts: Sequence[str], every: Sequence[str]) -> bool:
    """Whether `texts` are. A word or two may be borrowed, unless one of `every` bears them out."""
    if all(text.isascii() for text in texts):
        return False
    accented = _telling_accents(words := _words(texts), _SHARE_OF_ALL)
    several = len(accented) >= min(_SEVERAL, max(1, len(words)))
    return several or (bool(accented) and any(map(_BEYOND_LATIN_1.search, _words(every))))


def _words(texts: Iterable[str]) -> Counter[str]:
    plain = (unicodedata.normalize("NFKC", text).lower() for text in texts)
    return Counter(word for text in plain for word in _LETTERS.findall(text))


def _telling_accents(words: Counter[str], share: float) -> list[str]:
    """The words with accents, if they reach this share and outnumber English's commonest words."""
    accented = [word for word in words if _ACCENTED.search(word)]
    count, english = (sum(words[word] for word in kind) for kind in (accented, _ENGLISH))
    return accented if count >= share * words.total() and count > english else []
