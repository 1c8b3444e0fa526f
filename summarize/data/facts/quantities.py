"""The numbers of a text, each with its place, its value, its unit and its period."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Literal, NamedTuple

from summarize.data.facts import numerals, units
from summarize.data.facts.numerals import CLASSES, DETERMINERS, Reading
from summarize.data.facts.scanning import Tokens

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3])
} | {"sept": 9}
_A_DAY = {"qd": 1, "qhs": 1, "qam": 1, "qpm": 1, "bid": 2, "bd": 2, "tid": 3, "tds": 3, "qid": 4}
_IMPLIED = dict.fromkeys(("couple", "pair", "both", "twins", "double", "bilateral"), 2)
_IMPLIED |= {"none": 0, "single": 1, "triple": 3, "triplets": 3, "noon": 12, "midnight": 12}
_ARTICLES = ("a", "an", "another", "last", "past", "next", "per", "every", "each")
_BEFORE_A_PRONOUN = (*DETERMINERS, "does", "can", "should", "do", "if", "when", "new", "other")
# "First" and "second" mostly put a story in order. Before these words they count.
_RANKED = ("degree", "trimester", "toe", "finger", "digit", "rib", "metatarsal", "metacarpal")
_OPENERS = {*numerals.TIMES, *numerals.DENOMINATORS, *numerals.VULGAR, "point", ".", "dozen"}
_OPENERS |= {*MONTHS, *_IMPLIED, *_ARTICLES, *units.ADVERBS, *units.TIMES_OF_DAY, *_A_DAY}
_OPENERS |= {"yesterday"}
_ONE = Fraction(1)

# A "stated" number is a claim. An "implied" one, as in "a week" or "a couple", only bears one out.
# An "article" bears out the one of "one son". An "index", as of a list or a month, measures
# nothing. A "code" is part of a name, as in "B12".
Role = Literal["stated", "implied", "article", "index", "code"]


class Number(NamedTuple):
    """A number at `text[start:end]`, which is `tokens[first:stop]` with its unit and period.

    `value` is equal across spellings. `also` has other possible values, and `parts` the numbers
    that it may be a row of. `period` is the "day" of "3 times a day".
    """

    start: int
    end: int
    value: Fraction
    unit: str | None = None
    period: str | None = None
    also: tuple[Fraction, ...] = ()
    parts: tuple[Fraction, ...] = ()
    role: Role = "stated"
    first: int = 0
    stop: int = 0


def numbers(text: str) -> list[Number]:
    """Return the numbers that the text states: no list's numbering, pronoun or part of a name."""
    return [number for number in mentions(Tokens(text)) if number.role == "stated"]


def mentions(tokens: Tokens) -> list[Number]:
    """Return the numbers of every role, in the order of the text."""
    language, found, stop = tokens.languages[0], [], 0
    # A text too short to tell its language may bear out a number in any that it could be in.
    others = tokens.languages[1:]
    openers = {
        word
        for word in set(tokens.words)
        if word in _OPENERS
        or "." in word[1:]
        or word[-1].isdecimal()
        or numerals.ROMAN.fullmatch(word)
        or any(numerals.is_spoken(word, name) for name in tokens.languages)
    }
    for at, word in enumerate(tokens.words):
        if word not in openers or at < stop or (word == "." and tokens[at - 1] != "a"):
            continue
        if language != "en" and word.isalpha():
            number = _foreign(tokens, at, tokens.languages, is_sure=True)
        else:
            number = _english(tokens, at) or _foreign(tokens, at, others, is_sure=False)
        if number:
            found.append(number)
            # "20 mg a day" also says "once a day", so its period is read again.
            stop = number.stop if number.unit == "time" or not number.period else at + 1
            while stop < number.stop and tokens.span(stop, stop + 1)[0] < number.end:
                stop += 1
    return list(_in_context(tokens, found))


def _foreign(tokens: Tokens, at: int, languages: tuple[str, ...], is_sure: bool) -> Number | None:
    for language in languages:
        is_spoken = numerals.is_spoken(tokens[at], language)
        if is_spoken and (row := numerals.groups(tokens, at, language)):
            head = row[0]
            comma = tokens[head.stop] in ("virgule", "coma", "vírgula", "komma", "virgola")
            if comma and (rest := numerals.groups(tokens, head.stop + 1, language)):
                head = Reading(rest[-1].stop, head.value + Fraction(f"0.{numerals.digits(rest)}"))
            # In these languages "one" is also the article.
            is_stated = is_sure and head.value > 1 and not head.is_ordinal
            return _measured(tokens, at, head, "stated" if is_stated else "implied")
    return _roman(tokens, at)


def _english(tokens: Tokens, at: int) -> Number | None:
    word = tokens[at]
    if reading := _clock(tokens, at) or numerals.read(tokens, at):
        number = _measured(tokens, at, reading, "stated")
        return number._replace(role=_role(tokens, number, reading))
    if word in numerals.TIMES:
        number = _frequency(tokens, at, numerals.TIMES[word], units.period_at(tokens, at + 1))
        return number if number.period or word != "once" else number._replace(role="implied")
    if count := _A_DAY.get(word.replace(".", "")):
        number = _frequency(tokens, at, count, ("day", at + 1))
        is_word = word == "bid" and tokens.written(at) != "BID" and tokens[at - 1] != "mg"
        return number._replace(role="implied") if is_word or count == 1 else number
    return _implied(tokens, at) or _roman(tokens, at)


