"""JSON Lines, JSON arrays, and pandas' six `orient`s, all parsed by the standard library.

ijson would not do: it refuses the NaN that Python writes, respells numbers such as 1e3, and gives
no line for a fault. Nor would one `json.loads`, which builds a record of any length, and gives no
line for a row.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile, zip_longest
from json.decoder import JSONArray, JSONObject  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from summarize.data import fields
from summarize.data.fields import Want
from summarize.data.formats.chats import is_turn
from summarize.data.formats.delimited import DELIMITED_SUFFIXES
from summarize.data.source import NESTING, RECORD_CHARACTERS, Source, too_long
from summarize.data.table import Number, Row, Table, Unusable, empty_table
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_RECORDS_SEARCHED = 20
_MEMBERS_SEARCHED = 1000
_NOT_AN_OBJECT = 'not a JSON object. It must be one object, such as {"chq": "...", "faq": "..."}'
# Files that were joined end to end have a byte-order mark in the middle.
_NOT_SPACE = re.compile(r"[^\s\ufeff]|\Z")

# Each call reads the values anew, and gives each with the number of its line or record.
Values = Callable[[], Iterator[tuple[int, Any]]]


def is_json(source: Source) -> bool:
    """Whether a file is named or begins as JSON does. A CSV's title may begin with a bracket."""
    starts = '{"' if source.suffix in DELIMITED_SUFFIXES else ("{", "[")
    return source.suffix in JSON_SUFFIXES or source.opening().startswith(starts)


def read_json(source: Source, wants: Sequence[Want]) -> Table:
    """Return the table in a JSON file, whose first two lines show whether it is JSON Lines."""
    first, second = _first_lines(source)
    # Line numbers say nothing where all is on one line.
    unit = "line" if second else "record"
    if first.startswith("["):
        document = _Document(source, unit, levels=1)
        document.check_table()
        return _array_table(document, document.root.children, wants)
    if first.startswith("{") and not (second and _are_json_lines(first, second)):
        return _object_table(_Document(source, unit, levels=2), wants)
    return _records(source.name, "line", partial(_lines, source))


def _first_lines(source: Source) -> tuple[str, str]:
    """Return the first two lines that are not blank, or the start of a first that is too long."""
    found: list[str] = []
    with source.text() as file:
        while len(found) < 2 and (line := file.readline(RECORD_CHARACTERS + 1)):
            found += filter(None, [line.strip().lstrip("\ufeff")])
            if found and not line.endswith("\n"):
                break
    first, second, *_ = *found, "", ""
    return first, second


def _are_json_lines(first: str, second: str) -> bool:
    """Whether the first line is an object, or is a bad line that an object follows."""
    return _is_object(first) or (_is_object(second) and not first.endswith(("[", ":")))


def _is_object(line: str) -> bool:
    try:
        return line.startswith("{") and _parse(line)[1] == len(line)
    except (ValueError, RecursionError):
        return False


def _lines(source: Source) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(source.lines(), 1):
        if not (text := line.lstrip("\ufeff").strip()):
            continue
        try:
            value, end = _parse(text)
            if end < len(text):
                raise json.JSONDecodeError("More text after its end", text, end)
        except RecursionError:
            raise _too_deep(f"{source.name}, line {number}") from None
        except json.JSONDecodeError as error:
            value = Unusable(f"not whole JSON ({error.msg}: column {error.colno})")
        yield number, value


def _marking_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) < len(members):
        for key, count in Counter(key for key, _ in members).items():
            if count > 1:
                found[key] = Unusable("is given twice", found[key])
    return found


_DECODER = json.JSONDecoder(
    object_pairs_hook=_marking_repeats, parse_int=Number, parse_float=Number
)
# Finds where a value ends, and builds neither its objects nor its numbers.
_SKIPPER = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len)


def _parse(text: str, start: int = 0) -> tuple[Any, int]:
    """Return the value at `start` and its end. Raise `RecursionError` if it is nested too deep."""
    value, end = _DECODER.raw_decode(text, start)
    brackets = text.count("[", start, end) + text.count("{", start, end)
    if brackets > NESTING and _depth(value) > NESTING:
        raise RecursionError
    return value, end


def _depth(value: Any) -> int:
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, inner), default=0) if isinstance(inner, list) else 0


def _too_deep(place: str) -> UserError:
    return UserError(
        f"{place}: the record is nested deeper than the limit of {NESTING} levels. Flatten it."
    )


class _Node(NamedTuple):
    """Where a value starts in a document, with an array's or object's children and their keys."""

    start: int
    children: Sequence["_Node"] = ()
    keys: Sequence[str] = ()


