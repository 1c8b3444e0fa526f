"""Fields that name a row's split, or a group of rows that must stay in one split."""

import hashlib
import re
import sys
import unicodedata
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from summarize.data import fields
from summarize.data.audit import first_equal
from summarize.data.corpus.layout import SPLITS, splits_named
from summarize.data.findings import Finding
from summarize.data.formats.nested import paths
from summarize.data.pairs import Pairs
from summarize.data.table import Row, Table, Unusable, is_blank, label_of, text_of, value_of
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

Hashes = NDArray[np.uint64]
_KEY = "(?:id|uid|uuid|guid|key|no|nr|nbr|num|number|code|ref|name)"
# Fields of whom or what a row is about. The first kind is never split.
_SUBJECT = re.compile(
    r"(?:.* )?(?:(?:customer|client|patient|document|doc|article|paper|thread|conversation|meeting)"
    rf"(?: ?{_KEY})?|(?:cust|pat|pt) ?{_KEY}|mrn"
    r"|(?:user|member|account|person|participant|subject|subj|case) ?id)"
)
_MAYBE_SUBJECT = re.compile(
    r".* (?:id|uid|uuid|guid)|id|(?:.* )?(?:user|member|account|person|participant|author|case"
    r"|company|organi[sz]ation|employee|student|caller|sender"
    rf"|ticket|session|visit|encounter|product|group|book|story|file|url|email|title|doi) ?{_KEY}?"
)
_CATEGORY = re.compile(
    r"\b(?:category|class|label|type|kind|topic|section|lang|language|status|model|system|task"
    r"|annotator|rater|template|prompt|turn|sentence|chunk|segment|part|fold|batch|is|has)\b"
)
# Names of a field of splits: sure ones, and those that need a held-out split among their values.
_SPLIT = re.compile(r".*splits?(?: ?(?:\d+|name|type|id|set|label|tag|v\d+))?|split\d.*")
_MAYBE_SPLIT = re.compile(r"(?:.* )?(?:set|subset|partition|usage|splits?(?: .*)?)")
# A field that says whether a row is in one split, as `is_test` does.
_SPLIT_FLAG = re.compile(r"(?:is ?|in |for )(.+)|((?:hold|held) ?out)")
_TRUE, _FALSE = {"true", "yes", "y", "1", "1.0"}, {"false", "no", "n", "0", "0.0", ""}
# A field with fewer values than this, or with one in more of the rows, only sorts them into kinds.
_FEWEST_GROUPS, _LARGEST_SHARE = 10, 1 / 3
_MOST_DISTINCT = 0.9
_IGNORE = "pass --no-infer-splits to leave that field unread"


