"""Reading a long source in overlapping windows, as Fusion-in-Decoder and SLED do.

The source's text is divided into equal parts. A window holds one part, a margin of its neighbours
for context, and the source's own control tokens and prefix. Only the part's states are kept, so the
decoder sees one state for each token of the source, in order, as if it had been encoded at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from summarize.data.tokens.ragged import Ints, Ragged

_MARGINS_IN_A_WINDOW = 16


class Windows(NamedTuple):
    """The rows that the encoder reads, and where in `rows.ids` each source token's state is.

    `kept` is None if the rows are the sources themselves.
    """

    rows: Ragged
    kept: Ints | None = None


@dataclass(frozen=True)
class Windowing:
    """Windows of at most `size` tokens. Each repeats a source's first `head` and last `tail`."""

    size: int
    head: int
    tail: int

    @property
    def margin(self) -> int:
        return self.size // _MARGINS_IN_A_WINDOW

    @property
    def longest_part(self) -> int:
        return self.size - self.head - self.tail - 2 * self.margin

    def of(self, length: int) -> Iterator[tuple[Ints, NDArray[np.bool_]]]:
        """Yield each window of a source: the places of its tokens, and which of them are kept."""
        places = np.arange(length)
        if length <= self.size:
            yield places, np.full(length, True)
            return
        head, text, tail = np.split(places, [self.head, length - self.tail])
        count = -(-len(text) // self.longest_part)
        for start, end in pairwise(len(text) * part // count for part in range(count + 1)):
            with_margins = text[max(0, start - self.margin) : end + self.margin]
            read = np.concatenate([head, with_margins, tail])
            first = self.head + start if start else 0
            last = self.head + end if end < len(text) else length
            yield read, (first <= read) & (read < last)


def windows_of(sources: Ragged, windowing: Windowing | None) -> Windows:
    if windowing is None or sources.lengths.max(initial=0) <= windowing.size:
        return Windows(sources)
    ids, kept = [], []
    for row, length in enumerate(sources.lengths.tolist()):
        for read, is_kept in windowing.of(length):
            ids.append(sources[row][read])
            kept.append(is_kept)
    rows = Ragged(np.concatenate(ids), np.array([len(window) for window in ids]))
    return Windows(rows, np.flatnonzero(np.concatenate(kept)))
