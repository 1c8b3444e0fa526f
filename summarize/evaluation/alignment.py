"""Matching the rows of predictions, references and sources, and checking the match.

Rows are joined by their ids where they have any, and checked by their other fields and their
words. A low likeness to a text's own row is no evidence, since a weak system has that too. Only
clear matches with other rows count, and only if there are more than chance would give.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count, product
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from summarize.config.schema import Reading
from summarize.data import fields
from summarize.data.corpus.reader import repeated
from summarize.data.corpus.rows import as_id
from summarize.data.pairs import Pairs, Store
from summarize.data.predictions import Texts, read_summaries
from summarize.evaluation.words import UNSPACED
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.spool import SpooledTexts
from summarize.runtime.spreadsheets import unguarded

_WORD = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]+", regex.V1)
_TWO_CHARACTERS = regex.compile(f"{UNSPACED}{{2}}")
_CHARACTERS_READ, _STEM = 10_000, 6
# Of long lists, only each text's opening is compared, since its index is larger than the text.
_CHARACTERS_OF_A_LIST, _SHORTEST_OPENING = 10_000_000, 600
# A match is clear if its cosine is at least this, and this many times that of the next best.
_LEAST_COSINE, _MARGIN = 0.05, 1.2
_LONGEST_SHIFT, _MOST_PROBES = 5, 500
# Most rows of a short list are enough: this many, or fewer close ones if its order is in doubt.
_FEWEST, _CLOSE = 4, 0.4
# Texts that are drawn at random, even from the right ones, cover only 63% of the rows.
_SHARE_OF_A_PERMUTATION, _FEWEST_OF_A_PERMUTATION = 0.75, 20
_MATCHES_SHOWN = 3
SAME_ORDER = "Put the records in the same order, or join them with --id-field."


class Aligned(NamedTuple):
    """The texts to score, all in one order."""

    predictions: Texts
    references: Texts | None
    sources: Texts | None

    @property
    def had_marks(self) -> bool:
        return any(texts.had_marks for texts in (self.predictions, self.references) if texts)

    @property
    def against(self) -> tuple[Sequence[tuple[str, ...]] | None, Sequence[str] | None]:
        """The references and the sources, as a scorer takes them."""
        _, references, sources = self
        return references.rows if references else None, sources.firsts if sources else None

    def pairs(self, group_by: Sequence[str]) -> Pairs:
        """Return the sources and references as pairs, with the ids and groups that any file has."""
        predictions, references, sources = self
        assert sources
        files = [one for one in (sources, references, predictions) if one]
        groups = {name: values for one in reversed(files) for name, values in one.groups.items()}
        if lacking := [name for name in group_by if name not in groups]:
            found = list(dict.fromkeys(name for one in files for name in one.others))
            raise UserError(
                f"None of the files has a field {lacking[0]!r} (found: {fields.listed(found)}). "
                "Name another with --group-by."
            )
        (store := Store(spooled=True)).begin(f"{sources.name}, record")
        store.ids = dict(enumerate(next(filter(None, (one.ids for one in files)), ())))
        for at, source in enumerate(sources.firsts):
            first, *more = references.rows[at] if references else [""]
            store.add([source, first], at + 1)
            if more:
                store.more_references[at] = tuple(more)
            if group_by:
                store.groups[at] = {name: groups[name][at] for name in group_by}
        return Pairs(store)


def align(predictions: Texts, references: Texts | None, sources: Texts | None) -> Aligned:
    """Put all rows in the order of the references, or else of the sources, and check each two."""
    base = references or sources
    assert base
    predictions = _joined(predictions, base)
    if references and sources:
        sources = _joined(sources, references)
        if not (sources.is_joined or references.id_field):
            sources = _joined(sources, predictions)
    for ours, theirs in ((predictions, references), (sources, references), (predictions, sources)):
        if ours and theirs:
            check_together(ours, theirs)
    return Aligned(predictions, references, sources)


def read_references(files: Sequence[str], reading: Reading) -> Texts:
    """Read the references of all the files, row by row."""
    return merged([read_summaries(file, reading) for file in files])


def merged(files: Sequence[Texts]) -> Texts:
    """Merge the references of several files, in the order of the first file."""
    first = files[0]
    rest = [_joined(one, first) for one in files[1:]]
    for one in rest:
        check_together(first, one)
    # A blank line stands for a source that has no reference in that file.
    rows = [
        tuple(text for row in together for text in row if text)
        for together in zip(first.rows, *(one.rows for one in rest), strict=True)
    ]
    if blank := rows.count(()):
        raise UserError(
            f"{first.name}, record {rows.index(()) + 1:,}: the reference is blank ({blank:,} of "
            f"{len(rows):,} are), so any prediction would score 0. Give each record a reference, "
            "or take those records out of every file."
        )
    return replace(first, rows=rows, had_marks=any(one.had_marks for one in files))


def _joined(ours: Texts, theirs: Texts) -> Texts:
    """Return `ours` in the order of `theirs`, if ids can join the two."""
    order = order_by_id(ours, theirs)
    if order is None and (ours.id_field or theirs.id_field):
        here, there = ours.with_likely_ids(), theirs.with_likely_ids()
        order = order_by_id(here, there) if set(here.ids or ()) == set(there.ids or ()) else None
    return ours if order is None else replace(ours.take(order), is_joined=True)


def order_by_likely_id(ours: Texts, base: Texts) -> list[int] | None:
    """Return the order that joins a compared system's rows to `base`, if both have ids."""
    ours = ours.with_likely_ids()
    if base.id_field:
        return order_by_id(ours, base) if ours.ids != base.ids else None
    # With no --id-field, fields that only look like ids count if they have the same values.
    base = base.with_likely_ids()
    return order_by_id(ours, base) if ours.ids and set(ours.ids) == set(base.ids or ()) else None


