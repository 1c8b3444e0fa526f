"""Which field holds the source, and which the summary."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from summarize.config import Reading
from summarize.runtime.errors import UserError

SOURCES = (
    *("source", "src", "text", "document", "doc", "article", "dialogue", "dialog", "input"),
    *("question", "nlm question", "consumer health question", "source text", "input text"),
    *("content", "body", "report"),
)
TARGETS = (
    *("target", "tgt", "summary", "highlights", "abstract", "reference", "output"),
    *("target text", "reference summary"),
)
PREDICTIONS = ("predictions", "pred", "hypothesis", "generated", "generated text", "candidate")
_KNOWN = {"chq", "faq", "prediction", *SOURCES, *TARGETS, *PREDICTIONS}
_MOST_NAMED = 20


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """A name without its letter case, and with one kind of space."""
    return re.sub(r"[\s_\ufeff-]+", " ", name[:200].casefold()).strip()


@dataclass(frozen=True)
class Want:
    """A field to look for, such as the source, with the names that it may have.

    `tiers` are groups of names, best first. `asked` says that the user named it, with `flag`.
    """

    role: str
    flag: str
    tiers: tuple[tuple[str, ...], ...]
    asked: bool = False

    def candidates(self, fields: Sequence[str]) -> list[str]:
        """The fields that match the first tier that any field matches."""
        for tier in self.tiers:
            names = set(map(plain, tier))
            exact = [field for field in fields if (field,) == tier]
            if found := exact or [field for field in fields if plain(field) in names]:
                return found
        return []


def want(role: str, flag: str, asked: str | None, *tiers: Sequence[str | None]) -> Want:
    """The field that the user `asked` for, or else one with a name in `tiers`."""
    if asked is not None:
        return Want(role, flag, ((asked,),), asked=True)
    return Want(role, flag, tuple(tuple(filter(None, tier)) for tier in tiers))


def source(asked: str | None, own: str | None = None) -> Want:
    """The source's field. `own`, the name that a run was trained with, beats the usual ones."""
    return want("source", "--source-field", asked, [own], ["chq"], SOURCES)


def target(asked: str | None, own: str | None = None) -> Want:
    """The summary's field, with `own` as for `source`."""
    return want("summary", "--target-field", asked, [own], ["faq"], TARGETS, ["references"])


def for_pairs(reading: Reading, own: Reading | None = None) -> list[Want]:
    own = own or Reading()
    return [
        source(reading.source_field, own.source_field),
        target(reading.target_field, own.target_field),
    ]


def recognised(fields: Sequence[str], wants: Sequence[Want]) -> list[str]:
    """The fields that are wanted, or that have a usual name."""
    wanted = {field for one in wants for field in one.candidates(fields)}
    return [field for field in fields if field in wanted or plain(field) in _KNOWN]


def listed(fields: Sequence[str]) -> str:
    """Names for a message, shortened if they are long or many."""
    names = [" ".join(name.split()) for name in fields[:_MOST_NAMED]]
    shown = [name if len(name) <= 40 else name[:37] + "..." for name in names]
    more = f" and {len(fields) - len(shown):,} more" if len(fields) > len(shown) else ""
    return (", ".join(shown) or "none") + more


def choose(fields: Sequence[str], wants: Sequence[Want], label: str) -> list[str]:
    """One field for each want, or an error that says what was found."""
    taken = {field for one in wants if one.asked for field in one.candidates(fields)}
    free = [field for field in fields if field not in taken]
    found = [one.candidates(fields if one.asked else free) for one in wants]
    faults, flags = [], []
    for one, names in zip(wants, found, strict=True):
        if len(names) == 1:
            continue
        if names and len(set(names)) == 1:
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
    return [names[0] for names in found]
