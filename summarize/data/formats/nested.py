"""Fields inside other fields, named with dots as in `choices.0.message.content`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from summarize.data import fields
from summarize.data.fields import Want
from summarize.data.table import LISTS, Row, Table, Unusable, value_of
from summarize.runtime.logging import quietly

_MOST_SUGGESTED = 12


def with_outer_names(want: Want) -> Want:
    """The want that also finds the outer field of a nested name, which is all that a header has."""
    outer = tuple(name.split(".")[0] for name in want.names if "." in name)
    return replace(want, tiers=(*want.tiers, outer)) if outer else want


def with_nested(table: Table, names: Iterable[str]) -> Table:
    """The table with a field of its own for each of the `names` that leads into another field.

    In the place of a name that no row has come the first row's paths, for the message to list.
    """
    outer: dict[str, str] = {}
    for name in names:
        if table.nameless or "." not in name or fields.named(name, table.fields):
            continue
        if field := fields.outer(name, table.fields):
            outer |= dict.fromkeys(_found(table, field, name), field)
    if not outer:
        return table

    def rows(wanted: Sequence[str] | None) -> Iterator[Row]:
        for number, row in table.rows(wanted and [outer.get(name, name) for name in wanted]):
            inner = {}
            for name in outer:
                with suppress(Unusable):
                    inner[name] = value_of(row, name)
            yield number, row if isinstance(row, Unusable) else {**row, **inner}

    return replace(table, fields=[*table.fields, *outer], rows=rows)


def _found(table: Table, field: str, name: str) -> list[str]:
    """The name, if any row has it. Otherwise the paths inside the first row's `field`."""
    others: list[str] = []
    with quietly():
        for _, row in table.rows([field]):
            with suppress(Unusable):
                others = others or list(islice(paths(value_of(row, field), field), _MOST_SUGGESTED))
                value_of(row, name)
                return [name]
    return [path for path in others if path != field]


def paths(value: Any, path: str) -> Iterator[str]:
    """The name of each plain value inside the one at `path`. Of a list, only its first item's."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from paths(inner, f"{path}.{key}")
    elif isinstance(value, LISTS) and len(value):
        yield from paths(value[0], f"{path}.0")
    else:
        yield path
