"""The review sheet: summaries for a person to correct in a spreadsheet, the most doubtful first."""

import heapq
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from summarize.data.corpus.preferences import CORRECTED, SHEET
from summarize.evaluation import unsupported
from summarize.evaluation.result import Prediction
from summarize.runs.destinations import check_review
from summarize.runtime.files import make_folder, replacing_file
from summarize.runtime.logging import counted, log
from summarize.runtime.spreadsheets import SheetWriter

_MOST_ROWS = 10_000


class _Entry(NamedTuple):
    """A row of the sheet. The fields are in the order that sorts the most doubtful first."""

    has_no_sign: bool
    confidence: float
    source: str
    summary: str
    marks: str


class ReviewSheet:
    """Keeps the most doubtful of any number of summaries, and writes them to `path`.

    A summary is doubtful if it has a mark or lost a passage, and then by its `confidence`.
    `split` names the split of the sources, if that is known.
    """

    def __init__(self, path: Path, split: str = "") -> None:
        self._path, self._split, self._entries, self._count = path, split, list[_Entry](), 0

    def add(self, sources: Iterable[str], predictions: Iterable[Prediction]) -> None:
        new = [_entry(*both) for both in zip(sources, predictions, strict=True) if both[0].strip()]
        self._entries = heapq.nsmallest(_MOST_ROWS, self._entries + new)
        self._count += len(new)

    def write(self) -> None:
        check_review(self._path)  # A file may have come there meanwhile.
        make_folder(self._path.parent)
        with replacing_file(self._path) as file:
            sheet = SheetWriter(file)
            sheet.write(SHEET)
            for entry in self._entries:
                sheet.write([entry.source, entry.summary, entry.marks, "", self._split])
        some = f"the {_MOST_ROWS:,} most doubtful of " if self._count > _MOST_ROWS else ""
        log.info(
            f"Wrote {some}{counted(self._count, 'summary', 'summaries')} to review to {self._path}."
        )
        if self._split == "test":
            log.warning(
                "These are test sources, so `train` will refuse their corrections. To train on "
                "a review, pass --split val, or review new sources with `predict`."
            )
        else:
            log.info(f"Fill in {CORRECTED!r} for some rows, and pass it to `train --extra-data`.")


def _entry(source: str, prediction: Prediction) -> _Entry:
    found = unsupported.unsupported(source, prediction.text)
    marks = unsupported.readable(found, prediction.left_out, prediction.doubtful)
    has_sign = marks or prediction.hit_limit or not prediction.text.strip()
    return _Entry(not has_sign, prediction.confidence or 0, source, prediction.text, marks)
