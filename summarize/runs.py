"""The run folder."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from summarize.config import Config, read_settings
from summarize.errors import UserError
from summarize.files import make_folder, read_versioned, write_json, write_text
from summarize.messages import log

FORMAT_VERSION = 1
_ROOT = Path("runs")
_WRITTEN = ("config.toml", "metrics.jsonl", "model", "val", "test", "run.json")


@dataclass(frozen=True)
class Run:
    """What `summarize.train` returns. It can be passed wherever a path can."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """The content of scores.json for "val" and, unless it was skipped, "test"."""
        paths = (self.path / split / "scores.json" for split in ("val", "test"))
        return {path.parent.name: json.loads(path.read_bytes()) for path in paths if path.exists()}


def is_run(path: Path) -> bool:
    return (path / "run.json").is_file()


def read_record(run: Path) -> dict[str, Any]:
    return read_versioned(run / "run.json", FORMAT_VERSION)


def read_config(run: Path) -> Config:
    read_record(run)
    return Config(**read_settings(run / "config.toml"))


def model_location(model: str) -> str:
    """A run stands for its best model. Anything else is a model folder or a Hub name."""
    path = Path(model).expanduser()
    if not is_run(path):
        return str(path) if path.exists() else model
    read_record(path)
    if not (path / "model").is_dir():
        raise UserError(
            f"The run {model} has saved no model yet. It saves one at its first validation. "
            "Wait for that, or name another run."
        )
    return str(path / "model")


def new_folder(label: str) -> Path:
    """Claim a folder under runs/ that nobody has used."""
    make_folder(_ROOT)
    name = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    for attempt in count(1):
        path = _ROOT / (name if attempt == 1 else f"{name}-{attempt}")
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


def check_destination(config: Config) -> None:
    if config.out is None:
        return
    out = Path(config.out).expanduser()
    if not is_run(out) and (taken := [name for name in _WRITTEN if (out / name).exists()]):
        raise UserError(
            f"{out} is not a run, and its {', '.join(taken)} would be lost. Choose another --out."
        )
    if is_run(out) and not config.overwrite:
        raise UserError(f"{out} already holds a run. Choose another --out, or pass --overwrite.")
    check_free(out, (), config.overwrite)
    if is_run(out):
        read_record(out)
    for used in filter(
        None, (model_location(config.model), config.data, config.val_data, config.test_data)
    ):
        if any(Path(used).resolve().is_relative_to((out / name).resolve()) for name in _WRITTEN):
            raise UserError(
                f"Overwriting {out} would delete {used}, which this run reads. "
                "Choose another --out."
            )


def start(config: Config, record: Mapping[str, Any]) -> Path:
    """Make the run's folder, clearing only what an earlier run wrote."""
    if config.out is None:
        model = Path(config.model)
        run = new_folder("continued" if is_run(model) else model.name)
        _point_latest_at(run)
    else:
        check_destination(config)
        make_folder(run := Path(config.out).expanduser())
    for path in (run / name for name in _WRITTEN if name != "run.json"):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    write_json(run / "run.json", {"format_version": FORMAT_VERSION, "state": "training", **record})
    write_text(run / "config.toml", config.to_toml())
    return run


def update_record(run: Path, **changes: Any) -> None:
    write_json(run / "run.json", read_record(run) | changes)


def append_metrics(run: Path, line: Mapping[str, Any]) -> None:
    with (run / "metrics.jsonl").open("a", encoding="utf-8") as file:
        file.write(json.dumps(line) + "\n")


def _point_latest_at(run: Path) -> None:
    latest = run.with_name("latest")
    try:
        if latest.is_symlink():
            latest.unlink()
        latest.symlink_to(run.name, target_is_directory=True)
    except OSError as error:
        log.warning(f"{latest} does not point to this run: {error.strerror}.")