class _Document:
    """A JSON file's text, and an outline of the outer `levels` of its first value.

    A record is built only when it is read, and one past the limit is refused unbuilt.
    """

    def __init__(self, source: Source, unit: str, levels: int) -> None:
        self.name, self.suffix, self.unit = source.name, source.suffix, unit
        with source.text() as file:
            self.text = file.read()
        self._window, self._window_start = "", 0
        try:
            self.root, self._end = self._outline(levels, self.text, self._next_start(0))
        except json.JSONDecodeError as error:
            raise self._not_json(error.msg, error.pos) from None

    def _outline(self, levels: int, text: str, start: int) -> tuple[_Node, int]:
        if not levels or not text.startswith(("[", "{"), start):
            return _Node(start), self._skip(start)
        inside, scan_child = (text, start + 1), partial(self._outline, levels - 1)
        if text[start] == "[":
            items, end = JSONArray(inside, scan_child)
            return _Node(start, items), end
        members, end = JSONObject(inside, True, scan_child, None, list)
        return _Node(start, [node for _, node in members], [key for key, _ in members]), end

    def _skip(self, start: int) -> int:
        """Return the end of the record at `start`, from a window of at most twice the limit."""
        # The margin is for a token that the window cuts, as in "1.5e-".
        if not self._window or not 0 <= start - self._window_start < RECORD_CHARACTERS - 32:
            self._window = self.text[start : start + 2 * RECORD_CHARACTERS]
            self._window_start = start
        offset = self._window_start
        try:
            end = offset + _SKIPPER.raw_decode(self._window, start - offset)[1]
        except RecursionError:
            raise _too_deep(self._place(start)) from None
        except json.JSONDecodeError as error:
            end = offset + (len(self._window) if "Unterminated" in error.msg else error.pos)
            if end - start <= RECORD_CHARACTERS:
                raise self._not_json(error.msg, offset + error.pos) from None
        if end - start > RECORD_CHARACTERS:
            raise too_long(self._place(start))
        return end

    def _next_start(self, at: int) -> int:
        return next(_NOT_SPACE.finditer(self.text, at)).start()

    def _place(self, at: int) -> str:
        line = self.text.count("\n", 0, at) + 1
        return f"{self.name}, line {line}"

    def _not_json(self, cause: str, at: int) -> UserError:
        return UserError(
            f"{self._place(at)}: not whole JSON ({cause.removesuffix(' at')}). Correct it there, "
            "or, if the file was cut off, copy it again."
        )

    def kind(self, node: _Node) -> str:
        """Return the value's first character."""
        return self.text[node.start]

    def check_table(self) -> None:
        """Refuse a table that has text after it, or a repeated key that would hide rows."""
        if (at := self._next_start(self._end)) < len(self.text):
            raise self._not_json("more text after its end", at)
        keys = self.root.keys
        if repeats := [key for key, count in Counter(keys).items() if count > 1]:
            place = self._place(self.root.children[keys.index(repeats[0])].start)
            raise UserError(f"{place}: the key {repeats[0]!r} is given twice. Rename one.")

    def value(self, node: _Node) -> Any:
        if node.children:  # The outline has checked only each child's length.
            self._skip(node.start)
        try:
            return _parse(self.text, node.start)[0]
        except RecursionError:
            raise _too_deep(self._place(node.start)) from None

    def values(self, nodes: Iterable[_Node], unit: str | None = None) -> Iterator[tuple[int, Any]]:
        """Yield each node's value, with the number of its line or its record."""
        line, counted = 1, 0
        for count, node in enumerate(nodes, 1):
            line, counted = line + self.text.count("\n", counted, node.start), node.start
            yield line if (unit or self.unit) == "line" else count, self.value(node)

    def records(self) -> Iterator[tuple[int, Any]]:
        """Yield the values that stand one after another in the file, each with its line."""
        return self.values(self._top_level(), "line")

    def _top_level(self) -> Iterator[_Node]:
        at = self.root.start
        while at < len(self.text):
            end = self._skip(at)
            yield _Node(at)
            at = self._next_start(end)


def _array_table(document: _Document, items: Sequence[_Node], wants: Sequence[Want]) -> Table:
    """Return the table in an array of objects, lists or texts."""
    values = partial(document.values, items)
    _, first = next(values(), (0, None))
    if isinstance(first, str) and len(wants) == 1:
        table = _lists(document, lambda: ((n, [text]) for n, text in values()), ["text"])
        return replace(table, nameless=True)
    if not isinstance(first, list):
        return _records(document.name, document.unit, values)
    names = [name if isinstance(name, str) else "" for name in first]
    has_wanted = all(want.candidates(names) for want in wants)
    if has_wanted and len(set(fields.recognised(names, wants))) > 1:
        return _lists(document, lambda: islice(values(), 1, None), names)
    table = _lists(document, values, [str(at) for at in range(len(first))])
    if len(first) != 2 or any(want.asked and want.tiers[0][0].isdecimal() for want in wants):
        return table
    log.info(f"{table.label} names no fields: each row is read as a source and its summary.")
    return replace(table, nameless=True)


