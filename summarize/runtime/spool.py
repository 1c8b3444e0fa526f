"""Bytes and texts that move from memory to a temporary file once there are many.

The file has no name, so no other user can open it, and it goes when the process ends.
"""

import operator
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

_BYTES_IN_MEMORY = 1 << 22


class SpooledBytes:
    """Bytes that are appended to and sliced as a `bytearray` is."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._size, self._is_at_end = 0, True
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._size

    def __iadd__(self, more: bytes) -> Self:
        if not self._is_at_end:  # A seek would flush the file's buffer.
            self._file.seek(self._size)
        self._size, self._is_at_end = self._size + self._file.write(more), True
        return self

    def __getitem__(self, span: slice) -> bytes:
        self._is_at_end = False
        self._file.seek(span.start)
        return self._file.read(span.stop - span.start)


class SpooledTexts(Sequence[str]):
    """A list of texts that only grows. Each string is made when it is asked for."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._bytes, self._ends = SpooledBytes(), array("q", [0])
        for text in texts:
            self.append(text)

    def append(self, text: str) -> None:
        self._bytes += text.encode(errors="surrogatepass")
        self._ends.append(len(self._bytes))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        return list(map(self._text, at)) if isinstance(at, range) else self._text(at)

    def __iter__(self) -> Iterator[str]:
        return map(self._text, range(len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | SpooledTexts):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __reduce__(self) -> tuple[Any, ...]:
        """Let the texts be copied, or sent to the other processes of a launch."""
        return SpooledTexts, (list(self),)

    def _text(self, at: int) -> str:
        return self._bytes[self._ends[at] : self._ends[at + 1]].decode(errors="surrogatepass")
