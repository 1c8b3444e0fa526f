"""Writing summaries as lines, as JSON Lines or as CSV."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from summarize.data.columns import Record
from summarize.data.formats.lines import FILE
from summarize.data.table import as_text, for_json
from summarize.data.texts import one_line
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_line, make_folder, replacing_file
from summarize.runtime.logging import log, printable
from summarize.runtime.spreadsheets import SheetWriter

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_NOT_WRITTEN = {".json", ".xlsx", ".parquet", ".gz"}
_CUT, _MARKS = "source_cut_at", "unsupported"


class OutputRow(NamedTuple):
    """A record with its summaries, best first, and the characters that were read if it was cut.

    `marks` has the best summary's faults as JSON fields, and `marks_cell` as a table's cell.
    """

    record: Record
    summaries: Sequence[str]
    cut_at: int | None
    confidence: float | None
    marks: Mapping[str, Any]
    marks_cell: str


def check_destination(out: Path) -> None:
    if out.exists() and not out.is_file():
        raise UserError(f"{out} is not an ordinary file. Give --out a file name.")
    if out.suffix.lower() in _NOT_WRITTEN:
        raise UserError(
            f"{out.suffix} files are not written. End --out in .jsonl, .csv, .tsv or .txt."
        )
    make_folder(out.parent)


@dataclass(frozen=True)
class Output:
    """Where and how `predict` writes: to `path` in the format of its ending, or a summary a line.

    `fields` are the input's. `source` is the field that is summarized as it stands, if any is, and
    `label` the field that names each row: a document's file, or an id. A table has a column for
    cuts only with `has_cuts`.
    """

    path: Path | None
    fields: Sequence[str]
    source: str | None
    candidates: int | None
    label: str | None = None
    has_confidence: bool = False
    has_cuts: bool = False

    @cached_property
    def _format(self) -> str:
        return self.path.suffix.lower() if self.path else ""

    @property
    def has_fields(self) -> bool:
        """Whether the format has more than lines of text."""
        return self._format in (".jsonl", *_DELIMITERS)

    @property
    def _adds_id(self) -> bool:
        return self.label not in (None, "id", FILE)

    @cached_property
    def _added(self) -> list[str]:
        """The fields that are written after the input's own."""
        figures = ["confidence"] * self.has_confidence + [_CUT] * self.has_cuts + [_MARKS]
        if self._format == ".jsonl":
            inputs = ["id"] * self._adds_id + ["chq"] * (self.source != "chq")
            others = ["candidates"] if self.candidates else []
            return [*inputs, "prediction", *others, *figures, "left_out", "doubtful", "cut_off"]
        others = [f"candidate_{rank}" for rank in range(2, (self.candidates or 1) + 1)]
        return [*([] if self.source else ["chq"]), "prediction", *others, *figures]

    @cached_property
    def _kept(self) -> dict[str, str]:
        """Each of the input's fields, and the name that it is written under."""
        kept = {}
        for field in self.fields:
            name = field
            while name in self._added or (name != field and name in self.fields):
                name = f"original_{name}"
            if name != field:
                log.warning(f"The input's field {field!r} is written as {name!r}.")
            kept[field] = name
        return kept

    @contextmanager
    def open(self, stdout: TextIO) -> Iterator[Callable[[OutputRow], None]]:
        """Yield the function that writes a record. A file appears only once it is whole."""
        if self.path is None:
            show = printable if stdout.isatty() else str
            yield lambda row: print(show(self._line(row)), file=stdout)
            return
        with replacing_file(self.path) as file:
            if self._format == ".jsonl":
                yield lambda row: print(json_line(self._object(row)), end="", file=file)
            elif self._format in _DELIMITERS:
                sheet = SheetWriter(file, _DELIMITERS[self._format])
                sheet.write(map(as_text, [*self._kept.values(), *self._added]))
                yield lambda row: sheet.write(self._cells(row))
                sheet.warn(self.path)
            else:
                yield lambda row: print(self._line(row), file=file)

    def _line(self, row: OutputRow) -> str:
        if not (self.candidates or self.label or self.has_confidence):
            return one_line(row.summaries[0])
        cells = [as_text(row.record.row.get(self.label))] if self.label else []
        cells += [*row.summaries, *[_shown(row.confidence)] * self.has_confidence]
        return "\t".join(one_line(cell).replace("\t", " ") for cell in cells)

    def _object(self, row: OutputRow) -> dict[str, Any]:
        given = row.record.row
        found = {self._kept[k]: for_json(v) for k, v in given.items() if k in self._kept}
        if self.label and self._adds_id:
            found["id"] = for_json(given.get(self.label))
        found |= {"chq": row.record.texts[0], "prediction": row.summaries[0]}
        found |= {"candidates": list(row.summaries)} if self.candidates else {}
        found |= {"confidence": row.confidence} if self.has_confidence else {}
        return found | ({} if row.cut_at is None else {_CUT: row.cut_at}) | dict(row.marks)

    def _cells(self, row: OutputRow) -> list[str]:
        added = {f"candidate_{rank}": text for rank, text in enumerate(row.summaries, 1)}
        added |= {"chq": row.record.texts[0], "prediction": row.summaries[0]}
        added |= {"confidence": _shown(row.confidence), _CUT: _shown(row.cut_at)}
        added[_MARKS] = row.marks_cell
        kept = [as_text(row.record.row.get(field)) for field in self._kept]
        return kept + [added.get(name, "") for name in self._added]


def _shown(figure: float | None) -> str:
    return "" if figure is None else str(round(figure, 6))
