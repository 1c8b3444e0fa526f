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
    """Return a want that also finds a nested name's outer field, since a header has only that."""
    outer = tuple(name.split(".")[0] for name in want.names if "." in name)
    return replace(want, tiers=(*want.tiers, outer)) if outer else want


def with_nested(table: Table, names: Iterable[str]) -> Table:
    """Return the table with a field added for each of the `names` that leads into another field.

    For a name that no row has, the first row's paths are added, so that the message lists them.
    """
    outer: dict[str, str] = {}
    for name in names:
        if table.nameless or "." not in name or fields.named(name, table.fields):
            continue
        if field := fields.outer(name, table.fields):
            outer |= dict.fromkeys(_name_or_paths(table, field, name), field)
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


def _name_or_paths(table: Table, field: str, name: str) -> list[str]:
    """Return the name, if any row has it, or else the paths inside the first row's `field`."""
    others: list[str] = []
    with quietly():
        for _, row in table.rows([field]):
            with suppress(Unusable):
                others = others or list(islice(paths(value_of(row, field), field), _MOST_SUGGESTED))
                value_of(row, name)
                return [name]
    return [path for path in others if path != field]


def paths(value: Any, path: str) -> Iterator[str]:
    """Yield the dotted name of each plain value under `path`, following a list's first item."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from paths(inner, f"{path}.{key}")
    elif isinstance(value, LISTS) and len(value):
        yield from paths(value[0], f"{path}.0")
    else:
        yield path
