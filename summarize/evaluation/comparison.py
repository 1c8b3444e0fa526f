"""Comparing systems: one order of rows, one way to score, the figures, and a sweep's ranking."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from summarize.config.schema import Scoring, as_flags, flag
from summarize.data.findings import Finding, messages_of
from summarize.data.predictions import Texts
from summarize.data.texts import SIGNATURE
from summarize.evaluation import alignment, leaks
from summarize.evaluation.metrics import Saved, metric_of
from summarize.evaluation.result import empty_findings, size_findings
from summarize.evaluation.scores import Column, ScoreTable, central_95, spread
from summarize.evaluation.scoring import Scorer
from summarize.evaluation.significance import Difference, mean_figures, paired_differences
from summarize.runtime.errors import UserError
from summarize.runtime.logging import literal, log

FORMAT_VERSION = 1
# The parts of a signature that tell how the predictions were made, and not how they were scored.
_OF_PREDICTIONS = re.compile(r"\|(?:engine|marks):[^|]*")
# The rows of a file in the order of the references, or None if the rows stay as they are.
Order = list[int] | None


@dataclass(frozen=True)
class Entry:
    """One set of predictions to compare, with its scores.

    `decoding` has the model and settings that wrote the predictions, `training` has a run's other
    settings, and `scoring` has the settings of scores that were saved.
    """

    name: str
    predictions: Sequence[str]
    references: Texts
    scores: ScoreTable
    signature: str
    split: str | None = None
    decoding: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    scoring: Scoring = field(default_factory=Scoring)
    findings: Sequence[Finding] = ()
    # From the faithfulness metric: each pair's judged sentences, and how often its flag is right.
    support: Sequence[Sequence[dict[str, Any]]] | None = None
    flag_accuracy: str | None = None

    @property
    def columns(self) -> Sequence[Column]:
        return self.scores.columns

    @property
    def table(self) -> NDArray[np.float64]:
        """The scores as [pair, column]."""
        return self.scores.values

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that gave the scores."""
        return list(dict.fromkeys(metric_of(column.key) or column.key for column in self.columns))

    @property
    def scoring_signature(self) -> str:
        return _OF_PREDICTIONS.sub("", self.signature)

    @property
    def seed(self) -> int | None:
        """The seed of the run, or of sampling."""
        return (self.decoding | self.training).get("seed")

    def is_another_seed_of(self, group: Sequence["Entry"]) -> bool:
        """Whether the entry has the settings of the group, and a seed that the group lacks."""
        seeds = [entry.seed for entry in group]
        if self.seed in seeds or None in (self.seed, *seeds):
            return False
        ours, theirs = (
            [settings | {"seed": None} for settings in (entry.decoding, entry.training)]
            for entry in (self, group[0])
        )
        return ours == theirs

    def with_support(self, lines: Iterable[Mapping[str, Any]], summary: Saved) -> "Entry":
        """Return the entry with the faithfulness details of predictions.jsonl and scores.json."""
        support = [line["support"] for line in lines if "support" in line]
        accuracy = summary.get("faithfulness", {}).get("flag_accuracy")
        return replace(self, support=support or None, flag_accuracy=accuracy)

    def take(self, order: Sequence[int]) -> "Entry":
        """Return the entry with its pairs in another order."""
        return replace(
            self,
            predictions=[self.predictions[at] for at in order],
            references=self.references.take(order),
            scores=self.scores.take(list(order)),
            support=self.support and [self.support[at] for at in order],
        )


