"""The tables and the summary sentences of one evaluation."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.evaluation import leaks, unsupported
from summarize.evaluation.metrics import Saved, columns_in, is_reference_free, names_in
from summarize.evaluation.metrics.rouge import ROUGE_L
from summarize.evaluation.scores import Column
from summarize.evaluation.words import count_words
from summarize.reporting.tables import Cell, Estimate, Quoted, Table, View
from summarize.runs.evaluation import SIGNS, EvaluationFolder
from summarize.runtime.logging import counted

_MOST_BANDS = 5
_MOST_GROUPS = 50
# With fewer pairs, a bootstrap interval is far too narrow.
_FEWEST_PAIRS = 10
BLANK = "(blank)"
HEURISTIC = "Heuristic"
# The `support` of a line of predictions.jsonl.
Sentences = Sequence[Mapping[str, Any]]


def score_word(columns: Sequence[Column]) -> str:
    return "F1" if all(column.field == "f1" for column in columns) else "Score"


def score_title(scores: Saved, split: str) -> str:
    return f"{names_in(scores)} on {counted(scores['count'], f'{split} pair')}"


def system_scores(systems: Collection[tuple[str, Saved]], title: str = "", note: str = "") -> Table:
    """Return a table with a row for each system's name and scores, as scores.json has them."""
    summaries = [summary for _, summary in systems]
    columns = columns_in(summaries[0])
    header = [f"{score_word(columns)} (95% interval)", *(column.heading for column in columns)]
    rows: list[list[Cell]] = [
        [name, *(Estimate(c.mean(summary), c.interval(summary)) for c in columns_in(summary))]
        for name, summary in systems
    ]
    return Table("scores", title, header, rows, note, list(map(leaks.of, summaries)))


def scores(saved: EvaluationFolder) -> Table:
    """Return the model's scores beside the baselines'."""
    note = (
        "The source's opening and the constant summary use no model; the constant is a training "
        "summary chosen on validation. Read the model's score against them: wording that most "
        "references share earns ROUGE without summarizing anything."
    )
    if "constant" not in saved.details["baselines"]:
        note = "The source's opening uses no model."
        if not all(map(is_reference_free, saved.columns)):
            note += " Read the model's score against it."
    if copied := [column.heading for column in saved.columns if is_reference_free(column)]:
        note += (
            f" In {' and '.join(copied)}, copying scores high, so the opening is no floor there: "
            "a summary can be true to its source and still miss its point."
        )
    title = score_title(saved.scores, saved.details["split"])
    return system_scores(saved.systems.items(), title, note)


def _subset_cells(saved: EvaluationFolder, chosen: NDArray[np.bool_]) -> list[Cell]:
    """Return the count and the scores of the chosen pairs, as the cells of a row."""
    table = saved.score_table.take(chosen)
    enough = len(table) >= _FEWEST_PAIRS
    intervals = table.intervals().tolist() if enough else [None] * len(table.columns)
    return [len(table), *map(Estimate, table.figures().tolist(), intervals)]


def _interval_note(saved: EvaluationFolder) -> str:
    word = score_word(saved.columns)
    return f"{word} with its 95% interval, which is left out below {_FEWEST_PAIRS} pairs."


