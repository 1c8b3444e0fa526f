"""JSON Lines, JSON arrays, and pandas' six `orient`s, all parsed by the standard library.

JSON Lines is streamed, and any other layout is held whole. ijson would stream those too, but it
refuses the NaN that Python writes, respells numbers such as 1e3, and gives no line for a fault.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile, zip_longest
from typing import Any

from summarize.data import fields
from summarize.data.fields import Want
from summarize.data.formats.chats import is_turn
from summarize.data.formats.delimited import DELIMITED_SUFFIXES
from summarize.data.source import NESTING, RECORD_CHARACTERS, Source, too_deep, too_long
from summarize.data.table import Number, Row, Table, Unusable, empty_table
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_RECORDS_SEARCHED, _KEYS_SEARCHED = 20, 1000
_NOT_AN_OBJECT = 'not a JSON object. It must be one object, such as {"chq": "...", "faq": "..."}'
# Files that were joined end to end have a byte-order mark in the middle.
_NOT_SPACE = re.compile(r"[^\s\ufeff]")

# Each call reads the values anew, and gives each with the number of its line or record.
Values = Callable[[], Iterator[tuple[int, Any]]]


def is_json(source: Source) -> bool:
    """Whether a file is named or begins as JSON does. A CSV's title may begin with a bracket."""
    starts = '{"' if source.suffix in DELIMITED_SUFFIXES else ("{", "[")
    return source.suffix in JSON_SUFFIXES or source.opening().startswith(starts)


def read_json(source: Source, wants: Sequence[Want]) -> Table:
    """Return the table in a JSON file, whose first two lines show whether it is JSON Lines."""
    first, second = _first_lines(source)
    is_object = first.startswith("{") and not (second and _are_json_lines(first, second))
    if not (is_object or first.startswith("[")):
        return _records(source.name, "line", partial(_lines, source))
    values = _top_level_values(source)
    if isinstance(root := values[0][1], list):
        table: Table | None = _array_table(source.name, root, wants)
    else:
        table = _object_table(source, root, wants)
    if table and values[1:]:
        raise _not_json(f"{source.name}, line {values[1][0]}", "more text after its end")
    return table or _records(source.name, "line", lambda: iter(values))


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
            raise too_deep(f"{source.name}, line {number}") from None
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


def _parse(text: str, start: int = 0) -> tuple[Any, int]:
    """Return the value at `start` and its end. Raise `RecursionError` if it is nested too deep."""
    value, end = _DECODER.raw_decode(text, start)
    brackets = text.count("[", start, end) + text.count("{", start, end)
    if brackets > NESTING and _depth(value) > NESTING + isinstance(value, list):
        raise RecursionError
    return value, end


def _depth(value: Any) -> int:
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, inner), default=0) if isinstance(inner, list) else 0


def _not_json(place: str, cause: str) -> UserError:
    return UserError(
        f"{place}: not whole JSON ({cause}). Correct it there, or, if the file was cut off, copy "
        "it again."
    )


def _whole_text(source: Source) -> str:
    """Return a file's text. Stop early at a stretch without quotes that is past the limit."""
    blocks: list[str] = []
    with source.text() as file:
        while block := file.read(RECORD_CHARACTERS + 1):
            if len(block) > RECORD_CHARACTERS and '"' not in block:
                line = 1 + sum(earlier.count("\n") for earlier in blocks)
                raise too_long(f"{source.name}, line {line}")
            blocks.append(block)
    return "".join(blocks)


def _top_level_values(source: Source) -> list[tuple[int, Any]]:
    """Return the values that stand one after another in a file, each with its first line."""
    text = _whole_text(source)
    values, line, start, end = [], 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = _parse(text, start)
        except RecursionError:
            raise too_deep(f"{source.name}, line {line}") from None
        except json.JSONDecodeError as error:
            place = f"{source.name}, line {error.lineno}"
            raise _not_json(place, error.msg.removesuffix(" at")) from None
        values.append((line, value))
    return values


