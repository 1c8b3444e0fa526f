"""The value of the number that starts at a token: digits, words, fractions or a Roman numeral."""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from text_to_num import Token, alpha2digit, find_numbers

from summarize.data.facts.scanning import Tokens
from summarize.data.facts.units import UNITS

TIMES = {"once": 1, "twice": 2, "thrice": 3}
DENOMINATORS = {"half": 2, "halves": 2, "quarter": 4, "quarters": 4}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_NOUGHTS = ("oh", "o")
_LINKS = {"en": "and", "fr": "et", "es": "y", "pt": "e", "de": "und", "nl": "en", "da": "og"}
_LINKS["it"] = "e"
_LONGEST_RUN, _LONGEST_WORD = 24, 60
# Words after which a number names a class, as in "type 2" and "stage IV".
CLASSES = frozenset(
    """type types grade grades stage stages class phase level factor nerves axis schedule tier
    chapter part war category group gravida para""".split()  # noqa: SIM905
)
DETERMINERS = ("the", "this", "that", "what", "which", "some", "any", "no", "each", "every")
ROMAN = re.compile(r"(?=[ivx])(x{0,2})(ix|iv|v?i{0,3})[abc]?")
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?")
_GROUPED_BY_POINTS = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
_COMMON_FRACTIONS = {("1", "2"), ("1", "3"), ("2", "3"), ("1", "4"), ("3", "4"), ("1", "8")}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9, "bn": 10**9}
VULGAR = frozenset("¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞")
_ONE_TO_NINE = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_NUMERATORS = {word: value for value, word in enumerate(_ONE_TO_NINE, 1)} | {"a": 1}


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


def read(tokens: Tokens, at: int) -> Reading | None:
    """Return the number in digits or in English that starts at the token."""
    number = _fraction(tokens, at) or _decimal(tokens, at)
    if number is None or number.is_ordinal:
        return number
    if number.value.denominator == 1:
        link = tokens.past(tokens.past(number.stop, "-"), "and")
        rest = _fraction(tokens, tokens.past(link, "-"))
        if rest and (tokens[rest.stop - 1] != "half" or link > number.stop):
            number = Reading(rest.stop, number.value + rest.value)
    scale = tokens.past(number.stop, "a") if number.value < 1 else number.stop
    if tokens[scale] in SCALES:
        return Reading(scale + 1, number.value * SCALES[tokens[scale]])
    if tokens[number.stop] in _SHORT_SCALES and tokens.is_joined(number.stop):
        return number._replace(also=(number.value * _SHORT_SCALES[tokens[number.stop]],))
    return number


def roman(word: str) -> Fraction | None:
    match = ROMAN.fullmatch(word)
    return Fraction(10 * len(match[1]) + _ROMAN_UNITS.index(match[2])) if match else None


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
    """Return the grammatical numbers in a row from `first`, as 1 and 20 in "one twenty"."""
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
            found.append((start, start + 1, Fraction(0), False))
            start += 1
        found.append((start, number.end, Fraction(str(number.value)), number.is_ordinal))
    return found


def digits(row: list[Reading]) -> str:
    return "".join(str(int(group.value)) for group in row)


def _whole(tokens: Tokens, at: int) -> Reading | None:
    if tokens.is_numeral(at):
        return _numeral(tokens, at)
    if tokens[at] == "dozen":
        return Reading(at + 1, Fraction(12))
    return _spoken(tokens, at) if is_spoken(tokens[at], "en") else None


def _numeral(tokens: Tokens, at: int) -> Reading:
    text, stop = tokens[at].replace("·", "."), at + 1
    if text.isdecimal():
        is_ordinal = tokens[stop] in ("st", "nd", "rd", "th") and tokens.is_joined(stop)
        return Reading(stop + is_ordinal, Fraction(int(text)), is_ordinal=is_ordinal)
    parts = tuple(Fraction(int(part)) for part in re.findall(r"\d+", text))
    if len(text.split()) > 1:  # "2 500 mg" is one number or two.
        return Reading(stop, Fraction("".join(text.split())), parts=parts * all(parts))
    values = []
    if _GROUPED.fullmatch(text):
        values.append(Fraction(text.replace(",", "")))
    if len(parts) <= 2:
        values.append(Fraction(text.replace(",", ".")))
    if _GROUPED_BY_POINTS.fullmatch(text):
        values.append(Fraction(text.replace(".", "").replace(",", ".")))
    if not values:  # A date or a list, as in "3.10.2020" and "1,2,3"
        return Reading(stop, Fraction(re.sub(r"\D", "", text)), parts=parts)
    if len(values) > 1 and "en" not in tokens.languages:
        return Reading(stop, values[1], also=(values[0],))
    # "2,5" may be a list, and "8.30" a time.
    is_row = len(parts) == 2 and len(values) == 1 and tokens[stop] not in UNITS
    is_row &= "," in text or tokens[stop] in ("am", "pm", "uhr")
    also = (Fraction(re.sub(r"\D", "", text)),) if is_row and "." in text else ()
    return Reading(stop, values[0], also, parts if is_row else ())