@dataclass(frozen=True)
class Inputs:
    """What `compare` has read: saved scores and files of predictions by name, and their pairs.

    `file_references` has the references that are in the files of predictions. `given_references`
    and `given_sources` each have one item or none.
    """

    saved: dict[str, Entry]
    files: dict[str, Texts]
    file_references: dict[str, Texts]
    given_references: list[Texts]
    given_sources: list[Texts]

    @property
    def pairs(self) -> list[Texts]:
        """Every account of the pairs. The first has references if any has, and sets the order."""
        saved = [entry.references for entry in self.saved.values()]
        found = [*self.given_references, *saved, *self.file_references.values()]
        return sorted(found + self.given_sources, key=lambda texts: not any(texts.rows))

    @property
    def references(self) -> Sequence[tuple[str, ...]] | None:
        return rows if any(rows := self.pairs[0].rows) else None

    @property
    def sources(self) -> Sequence[str] | None:
        return self._with_sources[0].others["chq"] if self._with_sources else None

    @property
    def _with_sources(self) -> list[Texts]:
        return [entry.references for entry in self.saved.values()] + self.given_sources

    def aligned(self, order_in_run: Callable[[Texts, Texts, Entry, bool], Order]) -> "Inputs":
        """Return the inputs in one order. `order_in_run` joins a file to a run that has no ids."""
        base, run = self.pairs[0], next(iter(self.saved.values()), None)
        saved, files, references = dict(self.saved), dict(self.files), dict(self.file_references)
        for name, entry in self.saved.items():
            if order := alignment.order_by_likely_id(entry.references, base):
                saved[name] = entry.take(order)
        sources = self.given_sources
        if sources and (order := alignment.order_by_likely_id(sources[0], base)):
            sources = [replace(sources[0].take(order), is_joined=True)]
        for name, file in self.files.items():
            order = alignment.order_by_likely_id(file, base)
            if run and not order:
                order = order_in_run(file, base, run, name in references)
            if order:
                files[name] = replace(file.take(order), is_joined=True)
            if order and name in references:
                references[name] = references[name].take(order)
        return Inputs(saved, files, references, self.given_references, sources)

    def faults(self) -> list[str]:
        """Return a message for each way in which the systems' pairs differ."""
        faults: list[str] = []
        base, *others = self.pairs
        for other in others:
            with collecting(faults):
                if any(other.rows):
                    alignment.check_same_references(base, other)
                else:
                    alignment.check_together(other, base)
        # Without references, only the sources show that the pairs are the same.
        for other in self._with_sources[1:]:
            if not (any(other.rows) and any(self._with_sources[0].rows)):
                with collecting(faults):
                    alignment.check_same_sources(self._with_sources[0], other)
        for file in self.files.values():
            with collecting(faults):
                alignment.check_together(file, base)
        return faults

    def score_saved(self, name: str, scorer: Scorer) -> Entry:
        """Return a saved entry with new scores."""
        entry = self.saved[name]
        scores = scorer(entry.predictions, self.references, self.sources)
        return replace(
            entry,
            references=replace(entry.references, rows=self.pairs[0].rows),
            scores=scores.table,
            signature=scores.signature + "".join(_OF_PREDICTIONS.findall(entry.signature)),
        ).with_support(scores.lines(), scores.summary())

    def score_file(self, name: str, scorer: Scorer, leaked: Sequence[Finding]) -> Entry:
        """Return the entry of a file of predictions."""
        predictions, references = self.files[name], self.pairs[0]
        scores = scorer(predictions.firsts, self.references, self.sources)
        sources = {"chq": self.sources} if self.sources else {}
        others = {**predictions.others, **references.others, **sources}
        marks = SIGNATURE if predictions.had_marks or references.had_marks else ""
        return Entry(
            name,
            predictions.firsts,
            replace(references, name=name, others=others),
            scores.table,
            scores.signature + marks,
            findings=[*leaked, *empty_findings(scores)],
        ).with_support(scores.lines(), scores.summary())


def common_scoring(
    names: Sequence[str], saved: Sequence[Entry], asked: Scoring, reference_files: Sequence[str]
) -> tuple[Scoring, list[str]]:
    """Return the settings to score all systems by, and the saved entries to score again.

    A setting that was not `asked` for is the first entry's, with the metrics that all entries have.
    """
    if not saved:
        return asked, []
    first, had_references = saved[0].scoring, any(any(one.references.rows) for one in saved)
    every = dict.fromkeys(metric for entry in saved for metric in entry.metrics)
    shared = [metric for metric in every if all(metric in entry.metrics for entry in saved)]
    named = tuple(metric for metric in shared if metric in first.metrics)
    if (had_references and not named) or (reference_files and not had_references):
        named = ("rouge", *named)
    scoring = first.model_copy(update={"metrics": named or ("overlap",)}).overridden(asked)

    options = scoring.scoring_options.items()
    changed = [one.name for one in saved if any(getattr(one.scoring, k) != v for k, v in options)]
    has_files, is_named = len({*names}) > len(saved), "metrics" in asked.model_fields_set
    if not (changed or has_files or is_named) and {*every, *named} == {*shared}:
        return scoring, []  # Nothing is scored, so custom metrics can stay too.
    if not is_named and (lost := [metric for metric in every if metric not in scoring.metrics]):
        log.warning(
            f"Not every system has these scores, so they are left out: {', '.join(lost)}. "
            "--metrics scores all systems by those that it names."
        )
    stale = (one for one in saved if one.name in changed or {*one.metrics} != {*scoring.metrics})
    return scoring, [entry.name for entry in stale]


