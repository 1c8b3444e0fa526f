"""The value of the number that starts at a token: digits, words, fractions or a Roman numeral."""

import re
import unicodedata
from fractions import Fraction

from summarize.data.facts import spoken
from summarize.data.facts.scanning import Tokens
from summarize.data.facts.spoken import DENOMINATORS, SCALES, Reading
from summarize.data.facts.units import UNITS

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


def read(tokens: Tokens, at: int) -> Reading | None:
    """The number in digits or in English that starts at the token."""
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


def roman(tokens: Tokens, at: int) -> Reading | None:
    if not (match := ROMAN.fullmatch(tokens[at])):
        return None
    return Reading(at + 1, Fraction(10 * len(match[1]) + _ROMAN_UNITS.index(match[2])))


def _whole(tokens: Tokens, at: int) -> Reading | None:
    if tokens.is_numeral(at):
        return _digits(tokens, at)
    if tokens[at] == "dozen":
        return Reading(at + 1, Fraction(12))
    return spoken.english(tokens, at) if spoken.is_spoken(tokens[at], "en") else None


def _digits(tokens: Tokens, at: int) -> Reading:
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


def _decimal(tokens: Tokens, at: int) -> Reading | None:
    """A whole number, and any decimals that are spoken after "point"."""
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
    elif row := [g for g in spoken.groups(tokens, point + 1, "en") if not g.is_ordinal]:
        stop, decimals = row[-1].stop, spoken.digits(row)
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
    below = tokens.past(at + 1, "-")
    is_article = word == "a"
    above = Fraction(1) if is_article else _small(word)
    if above is None or tokens[below].endswith("s") == (above == 1):
        return None
    if tokens[below] in DENOMINATORS:
        return Reading(below + 1, above / DENOMINATORS[tokens[below]])
    ordinal = spoken.groups(tokens, below, "en")[:1]
    if ordinal and ordinal[0].is_ordinal and ordinal[0].value > 2 and ordinal[0].stop == below + 1:
        value = ordinal[0].value
        if not is_article or tokens[below + 1] == "of" or tokens[at - 1] == "and":
            return Reading(below + 1, above / value)
    return None


def _small(word: str) -> Fraction | None:
    """The value of a word from one to nine."""
    names = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
    return Fraction(names.index(word) + 1) if word in names else None
