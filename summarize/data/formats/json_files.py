"""JSON Lines, JSON arrays, and pandas' six `orient`s.

ijson would not do: it refuses the NaN that Python writes, respells numbers such as 1e3, and gives
no line for a fault.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest
from typing import Any, TextIO

from summarize.data import fields
from summarize.data.fields import Want
from summarize.data.formats.chats import is_turn
from summarize.data.formats.delimited import DELIMITED_SUFFIXES
from summarize.data.source import NESTING, RECORD_CHARACTERS, Source, too_deep, too_long
from summarize.data.table import Number, Row, Table, Unusable, nothing
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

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
    if text.count("[", start, end) + text.count("{", start, end) > NESTING:
        level = [value]
        for _ in range(NESTING):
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
        limit = RECORD_CHARACTERS
        # What is held may end inside the value: the second try holds more than a record may be.
        for size in (min(_CHUNK, limit), limit + 32):
            has_more = self._look_ahead(size)
            try:
                # Building the numbers of a value that proves too long would take many seconds.
                if len(self._text) - self._at > limit:
                    _MEASURER.raw_decode(self._text, self._at)
                value, end = parse(self._text, self._at)
            except RecursionError:
                raise too_deep(f"{self._name}, line {self.line}") from None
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
        raise too_long(f"{self._name}, line {self.line}")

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


JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
Values = Callable[[], Iterator[tuple[int, Any]]]
_RECORDS_SEARCHED = 20
_MEMBERS_SEARCHED = 1000
_SHAPE = 'one object, such as {"chq": "...", "faq": "..."}'


def is_json(source: Source) -> bool:
    """Whether a file is named or begins as JSON does. A CSV's title may begin with a bracket."""
    starts = '{"' if source.suffix in DELIMITED_SUFFIXES else ("{", "[")
    return source.suffix in JSON_SUFFIXES or source.opening().startswith(starts)


def read_json(source: Source, wants: Sequence[Want]) -> Table:
    """The table in a JSON file, whose first two lines show whether it is JSON Lines."""
    first, second = _first_lines(source)
    if first[0] != "[" and second and (_is_object(first) or _follows_a_bad_line(first, second)):
        return _records(source, "line", partial(_lines, source))
    # Line numbers say nothing where all is on one line.
    layout = _Document(source, wants, "line" if second else "record")
    if first[0] == "[":
        return layout.array()
    if first[0] == "{":
        return layout.object()
    return _records(source, "line", partial(_lines, source))


def _first_lines(source: Source) -> tuple[str, str]:
    """The first two lines that are not blank, or only the start of a first that is too long."""
    found: list[str] = []
    with source.text() as file:
        while len(found) < 2 and (line := file.readline(RECORD_CHARACTERS + 1)):
            found += filter(None, [line.strip().lstrip("\ufeff")])
            if found and not line.endswith("\n"):
                break
    first, second, *_ = *found, "", ""
    return first or " ", second


def _is_object(line: str) -> bool:
    try:
        return line.startswith("{") and parse(line)[1] == len(line)
    except (ValueError, RecursionError):
        return False


def _follows_a_bad_line(first: str, second: str) -> bool:
    return _is_object(second) and not first.endswith(("[", ":"))


def _lines(source: Source) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(source.lines(), 1):
        # Files that were joined end to end have a byte-order mark in the middle.
        if not (text := line.lstrip("\ufeff").strip()):
            continue
        try:
            value, end = parse(text)
            if end < len(text):
                raise json.JSONDecodeError("More text after its end", text, end)
        except RecursionError:
            raise too_deep(f"{source.name}, line {number}") from None
        except json.JSONDecodeError as error:
            value = Unusable(f"not whole JSON ({error.msg}: column {error.colno})")
        yield number, value


def _records(source: Source, unit: str, values: Values) -> Table:
    """A table whose rows are objects. Its fields are those of the first few."""

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        for number, value in values():
            usable = isinstance(value, dict | Unusable)
            yield number, value if usable else Unusable(f"not a JSON object. It must be {_SHAPE}")

    names: dict[str, str] = {}
    fault = None
    for number, row in islice(rows(None), _RECORDS_SEARCHED):
        if isinstance(row, Unusable):
            fault = fault or f"{source.name}, {unit} {number}: {row.cause}."
        else:
            # A later record may spell a name otherwise; one record may also have both spellings.
            earlier = set(names.values())
            names |= {key: plain for key in row if (plain := fields.plain(key)) not in earlier}
    if not names and fault:
        raise UserError(f"{fault} No record near the start can be read. Check the file's format.")
    if not names:
        return replace(nothing(source.name), unit=unit, rows=rows)
    return Table(source.name, unit, list(names), rows)


