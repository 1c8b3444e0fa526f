"""Grouping texts into chunks, and putting a text on one line."""

from collections.abc import Iterable, Iterator

_CHARACTERS_AT_ONCE = 500_000
_TEXTS_AT_ONCE = 2048


def in_chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    """The texts in lists that are long enough for batch work, and small in memory."""
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        size += len(text)
        if size >= _CHARACTERS_AT_ONCE or len(chunk) == _TEXTS_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def one_line(text: str) -> str:
    return " ".join(text.splitlines())
