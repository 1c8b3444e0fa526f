"""What `evaluate` scores a model on: the pairs, their constant baseline, and any overlap."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from summarize import runs
from summarize.config import Config, FieldNames, settled
from summarize.data.pairs import Pair, digest
from summarize.data.rows import read_rows
from summarize.data.splits import (
    Splits,
    first,
    load_splits,
    locate,
    read_split,
    split_files,
    warn_if_seen,
)
from summarize.errors import UserError
from summarize.evaluation.baselines import best_constant
from summarize.messages import log


@dataclass(frozen=True)
class Task:
    name: str
    pairs: Sequence[Pair]
    constant: str | None
    warnings: list[str]


def load_task(
    model: str, data: str | None, split: str, limit: int | None, fields: FieldNames
) -> Task:
    run = Path(model).expanduser()
    config = runs.read_config(run) if runs.is_run(run) else None
    path = locate(data or _own_data(model, config, split))
    if config and not fields.model_fields_set and _has_fields(path, split, config):
        fields = config
    pairs = first(read_split(path, split, fields), limit, "test")
    name = split if path.is_dir() else "evaluated"
    if data is not None and path.is_file() and split != "test":
        log.warning(f"{path} is one file, so all of it is used, and --split is not.")
    warnings = _warn_if_changed(run, split, pairs) if data is None and limit is None else []

    trained_on = _trained_on(run, config) if config else None
    constant = None
    if trained_on and (data is None or not _has_training_data(path)):
        constant = best_constant(trained_on.train, trained_on.val)
    elif _has_training_data(path):
        constant = best_constant(read_split(path, "train", fields), read_split(path, "val", fields))
    if trained_on:
        warnings += warn_if_seen(pairs, trained_on.train, name)
    return Task(name, pairs, constant, warnings)


def _has_fields(data: Path, split: str, fields: FieldNames) -> bool:
    paths = split_files(data, split) if data.is_dir() else [data]
    row = next((row for path in paths for row in read_rows(path)), None)
    return row is not None and {fields.source_field, fields.target_field} <= row.fields.keys()


def _warn_if_changed(run: Path, split: str, pairs: Sequence[Pair]) -> list[str]:
    known = runs.read_record(run)["data"].get(split)
    if known is None or known == {"pairs": len(pairs), "sha256": digest(pairs)}:
        return []
    warning = (
        f"These {len(pairs):,} {split} pairs differ from the {known['pairs']:,} that the run used, "
        "so the scores are not comparable with its own."
    )
    log.warning(warning)
    return [warning]


def _has_training_data(path: Path) -> bool:
    return path.is_dir() and all(split_files(path, split) for split in ("train", "val"))


def _own_data(model: str, config: Config | None, split: str) -> str:
    if config is None:
        raise UserError(
            f"{model} is not a run folder. Check the path, or for another model pass --data."
        )
    data = settled(config.data)
    if file := {"train": data, "val": config.val_data, "test": config.test_data}[split]:
        return file
    if Path(data).is_file():
        raise UserError(f"The run {model} had no {split} split. Pass --data.")
    return data


def _trained_on(run: Path, config: Config) -> Splits | None:
    """The run's own training data, if it is still there unchanged."""
    try:
        splits = load_splits(config.model_copy(update={"no_test": True}))
        if digest(splits.train) == runs.read_record(run)["data"]["train"]["sha256"]:
            return splits
    except UserError:
        pass
    log.warning(
        f"The run's training data ({config.data}) is gone or changed, "
        "so overlap with it is not checked."
    )
    return None