def _array_table(label: str, items: list[Any], wants: Sequence[Want]) -> Table:
    """Return the table in an array of objects, lists or texts."""
    first = items[0] if items else None
    if isinstance(first, str) and len(wants) == 1:
        return replace(_lists(label, [[text] for text in items], ["text"]), nameless=True)
    if not isinstance(first, list):
        return _records(label, "record", partial(enumerate, items, 1))
    names = [name if isinstance(name, str) else "" for name in first]
    has_wanted = all(want.candidates(names) for want in wants)
    if has_wanted and len(set(fields.recognised(names, wants))) > 1:
        return _lists(label, items[1:], names, start=2)
    table = _lists(label, items, [str(at) for at in range(len(first))])
    if len(first) != 2 or any(want.asked and want.tiers[0][0].isdecimal() for want in wants):
        return table
    log.info(f"{label} names no fields: each row is read as a source and its summary.")
    return replace(table, nameless=True)


def _object_table(source: Source, root: dict[str, Any], wants: Sequence[Want]) -> Table | None:
    """Return the table in a wrapper, in rows by their index or in columns. A record has none."""
    # After its data, a wrapper may have a text of any name.
    before_data = takewhile(lambda key: key != "data", root)
    if wants[0].candidates([key for key in before_data if not isinstance(root[key], list | dict)]):
        return None
    for key, value in root.items():
        if isinstance(value, Unusable) and isinstance(value.value, list | dict):
            raise UserError(f"{source.name}: the key {key!r} is given twice. Rename one.")
    lists = {key: value for key, value in root.items() if isinstance(value, list)}
    if {"columns", "data"} <= lists.keys():
        return _lists(source.name, root["data"], list(map(str, root["columns"])))
    if tables := [key for key, items in lists.items() if items and isinstance(items[0], dict)]:
        has_pair = len(wants) > 1 and all(want.candidates(list(root)) for want in wants)
        if has_pair or is_turn(lists[tables[0]][0]):  # One record, with a chat.
            return None
        if len(tables) > 1:
            raise UserError(
                f"{source.name} holds several lists of records ({fields.listed(tables)}). "
                "Save each as a file of its own, such as train.json."
            )
        return _array_table(source.name, lists[tables[0]], wants)

    # One line of JSON Lines whose texts are lists of sentences would pass for columns.
    column = dict if source.suffix in (".jsonl", ".ndjson") else list | dict
    if not root or not all(isinstance(value, column) for value in root.values()):
        return None
    keys, inner_keys = list(root), [] if lists else list(next(iter(root.values())))
    is_index = _names_a_field(inner_keys, wants) or keys[0].isdecimal()
    if lists or _names_a_field(keys, wants) or not is_index:
        return _column_table(source.name, root)
    has_ids = _are_ids(keys, inner_keys)
    rows = [{"id": key} | row if has_ids else row for key, row in root.items()]
    return _records(source.name, "record", partial(enumerate, rows, 1))


def _names_a_field(names: Sequence[str], wants: Sequence[Want]) -> bool:
    return any(want.candidates(names[:_KEYS_SEARCHED]) for want in wants)


def _are_ids(keys: Sequence[str], names: Sequence[str]) -> bool:
    """Whether the rows' `keys` add a field `id` to the `names`. A count from 0 says nothing."""
    return bool(keys) and keys[0] != "0" and not fields.named("id", names)


def _column_table(label: str, columns: dict[str, Any]) -> Table:
    """Return the table of columns that are lists, or objects with a key for each row."""
    first = next(iter(columns.values()))
    has_ids = isinstance(first, dict) and _are_ids(list(first), list(columns))

    def rows(names: Sequence[str] | None) -> Iterator[Row]:
        names = [name for name in names or columns if name in columns]
        read = (columns[name] for name in names)
        keyed = (cells.items() if isinstance(cells, dict) else enumerate(cells) for cells in read)
        for number, cells in enumerate(zip_longest(*keyed), 1):
            if None in cells or len({key for key, _ in cells}) > 1:
                raise UserError(
                    f"{label}, record {number}: the columns {fields.listed(names)} differ in "
                    "their length or their keys. Save the file as JSON Lines."
                )
            row = {name: value for name, (_, value) in zip(names, cells, strict=True)}
            yield number, {"id": cells[0][0]} | row if has_ids else row

    return Table(label, "record", [*columns, "id"] if has_ids else list(columns), rows)


def _lists(label: str, items: list[Any], names: Sequence[str], start: int = 1) -> Table:
    """Return a table whose rows are lists, with a value for each of the `names`."""

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        for number, cells in enumerate(items, start):
            if isinstance(cells, list) and len(cells) == len(names):
                yield number, dict(zip(names, cells, strict=True))
            else:
                yield number, Unusable(f"not a list of {len(names)} values, as the others are")

    return Table(label, "record", names, rows)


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
