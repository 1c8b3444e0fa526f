"""Data that is already in Python, and what the `datasets` library loads."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

from summarize.data.pairs import PairWithReferences
from summarize.data.table import Row, Table, Unusable, empty_table
from summarize.runtime.errors import UserError
from summarize.runtime.files import note_input

_HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")
_FILE_NAME = re.compile(
    r".*\.(?:jsonl?|ndjson|[ct]sv|txt|xlsx?|parquet|gz|source|target|src|tgt|md)", re.I
)
_NOT_A_PAIR = "not a (source, summary) pair. Two lists become pairs with zip"
_INSTALL = "Run `make setup EXTRAS=datasets`, or `pip install datasets`."


def read_object(label: str, data: Any) -> Table:
    """Return the table in a `Dataset`, a data frame, a dict of columns, or pairs or dicts."""
    if getattr(data, "column_names", None) and hasattr(data, "with_format"):
        return _dataset(label, data)
    if hasattr(data, "columns") and hasattr(data, "to_dict"):
        data = data.to_dict("records")
    elif isinstance(data, Mapping):
        columns = list(data.values())
        are_sized = all(isinstance(c, Sized) and not isinstance(c, str) for c in columns)
        if not are_sized or len(set(map(len, columns))) > 1:
            raise UserError(f"{label} is a dict, but not of splits or of columns of one length.")
        data = _rows_of(data)
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise UserError(f"{label} is of type {type(data).__name__}. Give a path, or pairs.")
    items = data if isinstance(data, Sequence) else list(data)
    if not items:
        return empty_table(label)
    named = isinstance(items[0], Mapping)

    def rows(_: Sequence[str] | None) -> Iterator[Row]:
        for index, item in enumerate(items):
            if named and isinstance(item, Mapping):
                yield index, {str(key): value for key, value in item.items()}
            elif not named and isinstance(item, PairWithReferences):
                yield index, {"source": item.chq, "target": item.references}
            elif not named and isinstance(item, tuple | list) and len(item) == 2:
                yield index, {"source": item[0], "target": item[1]}
            else:
                yield index, Unusable("not a dict" if named else _NOT_A_PAIR)

    names = list(map(str, items[0])) if named else ["source", "target"]
    return Table(label, "index", names, rows, nameless=not named)


def _dataset(label: str, data: Any) -> Table:
    def rows(names: Sequence[str] | None) -> Iterator[Row]:
        chosen = data.select_columns(list(dict.fromkeys(names))) if names else data
        batches = chosen.with_format(None).iter(batch_size=256)
        return enumerate(row for batch in batches for row in _rows_of(batch))

    return Table(label, "index", list(data.column_names), rows)


def _rows_of(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def is_saved_dataset(folder: Path) -> bool:
    """Whether `save_to_disk` of the datasets library wrote the folder."""
    return (folder / "dataset_dict.json").is_file() or all(
        (folder / name).is_file() for name in ("dataset_info.json", "state.json")
    )


def load_saved_dataset(folder: Path) -> Any:
    try:
        import datasets
    except ImportError:
        raise UserError(f"{folder} was saved by the datasets library. {_INSTALL}") from None
    for path in folder.rglob("*"):
        note_input(path)
    try:
        return datasets.load_from_disk(str(folder.resolve()))
    except Exception as error:  # datasets, Arrow and json each raise their own.
        raise UserError(f"{folder} is damaged ({_brief_cause(error)}). Save it again.") from error


def may_be_on_hub(name: str, has_config: bool) -> bool:
    """Whether a name may be a data set's, and not a mistyped path, which must not be sent out."""
    owner, slash, _ = name.partition("/")
    if not _HUB_NAME.fullmatch(name) or _FILE_NAME.fullmatch(name):
        return False
    return has_config or (bool(slash) and not Path(owner).exists())


def load_from_hub(name: str, config: str | None) -> Any:
    absent = f"There is no file or folder {name}"
    try:
        import datasets
    except ImportError:
        raise UserError(
            f"{absent}. Check the path. For a data set on the Hub: {_INSTALL}"
        ) from None
    try:
        return datasets.load_dataset(name, config)
    except Exception as error:  # datasets and the Hub's client each raise their own.
        raise UserError(
            f"{absent}, and no such data set came from the Hub ({_brief_cause(error)}). Check the "
            "path, or the name, --data-config and the network; a gated one needs `hf auth login`."
        ) from error


def _brief_cause(error: Exception) -> str:
    return " ".join((str(error).strip() or type(error).__name__).splitlines()[:2])[:400].rstrip(".")
