"""Numbers in words: `text2num` reads the grammar, and the habits of speech are added here."""

from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from text_to_num import Token, alpha2digit, find_numbers

from summarize.data.facts.scanning import Tokens

TIMES = {"once": 1, "twice": 2, "thrice": 3}
DENOMINATORS = {"half": 2, "halves": 2, "quarter": 4, "quarters": 4}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_NOUGHTS = ("oh", "o")
_LINKS = {"en": "and", "fr": "et", "es": "y", "pt": "e", "de": "und", "nl": "en", "da": "og"}
_LINKS["it"] = "e"
_LONGEST_RUN, _LONGEST_WORD = 24, 60


class Reading(NamedTuple):
    """A number that ends before token `stop`.

    `also` has its other possible values. `parts` has the numbers that it may be a row of.
    """

    stop: int
    value: Fraction
    also: tuple[Fraction, ...] = ()
    parts: tuple[Fraction, ...] = ()
    is_ordinal: bool = False


class _Word(Token):
    def __init__(self, word: str) -> None:
        self._word = word

    def text(self) -> str:
        return self._word


def is_number_word(word: str) -> bool:
    """Whether the word is, or may be part of, a number in digits or in English."""
    word = word.strip().lower()
    return any(character.isnumeric() for character in word) or any(
        part in TIMES or part in DENOMINATORS or part in SCALES or is_spoken(part, "en")
        for part in word.strip(".,;:!?()\"'").split("-")
    )


@lru_cache(maxsize=1 << 16)
def is_spoken(word: str, language: str) -> bool:
    """Whether `text2num` reads the lower-case word as a number."""
    if not (word.isalpha() and 1 < len(word) < _LONGEST_WORD):
        return False
    return alpha2digit(_singular(word), language, 0)[:1].isdecimal()


def _singular(word: str) -> str:
    return word[:-3] + "y" if word.endswith("ties") else word


def groups(tokens: Tokens, first: int, language: str) -> list[Reading]:
    """The grammatical numbers that follow each other from `first`, as 1 and 20 in "one twenty"."""
    places, at = list[int](), first
    while len(places) < _LONGEST_RUN:
        is_next = is_spoken(tokens[at + 1], language)
        if is_spoken(tokens[at], language) or (language == "en" and _is_nought(tokens, at)):
            places.append(at)
        elif is_next and tokens[at] == _LINKS[language]:
            if language == "en" and not _is_scale_link(tokens, at):
                break
            places.append(at)
        elif not (is_next and tokens[at] == "-" and tokens.is_joined(at + 1)):
            break
        at += 1
    words = tuple("zero" if tokens[i] in _NOUGHTS else _singular(tokens[i]) for i in places)
    found, end = [], 0
    for start, stop, value, is_ordinal in _parsed(words, language):
        if start != end:
            break
        found.append(Reading(places[stop - 1] + 1, value, is_ordinal=is_ordinal))
        end = stop
    return found


def _is_nought(tokens: Tokens, at: int) -> bool:
    return tokens[at] in _NOUGHTS and is_spoken(tokens[tokens.past(at + 1, "-")], "en")


def _is_scale_link(tokens: Tokens, at: int) -> bool:
    """Whether "and" is that of "a hundred and five", not of "one hundred and two hundred"."""
    return tokens[at - 1] in SCALES and tokens[at - 1] not in (tokens[at + 2], tokens[at + 3])


@lru_cache(maxsize=1 << 12)
def _parsed(words: tuple[str, ...], language: str) -> list[tuple[int, int, Fraction, bool]]:
    found = []
    for number in find_numbers(list(map(_Word, words)), language, 0):
        start = number.start
        while words[start] == "zero" and start + 1 < number.end:  # A nought is a digit of its own.
            found.append((start, start := start + 1, Fraction(0), False))
        found.append((start, number.end, Fraction(str(number.value)), number.is_ordinal))
    return found


def digits(row: list[Reading]) -> str:
    return "".join(str(int(group.value)) for group in row)


def english(tokens: Tokens, first: int) -> Reading | None:
    """The English number at `first`, with groups joined as in "nineteen ninety"."""
    row = groups(tokens, first, "en")
    if not row:
        return None
    head = row[0]
    if head.is_ordinal and tokens[head.stop - 1] in ("second", "seconds") and head.value > 2:
        return head._replace(also=(head.value - 2,))  # "A thirty second hold"
    said = tokens.words[first : head.stop]
    if tokens[head.stop] in SCALES and tokens[head.stop] in said:  # "Two hundred three hundred"
        stop = first + said.index(tokens[head.stop]) + 1
        return Reading(
            stop, _parsed(tuple(w for w in said[: stop - first] if w != "-"), "en")[0][2]
        )
    joined = [head]
    for before, group in pairwise(row):
        is_range = tokens[before.stop] == "-" and 0 < before.value < group.value < 10
        if before.is_ordinal or group.is_ordinal or is_range or group.value > 99:
            break
        joined.append(group)
    if len(joined) == 1 or head.value > 99:
        return head
    values = tuple(group.value for group in joined)
    whole = Reading(joined[-1].stop, Fraction(digits(joined)))
    if len(joined) == 2:
        low, high = values
        if high < 10:  # "Six eight weeks", "ninety eight six"
            return whole._replace(also=(low + high / 10,), parts=values)
        is_rough = low <= high <= 2 * low or low >= 30  # "Ten fifteen minutes"
        is_count = tokens[tokens.past(whole.stop, "-")].endswith(("gram", "mg", "mcg", "unit"))
        return whole._replace(parts=values) if is_rough or is_count else whole
    if len(joined) == 3 and values[1] == 0:  # "One oh five"
        return whole
    rows = (joined[i : i + size] for size in (2, 3) for i in range(len(joined) - size + 1))
    return whole._replace(also=tuple(Fraction(digits(row)) for row in rows), parts=values)