@dataclass(frozen=True)
class GroupedPairs:
    """Pairs, with the hashes and the names by which they are split.

    `groups` has the same hash for pairs that must stay in one split. `candidates` has such hashes
    for each field that may tie pairs together, and `by` is the field that was chosen. `splits` has
    the split that each pair's row names, if rows name any.
    """

    pairs: Pairs
    groups: Hashes
    candidates: Mapping[str, Hashes] = field(default_factory=dict)
    splits: NDArray[np.str_] | None = None
    by: str | None = None

    def __getitem__(self, mask: NDArray[np.bool_]) -> Self:
        candidates = {name: hashes[mask] for name, hashes in self.candidates.items()}
        splits = None if self.splits is None else self.splits[mask]
        return type(self)(self.pairs[mask], self.groups[mask], candidates, splits, self.by)

    def followed_by(self, other: Self) -> Self:
        candidates = {
            name: np.append(hashes, other.candidates.get(name, other.groups))
            for name, hashes in self.candidates.items()
        }
        groups = np.append(self.groups, other.groups)
        return type(self)(Pairs.join(self.pairs, other.pairs), groups, candidates)

    def marked(self) -> dict[str, Self]:
        """Return the pairs of each split that the rows name."""
        if self.splits is None:
            return {}
        return {split: self[mask] for split in SPLITS if (mask := self.splits == split).any()}

    def only(self, split: str, label: str) -> Self:
        """Return the pairs whose rows name this split, or all if rows name no splits."""
        if (marked := self.marked()) and split not in marked:
            raise UserError(
                f"{label} has a field of splits, which gives no row to the {split} split. Name "
                f"other data, or {_IGNORE}."
            )
        return marked.get(split, self)

    def kept_together(self, label: str) -> Self:
        """Group the pairs by the customer, patient or document that several of them share."""
        shared = {
            name: hashes
            for name, hashes in self.candidates.items()
            if not _determines(hashes, self.groups) and (hashes != hashes[0]).any()
        }
        subjects = {name: shared[name] for name in shared if _SUBJECT.fullmatch(_words(name))}
        found = subjects or {n: h for n, h in shared.items() if self._is_likely_group(n, h)}
        if not found:
            return replace(self, candidates={})
        # One patient's visits are kept together with the patient.
        widest = [n for n in found if all(_determines(other, found[n]) for other in found.values())]
        if not (widest or subjects):  # Of a ticket's order and its agent, the order ties more.
            widest = [max(found, key=lambda name: len(np.unique(found[name])))]
        if not (widest and _can_be_split(found[widest[0]])):
            fault = "few or uneven groups" if widest else "groups that cross each other"
            raise UserError(
                f"{label}: rows that share their {fields.listed(list(found))} belong in one "
                f"split, but make {fault}. Name the field to keep together with --split-by, or "
                "pass --no-infer-splits if the rows have nothing in common."
            )
        return type(self)(self.pairs, found[widest[0]], by=widest[0])

    def _is_likely_group(self, name: str, hashes: Hashes) -> bool:
        # A few rows may share a title or an author by chance, but not an id.
        repeats = len(np.unique(hashes)) < _MOST_DISTINCT * len(np.unique(self.groups))
        return (repeats or name.lower().endswith("id")) and _can_be_split(hashes)

    def group_leaks(self, held_out: Self, split: str) -> list[Finding]:
        """Return a finding if held-out pairs share a customer, patient or document with these."""
        for name, ours in self.candidates.items():
            # An id that never repeats may only count the rows of each file.
            is_group = _FEWEST_GROUPS <= len(np.unique(ours[ours > 0])) < np.count_nonzero(ours)
            if not (is_group and name in held_out.candidates and _SUBJECT.fullmatch(_words(name))):
                continue
            theirs = held_out.candidates[name]
            there = np.where(theirs, first_equal(theirs, ours), -1)
            if len(shared := np.flatnonzero(there >= 0)):
                facts = {"total": len(theirs), "subject": f"{split} pairs"}
                places = [held_out.pairs.place(shared[0]), self.pairs.place(there[shared[0]])]
                return [Finding("group_leak", len(shared), facts, places, quoted=repr(name))]
        return []


class SplitFields:
    """Collects each row's values of the fields that give its split or its group.

    `by` is --split-by. If splits are to be `drawn`, every row must have that field, and without it
    a row's source is its group. With `infer`, fields of groups are looked for by their names, and
    a field of splits too if the rows may be `marked` with theirs.
    """

    def __init__(self, by: str | None, *, drawn: bool, marked: bool, infer: bool) -> None:
        self._by, self.drawn = by, drawn
        self._by_field: str | None = None
        self._wants_splits, self._wants_groups = infer and marked, infer and not by
        self._groups = array("Q")
        self._candidates: dict[str, array[int]] = {}
        self.split_values: dict[str, list[str]] = {}

    def choose(self, table: Table, texts: Sequence[str], template: Sequence[str]) -> list[str]:
        """Return the fields to read from a table, beside the `texts` that give its pairs."""
        if self._by:
            want = fields.want("group", "--split-by", self._by)
            found = table.choose([want]) if self.drawn else want.candidates(table.fields)
            self._by_field = found[0] if found else None
        asked = [self._by_field] if self._by_field else []
        if table.nameless or not (self._wants_splits or self._wants_groups):
            return asked
        # Each field, also a nested one, with the outer field that holds it.
        outer = {name: name for name in table.fields if name not in texts or name in template}
        for _, row in table.first_rows[:1]:
            for name, value in row.items() if isinstance(row, Mapping) else ():
                if isinstance(value, Mapping) and name in outer:
                    outer |= dict.fromkeys(paths(value, name), name)
        for name in outer if not self._groups else ():  # The first table with pairs decides.
            if self._wants_splits and _may_name_splits(table, name):
                self.split_values[name] = []
            elif self._wants_groups and _may_name_groups(name, name in template):
                self._candidates[name] = array("Q")
        inferred = (*self.split_values, *self._candidates)
        return asked + [outer[name] for name in inferred if name in outer]

    def add(self, table: Table, row: Row, source: str) -> None:
        """Note a row's values. Raise `Unusable`, and note nothing, if it lacks a needed group."""
        key = ""
        if name := self._by_field:
            key = _group_of(table, row, name) if self.drawn else label_of(row, name)
        group = hash_of(key or source) if key or self.drawn else 0
        self._groups.append(group)
        for name, values in self.split_values.items():
            values.append(sys.intern(label_of(row, name)))
        for name, hashes in self._candidates.items():
            hashes.append(hash_of(value) if (value := label_of(row, name)) else group)

    def grouped(self, pairs: Pairs, label: str) -> GroupedPairs:
        """Return the pairs of the rows that were added, with their groups and splits."""
        groups = np.asarray(self._groups, np.uint64)
        candidates = {name: np.asarray(h, np.uint64) for name, h in self._candidates.items()}
        found = {
            name: splits
            for name, values in self.split_values.items()
            if (splits := _splits_of(name, values, pairs)) is not None
        }
        if not found:
            return GroupedPairs(pairs, groups, candidates)
        name, *others = fields.named("split", list(found)) or found
        if any((found[other] != found[name]).any() for other in others):
            raise UserError(
                f"{label}: each of {fields.listed(list(found))} gives other splits. Rename the "
                "right one as 'split'."
            )
        sizes = ", ".join(f"{(found[name] == split).sum():,} {split}" for split in SPLITS)
        log.info(f"{label}: the field {name!r} gives the splits: {sizes}.")
        return GroupedPairs(pairs, groups, candidates, found[name])