def option_faults(saved: Sequence[Entry], scoring: Scoring, asked: Scoring) -> list[str]:
    """Return one message on the scoring options that differ and were not asked for, or none."""
    choices = {}
    for option in (name for name in scoring.scoring_options if name not in asked.model_fields_set):
        values = dict.fromkeys(getattr(entry.scoring, option) for entry in saved)
        if len(values) > 1:
            flags = (as_flags({option: value}) for value in values if value is not None)
            choices[flag(option)] = " or ".join(flags)
    fault = (
        f"The scores have different signatures, since {' and '.join(choices)} "
        f"{'differ' if len(choices) > 1 else 'differs'}:\n{listed_signatures(saved)}"
        f"To score them all alike, pass {', and '.join(choices.values())}."
    )
    return [fault] if choices else []


def listed_signatures(entries: Iterable[Entry]) -> str:
    return "".join(f"  {entry.name}: {entry.signature}\n" for entry in entries)


@contextmanager
def collecting(faults: list[str]) -> Iterator[None]:
    """Add a `UserError` to the `faults` and go on, so that the user hears of all at once."""
    try:
        yield
    except UserError as error:
        faults.append(str(error))


def refuse(faults: Sequence[str], saved: Sequence[Entry] = ()) -> None:
    """Raise any faults as one error, with the settings in which the saved entries differ."""
    if not faults:
        return
    lines = list(dict.fromkeys(faults))
    if settings := _differing_settings([System([entry]) for entry in saved]):
        names = ", ".join(entry.name for entry in saved)
        lines.append(f"For information, these settings of {names} differ too:")
        for name, values in settings.items():
            shown = ("unset" if value is None else literal(value) for value in values)
            lines.append(f"  {name}: {', '.join(shown)}")
    raise UserError("\n".join(lines))


@dataclass(frozen=True)
class System:
    """One entry, or the runs of one configuration with different seeds."""

    entries: Sequence[Entry]

    @property
    def name(self) -> str:
        names = [entry.name for entry in self.entries]
        if not names[1:]:
            return names[0]
        folders = {Path(n).parent if Path(n).name.startswith("seed-") else None for n in names}
        if len(folders) == 1 and (folder := folders.pop()):
            return str(folder)
        return f"{names[0]} ({len(names)} seeds)"

    @property
    def columns(self) -> Sequence[Column]:
        return self.entries[0].columns

    @property
    def by_seed(self) -> list[ScoreTable]:
        return [entry.scores for entry in self.entries]

    @property
    def leaks(self) -> list[str]:
        return leaks.sentences(finding for entry in self.entries for finding in entry.findings)

    def settings(self, group: str) -> dict[str, Any]:
        """Return the entries' `decoding` or `training` settings, with a list of their seeds."""
        found = getattr(self.entries[0], group)
        several = self.entries[1:] and "seed" in found
        return found | ({"seed": [entry.seed for entry in self.entries]} if several else {})

    def scores(self) -> dict[str, Any]:
        means = mean_figures(self.by_seed)
        intervals = central_95(np.mean([table.resampled() for table in self.by_seed], axis=0))
        figures = zip(self.columns, means.tolist(), intervals.tolist(), strict=True)
        return {
            "name": self.name,
            **{column.key: {column.field: mean, "ci95": ci95} for column, mean, ci95 in figures},
            **leaks.entry(self.leaks),
        }

    def over_seeds(self) -> dict[str, Any]:
        by_seed = np.array([table.figures() for table in self.by_seed]).T.tolist()
        figures = zip(self.columns, by_seed, strict=True)
        return {
            "name": self.name,
            "seeds": [entry.seed for entry in self.entries],
            **{column.key: spread(values, column.field) for column, values in figures},
            **leaks.entry(self.leaks),
        }

    def against(self, first: "System") -> dict[str, Any]:
        figures = zip(self.columns, paired_differences(self.by_seed, first.by_seed), strict=True)
        theirs = ["The first system's score is leaked."] if first.leaks else []
        return {
            "name": self.name,
            "against": first.name,
            **{
                column.key: {"difference": mean, "ci95": [low, high], "p": p}
                for column, (mean, low, high, p) in figures
            },
            **leaks.entry(self.leaks + theirs),
        }


