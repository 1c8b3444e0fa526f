"""A comparison as tables, and as a page with the examples that changed most."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from summarize.evaluation.comparison import Comparison
from summarize.evaluation.metrics import columns_in, headline_of
from summarize.evaluation.significance import FLIPS
from summarize.reporting import examples, page, tables
from summarize.reporting.breakdowns import estimates, score_header, score_word
from summarize.reporting.examples import Order, Row
from summarize.reporting.tables import Cell, Estimate, Probability, Quoted, Table
from summarize.runs.evaluation import LATEX, MARKDOWN, PAGE
from summarize.runtime.files import make_folder, write_json, write_text
from summarize.runtime.formatting import literal

_SHEETS = ("scores.csv", "differences.csv", "seeds.csv", "settings.csv")
FIGURES = "comparison.json"
FILES = (FIGURES, PAGE, MARKDOWN, LATEX, *_SHEETS)
_MOST_EXAMPLES = 500
Figures = Mapping[str, Any]


def _scores(figures: Figures) -> Table:
    pairs = " ".join(filter(None, [f"{figures['count']:,}", figures["split"], "pairs"]))
    rows = [[Quoted(system["name"]), *estimates(system)] for system in figures["systems"]]
    header = score_header(columns_in(figures["systems"][0]))
    return Table("scores", f"{len(rows)} systems on {pairs}", header, rows)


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
        f"The interval is a paired bootstrap, and p is from {FLIPS:,} random swaps within pairs, "
        "two-sided. Both leave out the spread between seeds. p is not corrected for the number of "
        "rows."
    )
    header = ["System", "Metric", "Difference (95% interval)", "p"]
    return Table("differences", "Against the first system", header, rows, note)


def _seeds(figures: Figures) -> Table:
    columns, rows = columns_in(figures["systems"][0]), list[list[Cell]]()
    for found in figures["seeds"]:
        first: list[Cell] = [Quoted(found["name"]), len(found["seeds"])]
        rows.append([*first, "Mean", *(column.mean(found) for column in columns)])
        rows.append([*first, "Standard deviation", *(found[c.key]["sd"] for c in columns)])
    header = ["Configuration", "Seeds", score_word(columns), *(c.heading for c in columns)]
    return Table("seeds", "Over seeds", header, rows)


def _settings(figures: Figures) -> Table:
    def cell(value: Any) -> Cell:
        return None if value is None else Quoted(literal(value))

    rows = [[name, *map(cell, values)] for name, values in figures["settings"].items()]
    header = ["Setting", *(Quoted(system["name"]) for system in figures["systems"])]
    return Table("settings", "Settings that differ", header, rows)


def all_tables(figures: Figures) -> list[Table]:
    found = (make(figures) for make in (_scores, _differences, _seeds, _settings))
    return [table for table in found if table.rows]


def verdicts(figures: Figures) -> Iterator[str]:
    """One sentence for each system, on how it stands against the first."""
    for found in figures["differences"]:
        headline = headline_of(found)
        gain, p = found[headline.key]["difference"], Probability(found[headline.key]["p"])
        if p < 0.05:
            how = f"is {abs(gain):.2f} points {'above' if gain > 0 else 'below'}"
        else:
            how = "cannot be told from"
        yield f"In {headline.heading}, {found['name']} {how} {found['against']} ({p.equation()})."


def _changed(comparison: Comparison) -> dict[str, Any]:
    """The list of the examples whose score changed most."""
    first, *others = (system.entries[0] for system in comparison.systems)
    known = (entry.references.usual("sources") for entry in comparison.entries)
    sources, rows = next(filter(None, known), None), []
    ids, headline = first.references.ids, headline_of(comparison.figures["systems"][0])
    for option, other in enumerate(others):
        before, after = (e.table[:, e.columns.index(headline)] for e in (first, other))
        order = np.argsort(-np.abs(after - before), kind="stable").tolist()
        differing = [at for at in order if first.predictions[at] != other.predictions[at]]
        for at in differing[:_MOST_EXAMPLES]:
            references, change = first.references.rows[at], after[at] - before[at]
            shared = examples.stems_of(references)
            parts = [
                *([examples.Part("Id", ids[at])] if ids else []),
                *([examples.Part("Source", sources[at])] if sources else []),
                *(examples.Part("Reference", text) for text in references),
                *(examples.marked(e.name, e.predictions[at], shared) for e in (first, other)),
            ]
            values = np.round([before[at], after[at], change, abs(change)], 2).tolist()
            direction = [] if change == 0 else [int(change < 0)]
            rows.append(Row(at + 1, parts, values, [[option], direction]))
    orders = [
        Order("Largest change first", 3, True),
        Order("Largest gain first", 2, True),
        Order("Largest loss first", 2),
    ]
    filters = {"System": [other.name for other in others], "Change": ["Better", "Worse"]}
    return examples.listing(rows, [f"{headline.heading} from", "to", "Change"], orders, filters)


def write_comparison(comparison: Comparison, folder: Path, *, with_examples: bool) -> Path:
    """Write a comparison's figures, tables and page. Return the page."""
    figures = comparison.figures
    found, facts = all_tables(figures), {"Signature": figures["signature"]}
    blocks = [
        f"{'##' if at else '#'} {t.title}\n\n{tables.markdown(t)}" for at, t in enumerate(found)
    ]
    blocks += tables.warning_blocks(figures["warnings"])
    blocks.append(f"Signature: {tables.code(figures['signature'])}\n")
    html = page.render(
        "comparison.html",
        _changed(comparison) if with_examples else None,
        tables=found,
        facts=facts,
        warnings=figures["warnings"],
        verdicts=list(verdicts(figures)),
        most_examples=_MOST_EXAMPLES,
    )
    make_folder(folder)
    write_json(folder / FIGURES, figures)
    tables.write_forms(found, "\n\n".join(blocks), folder, _SHEETS)
    write_text(folder / PAGE, html)
    return folder / PAGE