def hash_of(text: str) -> int:
    """Hash a text for drawing splits. Users' splits depend on this: it must never change."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return int.from_bytes(hashlib.sha256(plain.encode()).digest()[:8], "big")


def _group_of(table: Table, row: Row, name: str) -> str:
    """Return a row's value of --split-by as text, also where it is a date or a number."""
    value = value_of(row[1], name)
    value = value.value if isinstance(value, Unusable) else value
    return text_of(table, row, name) if isinstance(value, str) or is_blank(value) else str(value)


def _words(name: str) -> str:
    """Return a field's name as lower-case words, also if it is nested or like customerId."""
    return fields.plain(re.sub(r"(?<=[a-z])(?=[A-Z])|[.#]", " ", name[:200]))


def _flagged_split(name: str) -> str | None:
    """Return the split that a field such as `is_test` is a flag for."""
    found = _SPLIT_FLAG.fullmatch(_words(name))
    return next(iter(splits_named([found[1] or found[2]]).values())) if found else None


def _may_name_splits(table: Table, name: str) -> bool:
    values = {label_of(row, name) for row in table.first_rows} - {""}
    if _SPLIT.fullmatch(words := _words(name)) or _flagged_split(name):
        return True
    return all(splits_named(values).values()) if values else bool(_MAYBE_SPLIT.fullmatch(words))


def _may_name_groups(name: str, is_in_source: bool) -> bool:
    words = _words(name)
    if _SUBJECT.fullmatch(words) or _MAYBE_SUBJECT.fullmatch(words):
        return not _CATEGORY.search(words)
    return is_in_source and words in (*fields.SOURCES, "context", "passage", "transcript")


def _splits_of(name: str, values: Sequence[str], pairs: Pairs) -> NDArray[np.str_] | None:
    """Return each row's split by a field's values, or None if they do not tell splits apart."""
    if (flagged := _flagged_split(name)) and {value.lower() for value in values} <= _TRUE | _FALSE:
        other = "test" if flagged == "train" else "train"
        values = [flagged if value.lower() in _TRUE else other for value in values]
        if 2 * values.count("val") > len(values):  # Such an `is_valid` is about the rows' quality.
            return None
    splits = splits_named(set(values))
    known = set(splits.values()) - {None}
    if len(splits) == 1 or (None not in splits.values() and len(known) == 1):
        return None
    if _SPLIT.fullmatch(words := _words(name)):
        if not known and len(splits) > _FEWEST_GROUPS:
            return None
    elif not (known - {"train"} and ("train" in known or _MAYBE_SPLIT.fullmatch(words))):
        return None
    for at, value in enumerate(values):
        if splits[value] is None:
            raise UserError(
                f"{pairs.place(at)}: the field {name!r} gives the splits, but holds "
                f"{value[:40]!r}. Write train, val or test in each row, or {_IGNORE}."
            )
    return np.array([splits[value] for value in values])


def _determines(ours: Hashes, theirs: Hashes) -> bool:
    """Whether all pairs that are alike in `ours` are alike in `theirs` too."""
    _, first, places = np.unique(ours, return_index=True, return_inverse=True)
    return bool((theirs[first][places] == theirs).all())


def _can_be_split(groups: Hashes) -> bool:
    sizes = np.unique(groups, return_counts=True)[1]
    return len(sizes) >= _FEWEST_GROUPS and sizes.max() <= _LARGEST_SHARE * len(groups)
