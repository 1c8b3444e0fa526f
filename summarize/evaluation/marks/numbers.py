"""The numbers and units of a summary that its source does not bear out."""

from collections import defaultdict
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import compress
from typing import NamedTuple

from summarize.data.facts import names, units
from summarize.data.facts.numerals import CLASSES
from summarize.data.facts.quantities import Number, code_letters, mentions
from summarize.data.facts.scanning import Tokens
from summarize.evaluation.marks import Kind, Mark

_MOST_RIVALS = 20
_BEFORE_A_DRUG = ("on", "of", "take", "takes", "taking", "prescribe", "prescribed")


def unsupported_numbers(source: str, summary: str) -> list[Mark]:
    """Return the `number` and `unit` marks. A `unit` mark covers the number and its unit."""
    tokens = Tokens(summary)
    found, marks = mentions(tokens), []
    drugs = names.drug_words(tokens, found)
    dosed = frozenset().union(*compress(drugs, map(names.is_dose, found)))
    for number, drug in zip(found, drugs, strict=True):
        before = tokens[number.first - 2], tokens[number.first - 1]
        if number.value == 10 and not number.unit and (before[1] == "/" or before == ("out", "of")):
            continue  # The scale of "pain 8/10" goes without saying.
        if number.role == "stated":
            kind = _evidence(source).fault(number, tokens, drug, dosed)
        elif number.role == "code" and _evidence(source).contradicts_code(number, tokens):
            kind = "number"
        else:
            continue
        if kind:
            start, end = number.start, number.end
            if kind == "unit":
                end = tokens.span(number.first, number.stop)[1]
            elif number.role == "code":
                start = tokens.span(number.first - 1 - (tokens[number.first - 1] == "-"), 1)[0]
            marks.append(Mark(summary[start:end], start, end, kind))
    return marks


class _Use(NamedTuple):
    """One way in which a source uses a value."""

    unit: str | None
    period: str | None
    role: str