def order_by_id(ours: Texts, theirs: Texts) -> list[int] | None:
    """Return the row of `ours` for each id of `theirs`. Missing and repeated ids are an error."""
    if (here := ours.ids) is None or (there := theirs.ids) is None:
        return None
    if here == there and not ours.is_id_asked:
        return list(range(len(here)))
    faults = []
    for one, ids, other_ids in ((ours, here, there), (theirs, there, here)):
        present = set(ids)
        lacking = [id_ for id_ in dict.fromkeys(other_ids) if id_ not in present]
        for verb, wrong in (("repeats", repeated(ids)), ("lacks", lacking)):
            if wrong:
                faults.append(f"  {one.name} {verb} {len(wrong):,}: {fields.listed(wrong)}\n")
    if faults:
        raise UserError(
            f"The ids of {ours.name} and {theirs.name} do not match:\n{''.join(faults)}"
            "Give each id one row in each."
        )
    places = {id_: at for at, id_ in enumerate(here)}
    return [places[id_] for id_ in there]


def check_together(ours: Texts, theirs: Texts) -> None:
    """Refuse two files whose rows, place for place, are not of the same pairs."""
    if len(ours.rows) != len(theirs.rows):
        raise UserError(
            f"{ours.name} has {len(ours.rows):,} {ours.noun} and {theirs.name} has "
            f"{len(theirs.rows):,} {theirs.noun}. Give one a line, in the same order."
        )
    if found := _out_of_order(ours, theirs):
        raise UserError(
            f"{ours.name} and {theirs.name} have the values of {found[0]!r} in different orders, "
            f"first in record {found[1]:,}. {SAME_ORDER}"
        )
    doubt = None
    if ours.usual("sources") and theirs.usual("sources"):
        _check_related_sources(ours, theirs)
    elif not (ours.is_joined or (ours.id_field and theirs.id_field)):
        doubt = _check_ids(ours, theirs)
    if ours.name != theirs.name or ours.noun == "predictions":
        _check_words(ours, theirs, is_in_doubt=doubt is not None)
    if ours.is_guessed and theirs.noun != "sources":
        _check_are_no_references(ours, theirs)
    if doubt:
        log.warning(
            f"{doubt}, so rows are matched by their place. Their words show no other order."
        )


