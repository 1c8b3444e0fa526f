"""The data of a page's list of examples. templates/examples.js shows it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np

from summarize.evaluation import words
from summarize.evaluation.metrics import prominent_columns
from summarize.evaluation.scores import Column
from summarize.evaluation.unsupported import Mark
from summarize.reporting import breakdowns
from summarize.reporting.breakdowns import BLANK, HEURISTIC, Sentences
from summarize.reporting.tables import View
from summarize.runs.evaluation import SIGNS, EvaluationFolder

# A browser opens a page with this much of the sources, and of all else, in a few seconds.
_SOURCE_CHARACTERS, _OTHER_CHARACTERS = 40_000_000, 20_000_000
# What an example takes beside its texts. It keeps the number of examples bounded too.
_ROW_CHARACTERS = 300
_SHARED, _NEW = 0, 1
FAITHFULNESS, LEAST_FAITHFUL = "faithfulness", "Least faithful first"
# The filter for the examples with an unsupported sentence, and its one option.
FLAGGED = ("Support", "Has an unsupported sentence")


class Part(NamedTuple):
    """One text of an example. `source_part`, `marked` and `supported` say what `more` can have."""

    label: str
    text: str
    more: Mapping[str, Any] = {}


class Row(NamedTuple):
    """One example. `values` follow the list's columns; `tags` has each filter's options for it."""

    number: int
    parts: Sequence[Part]
    values: Sequence[float]
    tags: Sequence[Sequence[int]]


class Order(NamedTuple):
    """A way to sort the examples."""

    label: str
    column: int
    descending: bool = False


class Listing(NamedTuple):
    """The data that the page is given. It opens sorted by the first of `orders`."""

    rows: Sequence[Row]
    columns: Sequence[str]
    orders: Sequence[Order]
    # Each filter's name and options.
    filters: Sequence[tuple[str, Sequence[str]]]
    source_limit: int | None

    def address(self, view: View | None) -> str | None:
        """Return the link to a view, unless the page has none of the view's examples."""
        wanted = [
            (at, options.index(view[name]) if view[name] in options else None)
            for at, (name, options) in enumerate(self.filters)
            if view and name in view
        ]
        if view and any(all(one in row.tags[at] for at, one in wanted) for row in self.rows):
            return f"#{urlencode(view)}"
        return None


def stems_of(texts: Iterable[str]) -> set[str]:
    return set().union(*map(words.stems, texts))


def marked(label: str, text: str, shared: Collection[str], new: Sequence[Mark] = ()) -> Part:
    """Return a text with spans for the `new` marks, and for the words with a `shared` stem."""
    spans = [(mark.start, mark.end, _NEW) for mark in new]
    taken = {at for start, end, _ in spans for at in range(start, end)}
    for term in words.terms(text):
        if words.stem(term[0]) in shared and taken.isdisjoint(range(*term.span())):
            spans.append((term.start(), term.end(), _SHARED))
    return Part(label, text, {"marks": list(chain(*sorted(spans)))})


def supported(
    summary: Part, sentences: Sentences | None, source: str, limit: int | None, shown: bool = True
) -> Part:
    """Return a summary with each sentence's span, score, flag and passage.

    A passage is quoted if it ends beyond the page's `limit` on sources, or its source is not
    `shown`. The quotes have that same limit together, and the least supported come first.
    """
    if not sentences:
        return summary
    found, room = list[tuple[Any, ...]](), limit or len(source) * len(sentences)
    for one in sorted(sentences, key=lambda one: one["score"]):
        passage, quote = one["passage"], None
        if passage and (not shown or (limit and passage[1] > limit)):
            quote = source[slice(*passage)][:room]
            room -= len(quote)
        found.append((*one["span"], round(one["score"], 1), one["supported"], passage, quote))
    found.sort(key=lambda one: one[0])
    return summary._replace(more={**summary.more, "sentences": found})


