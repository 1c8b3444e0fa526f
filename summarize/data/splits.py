"""Finding and reading the training, validation and test pairs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from summarize.config import Config, FieldNames, flag
from summarize.data.pairs import Pair, count_seen
from summarize.data.rows import read_rows
from summarize.errors import UserError
from summarize.messages import log

# For each split, the layouts in order of preference. The files of one layout are halves of the
# split; another layout in the same folder is another copy of it, and is not read.
_LAYOUTS: dict[str, list[tuple[str, ...]]] = {
    "train": [
        ("contrast.noperturb", "contrast.perturb"),
        ("contrast.nopeturb", "contrast.peturb"),  # As QFCL's generator spells them.
        ("train.json",),
        ("train.jsonl",),
        ("train_no_perturbation.json", "train_perturbation.json"),
    ],
    "val": [("val.json",), ("val.jsonl",)],
    "test": [("test.json",), ("test.jsonl",)],
}
# People who correct the generator's spelling often rename only one half.
_RESPELT = {"contrast.noperturb": "contrast.nopeturb", "contrast.perturb": "contrast.peturb"}


@dataclass(frozen=True)
class Splits:
    train: Sequence[Pair]
    val: Sequence[Pair]
    test: Sequence[Pair]


def locate(data: str | os.PathLike[str]) -> Path:
    """The file or folder that `data` names. `sample` is the bundled data, unless it is a path."""
    path = Path(data).expanduser()
    if path.exists():
        return path
    if data == "sample":
        installed = Path(__file__).with_name("sample")
        return installed if installed.is_dir() else Path(__file__).parents[2] / "data" / "sample"
    hint = "Run `summarize prepare meqsum --out DIR` first." if path.name == "meqsum" else ""
    raise UserError(f"There is no file or folder {data}. {hint or 'Check the path.'}")


def read_pairs(path: Path, fields: FieldNames) -> list[Pair]:
    return [
        Pair(
            row.text(fields.source_field, "--source-field"),
            row.text(fields.target_field, "--target-field"),
        )
        for row in read_rows(path)
    ]


def split_files(folder: Path, split: str) -> list[Path]:
    """The files that make up a split; none if the folder lacks it."""
    for layout in _LAYOUTS[split]:
        spellings = [(folder / name, folder / _RESPELT.get(name, name)) for name in layout]
        found = [a if a.is_file() else b for a, b in spellings if a.is_file() or b.is_file()]
        if found:
            return found
    return []


def read_split(data: Path, split: str, fields: FieldNames) -> list[Pair]:
    """One split of a folder, or all of a file."""
    paths = split_files(data, split) if data.is_dir() else [data]
    if not paths:
        remedy = {"val": ", or name a file with --val-data", "test": ", or train with --no-test"}
        others = sorted(path.name for path in data.glob(f"{split}*"))
        near = f" ({', '.join(others)} is not read)" if others else ""
        raise UserError(
            f"{data} has no {split} split{near}. Add {split}.jsonl in JSON Lines"
            f"{remedy.get(split, '')}."
        )
    if data.is_dir():
        present = (data / name for layout in _LAYOUTS[split] for name in layout)
        if unread := [path.name for path in present if path.is_file() and path not in paths]:
            log.warning(f"Not reading {', '.join(unread)}: {paths[0]} gives the {split} split.")

    pairs = read_pairs(paths[0], fields)
    for path in paths[1:]:
        known, half = set(pairs), read_pairs(path, fields)
        new = [pair for pair in half if pair not in known]
        again = f"; {len(half) - len(new)} in both count once" if len(new) < len(half) else ""
        log.info(
            f"Reading both {paths[0].name} ({len(pairs)}) and {path.name} ({len(half)}){again}."
        )
        pairs += new
    if not pairs:
        raise UserError(f"{paths[0]} holds no pairs. Add some, or name other data.")
    return pairs


def load_dataset(
    folder: str | os.PathLike[str], *, source_field: str = "chq", target_field: str = "faq"
) -> tuple[Sequence[Pair], Sequence[Pair], Sequence[Pair]]:
    """The training, validation and test pairs of a folder, stripped."""
    path, fields = locate(folder), FieldNames(source_field=source_field, target_field=target_field)
    if not path.is_dir():
        raise UserError(f"{path} is a file. Name the folder that holds the three splits.")
    train, val, test = (read_split(path, split, fields) for split in ("train", "val", "test"))
    return train, val, test


def first(pairs: Sequence[Pair], limit: int | None, split: str) -> Sequence[Pair]:
    if limit is None or len(pairs) <= limit:
        return pairs
    setting = flag(f"max_{split}_samples")
    log.info(f"Using the first {limit:,} of {len(pairs):,} {split} pairs ({setting}).")
    return pairs[:limit]


def warn_if_seen(pairs: Sequence[Pair], training: Sequence[Pair], name: str) -> list[str]:
    """Warn of sources that were trained on, and return the warning for the report."""
    if not (seen := count_seen(pairs, training)):
        return []
    warning = (
        f"{seen:,} of {len(pairs):,} {name} sources are training sources: scores are inflated."
    )
    log.warning(warning)
    return [warning]


def load_splits(config: Config) -> Splits:
    """The pairs that a training run uses."""
    if config.data is None:
        raise UserError("No data was named. Pass --data FOLDER, or --data sample to try it out.")
    data = locate(config.data)

    def read(split: str, file: str | None, limit: int | None) -> Sequence[Pair]:
        if file is None and split != "train" and not data.is_dir():
            raise UserError(
                f"{data} is one file, so there is no {split} split. Name a folder of splits, or "
                "add --val-data FILE and either --test-data FILE or --no-test."
            )
        return first(read_split(locate(file) if file else data, split, config), limit, split)

    return Splits(
        read("train", None, config.max_train_samples),
        read("val", config.val_data, config.max_val_samples),
        [] if config.no_test else read("test", config.test_data, config.max_test_samples),
    )