def check_same_references(ours: Texts, theirs: Texts) -> None:
    """Refuse two compared systems whose references differ, or are in different orders."""
    here, there = ([tuple(map(unguarded, row)) for row in one.rows] for one in (ours, theirs))
    if here == there:
        # Two models may have read the same pairs in other words. Only their order must agree.
        if ours.noun == theirs.noun == "pairs":
            others = {"as read" if k == "chq" else k: v for k, v in ours.others.items()}
            ours = replace(ours, others=others)
        check_together(theirs, ours)
        return
    if len(here) != len(there):
        fault = f"{ours.name} has {len(here):,}, and {theirs.name} has {len(there):,}"
    else:
        at = _first_difference(here, there)
        how = "are in another order" if sorted(here) == sorted(there) else "differ"
        fault = f"those of {ours.name} and {theirs.name} {how}, first in record {at:,}"
    raise UserError(
        f"The references are not the same: {fault}. Scores on different pairs cannot be compared. "
        "Evaluate all systems on one file. Or, if they summarized the same sources, name only "
        "their files of predictions, with --references FILE."
    )


def check_same_sources(ours: Texts, theirs: Texts) -> None:
    """Refuse two compared systems whose sources differ."""
    here, there = (list(map(unguarded, one.others["chq"])) for one in (ours, theirs))
    if at := _first_difference(here, there):
        raise UserError(
            f"The sources of {ours.name} and {theirs.name} differ, first in record {at:,}. Scores "
            "on different pairs cannot be compared. Score all systems with one file of --sources."
        )


def are_ascending(ids: list[str]) -> bool:
    """Whether ids are in order, as texts or as numbers."""
    return ids in (sorted(ids), sorted(ids, key=lambda id_: (len(id_), id_)))


def _first_difference(ours: Sequence[object], theirs: Sequence[object]) -> int:
    """Return the first place, from 1, at which two sequences have different items, or else 0."""
    return next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=False), 1) if a != b), 0)


class _Hashed(NamedTuple):
    """One field's values as hashes, to show whether two files have their rows in one order."""

    name: str
    hashes: list[int]
    numeric: bool

    @classmethod
    def of(cls, name: str, texts: Sequence[str]) -> "_Hashed":
        return cls(name, [hash(unguarded(text)) for text in texts], all(map(str.isdecimal, texts)))

    def has_the_values_of(self, other: "_Hashed") -> bool:
        """Whether both have the same values in any order, which tell most rows apart."""
        # Any two counts from 1 have the same values, so those must share their name too.
        if self.numeric and fields.plain(self.name) != fields.plain(other.name):
            return False
        is_distinctive = 2 * len(set(self.hashes)) > len(self.hashes)
        return is_distinctive and sorted(self.hashes) == sorted(other.hashes)


def _out_of_order(ours: Texts, theirs: Texts) -> tuple[str, int] | None:
    """Return a field whose values the files have in different orders, and the first such row."""
    read = {"".join(ours.fields[:1]) or "source": ours.firsts} if ours.noun == "sources" else {}
    their_columns = {**theirs.others, "".join(theirs.fields[:1]): theirs.firsts}
    here = [_Hashed.of(*column) for column in {**read, **ours.others}.items()]
    there = [_Hashed.of(*column) for column in their_columns.items()]
    agreed = [a.hashes for a, b in product(here, there) if a.hashes == b.hashes]
    for a, b in product(here, there):
        if a.hashes not in agreed and b.hashes not in agreed and a.has_the_values_of(b):
            return a.name, _first_difference(a.hashes, b.hashes)
    return None


