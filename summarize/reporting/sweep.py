"""The tables and the page of a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from summarize.data.tokens.prompt import SOURCE
from summarize.evaluation.comparison import Place, ranking
from summarize.evaluation.scores import Column, ScoreTable
from summarize.reporting import page
from summarize.reporting.tables import Cell, Estimate, Probability, Table
from summarize.runs.folders import relative_to_cwd
from summarize.runtime.logging import literal

_AGAINST = ["Against the leader", "p", "Verdict"]


@dataclass(frozen=True)
class SweepResult:
    """The values of the axes, and the scores of each seed, both by the trial's number."""

    values: Mapping[int, Mapping[str, Any]]
    scores: Mapping[int, Sequence[ScoreTable]]
    by: Column
    folds: int | None

    @cached_property
    def places(self) -> list[Place]:
        return ranking(self.scores, self.by)

    @property
    def leader(self) -> int:
        return self.places[0].key

    @cached_property
    def table(self) -> Table:
        seeds, columns = self.scores[self.leader], list(self.places[0].figures)
        pairs = f"pairs in {self.folds} folds" if self.folds else "validation pairs"
        over = f", the mean of {len(seeds)} seeds" if seeds[1:] else ""
        header = ["Trial", *self.values[self.leader], *(c.heading for c in columns), *_AGAINST]
        rows = [
            [p.key, *map(_shown, self.values[p.key].values()), *p.figures.values(), *_against(p)]
            for p in self.places
        ]
        note = (
            f"Differences are in {self.by.heading}, with paired 95% intervals. These cover the "
            "choice of pairs, and not that of seeds. The leader's score is too kind, since it was "
            "chosen by it."
        )
        title = f"Trials on {len(seeds[0]):,} {pairs}{over}"
        leaks = [place.leaks for place in self.places]
        return Table("sweep", title, header, rows, note, leaks, by_value=True)

    @property
    def verdict(self) -> str:
        said = f"Trial {self.leader} leads in {self.by.heading}"
        if close := [str(place.key) for place in self.places if place.is_within_noise]:
            noun = "trials" if close[1:] else "trial"
            return f"{said}, but its lead over {noun} {', '.join(close)} is within noise."
        return f"{said}, by more than noise." if self.places[1:] else "There is only one trial."

    def effect(self, axis: str) -> Table:
        """Return a table of an axis's values, each as the mean of the trials that have it."""
        by_value: dict[str, list[ScoreTable]] = {}
        for number, values in self.values.items():
            by_value.setdefault(_shown(values[axis]), []).extend(self.scores[number])
        seeds = len(self.scores[self.leader])
        places = ranking(by_value, self.by)
        rows = [
            [p.key, len(by_value[p.key]) // seeds, p.figures[self.by], *_against(p)] for p in places
        ]
        header = [axis, "Trials", f"Mean {self.by.heading}", *_AGAINST]
        title, leaks = f"The effect of {axis}", [place.leaks for place in places]
        return Table(f"axis-{axis}", title, header, rows, leaks=leaks, by_value=True)

    def html(self, facts: Mapping[str, str]) -> str:
        effects = map(self.effect, self.values[self.leader])
        tables = [_moved_forward(self.table, self.by.heading), *effects]
        pieces = page.render("comparison.html", verdicts=[self.verdict], tables=tables, facts=facts)
        return "".join(pieces)


def _moved_forward(table: Table, heading: str) -> Table:
    """Return the table with one column moved beside the first, where a phone shows it."""
    order = sorted(range(len(table.header)), key=lambda at: at > 0 and table.header[at] != heading)
    rows = [[row[at] for at in order] for row in table.rows]
    return replace(table, header=[table.header[at] for at in order], rows=rows)


def _against(place: Place) -> list[Cell]:
    if (behind := place.behind) is None:
        return [None, None, "leads"]
    estimate = Estimate(behind.mean, (behind.low, behind.high), signed=True)
    return [estimate, Probability(behind.p), "within noise" if place.is_within_noise else "behind"]


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_shown, value))
    if isinstance(value, str) and SOURCE in value:  # A prompt's spaces and line breaks matter.
        return literal(value)
    return relative_to_cwd(value) if isinstance(value, str) else str(value).lower()
