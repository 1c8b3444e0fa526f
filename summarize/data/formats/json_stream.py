"""JSON values, parsed by `json` one at a time, so that a large file is never in memory whole.

ijson would not do: it refuses the NaN that Python writes, respells numbers such as 1e3, and gives
no line for a fault.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from summarize.data import limits
from summarize.data.table import Number, Unusable
from summarize.runtime.errors import UserError

_CHUNK = 1 << 18
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) < len(members):
        for key, count in Counter(key for key, _ in members).items():
            if count > 1:
                found[key] = Unusable("is given twice", found[key])
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=Number, parse_float=Number)
_MEASURER = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len)


def parse(text: str, start: int = 0) -> tuple[Any, int]:
    """The value at `start`, and where it ends. Past the limit on nesting, a `RecursionError`."""
    value, end = _DECODER.raw_decode(text, start)
    if text.count("[", start, end) + text.count("{", start, end) > limits.NESTING:
        level = [value]
        for _ in range(limits.NESTING):
            inside = (
                v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
            )
            level = [v for values in inside for v in values if type(v) in (dict, list)]
        if level:
            raise RecursionError
    return value, end


class Stream:
    """A place in a JSON file, from which the next value or the next value's children are read."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name, self._text, self._at, self.line = file, name, "", 0, 1

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _look_ahead(self, size: int) -> bool:
        """Hold the next `size` characters, or return False if the file ends sooner."""
        missing = size - (len(self._text) - self._at)
        if missing > 0 and (more := self._file.read(max(missing, _CHUNK))):
            self._text, self._at = self._text[self._at :] + more, 0
        return len(self._text) - self._at >= size

    def _fault(self, cause: str) -> UserError:
        return UserError(
            f"{self._name}, line {self.line}: not whole JSON ({cause}). Correct it there, or, if "
            "the file was cut off, copy it again."
        )

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end of the file."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._move(len(self._text))
            self._look_ahead(_CHUNK)
            if self._at == len(self._text):
                return ""
        self._move(found.start())
        return found[0]

    def value(self) -> Any:
        """Read the next value whole."""
        self.peek()
        limit = limits.RECORD_CHARACTERS
        # What is held may end inside the value: the second try holds more than a record may be.
        for size in (min(_CHUNK, limit), limit + 32):
            has_more = self._look_ahead(size)
            try:
                # Building the numbers of a value that proves too long would take many seconds.
                if len(self._text) - self._at > limit:
                    _MEASURER.raw_decode(self._text, self._at)
                value, end = parse(self._text, self._at)
            except RecursionError:
                raise limits.too_deep(f"{self._name}, line {self.line}") from None
            except json.JSONDecodeError as error:
                end = len(self._text) if "Unterminated" in error.msg else error.pos
                if end - self._at <= limit and (size > limit or not has_more):
                    self._move(error.pos)
                    raise self._fault(error.msg.removesuffix(" at")) from None
            else:
                # The margin is for a number that was cut, as in "1.5e-".
                if end - self._at <= limit and (end + 2 < len(self._text) or not has_more):
                    self._move(end)
                    return value
        raise limits.too_long(f"{self._name}, line {self.line}")

    def _take(self, expected: str) -> str:
        if not (found := self.peek()) or found not in expected:
            raise self._fault(f"expecting {' or '.join(expected)}")
        self._at += 1
        return found

    def children(self) -> Iterator[str | None]:
        """Stop before each value of an array or object, with its key. The caller must read it."""
        closing = "]" if self._take("[{") == "[" else "}"
        if self.peek() == closing:
            self._at += 1
            return
        while True:
            key = None
            if closing == "}":
                if self.peek() != '"':
                    raise self._fault("expecting a name in double quotes")
                key = self.value()
                self._take(":")
            self.peek()
            yield key
            if self._take("," + closing) == closing:
                return

    def skip(self) -> None:
        """Pass over a value whose children may each be as long as a record."""
        for _ in self.children() if self.peek() in ("[", "{") else [None]:
            self.value()

    def finish(self) -> None:
        if self.peek():
            raise self._fault("more text after its end")