def by_length(saved: EvaluationFolder) -> Table:
    """Return the scores by source length, in bands of about equally many pairs."""
    words = saved.source_words
    count = min(_MOST_BANDS, max(1, len(words) // _FEWEST_PAIRS))
    ends = np.quantile(words, np.linspace(0, 1, count + 1)[1:], method="lower")
    rows = []
    for above, upto in pairwise([-1, *np.unique(ends)]):
        inside = (above < words) & (words <= upto)
        span = " to ".join(dict.fromkeys([f"{words[inside].min():,}", f"{upto:,}"]))
        rows.append([span, *_subset_cells(saved, inside)])
    header = ["Source words", "Pairs", *(column.heading for column in saved.columns)]
    return Table("by-length", "By source length", header, rows, _interval_note(saved))


def _natural_order(value: str) -> list[str]:
    """A sort key under which 9 comes before 10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", value)]


def largest_groups(values: Sequence[str]) -> list[str]:
    return [value for value, _ in Counter(values).most_common(_MOST_GROUPS)]


def group_filter(field: str) -> str:
    return f"Field {field}"


def by_group(saved: EvaluationFolder, examples: bool) -> Table | None:
    """Return the scores by the fields of --group-by. Without `examples`, groups are numbered."""
    rows, note = list[list[Cell]](), _interval_note(saved)
    views: dict[tuple[int, int], View] = {}
    for field, values in saved.groups.items():
        largest = largest_groups(values)
        listed = sorted(largest, key=_natural_order) if examples else largest
        places = {value: at for at, value in enumerate(listed)}
        group = np.array([places.get(value, -1) for value in values])
        for value, at in places.items():
            name = (Quoted(value) if value else BLANK) if examples else f"Group {at + 1}"
            views[len(rows), 2] = {group_filter(field): value or BLANK}
            rows.append([Quoted(field), name, *_subset_cells(saved, group == at)])
        if rest := len(set(values)) - len(largest):
            name = f"{rest:,} smaller groups together"
            rows.append([Quoted(field), name, *_subset_cells(saved, group < 0)])
    if not examples:
        note += " The groups' names are the data's text, so they are numbered by size instead."
    header = ["Field", "Value", "Pairs", *(c.heading for c in saved.columns)]
    return Table("by-group", "By group", header, rows, note, views=views) if rows else None


def word_counts(saved: EvaluationFolder) -> dict[str, NDArray[np.int64]]:
    texts = {
        "Summaries": saved.values("prediction"),
        "References": [text for texts in saved.references for text in texts],
    }
    return {name: np.array(list(map(count_words, found))) for name, found in texts.items() if found}


def lengths(counts: Mapping[str, NDArray[np.int64]]) -> Table:
    rows: list[list[Cell]] = []
    for name, words in counts.items():
        percentiles = np.percentile(words, [0, 5, 50, 95, 100], method="nearest")
        rows.append([name, float(words.mean()), *percentiles.tolist()])
    header = ["Words", "Mean", "Least", "5%", "Median", "95%", "Most"]
    return Table("lengths", "Summary lengths", header, rows)


def checks(saved: EvaluationFolder) -> Table:
    """Return the number of summaries that have each kind of mark, or that a heuristic flags."""
    counts = Counter(name for found in saved.signs for name in found)
    counts["cut_off"] = saved.details["hit_limit"]  # Not every evaluation marks the lines.
    rows: list[list[Cell]] = [
        [label, counts[name], 100 * counts[name] / len(saved.rows)] for name, label in SIGNS.items()
    ]
    note = "These are heuristics: they say which summaries to read, not which are wrong."
    if not saved.was_decoded:
        for name in ("left_out", "cut_off"):
            rows[list(SIGNS).index(name)][1:] = None, None
        note += " A file of predictions does not tell what was left out or cut off."
    title = "What ROUGE hides" if ROUGE_L in saved.columns else "What the scores hide"
    views = {(at, 1): {HEURISTIC: label} for at, label in enumerate(SIGNS.values())}
    return Table("checks", title, [HEURISTIC, "Summaries", "%"], rows, note, views=views)


def marks_sentence(saved: EvaluationFolder) -> str:
    """Return one sentence on the share of the summaries that have marks."""
    left_out = sum(map(bool, saved.values("left_out")))
    return unsupported.sentence(sum(map(bool, saved.marks)), len(saved.rows), left_out)


def is_flagged(sentences: Sentences | None) -> bool:
    return not all(one["supported"] for one in sentences or ())


def support_sentence(saved: EvaluationFolder) -> str | None:
    """Return one sentence on the unsupported sentences, if the summaries were checked."""
    if not (checked := [one for one in saved.values("support") if one is not None]):
        return None
    flags = [not one["supported"] for sentences in checked for one in sentences]
    return (
        f"The faithfulness model flags {sum(flags):,} of {len(flags):,} sentences, in "
        f"{sum(map(is_flagged, checked)):,} of {len(saved.rows):,} summaries."
    )
