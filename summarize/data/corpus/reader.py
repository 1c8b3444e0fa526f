"""The one reader: tables become pairs, and every row that cannot is accounted for."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from summarize.config.schema import Reading
from summarize.data import fields
from summarize.data.corpus import preferences, rows
from summarize.data.corpus.layout import HALVES, DataObject, Part
from summarize.data.corpus.preferences import Ranking
from summarize.data.corpus.rows import SourceReader, SummaryReader
from summarize.data.corpus.split_fields import GroupedPairs, SplitFields
from summarize.data.fields import Want
from summarize.data.findings import Finding
from summarize.data.formats import chats, open_table
from summarize.data.formats.lines import read_aligned, sides
from summarize.data.formats.nested import with_nested, with_outer_names
from summarize.data.formats.objects import read_object
from summarize.data.pairs import Pairs, Store
from summarize.data.source import Source
from summarize.data.table import Row, Table, Unusable, is_blank, label_of
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log, quietly, refuse_or_warn

SEVERAL_REFERENCES = (
    "rows have several summaries. Each is a reference, and by default the best counts."
)
_SEVERAL_PAIRS = "rows have several summaries. In training, each makes a pair."
_SKIP_OR_CORRECT = "Correct or remove such rows, or pass --skip-invalid to go on without them."
_FAULTS_NAMED = 5
_FAULTS_COUNTED = 1000
_LONGEST_NAME = 30
_SPREADSHEET_ERRORS = {"#NAME?", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"}
Keep = Callable[[Mapping[str, Any], Sequence[str]], None]


class Reader:
    """Reads tables as pairs, and keeps the findings about rows that it skipped.

    `trained` is how a model's training data was read, and its field names are tried first.
    """

    def __init__(
        self,
        reading: Reading,
        trained: Reading | None = None,
        group_by: Sequence[str] | None = None,
    ) -> None:
        self.labels = GroupLabels(group_by or ())
        self.reading, self._trained = inherit(reading, trained), trained
        self._wants = fields.for_pairs(reading, trained)
        # For each table that was read, the fields of its source and of its summaries.
        self._names: list[tuple[tuple[str, ...], tuple[str, ...]]] = []
        self._one_summary, self._takes_predictions = True, False
        self.findings: list[Finding] = []

    def for_extra_data(self) -> "Reader":
        """Return a reader that tries this reader's fields, the usual ones, then `prediction`."""
        trained = self.reading.model_copy(update=self.field_names)
        kept = trained.model_dump(include={"encoding", "skip_invalid", "infer_splits"})
        other = Reader(Reading(**kept), trained)
        summary = other._wants[1]
        other._wants[1] = replace(summary, tiers=(*summary.tiers, ("prediction",)))
        other.findings, other._takes_predictions = self.findings, True
        return other

    def lenient(self) -> "Reader":
        """Return a reader that tries this reader's fields, then usual ones, and skips bad rows."""
        names = dict.fromkeys(["source_field", "source_template", "target_field", "id_field"])
        reading = self.reading.model_copy(update=names | {"skip_invalid": True})
        return Reader(reading, self._trained or self.reading)

    @property
    def field_names(self) -> dict[str, Any]:
        """The settings that name the fields that were read, if all tables agree on them."""
        spelt = {tuple(tuple(map(fields.plain, side)) for side in both) for both in self._names}
        if len(spelt) != 1:
            return {}
        (source, *_), summaries = self._names[0]
        # Numbered fields are found again, with any that only later records have.
        names = {"target_field": summaries[0]} if self._one_summary else {}
        return names if self.reading.source_template else {"source_field": source} | names

    def check_target_fields(self) -> None:
        """Refuse a name in --target-field that none of the tables has. Each may lack some."""
        read = [name for _, summaries in self._names for name in summaries]
        for name in self.reading.target_fields if self._wants[1].together and read else ():
            if not fields.named(name, read):
                raise UserError(f"The data has no field {name!r}. Take it out of --target-field.")

    def pairs(self, parts: Sequence[Part], *, scored: bool = False) -> Pairs:
        """Read all pairs. In pairs that are only `scored`, a list of summaries needs no flag."""
        return self.grouped(parts, scored=scored).pairs

    def grouped(
        self,
        parts: Sequence[Part],
        by: str | None = None,
        keep: Keep | None = None,
        *,
        scored: bool = False,
        marked: bool = False,
        drawn: bool = False,
    ) -> GroupedPairs:
        """Read pairs with their groups and splits. `SplitFields` explains `by`, `marked`, `drawn`.

        `keep` is given each usable row whole, and the names of the fields that its pair replaces.
        """
        store, ends, labels = Store(), [], []
        split_fields = SplitFields(by, drawn=drawn, marked=marked, infer=self.reading.infer_splits)
        others = [rows.id_name(self.reading, self._trained), by, *self.labels.names]
        wants = [self._wants[0], preferences.with_ranked_fields(self._wants[1])]
        for part in parts:
            with open_part(part, wants, self.reading.encoding, others) as table:
                self._read(table, store, split_fields, keep, scored)
            labels.append(table.label)
            ends.append(len(store))
        if not len(store):
            raise UserError(f"{labels[0]} holds no pairs. Add some, or name other data.")
        if again := repeated(store.ids.values()):
            log.warning(
                f"{labels[0]} repeats the ids {fields.listed(again)}, so `score` and `compare` "
                "cannot join on them."
            )
        found = split_fields.grouped(Pairs(store), labels[0])
        if len(parts) == 2 and isinstance(parts[0], Path) and parts[0].name.lower() in HALVES:
            return _join_halves(found, ends[0], [Path(label).name for label in labels])
        return found

    def _read(
        self, table: Table, store: Store, split_fields: SplitFields, keep: Keep | None, scored: bool
    ) -> None:
        """Add a table's usable rows to `store` and to `split_fields`."""
        if ranking := preferences.find_ranking(table, self._wants, scored):
            table = ranking.table
        store.begin(f"{table.label}, {table.unit}")
        label_fields, before = self.labels.choose(table), len(store.more_references)
        sources, summaries = self._ranked(ranking) if ranking else self._choose(table, scored)
        texts = [*sources.names, *summaries.names]
        others = split_fields.choose(table, texts, sources.names if sources.template else ())
        may_be_scored = scored or split_fields.drawn or split_fields.split_values
        id_field = rows.id_field(table, self.reading, self._trained) if may_be_scored else None
        names = [*texts, *filter(None, [id_field]), *label_fields.values(), *others]

        faults = Faults(table, None if self.reading.skip_invalid else _SKIP_OR_CORRECT)
        empty, oddity = 0, None
        for row in table.rows(None if keep else names):
            number, cells = row
            try:
                source, references = sources(row), summaries(row)
                id_ = rows.id_of(row, id_field) if id_field else None
                preference = ranking.preference(row, references[0]) if ranking else None
                split_fields.add(table, row, source)
            except Unusable as fault:
                if isinstance(cells, Unusable) or not all(map(is_blank, cells.values())):
                    faults.add(number, fault)
                else:
                    empty += 1
                continue
            if oddity is None and (oddity := self._oddity(source, references[0])):
                log.warning(
                    f"{table.place(number)}: {oddity} It is read as a pair, as are any more."
                )
            labels = self.labels.read(row, label_fields) if label_fields else None
            store.add([source, *references], number, id_, labels, preference)
            if keep and not isinstance(cells, Unusable):
                # The fields of a ranking stay, so that its rows are known for what they are.
                replaced = [*([] if sources.template else sources.names), *summaries.names]
                keep(cells, [name for name in replaced if not ranking or name != ranking.better])

        self.findings += faults.report()
        if empty:
            log.info(f"{table.label}: skipped {empty:,} with neither a source nor a summary.")
        store.had_marks |= summaries.had_marks
        if several := len(store.more_references) - before:
            use = SEVERAL_REFERENCES if scored else _SEVERAL_PAIRS
            log.info(f"{table.label}: {several:,} {use}")

    def _oddity(self, source: str, target: str) -> str | None:
        """Return the reason why a usable row may not be a real pair, if there is one."""
        for text in (source, target):
            if text[0] == "#" and text in _SPREADSHEET_ERRORS:
                return f"{text} is what a spreadsheet shows where a text was lost."
            if text[0] == "[" and rows.LIST_AS_TEXT.fullmatch(text):
                return "this text looks like a list. If it is one, save the data as JSON Lines."
        short = len(source) <= _LONGEST_NAME and len(target) <= _LONGEST_NAME
        if short and self._wants[0].candidates([source]) and self._wants[1].candidates([target]):
            return "this row looks like a header. If it is, remove it or the rows above it."
        return None

    def _choose(self, table: Table, scored: bool) -> tuple[SourceReader, SummaryReader]:
        """Find the table's fields, and say which they are if that was a guess."""
        source, summary = table.choose(self._wants)
        if self._takes_predictions and "prediction" in table.fields and _is_empty(table, summary):
            summary = "prediction"
        sources = SourceReader(table, source, self.reading, self._trained)
        summaries = SummaryReader(table, self._wants[1], summary, self.reading, scored=scored)
        if table.nameless:
            return sources, summaries
        self._check(table, sources, summaries)
        chosen = tuple(sources.names), tuple(summaries.names)
        as_asked = all(one.asked for one in self._wants) and chosen[1] == self.reading.target_fields
        if not as_asked and chosen not in (*self._names, (("chq",), ("faq",))):
            shown = (" and ".join(map(repr, names)) for names in chosen)
            log.info("{}: the source is {}, and the summary {}.".format(table.label, *shown))
        self._names.append(chosen)
        self._one_summary &= summaries.is_one_field and not self._wants[1].together
        return sources, summaries

    def _ranked(self, ranking: Ranking) -> tuple[SourceReader, SummaryReader]:
        """Find the fields of a table of preferences. A review's sources are filled in already."""
        table, reading = ranking.table, ranking.reading(self.reading)
        trained = None if ranking.source else self._trained
        wants = fields.for_pairs(reading, trained)
        source, summary = table.choose(wants)
        sources = SourceReader(table, source, reading, trained)
        log.info(f"{table.label}: the model is to prefer {ranking.better!r} to {ranking.worse!r}.")
        self._names.append((tuple(sources.names), (summary,)))
        self._one_summary = False  # A run that saved the summary's field would read only that.
        return sources, SummaryReader(table, wants[1], summary, reading, scored=False)

    def _check(self, table: Table, sources: SourceReader, summaries: SummaryReader) -> None:
        """Refuse fields that are likely to make wrong pairs."""
        source, texts = sources.names[0], [*sources.names, *summaries.names]
        if both := set(sources.names) & set(summaries.names):
            fault = f"{table.label}: {min(both)!r} is both the source and the summary."
            if sources.template:
                refuse_or_warn(f"{fault} Take it out of --source-template.")
            else:
                log.warning(fault)
        if not sources.template and self._wants[0].is_guess(source):
            rows.check_guessed_source(table, source, summaries.names)
        for want, name in zip(self._wants, (source, summaries.names[0]), strict=True):
            if want.is_guess(name):
                rows.check_not_lists(table, name)
        if self._takes_predictions and summaries.names == ["prediction"]:
            rows.check_unreviewed(table, texts)


