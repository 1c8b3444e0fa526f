"""Findings: the warnings that are saved with a run or an evaluation, and shown in its report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from summarize.runtime.logging import log

_SOME = "{count:,} of {total:,} {subject}"
_COMPARE = "Compare {places[0]} with {places[1]}."
_NOT_COMPARABLE = "so the scores are not comparable with its own."
TOO_LONG = "Set --max-source-length above its length, or pass --truncate to cut it."
# Saved findings are worded from these, so a kind keeps its name and its facts for good.
_WORDING = {
    "skipped": "Skipped {count:,} unusable {subject} of {places[0]} (--skip-invalid).",
    "duplicates": _SOME
    + " are duplicates, and count more than once. {places[0]} repeats {places[1]}.",
    "left_out": "Left out "
    + _SOME
    + ", which share their {shared} with held-out pairs. --keep-leaks trains on them too. "
    + _COMPARE,
    "exact_leak": _SOME + " are {other} sources: scores are inflated. " + _COMPARE,
    "near_leak": _SOME + " are near copies of {other} sources: scores may be inflated. " + _COMPARE,
    "group_leak": _SOME
    + " share a customer, patient or document with training pairs{quoted}. Scores may be inflated. "
    "--split-by leaves those training pairs out. " + _COMPARE,
    "earlier_exact_leak": _SOME
    + " are {other} sources of {run}, which the model comes from: scores are inflated. "
    + _COMPARE,
    "earlier_near_leak": _SOME
    + " are near copies of {other} sources of {run}, which the model comes from: scores may be "
    "inflated. " + _COMPARE,
    "earlier_unchecked": "The model comes from {run}, whose {cause}, so overlap with it is not "
    "checked.",
    "run_unknown": "An export or a copied model does not name its run, so overlap with its "
    "training data is not checked. The pairs that a run held out are in its "
    "test/predictions.jsonl, which --data takes.",
    "training_file": "This is the file that the run was trained on. To score only the pairs that "
    "it held out, leave out --data.",
    "other_pairs": "These {count:,} {subject} differ from the {total:,} that the run used, "
    + _NOT_COMPARABLE,
    "more_pairs": "These {count:,} {subject} go beyond the run's first {total:,} "
    "(--max-test-samples limits them), " + _NOT_COMPARABLE,
    "cut": _SOME + " were cut to {limit:,} tokens (--max-{side}-length).",
    "too_long": _SOME + " have over {limit:,} tokens. `train` refuses such a source. " + TOO_LONG,
    "unknown_characters": _SOME
    + " hold text that this tokenizer turns into <unk>{quoted}. Replace it, or use a BART model.",
    "line_breaks": _SOME
    + " hold line breaks ('\\n'), which this tokenizer loses, so the model will write none. Use a "
    "BART model if they matter.",
    "length_limit": "{count:,} of {total:,} summaries reached the length limit and may be cut off "
    "(--max-target-length).",
    "empty": "{count:,} of {total:,} summaries are empty, and score 0.",
    "phrasing": "{count:,} of {total:,} summaries share one phrase{quoted}. It is in "
    "{references:,} of their references. The model may be writing the usual summary in place of "
    "the source's.",
    "few_pairs": "With fewer than {limit} pairs, as here ({count}), intervals are too narrow.",
    "chose_model": "These pairs chose the model, so its score on them is too kind.",
    "trained_on_val": "The model was trained on these pairs (--train-on-val), so this is no "
    "held-out score. For one, add test data.",
    "below_baseline": "The model's {score} is {ours:.2f}, below the {theirs:.2f} of a baseline "
    "with no model ({baseline}). {cause}",
    "sentence": "{before}{quoted}{after}",
}


@dataclass(frozen=True)
class Finding:
    """What was found, how often and where, apart from its wording.

    `facts` are the other numbers and names that its wording needs. Only `quoted` may hold any of
    the data's text, so that a report can leave it out.
    """

    kind: str
    count: int = 0
    facts: Mapping[str, Any] = field(default_factory=dict)
    places: Sequence[str] = ()
    quoted: str = ""

    def text(self, quoting: bool = True) -> str:
        quoted = f": {self.quoted}" if quoting and self.quoted else ""
        wording = _WORDING[self.kind]
        return wording.format(**self.facts, count=self.count, places=self.places, quoted=quoted)


def messages_of(findings: Iterable[Finding], quoting: bool = True) -> list[str]:
    return [finding.text(quoting) for finding in findings]


def warn(findings: Iterable[Finding]) -> None:
    for text in messages_of(findings):
        log.warning(text)
