"""Which fields hold the source and the summary, and --source-template."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from summarize.config.schema import Reading
from summarize.runtime.errors import UserError

SOURCES = (
    *("source", "src", "text", "document", "doc", "article", "dialogue", "dialog", "input"),
    *("question", "nlm question", "consumer health question", "source text", "input text"),
    *("content", "body", "report", "inputs"),
)
TARGETS = (
    *("target", "tgt", "summary", "highlights", "abstract", "reference", "output"),
    *("target text", "reference summary"),
)
PREDICTIONS = ("predictions", "pred", "hypothesis", "generated", "generated text", "candidate")
_KNOWN = {"chq", "faq", "prediction", *SOURCES, *TARGETS, *PREDICTIONS}
_MOST_NAMED = 20
_NUMBERED = re.compile(r"(.*[^\d ]) ?(\d{1,3})")
# Not `str.format`, which would look up attributes and items.
_SPECIAL = re.compile(r"\{\{|\}\}|\\n|\{([^{}]+)\}|[{}]")
_LITERAL = {"{{": "{", "}}": "}", r"\n": "\n"}
_EXAMPLE = 'Write a field as in "{title}: {text}", and a brace itself twice.'


class Template:
    """Text in which {name} stands for the field of that name, and \\n for a line break."""

    def __init__(self, text: str) -> None:
        self.text, found = text, list(_SPECIAL.finditer(text))
        self.fields = tuple(dict.fromkeys(match[1] for match in found if match[1]))
        if any(match[0] in ("{", "}") for match in found):
            raise UserError(f"--source-template {text!r} has a brace with no partner. {_EXAMPLE}")
        if not self.fields:
            raise UserError(f"--source-template {text!r} names no field. {_EXAMPLE}")

    def could_give(self, source: str) -> bool:
        """Whether a text has the template's fixed words and signs, in their order."""
        at = 0
        for word in self.fill(dict.fromkeys(self.fields, " ")).split():
            if (at := source.find(word, at)) < 0:
                return False
        return True

    def fill(self, texts: Mapping[str, str]) -> str:
        """Return the source for a text of each field, or "" if all the texts are blank."""
        if not any(texts.values()):
            return ""
        return _SPECIAL.sub(lambda m: texts[m[1]] if m[1] else _LITERAL[m[0]], self.text).strip()


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """Return a field's name in lower case, and with one kind of space."""
    return re.sub(r"[\s_\ufeff-]+", " ", name[:200].casefold()).strip()


@dataclass(frozen=True)
class Want:
    """A field to look for, such as the source, with the names that it may have.

    `tiers` are groups of names, best first. `asked` says that the user named it, with `flag`.
    `together` are names that are read as one, such as a template's. If the field may be
    `numbered`, the series summary1, summary2 stands in for summary.
    """

    role: str
    flag: str
    tiers: tuple[tuple[str, ...], ...]
    asked: bool = False
    together: tuple[str, ...] = ()
    numbered: bool = False

    @property
    def names(self) -> list[str]:
        """The names of all tiers, and those that are read together."""
        return [name for tier in (*self.tiers, self.together) for name in tier]

    def is_guess(self, chosen: str) -> bool:
        """Whether a field was chosen for being one of many usual names."""
        return not self.asked and not any(named(t[0], [chosen]) for t in self.tiers if len(t) == 1)

    def candidates(self, fields: Sequence[str]) -> list[str]:
        """Return the fields of the best tier that has any, else the first of each series."""
        return self._named(fields) or self._series_starts(fields)

    def with_others(self, chosen: str, fields: Sequence[str]) -> list[str]:
        """Return the chosen candidate and the fields that are read with it, in order."""
        if chosen in (group := self.group(fields)):
            return group
        return series_of(chosen, fields) if self.is_series(fields) else [chosen]

    def is_series(self, fields: Sequence[str]) -> bool:
        """Whether only numbered fields match."""
        return not self._named(fields) and bool(self._series_starts(fields))

    def group(self, fields: Sequence[str]) -> list[str]:
        """Return the fields that have the names of `together`."""
        return [field for name in self.together for field in named(name, fields)[:1]]

    def _named(self, fields: Sequence[str]) -> list[str]:
        return next(filter(None, (_matching(tier, fields) for tier in self.tiers)), [])

    def _series_starts(self, fields: Sequence[str]) -> list[str]:
        if not self.numbered:
            return []
        series = _by_stem(fields)
        for tier in self.tiers if self.asked else (*self.tiers, ("ref",)):
            if found := [series[name][0] for name in map(plain, tier) if name in series]:
                return found
        return []


def series_of(member: str, fields: Sequence[str]) -> list[str]:
    """Return the fields that differ from `member` only in their number, in order."""
    return _by_stem(fields).get(_NUMBERED.sub(r"\1", plain(member)), [])


