"""JSON a value at a time, so that a file is never in memory whole and faults have a line."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from summarize.data import limits
from summarize.data.table import Unusable
from summarize.runtime.errors import UserError

_CHUNK = 1 << 18
# More than the longest escape or literal, which a chunk's end may have cut.
_MARGIN = 32
_SPACE = re.compile(r"[\s\ufeff]*")


class Number(str):
    """A JSON number as it was written, so that 1.50 keeps its zero."""

    __slots__ = ()


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) < len(members):
        for key, count in Counter(key for key, _ in members).items():
            if count > 1:
                found[key] = Unusable("is given twice", found[key])
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=Number, parse_float=Number)
_MEASURER = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len)


class TooDeep(Exception):
    pass


def parse(text: str, start: int = 0) -> tuple[Any, int]:
    """The value at `start`, and where it ends."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise TooDeep from None
    if text.count("[", start, end) + text.count("{", start, end) > limits.NESTING:
        level = [value]
        for _ in range(limits.NESTING):
            inside = (
                v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
            )
            level = [v for values in inside for v in values if type(v) in (dict, list)]
        if level:
            raise TooDeep
    return value, end


class Stream:
    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._text, self._at, self._ended = "", 0, False
        self._line, self._counted = 1, 0

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _read_more(self) -> None:
        self._line, rest = self.line, self._text[self._at :]
        # A value is parsed again after each read, so a long one gets all that it may need at once.
        is_long = len(rest) > 2 * _CHUNK
        more = self._file.read(max(_CHUNK, is_long * (limits.RECORD_CHARACTERS + 1 - len(rest))))
        self._text, self._at, self._counted, self._ended = rest + more, 0, 0, not more

    def peek(self) -> str:
        """The next character that is not white space; none at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._read_more()

    def fault(self, cause: str) -> UserError:
        return UserError(
            f"{self._name}, line {self.line}: not whole JSON ({cause}). Correct it there, or, if "
            "the file was cut off, copy it again."
        )

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                # Building the numbers of a value that proves too long would take many seconds.
                if len(self._text) - self._at > limits.RECORD_CHARACTERS:
                    _MEASURER.raw_decode(self._text, self._at)
                value, end = parse(self._text, self._at)
            except (TooDeep, RecursionError):
                raise limits.too_deep(f"{self._name}, line {self.line}") from None
            except json.JSONDecodeError as error:
                end = len(self._text)
                if self._ended or (error.pos < end - _MARGIN and "Unterminated" not in error.msg):
                    self._at = error.pos
                    raise self.fault(error.msg.removesuffix(" at")) from None
            if end - self._at > limits.RECORD_CHARACTERS:
                raise limits.too_long(f"{self._name}, line {self.line}")
            if self._ended or end < len(self._text) - _MARGIN:
                self._at = end
                return value
            self._read_more()

    def _take(self, expected: str) -> str:
        if not (found := self.peek()) or found not in expected:
            raise self.fault(f"expecting {' or '.join(expected)}")
        self._at += 1
        return found

    def children(self) -> Iterator[str | None]:
        """Stop at each value of an array or object, with its key. The caller must take it."""
        closing = "]" if self._take("[{") == "[" else "}"
        if self.peek() == closing:
            self._at += 1
            return
        while True:
            key = None
            if closing == "}":
                if self.peek() != '"':
                    raise self.fault("expecting a name in double quotes")
                key = self.value()
                self._take(":")
            self.peek()
            yield key
            if self._take("," + closing) == closing:
                return

    def skip(self) -> None:
        """Pass a value whose children may each be as long as a record."""
        for _ in self.children() if self.peek() in ("[", "{") else [None]:
            self.value()

    def finish(self) -> None:
        if self.peek():
            raise self.fault("more text after its end")
