"""A comparison as tables, and as a page with the examples that changed most."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from summarize.evaluation import leaks
from summarize.evaluation.comparison import Comparison, Entry
from summarize.evaluation.metrics import HEADLINE, columns_in, headline_of
from summarize.evaluation.scores import Column
from summarize.evaluation.significance import FLIPS, LEVEL
from summarize.reporting import examples, page, tables
from summarize.reporting.breakdowns import score_word, system_scores
from summarize.reporting.examples import Listing, Order, Part, Row
from summarize.reporting.tables import Cell, Estimate, Probability, Quoted, Table, View
from summarize.runs.evaluation import LATEX, MARKDOWN, PAGE
from summarize.runtime.files import make_folder, write_json, write_lines
from summarize.runtime.logging import literal

_SHEETS = ("scores.csv", "differences.csv", "seeds.csv", "settings.csv")
FIGURES = "comparison.json"
FILES = (FIGURES, PAGE, MARKDOWN, LATEX, *_SHEETS)
_MOST_EXAMPLES = 500
_KINDS = ("Better", "Worse", "Same score", "Same summary")
_BETTER, _WORSE, _TIED, _SAME = range(len(_KINDS))
_SYSTEM, _CHANGE = "System", "Change"
_LARGEST = {_BETTER: "Largest gain first", _WORSE: "Largest loss first"}
Figures = Mapping[str, Any]


def write_comparison(comparison: Comparison, folder: Path, *, with_examples: bool) -> Path:
    """Write a comparison's figures, tables and page. Return the page."""
    figures, found = comparison.figures, all_tables(comparison.figures)
    first, *others = (system.entries[0] for system in comparison.systems)
    changes = [_changes(first, other) for other in others]
    html = page.render(
        "comparison.html",
        _listing(comparison, changes) if with_examples else None,
        tables=found,
        facts={"Signature": figures["signature"]},
        warnings=figures["warnings"],
        verdicts=verdicts(figures),
        changes=_totals(changes, figures["differences"]),
        first=first,
    )
    blocks = []
    for at, table in enumerate(found):
        blocks += [f"{'##' if at else '#'} {table.title}", tables.markdown(table)]
    blocks += tables.warning_blocks(figures["warnings"])
    blocks.append(f"Signature: {tables.code(figures['signature'])}")
    make_folder(folder)
    write_json(folder / FIGURES, figures)
    tables.write_forms(found, blocks, folder, _SHEETS)
    write_lines(folder / PAGE, html)
    return folder / PAGE


def all_tables(figures: Figures) -> list[Table]:
    found = (make(figures) for make in (_scores, _differences, _seeds, _settings))
    return [table for table in found if table.rows]


def verdicts(figures: Figures) -> Iterator[str]:
    """Yield one sentence for each system, on its difference from the first."""
    for found in figures["differences"]:
        headline = headline_of(found)
        gain, p = found[headline.key]["difference"], Probability(found[headline.key]["p"])
        if p < LEVEL:
            how = f"is {tables.rounded(abs(gain), 2)} points {'above' if gain > 0 else 'below'}"
        else:
            how = "cannot be told from"
        said = f"In {headline.heading}, {found['name']} {how} {found['against']} ({p.equation()})."
        differing = [c.heading for c in columns_in(found) if found[c.key]["p"] < LEVEL]
        if differing and p >= LEVEL:
            said += f" They do differ in {', '.join(differing)}."
        yield said + (" That rests on leaked scores." if leaks.of(found) else "")


def _scores(figures: Figures) -> Table:
    pairs = " ".join(filter(None, [f"{figures['count']:,}", figures["split"], "pairs"]))
    systems = [(Quoted(system["name"]), system) for system in figures["systems"]]
    return system_scores(systems, f"{len(systems)} systems on {pairs}")


def _differences(figures: Figures) -> Table:
    rows: list[list[Cell]] = [
        [
            Quoted(found["name"]),
            column.heading,
            Estimate(found[column.key]["difference"], found[column.key]["ci95"], signed=True),
            Probability(found[column.key]["p"]),
        ]
        for found in figures["differences"]
        for column in columns_in(found)
    ]
    note = (
        f"The interval and the two-sided p are from the same {FLIPS:,} random swaps within pairs, "
        f"so p is below {LEVEL} exactly when the interval leaves out 0. Both leave out the spread "
        "between seeds, and neither is corrected for the number of rows."
    )
    header = ["System", "Metric", "Difference (95% interval)", "p"]
    leaked = [leaks.of(found) for found in figures["differences"] for _ in columns_in(found)]
    return Table("differences", "Against the first system", header, rows, note, leaked)


def _seeds(figures: Figures) -> Table:
    columns, rows = columns_in(figures["systems"][0]), list[list[Cell]]()
    for found in figures["seeds"]:
        first: list[Cell] = [Quoted(found["name"]), len(found["seeds"])]
        rows.append([*first, "Mean", *(column.mean(found) for column in columns)])
        rows.append([*first, "Standard deviation", *(found[c.key]["sd"] for c in columns)])
    header = ["Configuration", "Seeds", score_word(columns), *(c.heading for c in columns)]
    leaked = [leaks.of(found) for found in figures["seeds"] for _ in range(2)]
    return Table("seeds", "Over seeds", header, rows, leaks=leaked)


def _settings(figures: Figures) -> Table:
    rows = [
        [name, *(None if value is None else Quoted(literal(value)) for value in values)]
        for name, values in figures["settings"].items()
    ]
    header = ["Setting", *(Quoted(system["name"]) for system in figures["systems"])]
    return Table("settings", "Settings that differ", header, rows)


class _Changes(NamedTuple):
    """How each pair changed from the first system, and the pairs that the page has room for."""

    entry: Entry
    # Each pair's place in `_KINDS`.
    kinds: NDArray[np.int64]
    kept: list[int]


