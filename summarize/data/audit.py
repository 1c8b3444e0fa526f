"""The audit of the data, which `inspect` shows and `train` warns of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from summarize.data.findings import Finding
from summarize.data.layout import WHOLE
from summarize.data.overlap import Fingerprints, Matches
from summarize.data.pairs import Pairs
from summarize.data.tokens.codec import Encoded

_EXAMPLES = 5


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
    """Count duplicates, and the sources that each split shares with those before it.

    If a run `trains_on_val`, those pairs shape its model only as training pairs.
    """
    audit, prints = Audit(), {name: Fingerprints(pairs) for name, pairs in splits.items()}
    for name, pairs in splits.items():
        repeats, example, same_source = prints[name].duplicates()
        audit.splits[name] = {
            "pairs": len(pairs),
            "duplicates": repeats,
            "same_source": same_source,
        }
        audit.findings[name] = []
        if example:
            facts = {"total": len(pairs), "subject": f"{_adjective(name)} pairs".lstrip()}
            places = list(map(pairs.place, example))
            audit.findings[name].append(Finding("duplicates", repeats, facts, places))
    for earlier, name in combinations(splits, 2):
        # Extra pairs are not scored, so they may share sources with the training pairs.
        if name == "extra" or (trains_on_val and earlier == "val"):
            continue
        found, findings = leakage(name, prints[name], earlier, prints[earlier])
        audit.leakage.append(found)
        audit.findings[name] += findings
    return audit


def leakage(
    name: str, ours: Fingerprints, other: str, theirs: Fingerprints
) -> tuple[dict[str, Any], list[Finding]]:
    """Count the sources of the split `name` that the split `other` has too, or nearly has."""

    def places(matches: Matches) -> list[list[str]]:
        first = list(matches.items())[:_EXAMPLES]
        return [[ours.pairs.place(here), theirs.pairs.place(there)] for here, there in first]

    found: dict[str, Any] = {"split": name, "in": other}
    findings, noun = (
        [],
        {"train": "training", "extra": "extra training", "val": "validation"}[other],
    )
    facts = {"total": len(ours.pairs), "subject": f"{name} sources", "other": noun}
    for kind, matches in zip(("exact", "near"), ours.shared_with(theirs), strict=True):
        found |= {kind: len(matches), f"{kind}_examples": places(matches)}
        if matches:
            findings.append(Finding(f"{kind}_leak", len(matches), facts, places(matches)[0]))
    return found, findings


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