def source_limit(sources: Iterable[str], quotes: int = 0) -> int | None:
    """Return the most characters of a source that the page can hold, or None if all fit.

    `quotes` is how many summaries of a source may quote as much of it again.
    """
    sizes = np.sort(list(map(len, sources)))
    if sizes.sum() <= _SOURCE_CHARACTERS:
        return None
    # What the short sources leave goes to the long ones.
    shares = (_SOURCE_CHARACTERS - sizes.cumsum() + sizes) // np.arange(len(sizes), 0, -1)
    return max(1, int(shares[np.argmax(sizes > shares)]) // (1 + quotes))


def source_part(text: str, limit: int | None, cut_at: int | None = None) -> Part:
    """Return a source with its length, the page's limit, and where the model stopped reading."""
    more = {"length": len(text), "held": limit, "cutAt": cut_at}
    return Part("Source", text[:limit], {k: v for k, v in more.items() if v is not None})


def interleaved(rankings: Iterable[Iterable[int]]) -> list[int]:
    """Return the first of each ranking, then the second of each, and so on, with none twice."""
    return [at for at in dict.fromkeys(chain(*zip_longest(*rankings))) if at is not None]


def _orders(scores: Sequence[Column], shown: Sequence[Column]) -> list[Order]:
    """Return both orders for each of `scores`, and for the lengths after the columns `shown`."""
    labels = {
        shown.index(column): (LEAST_FAITHFUL, "Most faithful first")
        if column.key == FAITHFULNESS
        else (f"{column.heading}, worst first", f"{column.heading}, best first")
        for column in scores
    }
    for at, text in enumerate(("source", "summary"), len(shown)):
        labels[at] = (f"Shortest {text} first", f"Longest {text} first")
    return [Order(label, at, label != both[0]) for at, both in labels.items() for label in both]


def _kept(saved: EvaluationFolder, values: Sequence[Any], orders: Sequence[Order]) -> list[int]:
    """Return the lines that the page has room for: all, or the first in each order."""
    texts = zip(saved.values("prediction"), saved.references, strict=True)
    sizes = np.array([_ROW_CHARACTERS + len(one) + sum(map(len, others)) for one, others in texts])
    if sizes.sum() <= _OTHER_CHARACTERS:
        return list(range(len(sizes)))
    table = np.array(values)
    ranked = interleaved(
        np.argsort(table[:, column] * (-1 if descending else 1), kind="stable").tolist()
        for _, column, descending in orders
    )
    fitting = int((sizes[ranked].cumsum() <= _OTHER_CHARACTERS).sum())
    return sorted(ranked[: max(1, fitting)])


def _filters(saved: EvaluationFolder) -> dict[str, tuple[list[str], list[list[int]]]]:
    """Return each filter's options, and the options that each line meets, by the filter's name."""
    failed = [[list(SIGNS).index(name) for name in found] for found in saved.signs]
    filters = {HEURISTIC: (list(SIGNS.values()), failed)}
    if any(saved.values("support")):
        flagged = [[0] if breakdowns.is_flagged(one) else [] for one in saved.values("support")]
        filters[FLAGGED[0]] = [FLAGGED[1]], flagged
    if any(cut := [[] if at is None else [0] for at in saved.values("source_cut_at")]):
        filters["Source"] = ["Source cut for the model"], cut
    for field, found in saved.groups.items():
        listed = breakdowns.largest_groups(found)
        places = [[listed.index(value)] if value in listed else [] for value in found]
        filters[breakdowns.group_filter(field)] = [value or BLANK for value in listed], places
    return filters


def of_evaluation(saved: EvaluationFolder) -> Listing:
    """Return the list of an evaluation's examples."""
    shown = [column for column in saved.columns if column.prominent]
    scores = saved.table[:, [saved.columns.index(column) for column in shown]].round(2).tolist()
    lengths = saved.source_words.tolist(), map(words.count_words, saved.values("prediction"))
    values = [[*figures, *sizes] for figures, *sizes in zip(scores, *lengths, strict=True)]
    orders = _orders(prominent_columns(saved.scores), shown)
    kept = _kept(saved, values, orders)
    limit = source_limit((saved.sources[at] for at in kept), int(any(saved.values("support"))))
    filters = _filters(saved)

    def row(at: int) -> Row:
        line, references = saved.rows[at], saved.references[at]
        source, text = saved.sources[at], line["prediction"]
        written = words.stems(text)
        summary = marked("Summary", text, stems_of(references), saved.marks[at])
        parts = [
            *([Part("Id", saved.ids[at])] if saved.ids else []),
            source_part(source, limit, line.get("source_cut_at")),
            *(marked("Reference", reference, written) for reference in references),
            supported(summary, line.get("support"), source, limit),
            *(Part("Left out by the guard", passage) for passage in line.get("left_out", ())),
        ]
        return Row(at + 1, parts, values[at], [met[at] for _, met in filters.values()])

    columns = [*(column.heading for column in shown), "Source words", "Summary words"]
    menus = [(name, options) for name, (options, _) in filters.items()]
    return Listing(list(map(row, kept)), columns, orders, menus, limit)
