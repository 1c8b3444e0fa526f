"""Making sure that a command writes over none of the files that it reads."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from summarize.runtime.errors import UserError

# A file's device and inode, which are the same under any of its names.
_Identity = tuple[int, int]
_read = ContextVar[dict[_Identity, str] | None]("read", default=None)


@contextmanager
def sparing_inputs(written: Iterable[Path]) -> Iterator[None]:
    """Refuse to go on if the block has read any of the files that are to be `written`.

    A folder, a run or half of a pair stands for files that only the reader finds, so the reader
    says which it opened. The error comes at the end, where nothing takes it for a bad file.
    """
    read: dict[_Identity, str] = {}
    token = _read.set(read)
    try:
        yield
    finally:
        _read.reset(token)
    for path in written:
        if (identity := _identity(path)) and (name := read.get(identity)):
            also = "" if name == str(path) else f" ({name})"
            raise UserError(f"--out would replace the input, {path}{also}. Choose another --out.")


def note_input(file: Path | int, name: str | None = None) -> None:
    """Count a path, or the file behind a descriptor, among the inputs of `sparing_inputs`."""
    if (read := _read.get()) is not None and (identity := _identity(file)):
        read.setdefault(identity, name or str(file))


def _identity(file: Path | int) -> _Identity | None:
    with suppress(OSError):
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
        return status.st_dev, status.st_ino
    return None
