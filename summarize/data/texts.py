"""Small things done to texts."""

from collections.abc import Iterable, Iterator

_CHARACTERS_AT_ONCE = 500_000
_TEXTS_AT_ONCE = 2048


def in_chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    """Enough at a time for batch work, and few enough that its memory stays small."""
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
