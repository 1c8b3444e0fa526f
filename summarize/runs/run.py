"""The run directory. No other module knows the names of its files."""

import errno
import json
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from summarize.config import migrations
from summarize.config.loading import read_settings, to_toml
from summarize.config.schema import Config, parse
from summarize.runs.evaluation import EVALUATION_FILES, PAGE, EvaluationFolder
from summarize.runtime.errors import UserError
from summarize.runtime.files import (
    json_line,
    read_json_lines,
    read_versioned,
    sync,
    write_json,
    write_text,
    writing,
)
from summarize.runtime.logging import log

FORMAT_VERSION = 1
TENSORBOARD = "tensorboard"
_RECORD, _CONFIG, _METRICS, _SPLIT = "run.json", "config.toml", "metrics.jsonl", "split.json"
# Beside the model's folder and not in it, because it holds training text and that gets shared.
_RERANKER = "reranker.json"
_MODEL, _CHECKPOINTS, _CARD, _LOCK = "model", "checkpoints", "README.md", ".lock"
_SPLITS = ("val", "test")
# What NFS, Lustre and others answer when they are mounted without locks.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)
# All that a run writes, so that replacing it removes nothing of the user's.
_FILES = (_CONFIG, _METRICS, _SPLIT, _RERANKER, PAGE)
_STAGING = (f".{_MODEL}.new", f".{_MODEL}.old")
_FOLDERS = {
    # config.json goes first, since it marks a model as whole.
    _MODEL: (
        *("config.json", "generation_config.json", "summarize.json", "model*.safetensors*"),
        *("tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "chat_template.*"),
        *("vocab.json", "vocab.txt", "merges.txt", "spiece.model", "sentencepiece.*", "*.spm"),
        _CARD,
    ),
    **dict.fromkeys(_SPLITS, EVALUATION_FILES),
    TENSORBOARD: ("**/events.out.tfevents.*", "*/hparams.yml"),
    _CHECKPOINTS: ("step-*", ".step-*"),
}


@dataclass(frozen=True)
class Run:
    """A run directory. `summarize.train` returns one, and it can be passed wherever a path can.

    Its state goes from "starting" through "training" and "evaluating" to "finished".
    """

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """The content of scores.json for "val" and, unless it was skipped, "test"."""
        return {split: folder.scores for split, folder in self.evaluations().items()}

    # Finding a run

    @classmethod
    def at(cls, name: str | os.PathLike[str]) -> Self | None:
        """Return the run at the path `name`, if there is one."""
        return run if (run := cls(Path(name).expanduser())).exists() else None

    @classmethod
    def of_evaluation(cls, evaluation: EvaluationFolder) -> Self | None:
        """Return the run whose training wrote the evaluation, if any."""
        path = evaluation.path.resolve()
        run = cls.at(path.parent) if path.name in _SPLITS else None
        return run if run and not evaluation.details.get("command") else None

    @classmethod
    def of_model_folder(cls, model: Path) -> Self | None:
        """Return the run whose model folder is `model`, if any."""
        return cls.at(model.parent) if model.name == _MODEL else None

    @classmethod
    def of_model(cls, name: str) -> Self | None:
        """Return the run that `name` names: by its folder, its model folder or a link to either."""
        path = Path(name).expanduser()
        run = cls.at(path) or cls.of_model_folder(path) or cls.of_model_folder(path.resolve())
        return run if run and run._has_config() else None

    @classmethod
    def containing(cls, path: Path) -> Self | None:
        """Return the run that has `path` among the files and folders that it writes, if any."""
        # Either the path or the run's own folder may be a link.
        for spelt in (path.resolve(), Path(os.path.normpath(path.absolute()))):
            for run in map(cls, spelt.parents):
                if _is_written_by_runs(*spelt.relative_to(run.path).parts) and run._has_config():
                    return run
        return None

    def _has_config(self) -> bool:
        """Whether config.toml is beside run.json, which other tools write too."""
        return self.exists() and (self.path / _CONFIG).is_file()

    def exists(self) -> bool:
        return (self.path / _RECORD).is_file()

    # Starting and ending

    def lock(self) -> BaseFileLock:
        """Take the run's lock. The system drops it when its holder dies, so a kill leaves none."""
        # A soft lock is a file that outlives a kill, and would bar the run's own resumption.
        lock = FileLock(self.path / _LOCK, fallback_to_soft=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            stale = f", or delete {lock.lock_file}" if isinstance(lock, SoftFileLock) else ""
            raise UserError(
                f"Another run is using {self.path}. Choose another --out, or end that run{stale}."
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            log.warning(
                f"{self.path} is on a file system without locks. Start no second run there."
            )
        return lock

    def written_by(self, config: Config) -> list[Path]:
        """Return the files and folders that a run with these settings would replace."""
        return [self.path / name for name in (*_FILES, *_folders(config))]

    def files(self) -> list[Path]:
        """Return the files and folders that the run has written."""
        inner = (f"{name}/{kind}" for name, kinds in _FOLDERS.items() for kind in kinds)
        return [path for pattern in (*_FILES, *inner) for path in self.path.glob(pattern)]

    def start(
        self, config: Config, record: Mapping[str, Any], drawn: Mapping[str, Any] | None
    ) -> None:
        """Clear away any earlier run, and begin. After a kill in here, --resume starts afresh."""
        self.clear(config)
        self.write_config(config)
        if drawn:
            write_text(self.path / _SPLIT, json_line(drawn))
        self._write_record({"state": "training", **record})

    def clear(self, config: Config) -> None:
        """Remove the files that a run with these settings writes. The state becomes "starting"."""
        self._write_record({"state": "starting"})
        for name in (*_FILES, *_STAGING):
            _remove(self.path / name)
        for name in _folders(config):
            self._clear_folder(name)

    def remove(self) -> None:
        """Remove the run, and its folder unless that holds files of the user's."""
        if self.path.is_symlink():
            self.path.unlink()  # What it points to may serve elsewhere.
            return
        self.clear(self.read_config() if self.has_begun() else Config())
        for name in (_RECORD, _LOCK):
            _remove(self.path / name)
        with suppress(OSError):
            self.path.rmdir()

    def mark(self, state: str, seconds: float) -> None:
        """Record the run's state, once the metrics that led to it are on the disk."""
        sync(self.path / _METRICS)
        self.update_record(state=state, seconds=seconds)

    def _clear_folder(self, name: str) -> None:
        """Remove the run's files from one of its folders, and the folder if it is then empty."""
        folder = self.path / name
        if folder.is_symlink() and name != _CHECKPOINTS:
            folder.unlink()  # What it points to is not this run's.
        for pattern in _FOLDERS[name]:
            for path in list(folder.glob(pattern)):
                _remove(path)
        inner = list(folder.glob("*/")) if name == TENSORBOARD else []
        for path in (*inner, folder):
            with suppress(OSError):
                path.rmdir()

    # The record, the settings and the metrics

    def read_record(self) -> dict[str, Any]:
        """Return run.json: the state, the data's hashes, the machine and the best step."""
        return migrations.run_record(read_versioned(self.path / _RECORD, FORMAT_VERSION))

    def has_begun(self) -> bool:
        return self.exists() and self.read_record().get("state") != "starting"

    def is_finished(self) -> bool:
        return self.read_record().get("state") == "finished"

    def update_record(self, **changes: Any) -> None:
        self._write_record(self.read_record() | changes)

    def _write_record(self, record: Mapping[str, Any]) -> None:
        write_json(self.path / _RECORD, {"format_version": FORMAT_VERSION, **record})

    def read_config(self) -> Config:
        self.read_record()  # A later release's run is refused by its version, not by a setting.
        file = self.path / _CONFIG
        return parse(Config, read_settings(file, same_run=True), str(file))

    def write_config(self, config: Config) -> None:
        write_text(self.path / _CONFIG, to_toml(config.saved))

    def read_metrics(self) -> list[dict[str, Any]]:
        return list(read_json_lines(self.path / _METRICS, {"step"}))

    def append_metrics(self, line: Mapping[str, Any]) -> None:
        with writing(path := self.path / _METRICS), path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")

    def rewind_metrics(self, step: int, validated: int) -> None:
        """Drop the lines of steps and validations that will be made again, and any torn line."""
        with (self.path / _METRICS).open("a+b") as file:
            file.seek(end := 0)
            for raw in file:
                try:
                    line = json.loads(raw)
                except ValueError:
                    break
                last = step if "loss" in line else validated
                if line["step"] > last or not raw.endswith(b"\n"):
                    break
                end += len(raw)
            file.truncate(end)

    # The best model and the checkpoints

    @property
    def model(self) -> Path:
        """The folder of the best model."""
        return self.path / _MODEL

    @property
    def model_weights(self) -> Path:
        return self.model / "model.safetensors"

    @property
    def model_card(self) -> Path:
        return self.model / _CARD

    @property
    def reranker(self) -> Path:
        return self.path / _RERANKER

    def has_model(self) -> bool:
        return (self.model / "config.json").is_file()

    def remove_model(self) -> None:
        self._clear_folder(_MODEL)

    def checkpoint(self, step: int) -> Path:
        return self.path / _CHECKPOINTS / f"step-{step:08}"

    def last_checkpoint(self) -> Path | None:
        """Return the latest whole checkpoint, and remove any that a kill left half written."""
        for unfinished in (self.path / _CHECKPOINTS).glob(".step-*"):
            shutil.rmtree(unfinished)
        return max((self.path / _CHECKPOINTS).glob("step-" + "[0-9]" * 8), default=None)

    def remove_checkpoints(self, keep: Path | None = None) -> None:
        if keep is None:
            self._clear_folder(_CHECKPOINTS)
            return
        for pattern in _FOLDERS[_CHECKPOINTS]:
            for path in set(keep.parent.glob(pattern)) - {keep}:
                _remove(path)

    def tensor_bytes(self) -> int:
        """Return the size of the run's weights and checkpoints. Hard links count once."""
        patterns = (f"{_MODEL}/*.safetensors", f"{_CHECKPOINTS}/*/*.safetensors")
        files = (file.stat() for pattern in patterns for file in self.path.glob(pattern))
        return sum({file.st_ino: file.st_size for file in files}.values())

    # The evaluations and the report

    @property
    def page(self) -> Path:
        return self.path / PAGE

    def evaluation(self, split: str) -> EvaluationFolder:
        return EvaluationFolder(self.path / split)

    def evaluations(self) -> dict[str, EvaluationFolder]:
        """Return the evaluations that have been written, by split."""
        return {split: found for split in _SPLITS if (found := self.evaluation(split)).exists()}

    def last_evaluation(self) -> EvaluationFolder:
        """Return the evaluation of the test split if there is one, else that of validation."""
        if not (found := self.evaluations()):
            raise UserError(
                f"The run {self.path} has no scores yet. Wait for it, or finish it with "
                f"`summarize train --resume --out {self.path}`."
            )
        return list(found.values())[-1]


def is_our_model(folder: Path) -> bool:
    """Whether a run saved the model in `folder`, which may have been moved since."""
    return (folder / "summarize.json").is_file()


def _is_written_by_runs(name: str, *below: str) -> bool:
    """Whether a run may write the relative path `name/below...`."""
    if name == TENSORBOARD or name not in _FOLDERS:
        return name in (_RECORD, _LOCK, *_FILES)
    return not below or any(fnmatch(below[0], pattern) for pattern in _FOLDERS[name])


def _folders(config: Config) -> list[str]:
    """Name the folders that a run writes. An untracked run leaves `tensorboard` to the user."""
    return [name for name in _FOLDERS if name != TENSORBOARD or config.output.track == TENSORBOARD]


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


class Stopwatch:
    """Counts a run's seconds. `before` has the seconds that a resumed run had already spent."""

    def __init__(self) -> None:
        self.before = 0.0
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return self.before + time.perf_counter() - self._started