def _object_table(document: _Document, wants: Sequence[Want]) -> Table:
    """Return the table in an object: a record, a wrapper, rows by their index, or columns."""
    root = document.root
    members = dict(islice(zip(root.keys, root.children, strict=True), _MEMBERS_SEARCHED))
    kinds = {key: document.kind(node) for key, node in members.items()}
    as_records = partial(_records, document.name, "line", document.records)
    # After its data, a wrapper may have a text of any name.
    before_data = takewhile(lambda key: key != "data", members)
    if wants[0].candidates([key for key in before_data if kinds[key] not in "[{"]):
        return as_records()
    if kinds.get("columns") == kinds.get("data") == "[":
        document.check_table()
        names = [str(document.value(node)) for node in members["columns"].children]
        return _lists(document, partial(document.values, members["data"].children), names)

    lists = {key: node.children for key, node in members.items() if kinds[key] == "["}
    if tables := [key for key, items in lists.items() if items and document.kind(items[0]) == "{"]:
        has_pair = len(wants) > 1 and all(want.candidates(list(members)) for want in wants)
        if has_pair or is_turn(document.value(lists[tables[0]][0])):  # One record, with a chat.
            return as_records()
        if len(tables) > 1:
            raise UserError(
                f"{document.name} holds several lists of records ({fields.listed(tables)}). "
                "Save each as a file of its own, such as train.json."
            )
        document.check_table()
        return _array_table(document, lists[tables[0]], wants)

    # One line of JSON Lines whose texts are lists of sentences would pass for columns.
    column_kinds = {"{"} if document.suffix in (".jsonl", ".ndjson") else {"[", "{"}
    if not members or not set(kinds.values()) <= column_kinds:
        return as_records()
    document.check_table()
    if not lists and not _names_a_field(list(members), wants):
        inner_keys = root.children[0].keys[:_MEMBERS_SEARCHED]
        if _names_a_field(inner_keys, wants) or root.keys[0].isdecimal():
            return _index_table(document, _are_ids(root.keys, inner_keys))
    return _column_table(document, members)


def _names_a_field(names: Sequence[str], wants: Sequence[Want]) -> bool:
    return any(want.candidates(names) for want in wants)


def _are_ids(keys: Sequence[str], names: Sequence[str]) -> bool:
    """Whether the rows' `keys` add a field `id` to the `names`. A count from 0 says nothing."""
    return bool(keys) and keys[0] != "0" and not fields.named("id", names)


def _index_table(document: _Document, has_ids: bool) -> Table:
    def values() -> Iterator[tuple[int, Any]]:
        root = document.root
        for key, (number, row) in zip(root.keys, document.values(root.children), strict=True):
            yield number, {"id": key} | row if has_ids and isinstance(row, dict) else row

    return _records(document.name, document.unit, values)


def _column_table(document: _Document, columns: dict[str, _Node]) -> Table:
    has_ids = _are_ids(document.root.children[0].keys, list(columns))

    def rows(names: Sequence[str] | None) -> Iterator[Row]:
        names = [name for name in names or columns if name in columns]
        keyed_cells = (zip_longest(columns[name].keys, columns[name].children) for name in names)
        for number, cells in enumerate(zip_longest(*keyed_cells), 1):
            if None in cells or len({key for key, _ in cells}) > 1:
                raise UserError(
                    f"{document.name}, record {number}: the columns {fields.listed(names)} "
                    "differ in their length or their keys. Save the file as JSON Lines."
                )
            row = {name: document.value(node) for name, (_, node) in zip(names, cells, strict=True)}
            yield number, {"id": cells[0][0]} | row if has_ids else row

    return Table(document.name, "record", [*columns, "id"] if has_ids else list(columns), rows)


def _lists(document: _Document, values: Values, names: Sequence[str]) -> Table:
    """Return a table whose rows are lists, with a value for each of the `names`."""

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        for number, cells in values():
            if isinstance(cells, list) and len(cells) == len(names):
                yield number, dict(zip(names, cells, strict=True))
            else:
                yield number, Unusable(f"not a list of {len(names)} values, as the others are")

    return Table(document.name, document.unit, names, rows)


def _records(label: str, unit: str, values: Values) -> Table:
    """Return a table whose rows are objects, with the fields of the first few."""

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        for number, value in values():
            yield number, value if isinstance(value, dict | Unusable) else Unusable(_NOT_AN_OBJECT)

    names: dict[str, str] = {}
    fault = None
    for number, row in islice(rows(None), _RECORDS_SEARCHED):
        if isinstance(row, Unusable):
            fault = fault or f"{label}, {unit} {number}: {row.cause}."
        else:
            # A later record may spell a name otherwise; one record may also have both spellings.
            earlier = set(names.values())
            names |= {key: plain for key in row if (plain := fields.plain(key)) not in earlier}
    if not names and fault:
        raise UserError(f"{fault} No record near the start can be read. Check the file's format.")
    if not names:
        return replace(empty_table(label), unit=unit, rows=rows)
    return Table(label, unit, list(names), rows)