@dataclass(frozen=True)
class _Document:
    """A file that is one JSON value, or several that each span lines."""

    source: Source
    wants: Sequence[Want]
    unit: str

    @contextmanager
    def _stream(self) -> Iterator[Stream]:
        with self.source.text() as file:
            yield Stream(file, self.source.name)

    def _children(self, member: str | None = None) -> Iterator[tuple[int, str | None, Any]]:
        """The number, key and value of each child of the whole, or of one of its members."""
        with self._stream() as stream:
            for outer in stream.children() if member is not None else [None]:
                if outer != member:
                    stream.skip()
                    continue
                for count, key in enumerate(stream.children(), 1):
                    yield stream.line if self.unit == "line" else count, key, stream.value()
            stream.finish()

    def _values(self, member: str | None = None) -> Iterator[tuple[int, Any]]:
        return ((number, value) for number, _, value in self._children(member))

    def _one_after_another(self) -> Iterator[tuple[int, Any]]:
        with self._stream() as stream:
            while stream.peek():
                yield stream.line, stream.value()

    def array(self, member: str | None = None) -> Table:
        """The table in an array of objects, lists or texts: the whole file, or its `member`."""
        values = partial(self._values, member)
        _, first = next(values(), (0, None))
        if isinstance(first, str) and len(self.wants) == 1:
            table = self._lists(lambda: ((n, [text]) for n, text in values()), ["text"])
            return replace(table, nameless=True)
        if not isinstance(first, list):
            return _records(self.source, self.unit, values)
        names = [name if isinstance(name, str) else "" for name in first]
        is_header = all(one.candidates(names) for one in self.wants)
        if is_header and len(set(fields.recognised(names, self.wants))) > 1:
            return self._lists(lambda: islice(values(), 1, None), names)
        table = self._lists(values, [str(at) for at in range(len(first))])
        if len(first) == 2 and not self._asks_by_place():
            log.info(
                f"{table.label} names no fields: each row is read as a source and its summary."
            )
            return replace(table, nameless=True)
        return table

    def _asks_by_place(self) -> bool:
        return any(one.asked and one.tiers[0][0].isdecimal() for one in self.wants)

    def _lists(self, values: Values, names: Sequence[str]) -> Table:
        def rows(_: Sequence[str] | None) -> Iterator[Row]:
            for number, cells in values():
                if isinstance(cells, list) and len(cells) == len(names):
                    yield number, dict(zip(names, cells, strict=True))
                else:
                    yield number, Unusable(f"not a list of {len(names)} values, as the others are")

        return Table(self.source.name, self.unit, names, rows)

    def object(self) -> Table:
        """The table in an object: a wrapper, columns, rows by their index, or a lone record."""
        if (members := self._survey()) is None:
            return _records(self.source, "line", self._one_after_another)
        kinds = {key: kind for key, (kind, _) in members.items()}
        if kinds.get("columns") == kinds.get("data") == "[":
            names = [str(name) for _, name in self._values("columns")]
            return self._lists(partial(self._values, "data"), names)
        tables = [
            key for key, (kind, first) in members.items() if kind == "[" and type(first) is dict
        ]
        has_pair = self.wants[1:] and all(one.candidates(list(members)) for one in self.wants)
        if tables and (has_pair or is_turn(members[tables[0]][1])):  # One record, with a chat.
            return _records(self.source, "line", self._one_after_another)
        if len(tables) > 1:
            raise UserError(
                f"{self.source.name} holds several lists of records ({fields.listed(tables)}). "
                "Save each as a file of its own, such as train.json."
            )
        if tables:
            return self.array(tables[0])
        # One line of JSON Lines whose texts are lists of sentences would pass for columns.
        columns = {"{"} if self.source.suffix in (".jsonl", ".ndjson") else {"[", "{"}
        if not members or not set(kinds.values()) <= columns:
            return _records(self.source, "line", self._one_after_another)
        first = next(iter(members))
        if set(kinds.values()) == {"{"} and not self._names_a_field(list(members)):
            inner = [str(key) for _, key, _ in islice(self._children(first), _MEMBERS_SEARCHED)]
            if self._names_a_field(inner) or first.isdecimal():
                return _records(
                    self.source, self.unit, partial(self._keyed, _are_ids(first, inner))
                )
        _, key, _ = next(self._children(first), (0, None, None))
        keyed = _are_ids(key, list(members))
        rows = partial(self._columns, list(members), keyed)
        return Table(self.source.name, "record", [*members, *["id"] * keyed], rows)

    def _keyed(self, keys_are_ids: bool) -> Iterator[tuple[int, Any]]:
        for number, key, row in self._children():
            yield number, {"id": key} | row if keys_are_ids and isinstance(row, dict) else row

    def _names_a_field(self, names: list[str]) -> bool:
        return any(one.candidates(names) for one in self.wants)

    def _survey(self) -> dict[str, tuple[str, Any]] | None:
        """Each member's first character and first child. None if the object is itself a record."""
        members = {}
        with self._stream() as stream:
            for key in islice(stream.children(), _MEMBERS_SEARCHED):
                kind, first = stream.peek(), None
                if kind in ("[", "{"):
                    for count, _ in enumerate(stream.children()):
                        child = stream.value()
                        first = first if count else child
                elif self.wants[0].candidates([str(key)]) and "data" not in members:
                    return None
                else:
                    stream.value()
                members[str(key)] = kind, first
        return members

    def _columns(self, every: list[str], keyed: bool, names: Sequence[str] | None) -> Iterator[Row]:
        """The rows of an object of columns, each of which is streamed by a reader of its own."""
        names = [name for name in names or every if name in every]
        for number, cells in enumerate(zip_longest(*map(self._children, names)), 1):
            if None in cells or len({key for _, key, _ in cells}) > 1:
                raise UserError(
                    f"{self.source.name}, record {number}: the columns {fields.listed(names)} "
                    "differ in their length or their keys. Save the file as JSON Lines."
                )
            row = {name: cell[2] for name, cell in zip(names, cells, strict=True)}
            yield number, {"id": cells[0][1]} | row if keyed else row


def _are_ids(first_key: str | None, names: Sequence[str]) -> bool:
    """Whether the keys of an object's rows give it a field `id`. A count from 0 says nothing."""
    return first_key not in (None, "0") and not fields.named("id", names)
