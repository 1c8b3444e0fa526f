"""A file's lines and JSON records, each with the place that an error would name."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from summarize.errors import UserError

_OTHER_FORMATS = {".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".gz", ".zip"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_SPACE = re.compile(r"\s*")
_SHAPE = 'Each line must be one object, such as {"chq": "...", "faq": "..."}.'


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    fields: dict[str, Any]

    def text(self, field: str, flag: str, *, may_be_blank: bool = False) -> str:
        """The field's stripped text. `flag` is the setting that chooses another field."""
        where = f"{self.path}, line {self.line}"
        if field not in self.fields:
            raise UserError(
                f"{where}: no field {field!r} (found: {', '.join(self.fields) or 'none'}). "
                f"Add it, or name another with {flag}."
            )
        value = self.fields[field]
        if not isinstance(value, str):
            raise UserError(
                f"{where}: the field {field!r} is {json.dumps(value)[:40]}, not text. "
                "Give it a quoted text, or remove the row."
            )
        if _SURROGATE.search(value):
            raise UserError(
                f"{where}: the field {field!r} holds half of a character (a lone \\ud800-\\udfff "
                "escape, often a cut emoji). Remove it."
            )
        if not (may_be_blank or value.strip()):
            raise UserError(f"{where}: the field {field!r} is blank. Fill it, or remove the row.")
        return value.strip()


def decode_lines(lines: Iterable[bytes], name: str) -> Iterator[str]:
    """UTF-8 lines without their ends. Only LF, CRLF and CR end a line."""
    pieces = (piece for line in lines for piece in line.splitlines())
    for number, piece in enumerate(pieces, 1):
        try:
            if b"\0" in piece:  # UTF-16 without a byte-order mark is otherwise valid UTF-8.
                raise UnicodeError
            yield piece.decode("utf-8-sig" if number == 1 else "utf-8")
        except UnicodeError:
            raise UserError(f"{name}, line {number}: not UTF-8 text. Save it as UTF-8.") from None


def read_lines(path: Path) -> Iterator[str]:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise UserError(f"{path}: {path.suffix} files are not read. Save it as JSON Lines.")
    try:
        with path.open("rb") as file:
            yield from decode_lines(file, str(path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_rows(path: Path) -> Iterator[Row]:
    """The objects of a JSON Lines file, or of a file that is one JSON array."""
    lines = enumerate(read_lines(path), 1)
    first = True
    for number, line in lines:
        if not line.strip():
            continue
        if first and line.startswith("version https://git-lfs"):
            raise UserError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
        if first and line.lstrip().startswith("["):
            yield from _array(path, number, "\n".join(chain([line], (rest for _, rest in lines))))
            return
        first = False
        yield _row(path, number, _parse(path, number, line))


def _parse(path: Path, first_line: int, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line, cause = first_line + error.lineno - 1, f"{error.msg}: column {error.colno}"
    except (RecursionError, ValueError):
        line, cause = first_line, "nested too deeply, or an overlong number"
    raise UserError(f"{path}, line {line}: not whole JSON ({cause}). {_SHAPE}")


def _row(path: Path, line: int, value: Any) -> Row:
    if not isinstance(value, dict):
        raise UserError(f"{path}, line {line}: not a JSON object. {_SHAPE}")
    return Row(path, line, value)


def _array(path: Path, line: int, text: str) -> Iterator[Row]:
    # The first parse vouches for the syntax; the walk finds the line of each element.
    count = len(_parse(path, line, text))
    decoder, counted, at = json.JSONDecoder(), 0, text.index("[")
    for _ in range(count):
        start = _skip_space(text, at + 1)
        line += text.count("\n", counted, start)
        value, end = decoder.raw_decode(text, start)
        counted, at = start, _skip_space(text, end)
        yield _row(path, line, value)


def _skip_space(text: str, at: int) -> int:
    match = _SPACE.match(text, at)
    return match.end() if match else at
