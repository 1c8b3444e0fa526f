"""The prefix and the two limits, applied in one place for training and for decoding."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from summarize.data.texts import in_chunks
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.data.tokens.vocabulary import Vocabulary
from summarize.runtime.errors import UserError

_CHARACTERS_NAMED = 12


@dataclass(frozen=True)
class Losses:
    """What tokenizing cost some texts. Those of a stream's chunks can be added up."""

    side: str
    limit: int
    count: int
    cut: int
    rows_with_unknown: int
    unknown: Counter[str]

    def __add__(self, other: "Losses") -> "Losses":
        added = ("count", "cut", "rows_with_unknown", "unknown")
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in added})

    def warnings(self, name: str = "") -> list[str]:
        of_all = " ".join(filter(None, [f"of {self.count:,}", name, f"{self.side}s"]))
        found = []
        if self.cut:
            found.append(
                f"{self.cut:,} {of_all} were cut to {self.limit:,} tokens "
                f"(--max-{self.side}-length)."
            )
        if self.rows_with_unknown:
            common = self.unknown.most_common(_CHARACTERS_NAMED)
            named = ", ".join(f"{character!r} in {rows:,}" for character, rows in common)
            more = ", and others" if len(self.unknown) > len(common) else ""
            found.append(
                f"{self.rows_with_unknown:,} {of_all} hold text that this tokenizer turns into "
                f"<unk>{': ' if named else ''}{named}{more}. Replace it, or use a BART model."
            )
        return found


def without_characters(warning: str) -> str:
    """A warning of `Losses` without the characters that it quotes. No other quotes any text."""
    return re.sub(r"(?<=<unk>): .*(?=\. Replace it)", "", warning, flags=re.DOTALL)


@dataclass(frozen=True)
class Encoded:
    """Framed ids, and what it cost to make them."""

    rows: Ragged
    uncut_lengths: Ints
    losses: Losses


@dataclass(frozen=True)
class Codec:
    vocabulary: Vocabulary
    prefix: str
    max_source_length: int
    max_target_length: int

    def __post_init__(self) -> None:
        prefix = self.vocabulary.encode([self.prefix.rstrip()])[0]
        for side, limit, taken in (
            ("source", self.max_source_length, self.vocabulary.source_frame.size + len(prefix)),
            ("target", self.max_target_length, self.vocabulary.target_frame.size),
        ):
            if limit <= taken:
                raise UserError(
                    f"--max-{side}-length {limit} leaves no room for text: control tokens and "
                    f"any prefix take {taken}. Raise it."
                )

    def sources(self, texts: Iterable[str]) -> Encoded:
        return self._encode(texts, "source", self.prefix, self.max_source_length)

    def targets(self, texts: Iterable[str]) -> Encoded:
        return self._encode(texts, "target", "", self.max_target_length)

    def opening(self, summary: str, tokens: int) -> str:
        """What is left of it after `tokens`, not counting control tokens."""
        (ids,) = self.vocabulary.encode([summary], target=True)
        return summary if len(ids) <= tokens else self.vocabulary.decode(ids[:tokens])

    def _encode(self, texts: Iterable[str], side: str, prefix: str, limit: int) -> Encoded:
        vocabulary, target = self.vocabulary, side == "target"
        frame = vocabulary.target_frame if target else vocabulary.source_frame
        room = limit - frame.size

        @cache
        def is_unknown(character: str) -> bool:
            return vocabulary.unknown_id in vocabulary.encode([character], target=target)[0]

        # Arrays grow in place. Joining parts would need the room twice.
        ids, lengths = array("i"), array("i")
        rows_with_unknown, unknown = 0, Counter[str]()
        for chunk in in_chunks(prefix + text for text in texts):
            for text, row in zip(chunk, vocabulary.encode(chunk, target=target), strict=True):
                ids.fromlist(frame.head + row[:room] + frame.tail)
                lengths.append(len(row) + frame.size)
                if vocabulary.unknown_id in row:
                    rows_with_unknown += 1
                    unknown.update(filter(is_unknown, sorted(set(text))))
        uncut = np.asarray(lengths)
        rows = Ragged(np.asarray(ids), np.minimum(uncut, limit, dtype=np.int64))
        cut = int((uncut > limit).sum())
        return Encoded(rows, uncut, Losses(side, limit, len(rows), cut, rows_with_unknown, unknown))
