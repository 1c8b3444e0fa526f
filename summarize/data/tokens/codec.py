"""The prefix and the two limits, applied in one place for training and for decoding."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice

import numpy as np

from summarize.data.findings import TOO_LONG, Finding
from summarize.data.texts import in_chunks
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.data.tokens.vocabulary import Vocabulary
from summarize.data.tokens.windows import Windowing
from summarize.runtime.errors import UserError

_CHARACTERS_NAMED = 12
# The most tokens of a source that are read unasked.
_LONGEST_SOURCE = 16_384


@dataclass(frozen=True)
class Losses:
    """How many texts tokenizing cut, or gave an unknown token. Two can be added up.

    Lost line breaks count only in summaries, which a model is to write as they stand.
    """

    side: str
    limit: int
    count: int
    cut: int
    rows_with_unknown: int
    unknown: Counter[str]
    rows_losing_lines: int
    may_cut: bool

    def __add__(self, other: "Losses") -> "Losses":
        added = ("count", "cut", "rows_with_unknown", "unknown", "rows_losing_lines")
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in added})

    def findings(self, split: str = "") -> list[Finding]:
        facts = {"total": self.count, "subject": f"{split} {self.side}s".lstrip()}
        found = []
        if self.cut:
            kind = "cut" if self.may_cut else "too_long"
            found.append(Finding(kind, self.cut, facts | {"limit": self.limit, "side": self.side}))
        if self.rows_with_unknown:
            common = self.unknown.most_common(_CHARACTERS_NAMED)
            named = ", ".join(f"{character!r} in {rows:,}" for character, rows in common)
            named += ", and others" if len(self.unknown) > len(common) else ""
            found.append(Finding("unknown_characters", self.rows_with_unknown, facts, quoted=named))
        if self.rows_losing_lines:
            found.append(Finding("line_breaks", self.rows_losing_lines, facts))
        return found


@dataclass(frozen=True)
class Encoded:
    """Tokenized texts, with their control tokens, and what was cut or lost on the way."""

    rows: Ragged
    uncut_lengths: Ints
    losses: Losses


@dataclass(frozen=True)
class Codec:
    """Turns sources and summaries into token ids, with a model's prefix and length limits.

    `source_template` is kept to be saved with the model. Sources come with it filled in.
    `source_window` is the most tokens that the encoder reads at once, if it reads in windows.

    A source beyond `max_source_length` is cut only with `truncate`. Otherwise it is read in
    windows, up to `longest_source` tokens, and refused beyond that.
    """

    vocabulary: Vocabulary
    prefix: str
    max_source_length: int
    max_target_length: int
    source_template: str | None = None
    source_window: int | None = None
    truncate: bool = True
    longest_source: int = _LONGEST_SOURCE
    too_long_remedy: str = TOO_LONG

    def __post_init__(self) -> None:
        around_a_source = self.vocabulary.source_frame.size + self._prefix_tokens
        for side, limit, taken in (
            ("source", self.max_source_length, around_a_source),
            ("target", self.max_target_length, self.vocabulary.target_frame.size),
        ):
            if limit <= taken:
                raise UserError(
                    f"--max-{side}-length {limit} leaves no room for text: control tokens and "
                    f"any prefix take {taken}. Raise it."
                )
        if self.windowing and self.windowing.longest_part <= around_a_source:
            raise UserError(
                f"A window of {self.windowing.size} leaves too little room for text: control "
                f"tokens and any prefix take {around_a_source} of each. Raise --source-window."
            )

    @cached_property
    def _prefix_tokens(self) -> int:
        return len(self.vocabulary.encode([self.prefix.rstrip()])[0])

    @property
    def source_limit(self) -> int:
        """The most tokens of a source that are read."""
        return max(self.max_source_length, 0 if self.truncate else self.longest_source)

    @property
    def windowing(self) -> Windowing | None:
        if self.source_window is None and self.source_limit == self.max_source_length:
            return None
        head, tail = self.vocabulary.source_frame
        size = self.source_window or self.max_source_length
        return Windowing(size, len(head) + self._prefix_tokens, len(tail))

    def sources(self, texts: Iterable[str], place: Callable[[int], str] | None = None) -> Encoded:
        self.check_length(found := self.cut_sources(texts), place)
        return found

    def check_length(self, sources: Encoded, place: Callable[[int], str] | None) -> None:
        """Refuse sources that would be cut unasked. `place` names a row for the message."""
        if sources.losses.cut and not self.truncate:
            row = int(np.argmax(sources.uncut_lengths > self.source_limit))
            others = f" ({more:,} more are too long)" if (more := sources.losses.cut - 1) else ""
            in_windows = self.source_limit > self.max_source_length
            cut = f" A cut keeps {self.max_source_length:,} tokens." if in_windows else ""
            raise UserError(
                f"{f'{place(row)}: the' if place else 'A'} source has "
                f"{sources.uncut_lengths[row]:,} tokens{others}, and the limit is "
                f"{self.source_limit:,}. {self.too_long_remedy}{cut}"
            )

    def may_be_too_long(self, source: str) -> bool:
        """A quick test that most sources pass: a byte gives two tokens at most, with its space."""
        size = len((self.prefix + source).encode(errors="replace"))
        return 2 * size + self.vocabulary.source_frame.size > self.source_limit

    def cut_sources(self, texts: Iterable[str]) -> Encoded:
        """Tokenize sources up to the limit, whether or not they may be cut, to measure them."""
        return self._encode(texts, "source", self.prefix, self.source_limit)

    def targets(self, texts: Iterable[str]) -> Encoded:
        return self._encode(texts, "target", "", self.max_target_length)

    def cut_at(self, source: str, ids: Ints) -> int | None:
        """Return how many characters of a source its `ids` cover, or None if they cover all."""
        vocabulary, limit = self.vocabulary, self.source_limit
        room = limit - vocabulary.source_frame.size
        if len(ids) < limit or len(vocabulary.encode([self.prefix + source])[0]) <= room:
            return None
        # Some tokenizers change the spacing, so only the other characters are counted.
        read = len(_visible(vocabulary.decode(ids.tolist()))) - len(_visible(self.prefix))
        ends = [found.end() for found in islice(re.finditer(r"\S", source), max(0, read))]
        return ends[-1] if ends else 0

    def opening(self, summary: str, tokens: int) -> str:
        """Return the summary's first `tokens` tokens as text, not counting control tokens."""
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
        with_unknown, unknown, losing_lines = 0, Counter[str](), 0
        for chunk in in_chunks(prefix + text for text in texts):
            for text, row in zip(chunk, vocabulary.encode(chunk, target=target), strict=True):
                ids.fromlist(frame.head + row[:room] + frame.tail)
                lengths.append(len(row) + frame.size)
                if vocabulary.unknown_id in row:
                    with_unknown += 1
                    unknown.update(filter(is_unknown, sorted(set(text))))
                if target and ("\n" in text or "\r" in text):
                    losing_lines += vocabulary.drops_line_breaks
        uncut = np.asarray(lengths)
        rows = Ragged(np.asarray(ids), np.minimum(uncut, limit, dtype=np.int64))
        cut = int((uncut > limit).sum())
        may_cut = target or self.truncate
        losses = Losses(side, limit, len(rows), cut, with_unknown, unknown, losing_lines, may_cut)
        return Encoded(rows, uncut, losses)


def _visible(text: str) -> str:
    return "".join(text.split())
