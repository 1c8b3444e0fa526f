"""Two files of a text a line, such as train.source and train.target."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from summarize.data.source import Source
from summarize.data.table import Row, Table
from summarize.runtime.errors import UserError

_SIDE = re.compile(r"(.*)\.(?:source|target)(?:\.gz)?", re.IGNORECASE)


def is_aligned(path: Path) -> bool:
    """Whether the file is named as one of such a pair."""
    return _SIDE.fullmatch(path.name) is not None


def sides(path: Path) -> list[Path]:
    """The source file and the target file, given either."""
    stem, found = _SIDE.sub(r"\1", path.name), []
    beside = {other.name.lower(): other for other in path.parent.iterdir()} | {
        path.name.lower(): path
    }
    for side in ("source", "target"):
        names = [name for end in ("", ".gz") if (name := f"{stem}.{side}{end}".lower()) in beside]
        if not names:
            raise UserError(f"{path} has no {stem}.{side} beside it. Add it, with a text a line.")
        found.append(beside[names[0]])
    return found


def read_aligned(sources: Source, targets: Source) -> Table:
    """The table whose rows are the two files' lines, side by side."""
    counts = [
        max((number for number, line in enumerate(side.texts(), 1) if line), default=0)
        for side in (sources, targets)
    ]
    if counts[0] != counts[1]:
        # Never rows to skip: one line break too many shifts every pair after it.
        raise UserError(
            f"{sources.name} has {counts[0]:,} lines and {targets.name} has {counts[1]:,}. "
            "Give each source its summary on the same line, with no line break inside a text."
        )

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        both = zip_longest(sources.lines(), targets.lines(), fillvalue="")
        for number, (source, target) in enumerate(both, 1):
            if source.strip() or target.strip():
                yield number, {"source": source, "target": target}

    label = f"{sources.name} and {Path(targets.name).name}"
    return Table(label, "line", ["source", "target"], rows, nameless=True)
