"""Writing files so that a reader never sees half of one."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from summarize.errors import UserError

# These end a line for `str.splitlines` and for some editors, and JSON leaves them bare.
_BARE_LINE_ENDS = {ord(end): f"\\u{ord(end):04x}" for end in "\x85\u2028\u2029"}


def write_text(path: Path, text: str) -> None:
    staging = path.with_name(f".{path.name}.new")
    staging.write_text(text, encoding="utf-8", newline="\n")
    staging.replace(path)


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def json_lines(rows: Iterable[Mapping[str, Any]]) -> str:
    lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return lines.translate(_BARE_LINE_ENDS)


def read_versioned(path: Path, known_version: int) -> dict[str, Any]:
    """One of our own JSON files, refused if a later release wrote it."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        newer = content["format_version"] > known_version
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged or not ours. Restore it from a copy.") from error
    if newer:
        raise UserError(
            f"{path} has format version {content['format_version']}, and this release reads up to "
            f"{known_version}. Upgrade summarize."
        )
    return content


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot make the folder {path}: {error.strerror}. Choose another --out."
        ) from error


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield a staging folder, which takes the place of `path` only once it is whole."""
    staging, old = (path.with_name(f".{path.name}.{end}") for end in ("new", "old"))
    shutil.rmtree(staging, ignore_errors=True)
    make_folder(staging)
    try:
        yield staging
        if path.exists():
            shutil.rmtree(old, ignore_errors=True)
            path.rename(old)
        staging.rename(path)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