def _clock(tokens: Tokens, at: int) -> Reading | None:
    """Read the time "half past two" as 230, which is how "two thirty" and "2:30" are read."""
    minutes = {"half": 30, "quarter": 15}.get(tokens[at])
    if minutes and tokens[at + 1] in ("past", "to") and (hour := numerals.read(tokens, at + 2)):
        if tokens[at + 1] == "past":
            return Reading(hour.stop, 100 * hour.value + minutes)
        if minutes == 15 and hour.value >= 1:
            return Reading(hour.stop, 100 * (hour.value - 1 or Fraction(12)) + 45)
    return None


def _measured(tokens: Tokens, at: int, reading: Reading, role: Role) -> Number:
    """Return the reading as a number, with the unit and the period that follow it."""
    value, also = reading.value, reading.also
    unit, stop = None, reading.stop
    if not reading.is_ordinal:
        unit, stop = units.unit_at(tokens, reading.stop, value)
    if half := _and_a_half(tokens, stop + (not unit and tokens.is_content_word(stop))):
        value, also, stop = value + _ONE / 2, (), half
    elif value < 1 and tokens[stop] in ("a", "an"):
        stop += 1
    period = None
    if units.DIMENSIONS.get(unit or "") != "time" or tokens[stop] not in ("a", "an"):
        counted = unit is None and tokens.is_content_word(stop)  # "2 packs a day"
        once = tokens.past(stop, "once")
        found = units.period_at(tokens, once) or (counted and units.period_at(tokens, stop + 1))
        if found:
            period, stop = found[0], found[1] if once == stop else stop
    start, end = tokens.span(at, reading.stop)
    return Number(start, end, value, unit, period, also, reading.parts, role, at, stop)


def _and_a_half(tokens: Tokens, at: int) -> int | None:
    """Return the index after "and a half", if that starts at the token."""
    half = tokens.past(at + 1, "a")
    return half + 1 if (tokens[at], tokens[half]) == ("and", "half") else None


def _frequency(tokens: Tokens, at: int, count: int, period: tuple[str, int] | None) -> Number:
    name, stop = period or (None, at + 1)
    return Number(*tokens.span(at, at + 1), Fraction(count), "time", name, first=at, stop=stop)


def _role(tokens: Tokens, number: Number, reading: Reading) -> Role:
    at = number.first
    word, before, after = tokens[at], tokens[at - 1], tokens[reading.stop]
    if tokens.is_numeral(at):
        if before == "#":
            return "index"
        return "code" if code_letters(tokens, at) and not number.unit else "stated"
    if before in CLASSES or before in MONTHS or reading.stop > at + 1:
        return "stated"
    if reading.is_ordinal:
        in_date = after == "of" and tokens[at + 2] in MONTHS
        counts = in_date or tokens[tokens.past(at + 1, "-")] in _RANKED
        orders = reading.value <= 2 or after in (",", "party") or word.endswith("s")
        return "stated" if counts or not orders else "implied"
    if word == "one" and not number.unit:
        counts = tokens.is_content_word(at + 1) and before not in _BEFORE_A_PRONOUN
        return "stated" if counts or (after, tokens[at + 2]) == ("out", "of") else "implied"
    if word in ("half", "quarter"):  # Not "half-life" or "the second half"
        counts = bool(number.unit) or after in ("a", "an") or tokens.is_content_word(at + 1)
        is_part = before in (*DETERMINERS, "first", "second", "last", "upper", "lower")
        return "stated" if counts and not is_part and after != "life" else "implied"
    is_vague = word.removesuffix("s") in numerals.SCALES and word.endswith("s")
    return "implied" if is_vague or (word == "zero" and after == "-") else "stated"


def code_letters(tokens: Tokens, at: int) -> str:
    """Return the letters that a numeral is joined to, as in "B12" and "COVID-19"."""
    before = at - 1 - (tokens[at - 1] == "-" and tokens.is_joined(at - 1))
    word = tokens[before]
    is_name = word.isalpha() and word.isascii() and word not in CLASSES and word not in ("x", "q")
    is_range = before < at - 1 and (word in units.UNITS or word in ("to", "mid", "age"))
    return word if is_name and not is_range and tokens.is_joined(at) else ""


