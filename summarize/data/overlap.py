"""Duplicates within a split, and sources that two splits share, in time linear in the data."""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from summarize.data.pairs import Pairs
from summarize.data.texts import in_chunks

# Two sources are near copies if this share of all their word pairs is in both.
NEAR = 0.7
# MinHash proposes the candidates: 99% of those at that share, and nearly all from 0.8.
_BANDS, _HASHES_A_BAND = 16, 4
_CANDIDATES_CHECKED = 3
_FACTORS = (
    np.random.RandomState(0).randint(1 << 32, size=_BANDS * _HASHES_A_BAND, dtype=np.uint32) | 1
)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_ASCII = bytes(c if chr(c).isalnum() else 32 for c in bytes(range(256)).lower())
# Thai, Lao, kana and Han have no spaces, so each character counts as a word.
_WORD = re.compile(r"[^\W_\u0e00-\u0eff\u3040-\u9fff]+|[^\W_]")

Matches = dict[int, int]


class Fingerprints:
    """Hashes of one split's sources, by which their copies and near copies are found."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs

    @cached_property
    def sources(self) -> NDArray[np.int64]:
        return np.fromiter(map(hash, self.pairs.sources()), np.int64, len(self.pairs))

    @cached_property
    def bands(self) -> NDArray[np.uint32]:
        """MinHash keys, by band and pair. Near copies very likely agree in at least one band."""
        bands, done = np.empty((_BANDS, len(self.pairs)), np.uint32), 0
        for chunk in in_chunks(self.pairs.sources()):
            bands[:, done : done + len(chunk)] = _bands(chunk)
            done += len(chunk)
        return bands

    def duplicates(self) -> tuple[int, tuple[int, int] | None, int]:
        """The count of repeated pairs, the rows of the first, and the count of repeated sources."""
        whole = np.fromiter(map(hash, self.pairs), np.int64, len(self.pairs))
        earliest = first_equal(whole, whole)
        repeats = np.flatnonzero(earliest != np.arange(len(whole)))
        example = (int(repeats[0]), int(earliest[repeats[0]])) if len(repeats) else None
        return len(repeats), example, len(whole) - len(repeats) - len(np.unique(self.sources))

    def shared_with(self, other: "Fingerprints") -> tuple[Matches, Matches]:
        """The exact and the near matches of sources, each from a row here to a row of `other`."""
        same = first_equal(self.sources, other.sources)
        exact = {row: int(same[row]) for row in np.flatnonzero(same >= 0).tolist()}
        proposed = np.stack(list(map(first_equal, self.bands, other.bands)), axis=1)
        near = {}
        for row in np.flatnonzero((proposed >= 0).any(axis=1) & (same < 0)).tolist():
            ours, votes = _word_pairs(self.pairs[row].chq), proposed[row].tolist()
            ranked = sorted(set(votes) - {-1}, key=lambda there: (-votes.count(there), there))
            for there in ranked[:_CANDIDATES_CHECKED]:
                theirs = _word_pairs(other.pairs[there].chq)
                if len(ours & theirs) >= NEAR * len(ours | theirs):
                    near[row] = there
                    break
        return exact, near


def copies(pairs: Pairs, others: Pairs) -> NDArray[np.int32]:
    """For each source, where `others` first has it, in any case and punctuation, or -1."""
    ours, theirs = (
        np.fromiter((hash(b" ".join(_words(text))) for text in one.sources()), np.int64, len(one))
        for one in (pairs, others)
    )
    return first_equal(ours, theirs)


def first_equal(values: NDArray[np.integer], among: NDArray[np.integer]) -> NDArray[np.int32]:
    """For each value, where it first stands in `among`, or -1."""
    distinct, first = np.unique(among, return_index=True)
    at = np.searchsorted(distinct, values).clip(max=len(distinct) - 1)
    return np.where(distinct[at] == values, first[at], -1).astype(np.int32)


def _words(text: str) -> list[bytes]:
    """A text's words without case and punctuation, then an empty one to pair with the last."""
    if text.isascii():
        words = text.encode().translate(_ASCII).split()
    else:
        words = (
            " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold())).encode().split()
        )
    return [*(words or [text.encode()]), b""]


def _word_pairs(text: str) -> set[tuple[bytes, bytes]]:
    return set(pairwise(_words(text)))


def _bands(texts: Iterable[str]) -> NDArray[np.uint32]:
    rows = list(map(_words, texts))
    words = np.fromiter(map(zlib.crc32, chain.from_iterable(rows)), np.uint64)
    ends = np.cumsum([len(row) for row in rows])
    joined = np.delete((words[:-1] << np.uint64(32)) | words[1:], ends[:-1] - 1)
    starts = np.concatenate([[0], ends[:-1] - np.arange(1, len(rows))])
    pairs = _scramble(joined)
    least = np.stack([np.minimum.reduceat(pairs * factor, starts) for factor in _FACTORS])
    keys = np.zeros((_BANDS, len(rows)), np.uint64)
    for hashes in least.reshape(_HASHES_A_BAND, _BANDS, -1):
        keys = keys * _MIX + hashes
    return _scramble(keys)


def _scramble(values: NDArray[np.uint64]) -> NDArray[np.uint32]:
    return (((values ^ (values >> np.uint64(29))) * _MIX) >> np.uint64(32)).astype(np.uint32)
