"""Text with no fields: a text on each line, line-aligned pairs of files, and documents."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from summarize.data import fields, formats
from summarize.data.fields import Want
from summarize.data.source import RECORD_CHARACTERS, Source, too_long
from summarize.data.table import Row, Table
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

DOCUMENT_SUFFIXES = (".txt", ".md")
# The field that holds a document's name.
FILE = "file"
_TEXT = "text"

# The words that name a source file, each with those that name its summaries, best first.
_PARTNERS = {
    "source": ("target",),
    "src": ("tgt", "trg"),
    "article": ("summary", "title"),
    "document": ("summary",),
}
_WORDS = "|".join({*_PARTNERS, *chain(*_PARTNERS.values())})
_SIDE = re.compile(rf"(?P<stem>.*[._-]|)(?P<word>{_WORDS})(?P<rest>[._-].*|)")
_LAST_WORDS = {"source": "target", "target": "source", "src": "tgt", "tgt": "src"}
_TABLES = (*formats.TEXT_SUFFIXES, *formats.BINARY_SUFFIXES)


def first_record(source: Source) -> dict[str, Any] | None:
    """Return the JSON object on the file's first line, if that is what it holds."""
    if not source.opening().startswith("{"):
        return None
    try:
        found = json.loads(next(filter(None, (line.strip() for line in source.lines()))))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def read_lines(source: Source, want: Want) -> Table:
    """Return the table with a text on each line, blank ones too."""
    if formats.binary_format(source):
        raise UserError(f"{source.name} is not a text a line. Name the file with --data.")
    if (record := first_record(source)) is not None and want.candidates(list(record)):
        raise UserError(
            f"{source.name} is JSON Lines, and not a text a line. Name the file with --data, which "
            "also takes /dev/stdin."
        )

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        count = tabbed = 0
        for count, line in enumerate(source.texts(), 1):
            tabbed += "\t" in line
            yield count, {_TEXT: line}
        if record is not None:
            log.warning(
                f"{source.name} looks like JSON Lines, but each whole line is taken as a text. To "
                f"read a field ({fields.listed(list(record))}), name the file, and {want.flag}."
            )
        elif tabbed == count > 1 and want.role == "source":
            log.warning(
                f"{source.name} has a tab in every line, but no known header, so each whole line "
                "is taken as a text. To read a column, name a file that ends in .tsv."
            )

    return Table(source.name, "line", [_TEXT], rows, nameless=True)


def _whole_text(source: Source) -> str:
    """Return all of a file as one text, with any line end as a line feed."""
    if formats.binary_format(source):
        raise UserError(f"{source.name} is not plain text. Save the document as .txt or .md.")
    with source.text() as file:
        text = file.read(RECORD_CHARACTERS + 1)
    if len(text) > RECORD_CHARACTERS:
        raise too_long(source.name)
    return text


def read_text(source: Source) -> Table:
    """Return the table whose one text is all of `source`."""
    row = 1, {_TEXT: _whole_text(source)}
    return Table(source.name, "text", [_TEXT], lambda _: iter([row]), nameless=True)


def read_documents(label: str, paths: Sequence[Path], encoding: str | None) -> Table:
    """Return the table with a row for each file: its text, and its name."""

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        for number, path in enumerate(paths, 1):
            if not (text := _whole_text(Source.of_file(path, encoding))).strip():
                log.warning(f"{path} is empty, and so is its summary.")
            yield number, {_TEXT: text, FILE: path.name}

    return Table(label, "document", [_TEXT, FILE], rows, nameless=True)


def _side(path: Path) -> re.Match[str] | None:
    name = path.name.lower().removesuffix(".gz")
    return None if name.endswith(_TABLES) else _SIDE.fullmatch(name)


def pairs_among(paths: Iterable[Path]) -> list[tuple[Path, Path]]:
    """Return each source file with its file of summaries, whose further suffixes may differ."""
    named = defaultdict[tuple[str, str], dict[str, Path]](dict)
    for path in paths:
        if side := _side(path):
            named[side["stem"], side["word"]].setdefault(side["rest"], path)
    found = []
    for (stem, word), sources in named.items():
        targets = next((named[stem, w] for w in _PARTNERS.get(word, ()) if (stem, w) in named), {})
        found += [(sources[rest], targets[rest]) for rest in sources if rest in targets]
        # As test.src goes with test.tgt.tagged, but src-train.txt not with tgt-test.txt.
        left, right = (
            [path for rest, path in ours.items() if rest not in theirs and rest[:1] in ("", ".")]
            for ours, theirs in ((sources, targets), (targets, sources))
        )
        if stem and len(left) == len(right) == 1:
            found.append((left[0], right[0]))
    return found


def needs_partner(path: Path) -> str | None:
    """Return the other file's name, if the path's ending says that it is half of a pair."""
    side = _side(path)
    if side and not side["rest"] and side["stem"].endswith(".") and side["word"] in _LAST_WORDS:
        return path.name[: len(side["stem"])] + _LAST_WORDS[side["word"]]
    return None


def sides(path: Path) -> tuple[Path, Path] | None:
    """Return the source file and the file of summaries, given either, or None for other files."""
    if not _side(path):
        return None
    beside = [path, *sorted(other for other in path.parent.iterdir() if other != path)]
    found = next((pair for pair in pairs_among(beside) if path in pair), None)
    if found is None and (partner := needs_partner(path)):
        raise UserError(f"{path} has no {partner} beside it. Add it, with a text a line.")
    return found


def read_aligned(sources: Source, targets: Source) -> Table:
    """Return the table whose rows are the two files' lines, side by side."""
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