def _implied(tokens: Tokens, at: int) -> Number | None:
    word, place = tokens[at], tokens.span(at, at + 1)
    if word in MONTHS:
        is_verb = tokens.written(at) == "may" and tokens[at - 1] not in ("in", "of", "on", "since")
        if is_verb and not numerals.read(tokens, at + 1):
            return None
        return Number(*place, Fraction(MONTHS[word]), role="index", first=at, stop=at + 1)
    if word in _IMPLIED:
        reading = Reading(tokens.past(at + 1, "of"), Fraction(_IMPLIED[word]))
        return _measured(tokens, at, reading, "implied")
    if word == "yesterday":
        return Number(*place, _ONE, "day", role="implied", first=at, stop=at + 1)
    if (word, tokens[at + 1]) == ("every", "other"):
        return _measured(tokens, at, Reading(at + 2, Fraction(2)), "implied")
    if word in units.TIMES_OF_DAY or word in units.ADVERBS:
        once = _frequency(tokens, at, 1, (units.ADVERBS.get(word, "day"), at + 1))
        later = {*tokens.words[at + 1 : at + 9]} & {*units.TIMES_OF_DAY, "bedtime"} - {word}
        count = 1 + len(later) * (word in units.TIMES_OF_DAY)  # "Morning and night"
        return once._replace(role="implied", also=(Fraction(count),))
    if word in _ARTICLES:
        number = _measured(tokens, at, Reading(at + 1, _ONE), "implied")
        if number.value != 1 or number.unit not in (None, "time"):
            # "A day" is a length of time, or a period.
            is_period = number.value == 1 and units.period_at(tokens, at)
            return number._replace(period=number.unit) if is_period else number
        if word in ("a", "an") and tokens[at + 1] not in _OPENERS:
            return Number(*place, _ONE, role="article", first=at, stop=at + 1)
    return None


def _roman(tokens: Tokens, at: int) -> Number | None:
    if (value := numerals.roman(tokens[at])) is None:
        return None
    is_class = tokens[at - 1] in CLASSES
    if tokens[at] in ("i", "x"):
        is_class &= tokens[at - 2] not in DETERMINERS and tokens[at + 1] != "'"
    if not is_class and (len(tokens[at]) == 1 and "/" not in (tokens[at - 1], tokens[at + 1])):
        return None
    role: Role = "stated" if is_class else "index"
    return Number(*tokens.span(at, at + 1), value, role=role, first=at, stop=at + 1)


def _in_context(tokens: Tokens, found: list[Number]) -> Iterator[Number]:
    """Yield the numbers, corrected by their neighbours: lists, ranges, times and dates."""
    item = 0
    for index, number in enumerate(found):
        at, value = number.first, number.value
        if _is_item(tokens, at, item):
            item = int(value)
            yield number._replace(role="index")
            continue
        also = list(number.also)
        before = found[index - 1] if index and found[index - 1].first >= at - 2 else None
        after = found[index + 1] if index + 1 < len(found) else None
        if after and after.first == number.stop + 1 and not number.unit:
            if tokens[number.stop] in ("-", "to", "or") and value < after.value:
                if after.role == "stated" and number.role != "article":
                    number = number._replace(unit=after.unit, period=after.period)
            else:
                also += _run_together(tokens, at)
        if before:
            also += _run_together(tokens, at - 2)
        if tokens[at - 1] == ":" and tokens[at] == "00":
            continue
        yield number._replace(also=(*also, *_as_hour_or_year(tokens, number)))


def _as_hour_or_year(tokens: Tokens, number: Number) -> Iterator[Fraction]:
    """Yield the other values of a possible hour or year: 15 for "3 pm", 1998 for "in 98"."""
    at, value = number.first, number.value
    if tokens[at + 1] in (":", "pm") and value.denominator == 1 and value <= 24:
        yield value - 12 if value > 12 else value + 12
    is_year = tokens[at - 1] in ("in", "since", "of", "'", "o", "oh", "/")
    is_year |= tokens[at - 1] == tokens[at - 3] == "-"
    is_year |= tokens[at].endswith("ties") or tokens[at + 1] == "s"
    if is_year and not number.unit and value < 100 and number.role == "stated":
        yield from (1900 + value, 2000 + value)


def _run_together(tokens: Tokens, at: int) -> list[Fraction]:
    """Return the values of "2:30", "20/40" or "5'11" as they are spoken: "two thirty" is 230."""
    left, sign, right = tokens[at], tokens[at + 1], tokens[at + 2]
    if not (left.isdecimal() and right.isdecimal() and sign in (":", "/", "'")):
        return []
    value = Fraction(int(left + right))
    return [value, value - 1200] if sign == ":" and int(left) > 12 else [value]


def _is_item(tokens: Tokens, at: int, last: int) -> bool:
    """Whether the token numbers an item of a list whose last number was `last`."""
    word, before = tokens[at], tokens[at - 1]
    if not (word.isdecimal() and len(word) <= 2 and tokens[at + 1] in (".", ")")):
        return False
    if tokens[at + 1] == ")" and before == "(":
        return int(word) in (1, last + 1)
    has_text = tokens[at + 2] not in ("", "\n")
    if before in ("", "\n", ".") and (has_text or last):
        return True
    if int(word) == 1:
        opens_list = before in (":", ";", ",", "?", "!") or tokens.written(at - 1).isupper()
        return has_text and opens_list
    return bool(last) and int(word) == last + 1 and has_text and before not in CLASSES
