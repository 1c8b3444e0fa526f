"""Claiming the folder that a training writes, so that nothing in it is lost."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock

from summarize.config import Config
from summarize.runs import destinations, folders
from summarize.runs.resuming import OtherSeed, PreviousRun
from summarize.runs.run import Run
from summarize.runs.seeds import SUMMARY_FILES, Seeds
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder
from summarize.runtime.logging import log


class Claim:
    """A training's hold on its run directory: the checks of --out, and the lock until it is left.

    Only the first process calls the methods that lock or write. `seeds` is the folder that it is
    one run of, if any.
    """

    def __init__(self, config: Config, seeds: "SeedsClaim | None" = None) -> None:
        self._config, self._seeds = config, seeds
        self._lock: BaseFileLock | None = None
        self._run = Run(_folder(config.out)) if config.out else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock is not None:
            self._lock.release()

    @property
    def folder(self) -> Path:
        """Where the run is, or the folder in which it will be made."""
        return self._run.path if self._run else folders.LATEST.parent

    def check(self) -> PreviousRun | None:
        """Check the folder without changing what it holds. Return the run to resume, if any."""
        config = self._config
        _check_flags(config)
        if config.resume and self._run is None and (latest := folders.latest_folder()):
            self._run = Run.at(latest)
        if (run := self._run) is None:
            return None
        destinations.check_free(out := run.path, own=run.exists())
        if Seeds(out).runs():
            raise UserError(
                f"{out} holds the runs of several seeds. Pass --seeds, or another --out."
            )
        if not run.exists():
            destinations.check_unused(out, [path.name for path in run.written_by(config)], "a run")
            return None
        if config.overwrite:
            destinations.check_run_replaceable(run, config)
        try:
            self._lock = self._lock or run.lock()
        except OSError:
            if config.overwrite or not run.is_finished():  # Otherwise it may well be read-only.
                raise
        if config.resume:
            return PreviousRun.of(run) if run.has_begun() else None
        if not config.overwrite:
            go_on = "" if run.is_finished() else " --resume to continue it, or"
            raise UserError(
                f"{out} already holds a run. Choose another --out, or pass{go_on} --overwrite to "
                "replace it."
            )
        return None

    def replaced_files(self) -> list[Path]:
        """The files that --overwrite would remove when the run starts."""
        if not (self._config.overwrite and self._run):
            return []
        runs = Seeds(self._run.path.parent).runs() if self._seeds else [self._run]
        return [path for run in runs for path in run.files()]

    def other_seed(self) -> OtherSeed | None:
        """The run whose settings a new one takes, if it joins a folder of seeds."""
        return self._seeds.pattern() if self._seeds else None

    def tidy(self) -> None:
        """Remove any checkpoint that a kill left in a finished run, if that can be written."""
        if self._run and self._lock:
            with suppress(OSError):
                self._run.remove_checkpoints()

    def start(
        self, config: Config, record: Mapping[str, Any], drawn: Mapping[str, Any] | None
    ) -> Run:
        """Begin a new run in the folder."""
        if (run := self._run) is None:
            run = self._run = Run(folders.new_run_folder(config.model))
            folders.make_latest(run.path)
        make_folder(run.path)
        self._lock = self._lock or run.lock()
        if self.check():  # Another run came and went while the model was loading.
            raise UserError(
                f"Another run has just written {run.path}. Repeat the command to resume it."
            )
        if self._seeds:
            self._seeds.open(run)
        run.start(config, record, drawn)
        return run


class SeedsClaim:
    """A training's hold on the folder for --seeds, in which each seed's run claims its own.

    Only the first process calls its methods, and `check` before the others.
    """

    _seeds: Seeds

    def __init__(self, config: Config) -> None:
        self._config, self._is_new, self._is_open = config, False, False

    def check(self) -> Seeds:
        """Choose the folder, and check it without changing what it holds."""
        config = self._config
        _check_flags(config)
        seeds = self._seeds = Seeds(out := self._choose())
        destinations.check_free(out, own=bool(seeds.runs()))
        if Run(out).exists():
            raise UserError(f"{out} is a run of one seed. Give --seeds another --out.")
        if not (seeds.runs() or (config.overwrite and seeds.has_summary())):
            destinations.check_unused(out, SUMMARY_FILES, "a folder of seeds")
        if config.overwrite:
            for run in seeds.runs():
                destinations.check_run_replaceable(run, config)
            return seeds
        taken = [run for run in self._wanted() if run.exists()]
        if taken and not config.resume:
            raise UserError(
                f"{out} already holds {_names(taken)}. Choose another --out, or pass --resume to "
                "go on with them, or --overwrite to replace all of its seeds."
            )
        if pattern := self.pattern():
            for run in filter(Run.has_begun, taken):
                pattern.check_sibling(PreviousRun.of(run))
        if others := self._others():
            log.warning(f"The mean leaves out {_names(others)}, since --seeds does.")
        return seeds

    def pattern(self) -> OtherSeed | None:
        """The run that has the folder's settings, unless there is none or it is to be replaced."""
        if self._config.overwrite and not self._is_open:
            return None
        begun = filter(Run.has_begun, [*self._wanted(), *self._others()])
        return next(map(OtherSeed.of, begun), None)

    def open(self, starting: Run) -> None:
        """Take the folder over when the first run starts, and so has passed all of its checks."""
        if self._is_open:
            return
        if self._is_new:
            folders.make_latest(self._seeds.path)
        elif self._config.overwrite:
            self._clear([run for run in self._seeds.runs() if run != starting])
        self._is_open = True

    def _choose(self) -> Path:
        config = self._config
        if config.out:
            return _folder(config.out)
        if config.resume and (latest := folders.latest_folder()) and Seeds(latest).runs():
            return latest
        self._is_new = True
        return folders.new_run_folder(config.model)

    def _clear(self, runs: list[Run]) -> None:
        """Clear all at once, so that a kill cannot leave old seeds to be resumed beside new."""
        with ExitStack() as locks:
            for run in runs:
                locks.callback(run.lock().release)
            self._seeds.remove_summary()
            stale = self._others()
            for run in runs:
                if run in stale:
                    run.remove()
                else:
                    run.clear(self._config)
        if stale:
            log.info(f"Removed {_names(stale)}: --overwrite replaces all seeds.")

    def _wanted(self) -> list[Run]:
        return list(map(self._seeds.run, dict.fromkeys(self._config.seeds or ())))

    def _others(self) -> list[Run]:
        return [run for run in self._seeds.runs() if run not in self._wanted()]


def _folder(out: str) -> Path:
    return Path(folders.pinned(out)).expanduser()


def _names(runs: list[Run]) -> str:
    return ", ".join(run.path.name for run in runs)


def _check_flags(config: Config) -> None:
    if config.resume and config.overwrite:
        raise UserError("--resume continues a run, and --overwrite discards it. Pass only one.")
