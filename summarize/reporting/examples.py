"""The data of a page's list of examples. templates/examples.js shows it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from summarize.evaluation import words
from summarize.evaluation.heuristics import CHECKS, Span
from summarize.evaluation.metrics import prominent_columns
from summarize.reporting.breakdowns import BLANK, largest_groups
from summarize.runs.evaluation import EvaluationFolder

# A browser opens a page of this size in a few seconds.
_SOURCE_CHARACTERS = 40_000_000
_SHORTEST_SOURCE = 300
_SHARED, _NEW = 0, 1


class Part(NamedTuple):
    """One text of an example. `marks` has a start, an end and a kind for each marked word."""

    label: str
    text: str
    marks: Sequence[int] = ()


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


def marked(label: str, text: str, shared: Collection[str], new: Collection[Span] = ()) -> Part:
    """A text with its `new` words marked, and those whose stems are `shared`."""
    marks: list[int] = []
    for term in words.terms(text):
        if term.span() in new:
            marks += (*term.span(), _NEW)
        elif words.stem(term[0]) in shared:
            marks += (*term.span(), _SHARED)
    return Part(label, text, marks)


def stems_of(texts: Iterable[str]) -> set[str]:
    return set().union(*map(words.stems, texts))


def source_limit(sources: Sequence[str]) -> int | None:
    """The most characters of a source that the page can hold, unless it holds them all."""
    if sum(map(len, sources)) <= _SOURCE_CHARACTERS:
        return None
    return max(_SHORTEST_SOURCE, _SOURCE_CHARACTERS // len(sources))


def source_part(text: str, limit: int | None) -> Part:
    if limit is None or len(text) <= limit:
        return Part("Source", text)
    return Part("Source", f"{text[:limit]} [… and {len(text) - limit:,} more characters]")


def listing(
    rows: Iterable[Row],
    columns: Sequence[str],
    orders: Sequence[Order],
    filters: Mapping[str, Sequence[str]],
) -> dict[str, Any]:
    """The data that the page is given. It opens sorted by the first of `orders`."""
    return {
        "columns": columns,
        "orders": orders,
        "filters": list(filters.items()),
        "rows": list(rows),
    }


def of_evaluation(saved: EvaluationFolder) -> dict[str, Any]:
    """The list of an evaluation's examples."""
    limit, checks = source_limit(saved.values("chq")), list(CHECKS)
    groups = {field: largest_groups(values) for field, values in saved.groups.items()}
    shown = [column for column in saved.columns if column.prominent]
    scores = saved.table[:, [saved.columns.index(column) for column in shown]].round(2)

    def row(at: int) -> Row:
        line, references, found = saved.rows[at], saved.references[at], saved.signs[at]
        written = words.stems(line["prediction"])
        parts = [
            *([Part("Id", saved.ids[at])] if saved.ids else []),
            source_part(line["chq"], limit),
            *(marked("Reference", text, written) for text in references),
            marked("Summary", line["prediction"], stems_of(references), set(found.new)),
        ]
        tags = [[checks.index(name) for name in found.failed]]
        for field, listed in groups.items():
            value = saved.groups[field][at]
            tags.append([listed.index(value)] if value in listed else [])
        sizes = int(saved.source_words[at]), words.count_words(line["prediction"])
        return Row(at + 1, parts, [*scores[at].tolist(), *sizes], tags)

    columns = [*(column.heading for column in shown), "Source words", "Summary words"]
    orders = [
        *(
            Order(f"{column.heading}, {end} first", shown.index(column), end == "best")
            for column in prominent_columns(saved.scores)
            for end in ("worst", "best")
        ),
        *(
            Order(f"{end} {text} first", column, end == "Longest")
            for column, text in enumerate(("source", "summary"), len(shown))
            for end in ("Longest", "Shortest")
        ),
    ]
    filters = {"Heuristic": list(CHECKS.values())}
    filters |= {f"Field {f}": [value or BLANK for value in listed] for f, listed in groups.items()}
    return listing(map(row, range(len(saved.rows))), columns, orders, filters)
