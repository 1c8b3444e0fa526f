"""Hard negatives: a pair's summary with another pair's focus in the place of its own."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from summarize.config import Reading
from summarize.data import fields, rows
from summarize.data.focus import FocusFinder
from summarize.data.layout import Part
from summarize.data.pairs import Pair, Pairs
from summarize.data.reader import open_part
from summarize.data.table import Unusable, is_blank, text_of
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_line, write_lines
from summarize.runtime.logging import quietly

# The most negatives that a pair gets.
A_PAIR = 128
# QFCL's own tools spell it so, and read only this spelling.
FIELD = "peturbations"
FILES = ("contrast.perturb", "contrast.noperturb")


class MadeNegatives:
    """Hard negatives for the training `pairs`, made row by row, and the same each time."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs, find = pairs, FocusFinder(pairs)
        self._spans = [find(pair) for pair in pairs]
        self.with_focus = len(pairs) - self._spans.count(None)
        foci = sorted(filter(None, map(self.focus, range(len(pairs)))), reverse=True)
        self._foci = sorted({focus.casefold(): focus for focus in reversed(foci)}.values())

    def focus(self, row: int) -> str | None:
        span = self._spans[row]
        return self._pairs[row].faq[span.start : span.end] if span else None

    def __getitem__(self, row: int) -> list[str]:
        if (span := self._spans[row]) is None:
            return []
        source, summary = self._pairs[row]
        random = np.random.RandomState(zlib.crc32(summary.encode()))
        count, asked_about = len(self._foci), f"{source} {summary}".casefold()
        few = count <= 4 * A_PAIR
        drawn = random.permutation(count) if few else random.randint(count, size=2 * A_PAIR)
        # With a focus that the source has too, the summary might still be right.
        others = [self._foci[at] for at in dict.fromkeys(drawn.tolist())]
        others = [focus for focus in others if focus.casefold() not in asked_about]
        return [summary[: span.start] + focus + summary[span.end :] for focus in others[:A_PAIR]]


class GivenNegatives:
    """Hard negatives that came with the data, by row."""

    def __init__(self, pairs: Pairs, by_pair: Mapping[Pair, list[str]]) -> None:
        self._rows = [by_pair.get(pair, []) for pair in pairs]

    def __getitem__(self, row: int) -> list[str]:
        return self._rows[row]

    @cached_property
    def digest(self) -> dict[str, Any]:
        sha = hashlib.sha256()
        for row in self._rows:
            sha.update(json.dumps(row).encode())
        return {"pairs": sum(map(bool, self._rows)), "sha256": sha.hexdigest()}


def read_negatives(parts: Sequence[Part], pairs: Pairs, reading: Reading) -> GivenNegatives | None:
    """The hard negatives in the files that `pairs` were read from, or None if they have none."""
    found, wants = dict[Pair, list[str]](), fields.for_pairs(reading)
    for part in parts:
        with quietly(), open_part(part, wants, reading.encoding) as table:
            field = next((name for name in (FIELD, "perturbations") if name in table.fields), None)
            if field is None:
                continue
            source, summary = table.choose(wants)
            sources = rows.Sources(table, source, reading, None)
            summaries = rows.Summaries(table, wants[1], summary, reading, scored=False)
            for row in table.rows([*sources.names, *summaries.names, field]):
                try:
                    source, right = sources(row), summaries(row)
                except Unusable:  # Reading the pairs has reported or skipped this row.
                    continue
                assert not isinstance(row[1], Unusable)
                if is_blank(texts := row[1].get(field)):
                    continue
                try:
                    if not isinstance(texts, list):
                        raise Unusable("")
                    texts = [text_of(table, (row[0], {field: text}), field) for text in texts]
                except Unusable:
                    raise UserError(
                        f"{table.place(row[0])}: the field {field!r} is not a list of texts. "
                        "Correct it, or make the files again with `summarize negatives`."
                    ) from None
                wrong = [text for text in texts if text not in right]
                found |= {Pair(source, summary): wrong for summary in right}
    return GivenNegatives(pairs, found) if any(found.values()) else None


def write_negatives(pairs: Pairs, out: Path) -> dict[str, int]:
    """Write the pairs with negatives and those without, and return the count of each file."""
    made, without = MadeNegatives(pairs), []

    def with_negatives() -> Iterator[str]:
        for row, pair in enumerate(pairs):
            if texts := made[row]:
                yield json_line(pair._asdict() | {"focus": [made.focus(row)], FIELD: texts})
            else:
                without.append(row)

    write_lines(out / FILES[0], with_negatives())
    write_lines(out / FILES[1], (json_line(pairs[row]._asdict()) for row in without))
    return {FILES[0]: len(pairs) - len(without), FILES[1]: len(without)}
