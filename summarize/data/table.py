"""The table that every format is read into, and its values as text or as JSON."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from summarize.data import fields
from summarize.data.fields import Want
from summarize.data.source import RECORD_CHARACTERS, too_long
from summarize.runtime.errors import UserError
from summarize.runtime.logging import quietly

_SURROGATE = re.compile("[\ud800-\udfff]")
_INDEX = re.compile(r"-?[0-9]{1,9}")
_FIRST_ROWS = 20
LISTS = (list, tuple, np.ndarray)


class Number(str):
    """A JSON number as it was written, so that 1.50 keeps its zero."""

    __slots__ = ()


@dataclass
class Unusable(Exception):
    """A row or a value that gives no text, with the cause and whatever is there instead."""

    cause: str
    value: Any = None


Row = tuple[int, Mapping[str, Any] | Unusable]


@dataclass(frozen=True)
class Table:
    """Rows with named fields, from a file of any format, which can be read more than once.

    `rows(names)` may leave out the fields that are not named; `rows(None)` has them all. Each row
    comes with its number, which messages call a `unit`, such as "line". A `nameless` table has no
    header, just a source and a summary.
    """

    label: str
    unit: str
    fields: Sequence[str]
    rows: Callable[[Sequence[str] | None], Iterator[Row]]
    nameless: bool = False

    @cached_property
    def first_rows(self) -> list[Row]:
        """The first few rows, to judge the fields by. A fault in them waits for the reading."""
        found: list[Row] = []
        # A Dataset needs another library to decode a picture or a sound.
        with quietly(), suppress(UserError, ImportError):
            found.extend(islice(self.rows(None), _FIRST_ROWS))
        return found

    def place(self, number: int) -> str:
        return f"{self.label}, {self.unit} {number}"

    def choose(self, wants: Sequence[Want]) -> list[str]:
        """Return the name of this table's field for each of the `wants`."""
        if self.nameless and all(one.role != "group" for one in wants):
            return [self.fields[0 if one.role == "source" else -1] for one in wants]
        return fields.choose(self.fields, wants, self.label)


def empty_table(label: str) -> Table:
    return Table(label, "line", ["source", "target"], lambda _: iter(()), nameless=True)


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def value_of(row: Mapping[str, Any] | Unusable, name: str) -> Any:
    """Return a row's value for a field, whose name this row may spell in another case.

    A name such as `a.b.0` leads into objects and lists, also those that a cell holds as JSON.
    """
    if isinstance(row, Unusable):
        raise Unusable(row.cause)
    if name in row:
        return row[name]
    value: Any = row
    steps = name.split(".")
    while steps:
        value = unpacked(value)
        if isinstance(value, Mapping) and (key := fields.outer(".".join(steps), _keys(value))):
            value, steps = value[key], steps[key.count(".") + 1 :]
        elif isinstance(value, LISTS) and _is_index(steps[0], len(value)):
            value, steps = value[int(steps[0])], steps[1:]
        else:
            raise Unusable(f"no field {name!r} (found: {fields.listed(_keys(row))})")
    return value


def unpacked(value: Any) -> Any:
    """Return the object or list that a text holds as JSON, and any other value unchanged."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _keys(value: Mapping[Any, Any]) -> list[str]:
    return [key for key in value if isinstance(key, str)]


def _is_index(step: str, length: int) -> bool:
    return bool(_INDEX.fullmatch(step)) and -length <= int(step) < length


def text_of(table: Table, row: Row, name: str, *, may_be_blank: bool = False) -> str:
    """Return the field's stripped text. Raise `Unusable` if it has none."""
    return _usable_text(value_of(row[1], name), table, row[0], name, may_be_blank)


def texts_of(table: Table, row: Row, name: str, *, may_be_blank: bool = False) -> list[str]:
    """Return the stripped texts of a field that holds one text or a list of them."""
    value = value_of(row[1], name)
    items = value if isinstance(value, LISTS) else [value]
    if len(items) == 0:
        raise Unusable(f"the field {name!r} is an empty list")
    return [_usable_text(item, table, row[0], name, may_be_blank) for item in items]


def _usable_text(value: Any, table: Table, number: int, name: str, may_be_blank: bool) -> str:
    if isinstance(value, str):
        if len(value) > RECORD_CHARACTERS:
            raise too_long(table.place(number))
        if not value.isascii() and _SURROGATE.search(value):
            cause = "holds half of a character (a lone \\ud800-\\udfff escape, often a cut emoji)"
        elif (text := value.strip()) or may_be_blank:
            return text
        else:
            cause = "is blank"
    elif isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    elif isinstance(value, Unusable):
        cause = value.cause
    elif is_blank(value):
        cause = "is null"
    else:
        kinds = {bool: "true or false", dict: "an object", float: "a number", list: "a list"}
        cause = f"is {kinds.get(type(value), f'of type {type(value).__name__}')}, not text"
    raise Unusable(f"the field {name!r} {cause}")


def for_json(value: Any) -> Any:
    """Return a cell's value as something that JSON can hold."""
    value = value.value if isinstance(value, Unusable) else value
    if isinstance(value, Number):
        # A number that would not be written back the same stays the text that it was.
        number = json.loads(value) if len(value) < 100 else None
        return number if json.dumps(number) == value else str(value)
    if isinstance(value, dict):
        return {str(key): for_json(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [for_json(inner) for inner in value]
    if isinstance(value, str | int):
        return value
    if is_blank(value):
        return None
    return value if isinstance(value, float) and math.isfinite(value) else str(value)


def as_text(value: Any) -> str:
    """Return a cell's value as text: empty if it is missing, and JSON if it is no string."""
    plain = for_json(value)
    if plain is None:
        return ""
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()


def label_of(row: Row, name: str) -> str:
    """Return a row's value of a field as text, which is empty if it has none."""
    try:
        return as_text(value_of(row[1], name)).strip()
    except Unusable:  # A row may lack the field, as it may leave it blank.
        return ""
