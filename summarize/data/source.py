"""A file's bytes and text, from a path, a pipe or gzip, and the limits on their size."""

import gzip
import io
import warnings
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO, Self, TextIO

from summarize.runtime.errors import UserError
from summarize.runtime.files import find_encoding, note_input
from summarize.runtime.logging import refuse_or_warn

RECORD_CHARACTERS = 10_000_000
NESTING = 100
PIPE_BYTES = 1_000_000_000
# Compressed data may expand to its allowance, or to this many times its size if that is more.
EXPANSION = 100
ALLOWANCE = 200_000_000
# A workbook's XML takes far more memory than its size, and its table of texts is held whole.
WORKBOOK_ALLOWANCE = 50_000_000
WORKBOOK_BYTES = 2_000_000_000
_CHUNK = 1 << 20
_HELD_IN_MEMORY = 16 << 20


def too_long(place: str) -> UserError:
    return UserError(
        f"{place}: the record is longer than the limit of {RECORD_CHARACTERS:,} characters. Look "
        "for a missing quote or line end, or shorten it."
    )


def too_deep(place: str) -> UserError:
    return UserError(
        f"{place}: the record is nested deeper than the limit of {NESTING} levels. Flatten it."
    )


def check_expansion(name: str, packed: int, expanded: int, allowance: int = ALLOWANCE) -> None:
    """Refuse a file whose `packed` bytes have `expanded` too far."""
    if expanded > max(allowance, EXPANSION * packed):
        raise UserError(
            f"{name} expands past the limit of {allowance // 10**6} MB or {EXPANSION} times its "
            "size, whichever is more. If it is real data, save it as plain JSON Lines or CSV."
        )


@contextmanager
def reading(name: str, kind: str, remedy: str) -> Iterator[None]:
    """Turn any error inside the block into a `UserError` that names the file."""
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles it skips.
            yield
    except UserError:
        raise
    except Exception as error:  # Each layer, from zip to XML to Arrow, has its own kinds.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise UserError(f"{name} cannot be read as {kind} ({cause}). {remedy}") from error


class _SharedFileReader(io.RawIOBase):
    """A reader with its own position in a file that other readers share."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._at = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(self._at)
        self._at = self._file.seek(offset, whence)
        return self._at

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._at)
        found = self._file.read(len(buffer))
        buffer[: len(found)] = found
        self._at += len(found)
        return len(found)


class Source:
    """An input file or pipe, by the name that messages give it. `encoding` is --encoding."""

    def __init__(self, name: str, content: Path | IO[bytes], encoding: str | None = None) -> None:
        self.name, self._content, self._given_encoding = name, content, encoding
        with self.stored() as file:
            self.gzipped = file.read(2) == b"\x1f\x8b"
        self.suffix = Path(name.lower().removesuffix(".gz")).suffix

    @classmethod
    def of_file(cls, path: Path, encoding: str | None = None) -> Self:
        note_input(path)
        try:
            with path.open("rb") as file:
                if not path.is_file():
                    return cls.of_stream(str(path), file, encoding)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        return cls(str(path), path, encoding)

    @classmethod
    def of_stream(cls, name: str, stream: BinaryIO, encoding: str | None = None) -> Self:
        """Return a source that holds a copy of a stream, since a stream is read only once."""
        with suppress(OSError):  # A stream in memory has no descriptor.
            note_input(stream.fileno(), name)
        # Its temporary file has no name, so a killed process leaves nothing behind.
        held = SpooledTemporaryFile(_HELD_IN_MEMORY)  # noqa: SIM115
        while chunk := stream.read(_CHUNK):
            if held.tell() + len(chunk) > PIPE_BYTES:
                raise UserError(
                    f"{name} gives more than the limit of {PIPE_BYTES // 10**6:,} MB for a "
                    "pipe. Save it as a file."
                )
            held.write(chunk)
            if len(chunk) < _CHUNK:
                break  # To read on would make a terminal wait for a second Ctrl-D.
        source = cls(name, held, encoding)
        weakref.finalize(source, held.close)
        return source

    @property
    def size(self) -> int:
        content = self._content
        return content.stat().st_size if isinstance(content, Path) else content.seek(0, io.SEEK_END)

    def stored(self) -> BinaryIO:
        """Open the bytes as they are stored, gzipped or not."""
        if isinstance(self._content, Path):
            return self._content.open("rb")
        return io.BufferedReader(_SharedFileReader(self._content))

    def _chunks(self) -> Iterator[bytes]:
        with self.stored() as stored:
            file, expanded = gzip.GzipFile(fileobj=stored) if self.gzipped else stored, 0
            try:
                while chunk := file.read(_CHUNK):
                    expanded += len(chunk)
                    check_expansion(self.name, stored.tell(), expanded)
                    yield chunk
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise UserError(
                    f"{self.name} is a damaged or cut-off gzip file ({error}). Copy it again."
                ) from None

    @cached_property
    def head(self) -> bytes:
        """The first bytes, after gzip."""
        return next(self._chunks(), b"")[:4096]

    @cached_property
    def encoding(self) -> str:
        """The text's encoding. All of the file is read for it, so damage and bombs show early."""
        return find_encoding(self._chunks, self.name, self._given_encoding)

    @contextmanager
    def text(self, newline: str | None = None) -> Iterator[TextIO]:
        encoding = self.encoding
        with self.stored() as stored:
            file = gzip.GzipFile(fileobj=stored) if self.gzipped else stored
            with io.TextIOWrapper(file, encoding, newline=newline) as text:
                yield text

    def lines(self) -> Iterator[str]:
        """Yield the lines, with their line ends. Only LF, CRLF and CR end a line."""
        with self.text(newline="") as file:
            read = partial(file.readline, RECORD_CHARACTERS + 3)
            for number, line in enumerate(iter(read, ""), 1):
                if len(line) > RECORD_CHARACTERS < len(line.rstrip("\r\n")):
                    raise too_long(f"{self.name}, line {number}")
                yield line

    def texts(self) -> Iterator[str]:
        """Yield the lines, stripped, for a file that holds a text on each."""
        first_cr, has_lf = None, False
        for number, line in enumerate(self.lines(), 1):
            if first_cr is None and line.endswith("\r"):
                first_cr = number
            has_lf = has_lf or line.endswith("\n")
            yield line.strip()
        if first_cr and has_lf:
            refuse_or_warn(
                f"{self.name}, line {first_cr}: a lone carriage return ends this line, unlike the "
                "others, so the later lines may be out of step. Remove it, or make it a line feed."
            )

    def opening(self) -> str:
        """Return the text's start, from its first character that is not white space."""
        with self.text() as file:
            while chunk := file.read(4096):
                if chunk := chunk.lstrip().lstrip("\ufeff"):
                    return chunk + file.read(200)
        return ""
