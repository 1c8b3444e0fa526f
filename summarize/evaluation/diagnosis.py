"""Why a model scores below a baseline that uses no model."""

from collections.abc import Iterable, Sequence

from summarize.data.findings import Finding
from summarize.evaluation import words
from summarize.evaluation.baselines import Baseline
from summarize.evaluation.metrics.rouge import Rouge
from summarize.evaluation.scoring import Scores

_RUN = 4
# How much more of the summaries than of the references must be repeats, for that to be the cause.
_MORE_REPEATS = 0.15
_TOO_SHORT, _TOO_LONG, _MOSTLY = 0.6, 1.7, 0.5


def below_baseline(
    scores: Scores,
    baselines: Iterable[Baseline],
    summaries: Sequence[str],
    references: Sequence[str],
    cut_sources: int,
    is_ours: bool = True,
    hit_limit: int = 0,
) -> list[Finding]:
    """A finding for the ROUGE score that is furthest below a baseline's, if the mean of them is.

    Only a model that `is_ours` to decode has flags that would help.
    """
    ours = scores.figures()
    columns = [column for column in Rouge.columns if column.key in ours]
    floors = [(floor, floor.scores.figures()) for floor in baselines if floor.key != "pretrained"]
    leads = [(sum(of[c.key] - ours[c.key] for c in columns), floor, of) for floor, of in floors]
    if not leads or (best := max(leads, key=lambda found: found[0]))[0] <= 0:
        return []
    _, floor, theirs = best
    column = max(columns, key=lambda c: theirs[c.key] - ours[c.key])
    cause, remedy = _likely_cause(summaries, references, cut_sources, hit_limit)
    facts = {
        "score": column.heading,
        "ours": ours[column.key],
        "theirs": theirs[column.key],
        "baseline": floor.name.lower(),
        "cause": f"{cause} {remedy}" if is_ours else cause,
    }
    return [Finding("below_baseline", facts=facts)]


def _likely_cause(
    summaries: Sequence[str], references: Sequence[str], cut_sources: int, hit_limit: int
) -> tuple[str, str]:
    """The cause and its remedy."""
    (written, repeats), (wanted, usual) = _measure(summaries), _measure(references)
    lengths = f"they average {written:,.0f} words, and the references {wanted:,.0f}"
    if repeats > usual + _MORE_REPEATS:
        return (
            f"The summaries repeat themselves: {repeats:.0%} of their runs of {_RUN} words are "
            f"repeats, and {usual:.0%} of the references'.",
            "Leave the guard on, and train for longer.",
        )
    if written < _TOO_SHORT * wanted and hit_limit > _MOSTLY * len(summaries):
        return (
            f"The summaries end at the length limit: {lengths}.",
            "Raise --max-target-length, or train for longer.",
        )
    if written < _TOO_SHORT * wanted:
        return f"The summaries stop early: {lengths}.", "Train for longer, or on more pairs."
    if written > _TOO_LONG * wanted:
        return f"The summaries run on: {lengths}.", "Lower --length-penalty, or train for longer."
    if cut_sources > _MOSTLY * len(summaries):
        return "Most sources were cut.", "Raise --max-source-length to read them whole."
    return "It has probably learnt too little.", "Train for more steps, or on more pairs."


def _measure(texts: Sequence[str]) -> tuple[float, float]:
    """The mean number of words, and the share of runs of words that repeat an earlier one."""
    count = repeats = 0
    for text in texts:
        found = [term[0].casefold() for term in words.terms(text)]
        runs = list(zip(*(found[start:] for start in range(_RUN)), strict=False))
        count, repeats = count + len(found), repeats + len(runs) - len(set(runs))
    return count / len(texts), repeats / max(1, count)
