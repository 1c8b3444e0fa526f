"""Which findings make a score a leaked one, and the words that go with that score everywhere."""

from collections.abc import Iterable, Mapping
from typing import Any

from summarize.data.findings import Finding

KEY = "leaked"
_SOME = "{count:,} of {total:,} {subject} are "
_EARLIER = " of an earlier run, which the model comes from."
# The sentences name no file, since a model card and a paper's table carry them.
_SENTENCES = {
    "exact_leak": _SOME + "{other} sources.",
    "near_leak": _SOME + "near copies of {other} sources.",
    "group_leak": _SOME + "about a customer, patient or document of the training pairs.",
    "earlier_exact_leak": _SOME + "{other} sources" + _EARLIER,
    "earlier_near_leak": _SOME + "near copies of {other} sources" + _EARLIER,
    "trained_on_val": "The model was trained on these pairs.",
}


def among(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings that say that the model had seen some of the scored pairs."""
    return [finding for finding in findings if finding.kind in _SENTENCES]


def is_inherited(finding: Finding) -> bool:
    """Whether a leak lies in the model that the run began with."""
    return finding.kind.startswith("earlier_")


def sentences(findings: Iterable[Finding]) -> list[str]:
    """Return a sentence for each leak among the findings."""
    return [_SENTENCES[f.kind].format(count=f.count, **f.facts) for f in among(findings)]


def entry(leaks: Iterable[str]) -> dict[str, list[str]]:
    """Return the part of scores.json that has each of these sentences once, or {} for none."""
    return {KEY: found} if (found := list(dict.fromkeys(leaks))) else {}


def of(*scores: Mapping[str, Any]) -> list[str]:
    """Return the sentences on leaks that saved scores carry."""
    return [leak for one in scores for leak in one.get(KEY, ())]
