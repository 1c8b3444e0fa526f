"""A sweep's folder: the names of its files, and the locks by which workers share its runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from summarize.config import migrations
from summarize.runs.destinations import check_free, check_unused, is_edited
from summarize.runs.evaluation import PAGE, EvaluationFolder
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder, read_versioned, sha256, write_json

FORMAT_VERSION = 1
_RECORD, _RUNS, _SHEET, _BEST = "sweep.json", "runs", "sweep.csv", "best.toml"


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @property
    def sheet(self) -> Path:
        return self.path / _SHEET

    @property
    def page(self) -> Path:
        return self.path / PAGE

    @property
    def best(self) -> Path:
        return self.path / _BEST

    @contextmanager
    def open(self, plan: Mapping[str, Any], keep_weights: bool) -> Iterator[None]:
        """Begin a sweep, or join the one that is here if it has the same `plan`.

        If the block fails before any run has begun, a corrected plan may take the folder over.
        """
        self._check_folder()
        make_folder(self.path)
        with self.lock():
            exists = (self.path / _RECORD).exists()
            if not exists or (self._read().get("failed") and not self._has_begun()):
                self._write({"plan": plan, "keep_weights": keep_weights})
            then = self._read()["plan"]
            if changed := [name for name in {**then, **plan} if then.get(name) != plan.get(name)]:
                raise UserError(
                    f"{self.path} holds a sweep that differs in {', '.join(changed)}. Put that "
                    "back, or choose another --out."
                )
            if keep_weights:
                self.keep_weights()
        make_folder(self.path / _RUNS)
        try:
            yield
        except BaseException:
            with suppress(OSError), self.lock():
                if not self._has_begun():
                    self._write(self._read() | {"failed": True})
            raise

    def _check_folder(self) -> None:
        check_free(self.path)
        try:
            check_unused(self.path, [_RUNS, _SHEET, _BEST, PAGE], "a sweep")
        except UserError:
            # Another worker writes the record before anything else, so it is looked for afterwards.
            if not (self.path / _RECORD).exists():
                raise
        try:
            if (self.path / _RECORD).exists() and "plan" not in self._read():
                raise UserError(f"{self.path} is not a sweep.")
        except UserError as error:
            raise UserError(f"{error} It is not replaced: choose another --out.") from None

    def _read(self) -> dict[str, Any]:
        return migrations.sweep_record(read_versioned(self.path / _RECORD, FORMAT_VERSION))

    def _write(self, record: Mapping[str, Any]) -> None:
        write_json(self.path / _RECORD, {"format_version": FORMAT_VERSION, **record})

    def _has_begun(self) -> bool:
        return any(Run(path).exists() for path in (self.path / _RUNS).glob("*/"))

    @property
    def keeps_weights(self) -> bool:
        return self._read()["keep_weights"]

    def keep_weights(self) -> None:
        """Let no worker remove a model from now on. The caller must hold `lock`."""
        if not self.keeps_weights:
            self._write(self._read() | {"keep_weights": True})

    def write_result(self, path: Path, write: Callable[[Path], None]) -> bool:
        """Write a result file unless it may have been edited, and return whether it was written.

        The caller must hold `lock`.
        """
        written = (record := self._read()).get("written", {})
        if is_edited(path, written.get(path.name)):
            return False
        write(path)
        self._write(record | {"written": written | {path.name: sha256(path)}})
        return True

    def lock(self) -> FileLock:
        """Return the lock on the files that all workers write."""
        return FileLock(self.path / ".lock", fallback_to_soft=False)

    @contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        """Yield whether this worker got the lock on the named run. A kill frees the lock."""
        lock = FileLock(self.path / _RUNS / f".{name}.lock", fallback_to_soft=False)
        with suppress(Timeout):
            lock.acquire(timeout=0)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def run(self, name: str) -> Run:
        return Run(self.path / _RUNS / name)

    def evaluation(self, name: str, other_trial: int | None) -> EvaluationFolder:
        """Return the validation of the named run, or of another trial that decodes its model."""
        return self.run(name).evaluation(f"trial-{other_trial}" if other_trial else "val")