class _Evidence:
    """A source's numbers, indexed so that a claim is checked in constant time."""

    def __init__(self, source: str) -> None:
        self._tokens = tokens = Tokens(source)
        self._uses: dict[Fraction, set[_Use]] = defaultdict(set)
        self._amounts: dict[tuple[str, Fraction], set[_Use]] = defaultdict(set)
        # The uses of a value with a drug, the drugs of a value, and the drugs that have a dose
        self._drug_uses: dict[tuple[str, Fraction], set[_Use]] = defaultdict(set)
        self._drugs: dict[Fraction, set[frozenset[str]]] = defaultdict(set)
        self._dosed: set[str] = set()
        self._without_drug: set[Fraction] = set()
        self._codes: set[str] = set()
        self._found = mentions(tokens)
        for number, drug in zip(self._found, names.drug_words(tokens, self._found), strict=True):
            self._add(number, drug)

    def _add(self, number: Number, drug: frozenset[str]) -> None:
        use = _Use(number.unit, number.period, number.role)
        if number.role == "code":
            self._codes.add(letters := code_letters(self._tokens, number.first))
            # The 5 of "L5" may be that of "lumbar 5". The 1 of "A1c" is nothing else.
            if not (self._tokens.is_joined(number.stop) and self._tokens[number.stop].isalpha()):
                use = use._replace(role="index" if len(letters) <= 2 else "stated")
        is_dose = names.is_dose(number)
        self._dosed |= drug if is_dose else set()
        for value in (number.value, *number.also, *number.parts):
            self._uses[value].add(use)
            for name in drug:
                self._drug_uses[name, value].add(use)
            if is_dose and drug:
                self._drugs[value].add(drug)
            elif is_dose or (use == (None, use.period, "stated") and not drug):
                self._without_drug.add(value)
        for part in number.parts[:-1]:
            self._uses[part].add(_Use(None, None, "stated"))
        for amount in units.amounts(number.value, number.unit):
            self._amounts[amount].add(use)
        if number.role == "implied" and number.period == number.unit is not None:
            self._uses[number.value].add(_Use("time", number.period, "implied"))
        elif number.unit == "time" and number.period:  # "Twice a day" is "every 12 hours".
            for amount in units.amounts(1 / (number.value or Fraction(1)), number.period):
                self._amounts[amount].add(_Use(None, None, "interval"))
        elif self._tokens[number.first - 1] in ("every", "q") and number.unit == "hour":
            self._uses[24 / (number.value or Fraction(1))].add(_Use("time", "day", "implied"))

    @cached_property
    def _words(self) -> set[str]:
        return set(self._tokens.words)

    @cached_property
    def _loose_units(self) -> set[str]:
        """The units that follow no number, as in "How many days?"."""
        taken = {at for number in self._found for at in range(number.first, number.stop)}
        words = {word for at, word in enumerate(self._tokens.words) if at not in taken}
        found = {units.UNITS[word] for word in words & units.UNITS.keys()}
        return found | ({"time"} if "often" in words else set())

    def contradicts_code(self, number: Number, tokens: Tokens) -> bool:
        """Whether the source has the code's letters only with other numbers: "B6" for "B12"."""
        has_letters = code_letters(tokens, number.first) in self._codes
        return has_letters and not self._uses_of(number, {"code"})

    def fault(
        self, number: Number, tokens: Tokens, drug: frozenset[str], dosed: frozenset[str]
    ) -> Kind | None:
        """Return the kind of mark that a summary's number gets, if any.

        `drug` has the words that name the number's drug, and `dosed` those of all the summary's.
        """
        at = number.first
        counts = tokens.is_content_word(at + 1) and tokens[at - 1] not in CLASSES
        is_spelt = len(tokens[at - 1]) == 1 and tokens[at - 1].isalpha()  # "A one C"
        is_interval = tokens[at - 1] in ("every", "q")
        for amount in units.amounts(number.value, number.unit):  # "1 g" for "1000 mg"
            for use in self._amounts.get(amount, ()):
                if use.unit != number.unit and (use.role != "interval" or is_interval):
                    return None
        uses = self._uses_of(number, {"article" if counts else "", "code" if is_spelt else ""})
        if not uses:
            is_row = number.parts and all(part in self._uses for part in number.parts)
            return None if is_row else "number"
        if names.is_dose(number):
            keys = ((name, number.value) for name in drug)
            with_drug = {use for key in keys for use in self._drug_uses.get(key, ())}
            if not with_drug and self._is_other_drugs_dose(number.value, drug, dosed):
                return "number"
            uses = with_drug or uses
        return self._unit_fault(number, uses)

    def _uses_of(self, number: Number, other_roles: set[str]) -> set[_Use]:
        """Return the uses that may support the number. `other_roles` count only with no unit."""
        roles = {"stated", "implied"} | (set() if number.unit else {"index", *other_roles})
        values = (number.value, *number.also)
        uses = {use for value in values for use in self._uses.get(value, ()) if use.role in roles}
        # "Your second problem" and "both knees" do not bear out "2 weeks".
        return {use for use in uses if use.unit or use.role != "implied"} if number.unit else uses

    def _is_other_drugs_dose(
        self, value: Fraction, drug: frozenset[str], dosed: frozenset[str]
    ) -> bool:
        """Whether the source gives the dose only to other drugs than this one, which it names."""
        rivals = self._drugs.get(value, ())
        if value in self._without_drug or not 0 < len(rivals) <= _MOST_RIVALS:
            return False
        if "respectively" in self._words:
            return False
        if drug & self._dosed:
            # Any word may stand before a dose, as in "bump to 20 mg", so a rival needs a sign.
            return all(one & dosed or one & self._brands or _has_generic(one) for one in rivals)
        # With no dose of its own, a brand may be another name of the same drug.
        is_named = _has_generic(drug & self._words)
        return is_named and all(map(_has_generic, rivals))

    @cached_property
    def _brands(self) -> set[str]:
        """The words that are written as drugs are: "on Lasix", "take lasix 20 mg"."""
        tokens = self._tokens
        return {
            word
            for at, word in enumerate(tokens.words)
            if word in self._dosed
            if (tokens[at - 1].isalpha() and tokens.written(at).istitle())
            or (tokens[at - 1] in _BEFORE_A_DRUG and tokens[at + 1] not in ("to", "it", "up"))
        }

    def _unit_fault(self, number: Number, uses: set[_Use]) -> Kind | None:
        if number.unit is None:
            uses = {use for use in uses if use.unit is None} or uses
        elif same := {use for use in uses if use.unit == number.unit}:
            uses = same
        else:
            dimension = units.DIMENSIONS[number.unit]
            has_rival = any(units.DIMENSIONS.get(use.unit or "") == dimension for use in uses)
            uses = {use for use in uses if use.unit is None}
            if number.unit not in self._loose_units:
                if has_rival and number.unit != "year":  # An age seldom has its unit.
                    return "unit"
                if number.unit == "time" and number.period:
                    uses = {use for use in uses if use.period}
            if not uses:
                return "unit" if has_rival else "number"
        agrees = number.period is None or any(use.period in (None, number.period) for use in uses)
        return None if agrees else "unit"


def _has_generic(words: frozenset[str]) -> bool:
    return any(map(names.is_generic, words))


# A search asks about many summaries of one source.
_evidence = lru_cache(maxsize=16)(_Evidence)
