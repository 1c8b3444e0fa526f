"""The audit of the data: duplicates, leaks between splits and suspect pairs, in linear time."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations, islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.data.corpus.layout import WHOLE
from summarize.data.findings import Finding
from summarize.data.pairs import Pairs
from summarize.data.texts import in_chunks
from summarize.data.tokens.codec import Encoded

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
_EXAMPLES = 5
_SPLIT_NOUNS = {"train": "training", "extra": "extra training", "val": "validation"}

Matches = dict[int, int]


@dataclass
class Audit:
    """The data's sizes, duplicates, leakage and token counts, and the findings of each split."""

    splits: dict[str, dict[str, Any]] = field(default_factory=dict)
    leakage: list[dict[str, Any]] = field(default_factory=list)
    findings: dict[str, list[Finding]] = field(default_factory=dict)

    def add_tokens(self, split: str, sources: Encoded, targets: Encoded) -> None:
        self.splits[split] |= {"source": _lengths(sources), "target": _lengths(targets)}
        self.splits[split]["target"]["rows_losing_line_breaks"] = targets.losses.rows_losing_lines
        self.findings[split] += sources.losses.findings(_adjective(split))
        if split in ("train", "extra", WHOLE):  # References are scored as they stand in the file.
            self.findings[split] += targets.losses.findings(_adjective(split))

    @property
    def all_findings(self) -> list[Finding]:
        return [finding for found in self.findings.values() for finding in found]


def audit_pairs(splits: Mapping[str, Pairs], trains_on_val: bool = False) -> Audit:
    """Count duplicates, and the sources that each split shares with earlier splits.

    If a run `trains_on_val`, the validation pairs shape its model only as training pairs.
    """
    audit, prints = Audit(), {name: Fingerprints(pairs) for name, pairs in splits.items()}
    for name in splits:
        audit.splits[name], audit.findings[name] = _duplicates(name, prints[name])
    for earlier, name in combinations(splits, 2):
        # Extra pairs are not scored, so they may share sources with the training pairs.
        if name == "extra" or (trains_on_val and earlier == "val"):
            continue
        found, findings = leakage(name, prints[name], earlier, prints[earlier])
        audit.leakage.append(found)
        audit.findings[name] += findings
    return audit


def _duplicates(name: str, prints: "Fingerprints") -> tuple[dict[str, Any], list[Finding]]:
    """Count a split's repeated pairs, and its other pairs whose source is repeated."""
    pairs = prints.pairs
    hashes = np.fromiter(map(hash, pairs), np.int64, len(pairs))
    earliest = first_equal(hashes, hashes)
    repeats = np.flatnonzero(earliest != np.arange(len(pairs)))
    same_source = len(pairs) - len(repeats) - len(np.unique(prints.sources))
    counts = {"pairs": len(pairs), "duplicates": len(repeats), "same_source": same_source}
    if not len(repeats):
        return counts, []
    facts = {"total": len(pairs), "subject": f"{_adjective(name)} pairs".lstrip()}
    places = [pairs.place(repeats[0]), pairs.place(earliest[repeats[0]])]
    return counts, [Finding("duplicates", len(repeats), facts, places)]


def leakage(
    name: str, ours: "Fingerprints", other: str, theirs: "Fingerprints"
) -> tuple[dict[str, Any], list[Finding]]:
    """Count the sources of the split `name` that the split `other` has too, or nearly has."""
    found: dict[str, Any] = {"split": name, "in": other}
    facts = {"total": len(ours.pairs), "subject": f"{name} sources", "other": _SPLIT_NOUNS[other]}
    findings = []
    for kind, matches in zip(("exact", "near"), ours.shared_with(theirs), strict=True):
        examples = islice(matches.items(), _EXAMPLES)
        places = [[ours.pairs.place(here), theirs.pairs.place(there)] for here, there in examples]
        found |= {kind: len(matches), f"{kind}_examples": places}
        if matches:
            findings.append(Finding(f"{kind}_leak", len(matches), facts, places[0]))
    return found, findings


def _adjective(split: str) -> str:
    return "" if split == WHOLE else split


def _lengths(encoded: Encoded) -> dict[str, Any]:
    lengths, losses = encoded.uncut_lengths, encoded.losses
    median, p95 = np.percentile(lengths, [50, 95], method="nearest").tolist()
    mean, longest = lengths.mean().item(), int(lengths.max())
    return {
        "tokens": {"mean": mean, "median": median, "p95": p95, "max": longest},
        "limit": losses.limit,
        "cut": losses.cut,
        "tokens_cut": int(lengths.sum() - encoded.rows.lengths.sum()),
        "rows_with_unknown": losses.rows_with_unknown,
        "unknown": dict(losses.unknown.most_common()),
    }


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

    def shared_with(self, other: "Fingerprints") -> tuple[Matches, Matches]:
        """Return the exact and the near matches of sources, from rows here to rows of `other`."""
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


def first_copies(pairs: Pairs, others: Pairs) -> NDArray[np.int32]:
    """Return each source's first row in `others`, in any case and punctuation, or -1."""
    ours, theirs = (
        np.fromiter((hash(b" ".join(_words(text))) for text in one.sources()), np.int64, len(one))
        for one in (pairs, others)
    )
    return first_equal(ours, theirs)


def first_equal(values: NDArray[np.integer], among: NDArray[np.integer]) -> NDArray[np.int32]:
    """Return each value's first index in `among`, or -1."""
    distinct, first = np.unique(among, return_index=True)
    at = np.searchsorted(distinct, values).clip(max=len(distinct) - 1)
    return np.where(distinct[at] == values, first[at], -1).astype(np.int32)


def _words(text: str) -> list[bytes]:
    """Return a text's words without case and punctuation, plus an empty one to end on."""
    if text.isascii():
        words = text.encode().translate(_ASCII).split()
    else:
        plain = unicodedata.normalize("NFKC", text).casefold()
        words = " ".join(_WORD.findall(plain)).encode().split()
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
