"""How ROUGE sees a text: its sentences and its words."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

import regex
from nltk.stem.porter import PorterStemmer
from rouge_score import tokenize

# Any change to what these patterns match changes scores: give it a new name in the signature.
SENTENCE_RULE = "punct1"
_SHORT_FORMS = r"(?:Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|e\.g|i\.e|\p{Lu})"
_SENTENCE_END = regex.compile(
    rf"(?<=(?:(?<!\b{_SHORT_FORMS})\.|[!?])[\"'”’)\]]*)\s+|(?<=[。！？])\s*|\s*[\r\n]\s*"
)
# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"{_UNSPACED}\p{{M}}*|(?:(?!{_UNSPACED})[\p{{L}}\p{{M}}\p{{N}}])+")
# Numbers stand apart from letters here, so that "2.5mg" meets "2.5 mg".
_TERM = regex.compile(
    rf"\p{{Nd}}+(?:[.,]\p{{Nd}}+)*|{_UNSPACED}\p{{M}}*|(?:(?!{_UNSPACED})[\p{{L}}\p{{M}}])+"
)
_THOUSANDS = regex.compile(r",(?=\d{3}(?!\d))")
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_AS_WRITTEN = regex.compile(rf"{_UNSPACED}|(?:(?!{_UNSPACED})\S)+")
_PORTER = PorterStemmer()


def sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text.strip()) if sentence]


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
    return _PORTER.stem(plain) if len(plain) > 3 and plain.isascii() else plain


class EnglishWords:
    """rouge-score's own tokenizer with stemming, remembering stems because they are slow."""

    def __init__(self) -> None:
        self.stem = lru_cache(maxsize=1 << 17)(_PORTER.stem)
        self.tokenize = lru_cache(maxsize=1 << 11)(lambda text: tokenize.tokenize(text, self))


class UnicodeWords:
    """A tokenizer for any script, with no stemming."""

    def tokenize(self, text: str) -> list[str]:
        return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def needs_unicode(references: Sequence[str]) -> list[bool]:
    """For each reference, whether rouge-score's a-z tokenizer would throw most of it away.

    If that holds for most references it is the data's language, and then it holds for all.
    """
    other = [not text.isascii() and _is_mostly_not_ascii(text) for text in references]
    return [True] * len(other) if 2 * sum(other) > len(other) else other


def _is_mostly_not_ascii(text: str) -> bool:
    letters = [character for character in text if character.isalpha()]
    return 2 * sum(not letter.isascii() for letter in letters) > len(letters)