class GroupLabels:
    """Reads each row's values of the --group-by fields, and checks that the data has them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self._seen = names, list[str]()
        # Rows that are alike share one mapping.
        self._known: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = {}

    def choose(self, table: Table) -> dict[str, str]:
        """Return the table's name for each --group-by field that it has."""
        self._seen = [] if table.nameless else list(table.fields)
        return {
            name: table.choose([fields.want("group", "--group-by", name)])[0]
            for name in self.names
            if fields.named(name, self._seen)
        }

    def read(self, row: Row, names: Mapping[str, str]) -> Mapping[str, str]:
        """Return a row's label for each of the fields that `choose` found."""
        found = tuple((asked, label_of(row, name)) for asked, name in names.items())
        return self._known.setdefault(found, dict(found))

    def check(self, splits: Mapping[str, Pairs]) -> None:
        """Refuse a field that none of the scored splits has, and warn if only some have it."""
        for name in dict.fromkeys(self.names):
            without = [s for s in splits if not any(name in row for row in splits[s].groups())]
            if len(without) == len(splits):
                raise UserError(
                    f"The pairs to score have no field {name!r} (found: "
                    f"{fields.listed(self._seen)}). Name another with --group-by."
                )
            for split in without:
                log.warning(f"The {split} pairs have no field {name!r}, so they are not grouped.")


