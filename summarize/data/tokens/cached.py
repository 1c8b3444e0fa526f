"""A split's tokens, which for a large corpus are made once and then mapped."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add
from pathlib import Path

import numpy as np

from summarize.data.corpus.splits import Splits
from summarize.data.pairs import Pairs
from summarize.data.texts import in_chunks
from summarize.data.tokens.codec import Codec, Encoded, Losses
from summarize.data.tokens.ragged import Ragged
from summarize.runtime import cache
from summarize.runtime.logging import progress

Encode = Callable[[Iterable[str]], Encoded]


@dataclass(frozen=True)
class SplitTokens:
    """Tokenizes the `splits`, through the cache for those that have their sha256 in `digests`."""

    splits: Mapping[str, Pairs]
    digests: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, splits: Splits) -> "SplitTokens":
        named = splits.named
        is_large = sum(pairs.size for pairs in named.values()) >= cache.SMALLEST_BYTES
        return cls(named, {name: splits.hashes[name]["sha256"] for name in named if is_large})

    def sources(self, codec: Codec, split: str) -> Encoded:
        return self._tokens(codec, split, "sources", self.splits[split].sources, codec.cut_sources)

    def targets(self, codec: Codec, split: str) -> Encoded:
        return self._tokens(codec, split, "summaries", self.splits[split].targets, codec.targets)

    def _tokens(
        self,
        codec: Codec,
        split: str,
        side: str,
        texts: Callable[[], Iterable[str]],
        encode: Encode,
    ) -> Encoded:
        if split not in self.digests:
            return encode(texts())
        key = self.digests[split], side, codec.digest(target=side == "summaries")
        label, count = f"tokenizing {split} {side}", len(self.splits[split])
        write = partial(_write, texts(), encode, label, count)
        return cache.cached("tokens", key, write, _open) or encode(texts())


def _write(texts: Iterable[str], encode: Encode, label: str, count: int, folder: Path) -> None:
    lengths, losses, done = [], [], 0
    with (
        progress(label, count) as advance,
        cache.appending_array(folder / "ids.npy", np.int32) as ids,
    ):
        for found in map(encode, in_chunks(texts)):
            ids.write(found.rows.ids.astype(np.int32).tobytes())
            lengths.append(np.stack([found.rows.lengths, found.uncut_lengths]))
            losses.append(found.losses)
            advance(done := done + len(found.rows), "")
    np.save(folder / "lengths.npy", np.concatenate(lengths, axis=1))
    (folder / "losses.json").write_text(json.dumps(vars(reduce(add, losses))))


def _open(folder: Path) -> Encoded:
    lengths, uncut = np.load(folder / "lengths.npy")
    losses = json.loads((folder / "losses.json").read_bytes())
    losses["unknown"] = Counter(losses["unknown"])
    return Encoded(Ragged(cache.mapped(folder / "ids.npy"), lengths), uncut, Losses(**losses))
