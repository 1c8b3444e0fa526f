"""CSV in which a spreadsheet shows every text as text."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

from summarize.runtime.logging import log

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d+)([eE][+-]?\d+)?")


def unguarded(text: str) -> str:
    """Return a cell's stripped text, without the apostrophe that `SheetWriter` may have added."""
    return (text[1:] if text[:1] == "'" and _FORMULA.match(text, 1) else text).strip()


class SheetWriter:
    """A CSV writer that puts an apostrophe before any text that would run as a formula."""

    def __init__(self, file: TextIO, delimiter: str = ",") -> None:
        file.write("\ufeff")  # Without it, Excel does not read UTF-8.
        self._writer, self._guarded = csv.writer(file, delimiter=delimiter), 0

    def write(self, cells: Iterable[str]) -> None:
        self._writer.writerow(map(self._guard, cells))

    def _guard(self, cell: str) -> str:
        if not _FORMULA.match(cell) or _NUMBER.fullmatch(cell):
            return cell
        self._guarded += 1
        return f"'{cell}"

    def warn(self, name: object) -> None:
        """Say how many texts of the file `name` got an apostrophe, if any did."""
        if self._guarded:
            log.warning(
                f"{name}: an apostrophe now starts {self._guarded:,} of its texts, which a "
                "spreadsheet would run as a formula. JSON Lines files keep texts as they are."
            )
