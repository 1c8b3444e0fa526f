"""The cache of large corpora: private folders that one process writes and all others open."""

import hashlib
import json
import os
import shutil
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import DTypeLike, NDArray

from summarize.runtime.files import replacing_folder, sha256
from summarize.runtime.logging import log

T = TypeVar("T")
# Less data is read and tokenized in a few seconds, which is not worth a copy of users' text.
SMALLEST_BYTES = 10_000_000
_UNUSED_DAYS = 14
# Other code may make other pairs and tokens of the same files.
_CODE = Path(__file__).parents[1]


def folder() -> Path:
    """Return the cache's folder, which only its owner can open."""
    from huggingface_hub import cached_assets_path

    try:
        path = cached_assets_path("summarize", "corpora", assets_dir=os.getenv("HF_ASSETS_CACHE"))
    except ValueError as error:  # A file is in the way.
        raise NotADirectoryError(error) from None
    path.chmod(0o700)
    return path


def entry(kind: str, key: Any) -> Path:
    """Return the path for what `key` determines. The key is anything that JSON or `repr` shows."""
    code = [sha256(path) for path in sorted(_CODE.glob("data/**/*.py"))]
    text = json.dumps([key, code], sort_keys=True, default=repr)
    return folder() / f"{kind}-{hashlib.sha256(text.encode()).hexdigest()[:32]}"


def cached(
    kind: str, key: Any, write: Callable[[Path], object], read: Callable[[Path], T]
) -> T | None:
    """Return what `read` makes of the key's folder, which `write` fills if no process has yet.

    Return None, with a warning, if the cache cannot be written.
    """
    try:
        path = entry(kind, key)
        with _locked(path):
            with suppress(OSError, ValueError, EOFError):  # What is damaged is written again.
                os.utime(path)
                return read(path)
            _remove_unused(path.parent)
            with replacing_folder(path) as staging:
                staging.chmod(0o700)
                write(staging)
            return read(path)
    except OSError as error:
        log.warning(
            f"The {kind} are held in memory, since they cannot be cached ({error}). Make room, or "
            "set HF_ASSETS_CACHE to another folder."
        )
        return None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = FileLock(path.with_suffix(".lock"), mode=0o600)
    try:
        lock.acquire(timeout=5)
    except Timeout:
        log.info("Waiting for another process, which is preparing the same data.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _remove_unused(cache: Path) -> None:
    """Remove the entries that nothing has opened for a while, and what killed writers left."""
    for path in cache.iterdir():
        with suppress(OSError):
            if time.time() - path.lstat().st_mtime > _UNUSED_DAYS * 24 * 3600:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


@contextmanager
def appending_array(path: Path, dtype: DTypeLike) -> Iterator[BinaryIO]:
    """Yield a file for the bytes of a flat array of any length, which becomes a .npy file."""
    header: dict[str, Any] = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (0,)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)  # NumPy pads it, so that it can grow.
        start = file.tell()
        yield file
        header["shape"] = ((file.tell() - start) // np.dtype(dtype).itemsize,)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)


def mapped(path: Path) -> NDArray[Any]:
    """Return a .npy file as an array whose pages are read when they are used."""
    return np.asarray(np.load(path, mmap_mode="r"))


class StoredBytes:
    """A .npy file of bytes, read a slice at a time.

    Texts are gone through whole, and mapped pages would all count as the process's memory.
    """

    def __init__(self, path: Path) -> None:
        self._start: int = np.load(path, mmap_mode="r").offset
        self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)

    def __getitem__(self, span: slice) -> bytes:
        self._file.seek(self._start + span.start)
        return self._file.read(span.stop - span.start)
