"""A text's language, sentences and words, as the metrics see them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain, islice
from typing import Literal

import regex

from summarize.data.facts import lexicon

Language = Literal["english", "chinese", "other"]

_LETTERS = regex.compile(r"\p{L}+")
_ROUGE_WORD, _ASCII_RUN = re.compile("[a-z0-9]+"), re.compile(r"[\0-\x7f]+")
_NO_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())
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

# Any change to what these patterns match changes scores: give it a new name in the signature.
_SHORT_FORMS = r"(?:Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|e\.g|i\.e|\p{Lu})"
_CLOSERS = r"\"'”’)\]"
# White space after a stop, or with a line break in it. No run of spaces or closers is read twice.
_USUAL_END = (
    rf"\s(?:(?<=(?:(?<!\b{_SHORT_FORMS})\.|[!?])[{_CLOSERS}]*\s)"
    r"|(?<!\s\s)(?:(?<=[\r\n])|(?=[^\S\r\n]*+[\r\n])))\s*"
    r"|(?<=[。！？])\s*"
)
_OTHER_STOP = r"(?![.!?。！？])\p{Sentence_Terminal}"
# The other forms of "." (ATerm) also stand inside numbers and short forms.
_OTHER_END = (
    rf"(?![\p{{Sentence_Terminal}}{_CLOSERS}])(?<={_OTHER_STOP}[{_CLOSERS}]*)"
    r"(?!(?<=\p{Sentence_Break=ATerm})[\p{N}\p{Latin}])\s*"
)
_HAS_OTHER_STOP = regex.compile(_OTHER_STOP)
_SCRIPT_WITH_OTHER_STOPS = regex.compile(
    r"[\p{Arabic}\p{Armenian}\p{Bengali}\p{Devanagari}\p{Ethiopic}\p{Gurmukhi}\p{Khmer}"
    r"\p{Myanmar}\p{Oriya}\p{Syriac}\p{Thaana}]"
)
_SENTENCE_ENDS = {
    "punct1": regex.compile(_USUAL_END),
    "punct2": regex.compile(f"{_USUAL_END}|{_OTHER_END}"),
}
# These scripts put no spaces between words, so each character counts as one.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"{UNSPACED}\p{{M}}*|(?:(?!{UNSPACED})[\p{{L}}\p{{M}}\p{{N}}])+")
# Numbers stand apart from letters here, so that "2.5mg" meets "2.5 mg".
_TERM = regex.compile(
    rf"\p{{Nd}}+(?:[.,]\p{{Nd}}+)*|{UNSPACED}\p{{M}}*|(?:(?!{UNSPACED})[\p{{L}}\p{{M}}])+"
)
_THOUSANDS = regex.compile(r",(?=\d{3}(?!\d))")
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_AS_WRITTEN = regex.compile(rf"{UNSPACED}|(?:(?!{UNSPACED})\S)+")


def language_of(texts: Sequence[str]) -> Language:
    """Return the language of an even sample of the texts, or English if there are no words."""
    sample = [text[:_CHARACTERS_READ] for text in texts[:: len(texts) // _TEXTS_READ + 1]]
    whole = " ".join(sample)
    if _is_mostly_not_ascii(whole):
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
    """Return, for each reference, whether it needs the Unicode tokenizer.

    All references need it if most do, or if together they are rich in accents.
    """
    foreign = [not text.isascii() and _is_foreign(text) for text in references]
    rest = [text for text, is_foreign in zip(references, foreign, strict=True) if not is_foreign]
    if _most(foreign) or _are_rich_in_accents(rest, references):
        return [True] * len(references)
    return foreign


def _is_mostly_not_ascii(text: str) -> bool:
    """Whether most of the text's letters are not ASCII."""
    others = 0 if text.isascii() else sum(map(str.isalpha, _ASCII_RUN.sub("", text)))
    return others > 0 and others > len(text.encode("ascii", "ignore").translate(None, _NO_LETTERS))


def _most(verdicts: Sequence[bool]) -> bool:
    return 2 * sum(verdicts) > len(verdicts)