def _shown_columns(entry: Entry) -> list[Column]:
    """Return the column that examples are chosen by, and then faithfulness if it is another."""
    first = HEADLINE if HEADLINE in entry.columns else entry.columns[0]
    return [first, *(c for c in entry.columns if c != first and c.key == examples.FAITHFULNESS)]


def _scores_shown(entry: Entry) -> NDArray[np.float64]:
    return entry.table[:, [entry.columns.index(column) for column in _shown_columns(entry)]]


def _changes(first: Entry, other: Entry) -> _Changes:
    """Gains, losses and the least faithful take turns, so that none crowds another out."""
    after = _scores_shown(other)
    gains = (after - _scores_shown(first))[:, 0].round(9)
    same = np.array([a == b for a, b in zip(first.predictions, other.predictions, strict=True)])
    kinds = np.select([same, gains > 0, gains < 0], [_SAME, _BETTER, _WORSE], _TIED)

    def ranked(keys: NDArray[np.float64], among: NDArray[np.bool_]) -> list[int]:
        return [at for at in np.argsort(keys, kind="stable").tolist() if among[at]]

    rankings = [ranked(-gains, kinds == _BETTER), ranked(gains, kinds == _WORSE)]
    if _shown_columns(other)[-1].key == examples.FAITHFULNESS:
        rankings.append(ranked(after[:, -1], ~same))
    chosen = dict.fromkeys([*examples.interleaved(rankings), *ranked(gains, kinds == _TIED)])
    return _Changes(other, kinds, sorted(list(chosen)[:_MOST_EXAMPLES]))


def _totals(changes: Sequence[_Changes], differences: Sequence[Figures]) -> Table:
    """Return a table of the pairs that changed in each way, in all and on the page."""
    rows, leaked = list[list[Cell]](), list[list[str]]()
    views: dict[tuple[int, int], View] = {}
    for (entry, kinds, kept), difference in zip(changes, differences, strict=True):
        found, here = (np.bincount(k, minlength=len(_KINDS)).tolist() for k in (kinds, kinds[kept]))
        counts = {"All": found} | ({"On this page": here} if here[:_SAME] != found[:_SAME] else {})
        for label, numbers in counts.items():
            for kind, name in enumerate(_KINDS[:_SAME]):
                order = {"order": _LARGEST[kind]} if kind in _LARGEST else {}
                views[len(rows), 2 + kind] = {_SYSTEM: entry.name, _CHANGE: name, **order}
            rows.append([Quoted(entry.name), label, *numbers])
            leaked.append(leaks.of(difference))
    columns = _shown_columns(changes[0].entry)
    faithful = ", and the least faithful" if columns[1:] else ""
    note = (
        f"By {columns[0].heading}, against the first system. For each system, the page has up to "
        f"{_MOST_EXAMPLES:,} pairs whose summaries differ: the largest gains and the largest "
        f"losses{faithful}. A system of several seeds is counted and shown by its first."
    )
    header = [_SYSTEM, "Pairs", *_KINDS]
    return Table("changes", "Pairs that changed", header, rows, note, leaked, views)


def _sources(entry: Entry) -> Sequence[str] | None:
    return entry.references.others.get(entry.references.usual("sources") or "chq")


def _listing(comparison: Comparison, changes: Sequence[_Changes]) -> Listing:
    """Return the list of the examples whose score changed most."""
    first = comparison.systems[0].entries[0]
    sources = next(filter(None, map(_sources, comparison.entries)), None)
    listed = [sources[at] for change in changes for at in change.kept] if sources else []
    limit = examples.source_limit(listed, quotes=2 if first.support else 0)
    rows = []
    for option, (other, kinds, kept) in enumerate(changes):
        scores = np.stack([_scores_shown(first), _scores_shown(other)], axis=2)
        for at in kept:
            parts = _parts(first, other, at, sources[at] if sources else None, limit)
            (before, after), *more = scores[at]
            values = np.r_[before, after, after - before, *more, abs(after - before)].round(2)
            rows.append(Row(at + 1, parts, values.tolist(), [[option], [int(kinds[at])]]))
    headline, *faithfulness = shown = _shown_columns(first)
    columns = [f"{headline.heading} from", "to", "Change"]
    columns += [text for column in faithfulness for text in (f"{column.heading} from", "to")]
    orders = [
        Order("Largest change first", len(columns), descending=True),
        Order(_LARGEST[_BETTER], 2, descending=True),
        Order(_LARGEST[_WORSE], 2),
    ]
    if shown[-1].key == examples.FAITHFULNESS:
        orders.append(Order(examples.LEAST_FAITHFUL, len(columns) - 1 if faithfulness else 1))
    filters = [(_SYSTEM, [c.entry.name for c in changes]), (_CHANGE, _KINDS[:_SAME])]
    return Listing(rows, columns, orders, filters, limit)


def _parts(
    first: Entry, other: Entry, at: int, source: str | None, limit: int | None
) -> list[Part]:
    """Return the texts of one example: its id, source and references, and both summaries."""
    ids, references = first.references.ids, first.references.rows[at]
    parts = [Part("Id", ids[at])] if ids else []
    if source is not None:
        parts.append(examples.source_part(source, limit))
    parts += [Part("Reference", text) for text in references]
    shared = examples.stems_of(references)
    for entry in (first, other):
        part = examples.marked(entry.name, entry.predictions[at], shared)
        if entry.support and source is not None:
            # Systems may have been given the same pair in other words, as by another template.
            read = sources[at] if (sources := _sources(entry)) else source
            part = examples.supported(part, entry.support[at], read, limit, read == source)
        parts.append(part)
    return parts