class Faults:
    """A table's unusable rows. With a `remedy` they are an error, and without one are skipped."""

    def __init__(self, table: Table, remedy: str | None) -> None:
        self._table, self._remedy = table, remedy
        self._named, self._count = list[str](), 0

    def add(self, number: int, fault: Unusable) -> None:
        self._count += 1
        if self._count <= _FAULTS_NAMED:
            self._named.append(f"{self._table.place(number)}: {fault.cause}.")
        if self._remedy and self._count == _FAULTS_COUNTED:
            raise UserError(f"{self._listing('at least ')}\n{self._remedy}") from None

    def report(self) -> list[Finding]:
        """Raise the error, or warn of the rows that were skipped and return that finding."""
        if not self._count:
            return []
        if self._remedy:
            raise UserError(f"{self._listing()}\n{self._remedy}")
        facts = {"subject": "rows" if self._count > 1 else "row"}
        skipped = Finding("skipped", self._count, facts, [self._table.label])
        log.warning(f"{skipped.text()}\n{self._listing()}")
        return [skipped]

    def _listing(self, bound: str = "") -> str:
        rest = self._count - len(self._named)
        return "\n".join([*self._named, f"And {bound}{rest:,} more."] if rest else self._named)


@contextmanager
def open_part(
    part: Part | Source | Table,
    wants: Sequence[Want],
    encoding: str | None,
    others: Iterable[str | None] = (),
) -> Iterator[Table]:
    """Open a file, a pair of line-aligned files or a Python object as a table.

    `others` name the fields that are read beside the `wants`, since any may be a nested one.
    """
    if isinstance(part, Table):
        yield part
        return
    with ExitStack() as stack:
        if isinstance(part, DataObject):
            table = read_object(*part)
        elif isinstance(part, Path) and (both := sides(part)):
            table = read_aligned(*(Source.of_file(side, encoding) for side in both))
        else:
            source = Source.of_file(part, encoding) if isinstance(part, Path) else part
            table = stack.enter_context(open_table(source, list(map(with_outer_names, wants))))
        names = [*(name for want in wants for name in want.names), *filter(None, others)]
        yield chats.as_pairs(with_nested(table, names), wants)


def inherit(reading: Reading, trained: Reading | None) -> Reading:
    """Complete `reading` with the --target-list and --keep-marks of a model's training."""
    names = {"target_list", "keep_marks"} - reading.model_fields_set
    return reading.model_copy(update=trained.model_dump(include=names)) if trained else reading


def repeated(ids: Iterable[str]) -> list[str]:
    return [one for one, count in Counter(ids).items() if count > 1]


def _is_empty(table: Table, name: str) -> bool:
    """Whether no row has anything in this field."""
    with quietly():  # Reading the pairs gives the table's notices.
        cells = (row for _, row in table.rows([name]))
        return all(isinstance(row, Unusable) or is_blank(row.get(name)) for row in cells)


def _join_halves(both: GroupedPairs, cut: int, names: list[str]) -> GroupedPairs:
    """Join the two halves of a split, without the second's copies of pairs in the first."""
    known = set(both.pairs[:cut])
    new = np.array([True] * cut + [pair not in known for pair in both.pairs[cut:]], bool)
    again = f"; {(~new).sum()} in both count once" if not new.all() else ""
    log.info(f"Reading both {names[0]} ({cut}) and {names[1]} ({len(new) - cut}){again}.")
    return both[new]
