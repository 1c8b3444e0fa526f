"""A sweep's folder: the names of its files, and the locks by which workers share its runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from summarize.runs.evaluation import PAGE, EvaluationFolder
from summarize.runs.folders import check_free
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder, read_versioned, write_json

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

    def open(self, plan: Mapping[str, Any]) -> None:
        """Begin a sweep, or join the one that is here if it has the same `plan`."""
        record = self.path / _RECORD
        # Another worker writes the record before anything else, so it is looked for afterwards.
        try:
            check_free(self.path, [_RUNS, _SHEET, _BEST, PAGE])
        except UserError:
            if not record.exists():
                raise UserError(f"{self.path} holds other results. Choose another --out.") from None
        make_folder(self.path)
        with self.alone():
            if not (record.exists() and self._has_begun()):
                write_json(record, {"format_version": FORMAT_VERSION, "plan": plan})
            then = read_versioned(record, FORMAT_VERSION)["plan"]
        if changed := [name for name in {**then, **plan} if then.get(name) != plan.get(name)]:
            raise UserError(
                f"{self.path} holds a sweep that differs in {', '.join(changed)}. Put that back, "
                "or choose another --out."
            )
        make_folder(self.path / _RUNS)

    def _has_begun(self) -> bool:
        """A sweep that failed before its first run may be corrected."""
        return any(Run(path).exists() for path in (self.path / _RUNS).glob("*/"))

    def alone(self) -> FileLock:
        """The lock for writing what all workers share."""
        return FileLock(self.path / ".lock", fallback_to_soft=False)

    @contextmanager
    def taking(self, name: str) -> Iterator[bool]:
        """Yield whether this worker has that run to itself. A kill frees it for the others."""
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
        """A run's own validation, or that of another trial that decodes its model."""
        return self.run(name).evaluation(f"trial-{other_trial}" if other_trial else "val")
