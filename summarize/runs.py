"""The run folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from summarize.config import Config, read_settings
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder, read_versioned, sync, write_json, writing

FORMAT_VERSION = 1
SEEDS = "seeds.json"
# Beside model/ and not in it, because it holds training text and that folder gets shared.
RERANKER = "reranker.json"
LATEST = Path("runs/latest")


@dataclass(frozen=True)
class Run:
    """What `summarize.train` returns. It can be passed wherever a path can."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """The content of scores.json for "val" and, unless it was skipped, "test".

        After `seeds`, each ROUGE has the mean `f1`, its `sd`, and the values `by_seed`.
        """
        if (self.path / SEEDS).exists():
            return json.loads((self.path / SEEDS).read_bytes())["scores"]
        paths = (self.path / split / "scores.json" for split in ("val", "test"))
        return {path.parent.name: json.loads(path.read_bytes()) for path in paths if path.exists()}


def is_run(path: Path) -> bool:
    return (path / "run.json").is_file()


def holds_seeds(path: Path) -> bool:
    return not is_run(path) and any(map(is_run, path.glob("seed-*")))


def read_record(run: Path) -> dict[str, Any]:
    return read_versioned(run / "run.json", FORMAT_VERSION)


def read_config(run: Path) -> Config:
    read_record(run)
    return Config(**read_settings(run / "config.toml"))


def model_location(model: str) -> str:
    """A run stands for its best model. Anything else is a model folder or a Hub name."""
    path = Path(model).expanduser()
    if holds_seeds(path):
        one = min(path.glob("seed-*"))
        raise UserError(f"{model} holds the runs of several seeds. Name one, such as {one}.")
    if not is_run(path):
        return str(path) if path.exists() else model
    read_record(path)
    if not (path / "model" / "config.json").is_file():
        raise UserError(
            f"The run {model} has saved no model yet. It saves one at its first validation. "
            "Wait for that, or name another run."
        )
    return str(path / "model")


def lasting_name(model: str) -> str:
    """A name that means the same model from any folder."""
    path = Path(model).expanduser()
    return str(path.resolve()) if path.exists() else model


def from_here(name: str) -> str:
    """For a command that others will read: a path below this folder, without the way to it."""
    path = Path(name)
    return str(path.relative_to(Path.cwd())) if Path.cwd() in path.parents else name


def new_folder(label: str) -> Path:
    """Claim a folder under runs/ that nobody has used."""
    make_folder(LATEST.parent)
    name = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    for attempt in count(1):
        path = LATEST.parent / (name if attempt == 1 else f"{name}-{attempt}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path


def check_free(out: Path, names: Sequence[str], overwrite: bool) -> None:
    """Refuse a destination that holds any of the files about to be written."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give --out a folder.")
    if names and is_run(out):
        raise UserError(f"{out} is a run. Give --out a folder of its own, such as {out / 'again'}.")
    if not overwrite and (taken := [name for name in names if (out / name).exists()]):
        raise UserError(
            f"{out} already holds {', '.join(taken)}. Choose another --out, or pass --overwrite."
        )


def update_record(run: Path, **changes: Any) -> None:
    write_json(run / "run.json", read_record(run) | changes)


def append_metrics(run: Path, line: Mapping[str, Any]) -> None:
    with writing(path := run / "metrics.jsonl"), path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(line) + "\n")


def sync_metrics(run: Path) -> None:
    sync(run / "metrics.jsonl")


def cut_metrics(run: Path, step: int, validated: int) -> None:
    """Drop the lines of the steps and validations that will be made again, and any torn line."""
    with (run / "metrics.jsonl").open("a+b") as file:
        file.seek(end := 0)
        for raw in file:
            try:
                line = json.loads(raw)
            except ValueError:
                break
            if line["step"] > (step if "loss" in line else validated) or not raw.endswith(b"\n"):
                break
            end += len(raw)
        file.truncate(end)
