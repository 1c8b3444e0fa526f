"""Claiming the folder that a run writes, and clearing an earlier run from it."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, SoftFileLock, Timeout

from summarize import runs
from summarize.config import Config
from summarize.evaluation import report
from summarize.reporting import files
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_line, make_folder, write_json, write_text
from summarize.runtime.logging import log

_LOCK = ".lock"
_EVENTS = "tensorboard"
_FILES = ("config.toml", "metrics.jsonl", "split.json", runs.RERANKER, files.PAGE)
# What a run writes in its folders. config.json goes first, since it marks a model as whole.
_FOLDERS = {
    "model": (
        *("config.json", "generation_config.json", "summarize.json", "model*.safetensors*"),
        *("tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "chat_template.*"),
        *("vocab.json", "vocab.txt", "merges.txt", "spiece.model", "sentencepiece.*", "*.spm"),
        files.CARD,
    ),
    "val": (*report.FILES, *files.FILES),
    "test": (*report.FILES, *files.FILES),
    _EVENTS: ("**/events.out.tfevents.*", "*/hparams.yml"),
    "checkpoints": ("step-*", ".step-*"),
}
_STAGING = (".model.new", ".model.old")


class Destination:
    """Holds the run's lock until it is left. Only the first process uses one."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock: Any = None
        # A folder of that name is the user's own, unless this run is to write there.
        self._folders = [name for name in _FOLDERS if name != _EVENTS or config.track == _EVENTS]
        self._path = Path(config.out).expanduser() if config.out else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock is not None:
            self._lock.release()

    def claim(self) -> Path | None:
        """Check the folder, and write nothing new. The result is the run to resume, if any."""
        config = self._config
        check_flags(config)
        if config.resume and self._path is None and (latest := latest_folder()):
            self._path = latest if runs.is_run(latest) else None
        if (out := self._path) is None:
            return None
        runs.check_free(out, (), config.overwrite)
        if runs.holds_seeds(out):
            raise UserError(
                f"{out} holds the runs of several seeds. Pass --seeds, or another --out."
            )
        if not runs.is_run(out):
            if taken := [name for name in (*_FILES, *self._folders) if (out / name).exists()]:
                raise UserError(
                    f"{out} is not a run, and its {', '.join(taken)} would be lost. "
                    "Choose another --out."
                )
            return None
        self._take_lock(out)
        state = runs.read_record(out).get("state")
        if config.resume:
            return None if state == "starting" else out
        if not config.overwrite:
            go_on = "" if state == "finished" else " --resume to continue it, or"
            raise UserError(
                f"{out} already holds a run. Choose another --out, or pass{go_on} --overwrite to "
                "replace it."
            )
        model = runs.model_location(config.model)
        for used in filter(None, (model, config.data, config.val_data, config.test_data)):
            path = Path(used).expanduser().resolve()
            if any(
                path.is_relative_to((out / name).resolve()) for name in (*_FILES, *self._folders)
            ):
                raise UserError(
                    f"Overwriting {out} would delete {used}, which this run reads. "
                    "Choose another --out."
                )
        return None

    @property
    def path(self) -> Path:
        """Where the run is, or the folder in which it will be made."""
        return self._path or runs.LATEST.parent

    def start(
        self, config: Config, record: Mapping[str, Any], drawn: Mapping[str, Any] | None
    ) -> Path:
        """Begin a new run. A kill at any point leaves a folder that --resume starts afresh."""
        if self._path is None:
            self._path = new_latest_folder(config)
        make_folder(run := self._path)
        self._take_lock(run)
        if self.claim():  # Another run came and went while the model was loading.
            raise UserError(f"Another run has just written {run}. Repeat the command to resume it.")
        version = {"format_version": runs.FORMAT_VERSION}
        write_json(run / "run.json", version | {"state": "starting"})
        for name in (*_FILES, *_STAGING):
            _remove(run / name)
        for name in self._folders:
            clear(run / name)
        write_text(run / "config.toml", config.to_toml())
        if drawn:
            write_text(run / "split.json", json_line(drawn))
        write_json(run / "run.json", {**version, "state": "training", **record})
        return run

    def _take_lock(self, run: Path) -> None:
        if self._lock is not None:
            return
        # The system drops this lock when its holder dies, so a kill leaves none behind.
        lock = FileLock(run / _LOCK)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            stale = f", or delete {lock.lock_file}" if isinstance(lock, SoftFileLock) else ""
            raise UserError(
                f"Another run is using {run}. Choose another --out, or end that run{stale}."
            ) from None
        except NotImplementedError:
            log.warning(f"{run} is on a file system without locks. Start no second run in it.")
        self._lock = lock


def clear(folder: Path) -> None:
    """Remove what a run wrote in one of its folders, and the folder if that was all."""
    if folder.is_symlink() and folder.name != "checkpoints":
        folder.unlink()  # What it points to is not this run's.
    for pattern in _FOLDERS[folder.name]:
        for path in list(folder.glob(pattern)):
            _remove(path)
    inner = list(folder.glob("*/")) if folder.name == _EVENTS else []
    for path in (*inner, folder):
        with suppress(OSError):
            path.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def check_flags(config: Config) -> None:
    if config.resume and config.overwrite:
        raise UserError("--resume continues a run, and --overwrite discards it. Pass only one.")


def latest_folder() -> Path | None:
    """By its own name, since runs/latest may point elsewhere later."""
    if not runs.LATEST.is_dir():
        return None
    return runs.LATEST.parent / runs.LATEST.readlink() if runs.LATEST.is_symlink() else runs.LATEST


def new_latest_folder(config: Config) -> Path:
    model = Path(config.model)
    folder = runs.new_folder("continued" if runs.is_run(model) else model.name)
    try:
        if runs.LATEST.is_symlink():
            runs.LATEST.unlink()
        runs.LATEST.symlink_to(folder.name, target_is_directory=True)
    except OSError as error:
        log.warning(f"{runs.LATEST} does not point to this run: {error.strerror}.")
    return folder
