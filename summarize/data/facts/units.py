"""Units of measure and periods, each under one name however it is spelt."""

from fractions import Fraction

from summarize.data.facts.scanning import Tokens

# A unit's name, its dimension, its size in that dimension, and its other spellings.
_TABLE = (
    ("ng", "dose", "0.000001", "nanogram nanogramme"),
    ("mcg", "dose", "0.001", "µg μg ug microgram microgramme mikrogramm microgramo mic"),
    ("mg", "dose", "1", "milligram milligramme milligramm milligrammi miligramo miligrama"),
    ("g", "dose", "1000", "gm gram gramme gramm grammi gramo"),
    ("unit", "dose", None, "iu i.u i.u. ui"),
    ("meq", "dose", None, "milliequivalent"),
    ("mmol", "dose", None, "millimole"),
    ("ml", "volume", "1", "cc milliliter millilitre mililitro"),
    ("l", "volume", "1000", "liter litre litro"),
    ("tsp", "volume", "5", "teaspoon teaspoonful"),
    ("tbsp", "volume", "15", "tablespoon tablespoonful"),
    ("kg", "weight", None, "kilo kilogram kilogramme kilogramm"),
    ("lb", "weight", "16", "pound"),
    ("oz", "weight", "1", "ounce"),
    ("mm", "length", "1", "millimeter millimetre"),
    ("cm", "length", "10", "centimeter centimetre"),
    ("meter", "length", "1000", "metre"),
    ("km", "length", "1000000", "kilometer kilometre"),
    ("inch", "length", "25.4", "inches"),
    ("ft", "length", "304.8", "foot feet"),
    ("mile", "length", "1609344", ""),
    ("celsius", "temperature", None, "centigrade"),
    ("fahrenheit", "temperature", None, ""),
    ("percent", "share", None, "% pct"),
    ("second", "time", "1/60", "sec"),
    ("minute", "time", "1", "min minuto minuten minuti"),
    ("hour", "time", "60", "h hr heure hora stunde stunden"),
    ("day", "time", "1440", "night jour día dia tag tage tagen dag dagen giorno giorni"),
    ("week", "time", "10080", "wk semaine semana woche wochen weken settimana settimane"),
    ("fortnight", "time", "20160", ""),
    ("month", "time", "43200", "mo mois mes meses monat monate monaten maanden mese mesi"),
    ("year", "time", "518400", "yr yo ans año ano jahr jahre jahren jaar anno anni"),
    ("decade", "time", "5184000", ""),
    ("time", "count", None, "fois veces vezes mal keer gange volte"),
)
UNITS = {
    spelling + plural: name
    for name, _, _, others in _TABLE
    for spelling in (name, *others.split())
    for plural in ("", "s" * (len(spelling) > 1))
}
DIMENSIONS = {name: dimension for name, dimension, _, _ in _TABLE}
_SIZES = {name: Fraction(size) for name, _, size, _ in _TABLE if size}
# People also count four weeks to a month, 52 to a year, and 365 days.
_ROUGHLY = {"month": (28 * 1440,), "year": (364 * 1440, 365 * 1440)}
ADVERBS = {"hourly": "hour", "daily": "day", "nightly": "day", "weekly": "week"}
ADVERBS |= {"monthly": "month", "yearly": "year", "annually": "year", "annual": "year"}
ADVERBS |= dict.fromkeys(("everyday", "täglich", "bedtime", "hs"), "day")
TIMES_OF_DAY = ("morning", "mornings", "evening", "evenings", "night", "nights", "afternoon")
_PER = ("a", "an", "per", "every", "each", "/", "par", "por", "al", "pro", "am")
_SPELT_OUT = ("mcg", "mg", "ml", "cc", "cm", "mm", "kg")
_BEFORE_A_UNIT = ("-", "+", "more", "plus", "international", "whole", "full", "a", "an")


def amounts(value: Fraction, unit: str | None) -> list[tuple[str, Fraction]]:
    """Return keys that equal quantities share, such as 1 g and 1000 mg."""
    if unit not in _SIZES:
        return []
    sizes = [_SIZES[unit], *map(Fraction, _ROUGHLY.get(unit, ()))]
    return [(DIMENSIONS[unit], value * size) for size in sizes]


def unit_at(tokens: Tokens, at: int, value: Fraction) -> tuple[str | None, int]:
    """Return the unit after a number that ends before `at`, and the index after the unit."""
    place = at
    if tokens[at] == "of" and value < 1:
        place += 1
    if tokens[place] in _BEFORE_A_UNIT and (value < 1 or tokens[place] not in _PER):
        place += 1
    word, after = tokens[place], tokens[place + 1]
    if (word, after) == ("per", "cent"):
        return "percent", place + 2
    if word in ("micro", "milli", "kilo") and word + after in UNITS:
        return UNITS[word + after], place + 2
    if word in ("x", "×") and period_at(tokens, place + 1):
        return "time", place + 1
    if word in ("°", "º", "degree", "degrees"):
        scale = {"c": "celsius", "f": "fahrenheit"}.get(after) or UNITS.get(after, "")
        return (scale, place + 2) if DIMENSIONS.get(scale) == "temperature" else (None, at)
    if len(word) == 1 and word.isalpha():
        for size in (3, 2):  # Spelt out, as in "ten M G"
            letters = tokens.words[place : place + size]
            if len(spelt := "".join(letters)) == size and spelt in _SPELT_OUT:
                return UNITS[spelt], place + size
        if tokens.is_numeral(place + 1) and tokens.is_joined(place + 1):  # A name, as in "L5"
            return None, at
    return (UNITS[word], place + 1) if word in UNITS else (None, at)


def period_at(tokens: Tokens, at: int) -> tuple[str, int] | None:
    """Return the period of "a day", "weekly" or "every morning", and the index after it."""
    at = tokens.past(at, "-")
    if tokens[at] in ADVERBS:
        return ADVERBS[tokens[at]], at + 1
    if tokens[at] in _PER:
        at = tokens.past(at + 1, "-", "single")
        unit = "day" if tokens[at] in TIMES_OF_DAY else UNITS.get(tokens[at], "")
        if DIMENSIONS.get(unit) == "time" and tokens[at + 1] not in ("ago", "later", "before"):
            return unit, at + 1
    return None
