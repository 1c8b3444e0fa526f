"""The fields of --group-by, which are read beside the pairs."""

from collections.abc import Mapping, Sequence

from summarize.data import fields
from summarize.data.pairs import Pairs
from summarize.data.table import Row, Table, Unusable, value_of
from summarize.data.values import as_text
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log


class Labels:
    """Reads each row's values of the --group-by fields, and checks that the data has them."""

    def __init__(self, asked: Sequence[str]) -> None:
        self.names = asked
        self._wants = {name: fields.want("group", "--group-by", name) for name in asked}
        self._seen: list[str] = []
        # Rows that are alike share one mapping.
        self._known: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = {}

    def of(self, table: Table) -> dict[str, str]:
        """For each --group-by field that the table has, its name there."""
        self._seen = [] if table.nameless else list(table.fields)
        return {
            name: table.choose([want])[0]
            for name, want in self._wants.items()
            if want.candidates(self._seen)
        }

    def read(self, row: Row, names: Mapping[str, str]) -> Mapping[str, str]:
        """A row's label for each of the fields that `of` found."""
        found = tuple((asked, label_of(row, name)) for asked, name in names.items())
        return self._known.setdefault(found, dict(found))

    def check(self, splits: Mapping[str, Pairs]) -> None:
        """Refuse a field that none of the scored splits has, and warn if only some have it."""
        for name in self._wants:
            without = [
                s for s, pairs in splits.items() if not any(name in g for g in pairs.groups())
            ]
            if len(without) == len(splits):
                raise UserError(
                    f"The pairs to score have no field {name!r} (found: "
                    f"{fields.listed(self._seen)}). Name another with --group-by."
                )
            for split in without:
                log.warning(f"The {split} pairs have no field {name!r}, so they are not grouped.")


def label_of(row: Row, name: str) -> str:
    """A row's value of a field as text, which is empty if it has none."""
    try:
        return as_text(value_of(row[1], name)).strip()
    except Unusable:  # A row may lack the field, as it may leave it blank.
        return ""
