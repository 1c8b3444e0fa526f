"""How ROUGE sees a text: its sentences and its words."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache

import regex
from rouge_score import tokenize

from summarize.evaluation.languages import is_mostly_not_ascii

# Any change to what these patterns match changes scores: give it a new name in the signature.
_SHORT_FORMS = r"(?:Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|e\.g|i\.e|\p{Lu})"
_CLOSERS = r"\"'”’)\]"
# Each branch starts only at the edge of a run of spaces or closers, so that no run is read twice.
_USUAL_END = (
    rf"(?=\s)(?<=(?:(?<!\b{_SHORT_FORMS})\.|[!?])[{_CLOSERS}]*)\s+"
    r"|(?<=[。！？])\s*"
    r"|(?<!\s)(?=[^\S\r\n]*+[\r\n])\s+"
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


@cache
def _porter() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer  # Slow to import, and `predict` seldom needs it.

    return PorterStemmer().stem


def sentences(text: str, rule: str = "punct2") -> list[str]:
    return [sentence for sentence in _SENTENCE_ENDS[rule].split(text.strip()) if sentence]


def sentence_rule(references: Iterable[str]) -> str:
    """The rule's name: punct2, with all of Unicode's terminators, where the references need them.

    The predictions have no say, so that all systems on one test set get one signature.
    """
    needed = (
        _HAS_OTHER_STOP.search(text)
        or (_SCRIPT_WITH_OTHER_STOPS.search(text) and is_mostly_not_ascii(text))
        for text in references
        if not text.isascii()
    )
    return "punct2" if any(needed) else "punct1"


def opening_words(text: str, count: int) -> str:
    """The text up to the end of its first `count` words."""
    words = _AS_WRITTEN.finditer(text)
    ends = [word.end() for _, word in zip(range(count), words, strict=False)]
    return text[: ends[-1]] if ends else ""


def count_words(text: str) -> int:
    return len(_AS_WRITTEN.findall(text))


def terms(text: str) -> Iterator[regex.Match]:
    """Find the text's words and numbers."""
    return _TERM.finditer(text)


def stems(text: str) -> set[str]:
    return set(map(stem, set(_TERM.findall(text))))


@lru_cache(maxsize=1 << 17)
def stem(term: str) -> str:
    """A key that is the same for all forms of a word, and for a number however it is written."""
    plain = unicodedata.normalize("NFKC", term).casefold()
    if plain in _NUMBERS:
        return str(_NUMBERS.index(plain))
    if plain[0].isdecimal():
        return _THOUSANDS.sub("", plain)
    return _porter()(plain) if len(plain) > 3 and plain.isascii() else plain


class EnglishWords:
    """rouge-score's own tokenizer, remembering stems because they are slow."""

    def __init__(self, stemming: bool = True) -> None:
        self.stem = lru_cache(maxsize=1 << 17)(_porter())
        stemmer = self if stemming else None
        self.tokenize = lru_cache(maxsize=1 << 11)(lambda text: tokenize.tokenize(text, stemmer))


class UnicodeWords:
    """A tokenizer for any script, with no stemming."""

    def tokenize(self, text: str) -> list[str]:
        return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
