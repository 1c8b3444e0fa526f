"""What to know of the data before training: `inspect` shows it, `train` warns of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from summarize.data.layout import WHOLE
from summarize.data.overlap import Fingerprints, Matches
from summarize.data.pairs import Pairs
from summarize.data.tokens.codec import Encoded

_EXAMPLES = 5


@dataclass
class Audit:
    """`splits` and `leakage` are what `inspect --json` prints. `warnings` are by split."""

    splits: dict[str, dict[str, Any]] = field(default_factory=dict)
    leakage: list[dict[str, Any]] = field(default_factory=list)
    warnings: dict[str, list[str]] = field(default_factory=dict)

    def add_tokens(self, split: str, sources: Encoded, targets: Encoded) -> None:
        self.splits[split] |= {"source": _lengths(sources), "target": _lengths(targets)}
        self.warnings[split] += sources.losses.warnings(_adjective(split))
        if split in ("train", WHOLE):  # References are scored as they stand in the file.
            self.warnings[split] += targets.losses.warnings(_adjective(split))

    @property
    def all_warnings(self) -> list[str]:
        return [warning for found in self.warnings.values() for warning in found]


def audit_pairs(splits: Mapping[str, Pairs]) -> Audit:
    """Duplicates, and the sources that each split shares with those before it."""
    audit, prints = Audit(), {name: Fingerprints(pairs) for name, pairs in splits.items()}
    for name, pairs in splits.items():
        repeats, example, same_source = prints[name].duplicates()
        audit.splits[name] = {
            "pairs": len(pairs),
            "duplicates": repeats,
            "same_source": same_source,
        }
        audit.warnings[name] = []
        if example:
            of_all = " ".join(filter(None, [f"{repeats:,} of {len(pairs):,}", _adjective(name)]))
            audit.warnings[name].append(
                f"{of_all} pairs are duplicates, and count more than once. "
                f"{pairs.place(example[0])} repeats {pairs.place(example[1])}."
            )
    for earlier, name in combinations(splits, 2):
        found, warnings = leakage(name, prints[name], earlier, prints[earlier])
        audit.leakage.append(found)
        audit.warnings[name] += warnings
    return audit


def leakage(
    name: str, ours: Fingerprints, other: str, theirs: Fingerprints
) -> tuple[dict[str, Any], list[str]]:
    def places(matches: Matches) -> list[list[str]]:
        first = list(matches.items())[:_EXAMPLES]
        return [[ours.pairs.place(here), theirs.pairs.place(there)] for here, there in first]

    found: dict[str, Any] = {"split": name, "in": other}
    warnings, noun = [], {"train": "training", "val": "validation"}[other]
    for kind, matches in zip(("exact", "near"), ours.shared_with(theirs), strict=True):
        found |= {kind: len(matches), f"{kind}_examples": places(matches)}
        if matches:
            what, effect = ("", "are") if kind == "exact" else ("near copies of ", "may be")
            here, there = places(matches)[0]
            warnings.append(
                f"{len(matches):,} of {len(ours.pairs):,} {name} sources are {what}{noun} sources: "
                f"scores {effect} inflated. Compare {here} with {there}."
            )
    return found, warnings


def _adjective(split: str) -> str:
    return "" if split == WHOLE else split


def _lengths(encoded: Encoded) -> dict[str, Any]:
    lengths, losses = encoded.uncut_lengths, encoded.losses
    median, p95 = np.percentile(lengths, [50, 95], method="nearest").tolist()
    return {
        "tokens": {
            "mean": lengths.mean().item(),
            "median": median,
            "p95": p95,
            "max": int(lengths.max()),
        },
        "limit": losses.limit,
        "cut": losses.cut,
        "tokens_cut": int(lengths.sum() - encoded.rows.lengths.sum()),
        "rows_with_unknown": losses.rows_with_unknown,
        "unknown": dict(losses.unknown.most_common()),
    }