def _check_related_sources(ours: Texts, theirs: Texts) -> None:
    """Refuse files with different sources, but allow a source that is cut or in a template."""
    names = [one.usual("sources") or "" for one in (ours, theirs)]
    here, there = (
        SpooledTexts(map(unguarded, one.others[name]))
        for one, name in zip((ours, theirs), names, strict=True)
    )
    if not (at := _first_unrelated(here, there)):
        return
    # A usual name may be that of a title or a query, with the sources in another field.
    rivals = [*product([here], theirs.others.values()), *product(ours.others.values(), [there])]
    if not all(_first_unrelated(*pair) for pair in rivals):
        return
    fault = (
        f"{ours.name} ({names[0]!r}) and {theirs.name} ({names[1]!r}) have different sources, "
        f"first in record {at:,}."
    )
    is_one_field = (
        len(set(map(fields.plain, names))) == 1
        or ("chq" in names and ours.noun != "sources")
        or not set(map(hash, here)).isdisjoint(map(hash, there))
    )
    if is_one_field:
        raise UserError(
            f"{fault} Give files of the same pairs, in the same order. If one of those fields "
            "does not hold the sources, rename it."
        )
    log.warning(f"{fault} Check that they belong together.")


def _first_unrelated(ours: Sequence[str], theirs: Sequence[str]) -> int:
    """Return the first row, from 1, whose text is another row's or shares too few words."""
    others = set(map(hash, theirs))
    for at, (here, there) in enumerate(zip(ours, theirs, strict=True), 1):
        if here != there:
            words = keywords(here), keywords(there)
            shared = len(set.intersection(*words))
            if hash(here) in others or 2 * shared < max(1, min(map(len, words))):
                return at
    return 0


def _check_ids(ours: Texts, theirs: Texts) -> str | None:
    """Refuse files whose ids, which no flag names, disagree. Return any remaining doubt."""
    if (mine := ours.usual("ids")) and (other := theirs.usual("ids")):
        here, there = list(map(as_id, ours.others[mine])), list(map(as_id, theirs.others[other]))
        if not (at := _first_difference(here, there)):
            return None
        fault = f"{ours.name} and {theirs.name} have different ids, first in record {at:,}"
        if set(here).isdisjoint(there) or _are_row_numbers(here) or _are_row_numbers(there):
            return fault
        raise UserError(f"{fault}. {SAME_ORDER}")
    ours, shown = ours.with_likely_ids(), [*theirs.others.values(), theirs.firsts]
    is_checked = any(values in shown for values in ours.others.values())
    if not ours.ids or are_ascending(ours.ids) or is_checked:
        return None
    return (
        f"The ids of {ours.name} ({ours.id_field!r}) are not in order, and {theirs.name} has none "
        "like them"
    )


def _are_row_numbers(ids: Sequence[str]) -> bool:
    return any(all(id_ == str(at) for at, id_ in enumerate(ids, first)) for first in (0, 1))


def _check_words(ours: Texts, theirs: Texts, *, is_in_doubt: bool) -> None:
    """Refuse files whose texts match those of other rows, unless --id-field has paired them."""
    # In `compare`, a system without references has empty rows, and its sources beside them.
    here, there = (
        SpooledTexts(map(" ".join, one.rows)) if any(one.rows) else one.others.get("chq", ())
        for one in (ours, theirs)
    )
    if not (here and there and (found := misplaced(here, there, is_in_doubt))):
        return
    shown = ", ".join(f"{a + 1:,} with {b + 1:,}" for a, b in found.rows[:_MATCHES_SHOWN])
    first, second = (
        one.noun if one.name == one.noun else f"{one.noun} of {one.name}" for one in (ours, theirs)
    )
    fault = (
        f"The {first} are in another order than the {second}: {len(found.rows):,} of them share "
        f"their words with another record than their own ({shown})."
    )
    if found.shift:
        fault += (
            f" They are shifted by {abs(found.shift)}, so look for a missing or an extra line at "
            f"record {found.rows[0][0] + 1:,} or before it."
        )
    if not (ours.is_id_asked and theirs.id_field):
        raise UserError(f"{fault} {SAME_ORDER}")
    log.warning(f"{fault} They are scored as --id-field pairs them.")


