"""The prefix and the two limits, applied in one place for training and for decoding."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from summarize.data.findings import TOO_LONG, Finding
from summarize.data.pairs import Pair
from summarize.data.texts import in_chunks
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.data.tokens.vocabulary import Vocabulary
from summarize.data.tokens.windows import Windowing
from summarize.runtime.errors import UserError

_CHARACTERS_NAMED = 12
# The most tokens of a source that are read unasked.
_LONGEST_SOURCE = 16_384
# The ids before a text, the text's own, and those after it.
Framed = tuple[list[int], list[int], list[int]]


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
    reads_windows: ClassVar[bool] = True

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
    def _around_a_source(self) -> int:
        return self.vocabulary.source_frame.size + self._prefix_tokens

    @property
    def shots(self) -> Sequence[Pair]:
        """The solved examples that the model reads before a source."""
        return ()

    @property
    def settings(self) -> dict[str, Any]:
        """The codec's settings, by the names of their flags."""
        return {
            "prefix": self.prefix,
            "max_source_length": self.max_source_length,
            "truncate": self.truncate,
            **({"source_window": self.source_window} if self.source_window else {}),
            "max_target_length": self.max_target_length,
        }

    @property
    def saved(self) -> dict[str, Any]:
        """What a saved model must remember of the codec."""
        template = {"source_template": self.source_template} if self.source_template else {}
        return {name: one for name, one in self.settings.items() if name != "shots"} | template

    @property
    def template(self) -> dict[str, str]:
        """What an evaluation records of the text around a source, beyond `settings`."""
        return {}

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

    def digest(self, target: bool) -> list[Any]:
        """Return all that the tokens of sources, or of `target`s, depend on beside their texts."""
        source = self.prefix, self.source_limit, self.truncate
        return [self.vocabulary.digest, self.max_target_length if target else source]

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
        return 2 * size + self._around_a_source > self.source_limit

    def cut_sources(self, texts: Iterable[str]) -> Encoded:
        """Tokenize sources up to the limit, whether or not they may be cut, to measure them."""
        return self._encode(texts, "source", self.prefix, self.source_limit)

    def targets(self, texts: Iterable[str]) -> Encoded:
        return self._encode(texts, "target", "", self.max_target_length)

    def cut_at(self, source: str, ids: Ints) -> int | None:
        """Return how many characters of a source its `ids` cover, or None if they cover all."""
        if len(ids) < self.source_limit or not self.cut_sources([source]).losses.cut:
            return None
        # Some tokenizers change the spacing, so only the other characters are counted.
        read = len(_visible(self.source_text(ids))) - len(_visible(self.prefix))
        ends = [found.end() for found in islice(re.finditer(r"\S", source), max(0, read))]
        return ends[-1] if ends else 0

    def own_lengths(self, sources: Ragged) -> Ints:
        """Return the sources' lengths `without_prompt`."""
        return sources.lengths

    def without_prompt(self, sources: Ragged) -> Ragged:
        """Return the sources' ids without a prompt and its examples, which support no claim."""
        return sources

    def source_text(self, ids: Ints) -> str:
        """Return the text that the model read of one source, with the prefix."""
        return self.vocabulary.decode(self.without_prompt(Ragged.of([ids.tolist()])).ids.tolist())

    def summary_text(self, ids: Sequence[int]) -> str:
        return self.vocabulary.decode(ids)

    def opening(self, summary: str, tokens: int) -> str:
        """Return the summary's first `tokens` tokens as text, not counting control tokens."""
        (ids,) = self.vocabulary.encode([summary], target=True)
        return summary if len(ids) <= tokens else self.vocabulary.decode(ids[:tokens])

    def _encode(self, texts: Iterable[str], side: str, prefix: str, limit: int) -> Encoded:
        vocabulary, target = self.vocabulary, side == "target"

        @cache
        def is_unknown(character: str) -> bool:
            return vocabulary.unknown_id in vocabulary.encode([character], target=target)[0]

        # Arrays grow in place. Joining parts would need the room twice.
        ids, lengths = array("i"), array("i")
        with_unknown, unknown, losing_lines = 0, Counter[str](), 0
        for chunk in in_chunks(prefix + text for text in texts):
            for text, (head, row, tail) in zip(chunk, self._framed(chunk, target), strict=True):
                ids.fromlist(head + row[: limit - len(head) - len(tail)] + tail)
                lengths.append(len(head) + len(row) + len(tail))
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

    def _framed(self, texts: list[str], target: bool) -> Iterator[Framed]:
        head, tail = self.vocabulary.target_frame if target else self.vocabulary.source_frame
        return ((head, row, tail) for row in self.vocabulary.encode(texts, target=target))


def _visible(text: str) -> str:
    return "".join(text.split())