def _differing_settings(systems: Sequence[System]) -> dict[str, list[Any]]:
    """Return each setting that differs among the systems that have it, with every value.

    A file of predictions has no settings, and only a run has training settings.
    """
    found: dict[str, list[Any]] = {}
    for group in ("decoding", "training"):
        each = [system.settings(group) for system in systems]
        for name in dict.fromkeys(name for settings in each for name in settings):
            known = [settings.get(name) for settings in each if settings]
            if any(value != known[0] for value in known):
                found[f"{group} {name}" if name in found else name] = [s.get(name) for s in each]
    return found


@dataclass(frozen=True)
class Comparison:
    """Several systems on the same pairs, each set against the first."""

    entries: Sequence[Entry]

    @cached_property
    def _configurations(self) -> list[System]:
        """The entries, with the runs that differ only in their seeds as one system."""
        groups: list[list[Entry]] = []
        for entry in self.entries:
            if group := next(filter(entry.is_another_seed_of, groups), None):
                group.append(entry)
            else:
                groups.append([entry])
        return list(map(System, groups))

    @cached_property
    def systems(self) -> list[System]:
        """The systems. Seeds count as one, unless that would leave nothing to compare."""
        if len(self._configurations) > 1:
            return self._configurations
        return [System([entry]) for entry in self.entries]

    def _warnings(self) -> list[str]:
        """Return each warning once, with the systems that it is about."""
        about = defaultdict(list)
        for entry in self.entries:
            for warning in messages_of(entry.findings, quoting=False):
                about[warning].append(entry.name)
        found = [f"{', '.join(names)}: {warning}" for warning, names in about.items()]
        return messages_of(size_findings(len(self.entries[0].table))) + found

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The content of comparison.json."""
        first, *others = self.systems
        entry = self.entries[0]
        is_alike = all(other.signature == entry.signature for other in self.entries)
        return {
            "format_version": FORMAT_VERSION,
            "split": next((one.split for one in self.entries if one.split), None),
            "count": len(entry.table),
            "signature": entry.signature if is_alike else entry.scoring_signature,
            "systems": [system.scores() for system in self.systems],
            "differences": [system.against(first) for system in others],
            "seeds": [system.over_seeds() for system in self._configurations if system.entries[1:]],
            "settings": _differing_settings(self.systems),
            "warnings": self._warnings(),
        }


class Place(NamedTuple):
    """A system's figures by column, and how far it is behind the leader, unless it leads."""

    key: Any
    figures: dict[Column, float]
    behind: Difference | None
    leaks: Sequence[str]

    @property
    def is_within_noise(self) -> bool:
        return self.behind is not None and not self.behind.is_significant


def pooled(folds: Sequence[ScoreTable]) -> ScoreTable:
    """Return the folds' pairs as one table."""
    statistics = {key: np.vstack([f.statistics[key] for f in folds]) for key in folds[0].statistics}
    values = np.vstack([fold.values for fold in folds])
    return ScoreTable(folds[0].columns, values, statistics, _leaks(folds))


def in_order(systems: Mapping[Any, Sequence[ScoreTable]], by: Column) -> list[Any]:
    """Return the systems' keys by the mean of their tables, best first. Ties keep their order."""
    return sorted(systems, key=lambda key: -_figures(systems[key])[by])


def ranking(systems: Mapping[Any, Sequence[ScoreTable]], by: Column) -> list[Place]:
    leader, *others = in_order(systems, by)
    at = list(systems[leader][0].columns).index(by)
    behind = {key: paired_differences(systems[key], systems[leader])[at] for key in others}
    return [
        Place(key, _figures(systems[key]), behind.get(key), _leaks(systems[key]))
        for key in (leader, *others)
    ]


def _leaks(tables: Sequence[ScoreTable]) -> list[str]:
    return list(dict.fromkeys(leak for table in tables for leak in table.leaks))


def _figures(tables: Sequence[ScoreTable]) -> dict[Column, float]:
    return dict(zip(tables[0].columns, mean_figures(tables).tolist(), strict=True))