def _spoken(tokens: Tokens, first: int) -> Reading | None:
    """Return the English number at `first`, with groups joined as in "nineteen ninety"."""
    row = groups(tokens, first, "en")
    if not row:
        return None
    head = row[0]
    if head.is_ordinal and tokens[head.stop - 1] in ("second", "seconds") and head.value > 2:
        return head._replace(also=(head.value - 2,))  # "A thirty second hold"
    said = tokens.words[first : head.stop]
    if tokens[head.stop] in SCALES and tokens[head.stop] in said:  # "Two hundred three hundred"
        stop = first + said.index(tokens[head.stop]) + 1
        words = tuple(word for word in said[: stop - first] if word != "-")
        return Reading(stop, _parsed(words, "en")[0][2])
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


def _decimal(tokens: Tokens, at: int) -> Reading | None:
    """Return a whole number, with any decimals that are spoken after "point"."""
    if _is_point(tokens, at) and (tokens[at] == "point" or tokens[at - 1] == "a"):
        if tokens[at - 1] in DETERMINERS:
            return None
        whole, point = None, at
    elif whole := _whole(tokens, at):
        point = whole.stop
    else:
        return None
    if not _is_point(tokens, point) or (whole and whole.is_ordinal):
        return whole
    if tokens[point + 1].isdecimal():
        stop, decimals = point + 2, tokens[point + 1]
    elif row := [g for g in groups(tokens, point + 1, "en") if not g.is_ordinal]:
        stop, decimals = row[-1].stop, digits(row)
    else:
        return whole
    value = (whole.value if whole else 0) + Fraction(f"0.{decimals}")
    # "At one point two of them", or a full stop after all
    is_idiom = (tokens[at - 1], tokens[at]) == ("at", "one")
    if whole and whole.value and (is_idiom or tokens[point] == "."):
        return Reading(stop, value, parts=(whole.value, Fraction(decimals)))
    return Reading(stop, value)


def _is_point(tokens: Tokens, at: int) -> bool:
    """Whether the token is "point", or the lone dot that some transcripts put for that word."""
    return tokens[at] == "point" or (tokens[at] == "." and not tokens.is_joined(at))


def _fraction(tokens: Tokens, at: int) -> Reading | None:
    word = tokens[at]
    if word in VULGAR:
        return Reading(at + 1, Fraction(unicodedata.numeric(word)).limit_denominator(10))
    if word in ("half", "quarter"):
        return Reading(at + 1, Fraction(1, DENOMINATORS[word]))
    if tokens[at + 1] == "/" and (word, tokens[at + 2]) in _COMMON_FRACTIONS:
        if "/" in (tokens[at - 1], tokens[at + 3]):
            return None
        parts = Fraction(word), Fraction(tokens[at + 2])
        is_measure = tokens.is_content_word(at + 3) or tokens[at + 3] in ("a", "an", "of")
        is_score = tokens[at - 1] in CLASSES or not is_measure
        return Reading(at + 3, parts[0] / parts[1], parts=parts * is_score)
    above, below = _NUMERATORS.get(word), tokens.past(at + 1, "-")
    if above is None or tokens[below].endswith("s") == (above == 1):
        return None
    if tokens[below] in DENOMINATORS:
        return Reading(below + 1, Fraction(above, DENOMINATORS[tokens[below]]))
    row = groups(tokens, below, "en")
    is_ordinal = row and row[0].is_ordinal and row[0].value > 2 and row[0].stop == below + 1
    if is_ordinal and (word != "a" or tokens[below + 1] == "of" or tokens[at - 1] == "and"):
        return Reading(below + 1, above / row[0].value)
    return None