def _by_stem(fields: Sequence[str]) -> dict[str, list[str]]:
    """Return the numbered fields, in order, under their name without the number."""
    matches = [(m, field) for field in fields if (m := _NUMBERED.fullmatch(plain(field)))]
    series: dict[str, list[str]] = {}
    for match, field in sorted(matches, key=lambda found: int(found[0][2])):
        series.setdefault(match[1], []).append(field)
    return series


def _matching(tier: tuple[str, ...], fields: Sequence[str]) -> list[str]:
    names = set(map(plain, tier))
    exact = [field for field in fields if (field,) == tier]
    return exact or [field for field in fields if plain(field) in names]


def named(name: str, fields: Sequence[str]) -> list[str]:
    """Return the fields of this name: spelt exactly so, or else in another case."""
    return _matching((name,), fields)


def outer(name: str, fields: Sequence[str]) -> str | None:
    """Return the field of this name, or else of its longest prefix that ends before a dot."""
    while name and len(found := named(name, fields)) != 1:
        name = name.rpartition(".")[0]
    return found[0] if name else None


def want(role: str, flag: str, asked: str | None, *tiers: Sequence[str]) -> Want:
    """Describe the field that the user `asked` for, or else one with a name in `tiers`."""
    if asked is not None:
        return Want(role, flag, ((asked,),), asked=True)
    return Want(role, flag, tuple(map(tuple, tiers)))


def template_of(reading: Reading, trained: Reading | None = None) -> Template | None:
    """Return the template that was asked for, or by default the one that the model learnt with."""
    if reading.source_field and reading.source_template:
        raise UserError(
            "--source-field and --source-template both say what the source is. Give one."
        )
    saved = trained.source_template if trained and not reading.source_field else None
    return Template(text) if (text := reading.source_template or saved) else None


def source(reading: Reading, trained: Reading | None = None) -> Want:
    """Describe the source's field. The name that a model was `trained` with beats usual ones."""
    if template := template_of(reading, trained):
        first = (template.fields[:1],)
        asked = reading.source_template is not None
        # `chq` is what our own files call a source whose template is filled in already.
        tiers = first if asked else (*first, ("chq",), SOURCES)
        return Want("source", "--source-template", tiers, asked, template.fields)
    saved = [trained.source_field] if trained and trained.source_field else []
    usual = (["chq"], SOURCES, ["article text"])
    return want("source", "--source-field", reading.source_field, saved, *usual)


def target(reading: Reading, trained: Reading | None = None) -> Want:
    """Describe the summary's fields. The names that a model was `trained` with beat usual ones."""
    names = reading.target_fields or (trained.target_fields if trained else ())
    several = names if names[1:] else ()
    # A split may have one `summary` where another has summary1 and summary2.
    stems = [match[1] for name in several if (match := _NUMBERED.fullmatch(plain(name)))]
    tiers = [(name,) for name in (*names, *stems)]
    asked = bool(reading.target_fields)
    usual = [] if asked else [("faq",), TARGETS, ("references",), ("abstract text",)]
    return Want("summary", "--target-field", (*tiers, *usual), asked, several, numbered=True)


def for_pairs(reading: Reading, trained: Reading | None = None) -> list[Want]:
    return [source(reading, trained), target(reading, trained)]


def recognised(fields: Sequence[str], wants: Sequence[Want]) -> list[str]:
    """Return the fields that are wanted, or that have a usual name."""
    wanted = {field for one in wants for field in (*one.candidates(fields), *one.group(fields))}
    return [field for field in fields if field in wanted or plain(field) in _KNOWN]


def listed(fields: Sequence[str]) -> str:
    """Join names for a message, shortened if they are long or many."""
    names = [" ".join(name.split()) for name in fields[:_MOST_NAMED]]
    shown = [name if len(name) <= 40 else name[:37] + "..." for name in names]
    more = f" and {len(fields) - len(shown):,} more" if len(fields) > len(shown) else ""
    return (", ".join(shown) or "none") + more


def choose(fields: Sequence[str], wants: Sequence[Want], label: str) -> list[str]:
    """Return one field for each want, or raise an error that lists the fields of `label`."""
    chosen, faults, flags = [], [], []
    for one in wants:
        others = [other for other in wants if other is not one]
        taken = {field for other in others if other.asked for field in other.candidates(fields)}
        taken |= {field for other in others for field in other.group(fields)}
        names = one.candidates([field for field in fields if one.asked or field not in taken])
        if len(names) == 1:
            chosen += names
            continue
        if len(set(names)) == 1:
            raise UserError(
                f"{label} has {len(names)} fields named {names[0]!r}. Rename all but one."
            )
        flags.append(one.flag)
        if names:
            faults.append(f"the {one.role} could be any of {listed(names)}")
        elif one.asked:
            faults.append(f"no field {one.tiers[0][0]!r}")
        else:
            faults.append(f"no field has a usual name for the {one.role}")
    if faults:
        raise UserError(
            f"{label}: {', and '.join(faults)} (found: {listed(fields)}). Name the right "
            f"field{'s' * (len(flags) > 1)} with {' and '.join(flags)}."
        )
    return chosen