def _is_foreign(text: str) -> bool:
    """Whether one text is not English. The signs must be strong, since it may be a few names."""
    if _is_mostly_not_ascii(text):
        return True
    if not _BEYOND_LATIN_1.search(_beyond_ascii(text)):
        return False
    accented = _frequent_accents(_words([text]), _SHARE_OF_ONE)
    return len(accented) >= _SEVERAL and any(map(_BEYOND_LATIN_1.search, accented))


def _are_rich_in_accents(texts: Sequence[str], references: Sequence[str]) -> bool:
    """A word or two may be borrowed, so they count only if a reference goes beyond Latin-1."""
    if not any(map(_ACCENTED.search, map(_beyond_ascii, texts))):
        return False
    words = _words(texts)
    accented = _frequent_accents(words, _SHARE_OF_ALL)
    several = len(accented) >= min(_SEVERAL, max(1, len(words)))
    return several or (bool(accented) and any(map(_BEYOND_LATIN_1.search, _words(references))))


def _words(texts: Iterable[str]) -> Counter[str]:
    return Counter(chain.from_iterable(map(_LETTERS.findall, map(_plain, texts))))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def _beyond_ascii(text: str) -> str:
    """Return the text's non-ASCII characters, which are quicker to search than all its words."""
    return "" if text.isascii() else _ASCII_RUN.sub("", _plain(text))


def _frequent_accents(words: Counter[str], share: float) -> list[str]:
    """Return the accented words, if they reach `share` and outnumber English's commonest words."""
    accented = [word for word in words if _ACCENTED.search(word)]
    count, english = (sum(words[word] for word in kind) for kind in (accented, _ENGLISH))
    return accented if count >= share * words.total() and count > english else []


def sentences(text: str, rule: str = "punct2") -> list[str]:
    return [sentence for sentence in _SENTENCE_ENDS[rule].split(text.strip()) if sentence]


def sentence_rule(references: Iterable[str]) -> str:
    """Return punct2 if the references need all of Unicode's terminators, and otherwise punct1.

    The predictions have no say, so that all systems on one test set get one signature.
    """
    needed = (
        _HAS_OTHER_STOP.search(text)
        or (_SCRIPT_WITH_OTHER_STOPS.search(text) and _is_mostly_not_ascii(text))
        for text in references
        if not text.isascii()
    )
    return "punct2" if any(needed) else "punct1"


def opening_words(text: str, count: int) -> str:
    """Return the text up to the end of its first `count` words."""
    ends = [word.end() for word in islice(_AS_WRITTEN.finditer(text), count)]
    return text[: ends[-1]] if ends else ""


def count_words(text: str) -> int:
    return len(_AS_WRITTEN.findall(text))


def terms(text: str) -> Iterator[regex.Match]:
    """Find the text's words and numbers."""
    return _TERM.finditer(text)


def stems(text: str) -> set[str]:
    return set(map(stem, set(_TERM.findall(text))))


def stems_in_order(text: str) -> list[str]:
    return list(map(stem, _TERM.findall(text)))


@lru_cache(maxsize=1 << 17)
def stem(term: str) -> str:
    """Return one key for all forms of a word, or for a number however it is written."""
    plain = unicodedata.normalize("NFKC", term).casefold()
    if plain in _NUMBERS:
        return str(_NUMBERS.index(plain))
    if plain[0].isdecimal():
        return _THOUSANDS.sub("", plain)
    return _porter()(plain) if len(plain) > 3 and plain.isascii() else plain


@cache
def _porter() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer  # Slow to import, and `predict` seldom needs it.

    return PorterStemmer().stem


class EnglishWords:
    """The words that rouge-score's tokenizer gives, with caches because stemming is slow."""

    def __init__(self, stemming: bool = True) -> None:
        porter = _porter() if stemming else str
        self._stem = lru_cache(maxsize=1 << 17)(lambda word: porter(word) if word[3:] else word)
        self.tokenize = lru_cache(maxsize=1 << 11)(self._words)

    def _words(self, text: str) -> list[str]:
        return list(map(self._stem, _ROUGE_WORD.findall(text.lower())))


class UnicodeWords:
    """A tokenizer for any script, with no stemming."""

    def tokenize(self, text: str) -> list[str]:
        return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