def _check_are_no_references(predictions: Texts, references: Texts) -> None:
    """Refuse predictions, from a field with a summary's name, that are mostly references."""
    known = {frozenset(keywords(text)) for row in references.rows for text in row}
    copies = sum(frozenset(keywords(text)) in known for text in predictions.firsts)
    if 2 * copies > len(predictions.rows):
        every = [*predictions.fields, *predictions.others]
        raise UserError(
            f"{predictions.name} has no field 'prediction', and its {every[0]!r} holds the "
            f"references of {references.name}. Name the predictions with --prediction-field "
            f"(found: {fields.listed(every)})."
        )


class Misplaced(NamedTuple):
    """Rows of one list, in order, each with the row of the other list that it matches."""

    rows: list[tuple[int, int]]
    shift: int | None = None


def keywords(text: str) -> set[str]:
    """Return the text's rough stems, or pairs of characters in a script without spaces."""
    plain = text[:_CHARACTERS_READ].casefold()
    found = {word[:_STEM] if word.isalpha() else word for word in _WORD.findall(plain)}
    return found if plain.isascii() else {*found, *_TWO_CHARACTERS.findall(plain, overlapped=True)}


class _Vectors:
    """Two lists' texts as sparse unit vectors of keywords. Rare ones weigh most."""

    def __init__(self, ours: Sequence[str], theirs: Sequence[str]) -> None:
        numbers = defaultdict[str, int](count().__next__)
        opening = max(_SHORTEST_OPENING, _CHARACTERS_OF_A_LIST // len(ours))
        words = (sorted(keywords(text[:opening])) for text in chain(ours, theirs))
        rows = [np.array([numbers[word] for word in found], np.int32) for found in words]
        self.size, lengths = len(rows), list(map(len, rows))
        self._starts = np.cumsum([0, *lengths])
        self._words = np.concatenate(rows)
        del rows
        self._texts = np.repeat(np.arange(self.size, dtype=np.int32), lengths)
        counts = np.bincount(self._words)
        self._by_word = np.split(np.argsort(self._words).astype(np.int32), np.cumsum(counts))
        self._weights = np.log((self.size + 1) / counts)[self._words]
        self._weights /= np.sqrt(np.bincount(self._texts, self._weights**2))[self._texts]
        self._dense = np.zeros(len(counts))

    def _entries(self, start: int, stop: int) -> slice:
        return slice(self._starts[start], self._starts[stop])

    def shared(self, text: int, other: int) -> int:
        """Return how many keywords two texts have in common."""
        ours, theirs = (self._words[self._entries(one, one + 1)] for one in (text, other))
        return len(np.intersect1d(ours, theirs))

    def cosines(self, text: int, among: range | None = None) -> NDArray[np.float64]:
        """Return the text's cosine with each of a range of texts, or with every text."""
        mine = self._entries(text, text + 1)
        entries: slice | NDArray[np.intp]
        if among is None:
            among = range(self.size)
            sharing = (self._by_word[word] for word in self._words[mine])
            entries = np.concatenate([np.empty(0, np.intp), *sharing])
        else:
            entries = self._entries(among.start, among.stop)
        self._dense[self._words[mine]] = self._weights[mine]
        products = self._dense[self._words[entries]] * self._weights[entries]
        self._dense[self._words[mine]] = 0
        return np.bincount(self._texts[entries] - among.start, products, len(among)).astype(float)


def _clear_best(cosines: NDArray[np.float64]) -> int | None:
    best = int(cosines.argmax())
    runner_up = np.partition(cosines, -2)[-2]
    return best if cosines[best] >= max(_LEAST_COSINE, _MARGIN * runner_up) else None


def misplaced(
    ours: Sequence[str], theirs: Sequence[str], is_in_doubt: bool = False
) -> Misplaced | None:
    """Return the rows that show two equally long lists to be out of step, if there are enough.

    The order `is_in_doubt` if something else, such as the rows' ids, speaks against it.
    """
    if len(ours) < 2 or ours == theirs:
        return None
    vectors = _Vectors(ours, theirs)
    return _shifted(vectors) or _reordered(vectors, is_in_doubt) or _permuted(vectors)


def _shifted(vectors: _Vectors) -> Misplaced | None:
    """Find the best stretch of rows that each match the row a fixed distance away."""
    size, shifts = vectors.size // 2, list[int | None]()
    for row in range(size):
        first, last = max(0, row - _LONGEST_SHIFT), min(size, row + _LONGEST_SHIFT + 1)
        best = _clear_best(vectors.cosines(row, range(size + first, size + last)))
        shifts.append(None if best is None else first + best - row)
    # A longer file has more stretches that may look shifted by chance.
    needed, found = 3 + math.log(size), None
    for shift in sorted({shift for shift in shifts if shift}):
        gains = [1 if one == shift else -1 if one == 0 else -0.25 for one in shifts]
        totals = np.cumsum([0, *gains])
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        start = int(totals[: stop + 1].argmin())
        if totals[stop] - totals[start] > needed:
            needed = totals[stop] - totals[start]
            rows = [(row, row + shift) for row in range(start, stop) if shifts[row] == shift]
            found = Misplaced(rows, shift)
    return found


def _reordered(vectors: _Vectors, is_in_doubt: bool) -> Misplaced | None:
    """Find the rows that match another row of the other list, if they outnumber chance.

    Two texts match if each is clearly the other's nearest, among those of both lists. Related rows
    match by chance, but then as often within a list as across the two.
    """
    size = vectors.size // 2

    def nearest(text: int) -> int | None:
        cosines = vectors.cosines(text)
        cosines[text] = 0
        return _clear_best(cosines)

    def is_close(text: int, other: int) -> bool:
        return vectors.cosines(text, range(other, other + 1)).item() >= _CLOSE

    probes = range(0, size, math.ceil(size / _MOST_PROBES))

    def matches(side: int) -> list[tuple[int, int]]:
        """Return one list's probes that match a text of another row, each with that text."""
        return [
            (text, other)
            for text in (side + row for row in probes)
            if (other := nearest(text)) is not None and abs(other - text) != size
            if nearest(other) == text
        ]

    ours = matches(0)
    across = [
        (text, other - size)
        for text, other in ours
        if other >= size and (vectors.shared(text, other) > 1 or is_close(text, other))
    ]
    if not across:
        return None
    within = (
        sum(other < size for _, other in ours),
        sum(other >= size for _, other in matches(size)),
    )
    # A list with no match within it does not show that there would be none across.
    chance = math.sqrt((within[0] + 2) * (within[1] + 2)) - 2
    excess = len(across) - chance
    is_significant = excess > max(chance, 3 * math.sqrt(len(across) + chance))
    is_most = excess > len(probes) / 2 and (
        excess >= _FEWEST or (is_in_doubt and all(is_close(a, size + b) for a, b in across))
    )
    return Misplaced(across) if is_significant or is_most else None


def _permuted(vectors: _Vectors) -> Misplaced | None:
    """Find the rows that match another row of the other list one to one, if nearly all do.

    This finds a shuffle of texts that are made from one form, and so are nearest to their own list.
    """
    size = vectors.size // 2
    if size < _FEWEST_OF_A_PERMUTATION:
        return None
    probes, found = range(0, size, math.ceil(size / _MOST_PROBES)), list[tuple[int, int]]()
    for tried, row in enumerate(probes, 1):
        other = _clear_best(vectors.cosines(row)[size:])
        if other is not None and other != row == vectors.cosines(size + other)[:size].argmax():
            found.append((row, other))
        if tried - len(found) > (1 - _SHARE_OF_A_PERMUTATION) * len(probes):
            return None
    return Misplaced(found)
