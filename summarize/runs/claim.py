"""Claiming the folder that a training writes, so that nothing in it is lost."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock

from summarize.config import Config, Trait, settings_with
from summarize.runs import folders
from summarize.runs.resuming import PreviousRun
from summarize.runs.run import Run
from summarize.runs.seeds import Seeds
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder


class Claim:
    """A training's hold on its run directory: the checks of --out, and the lock until it is left.

    Only the first process calls its methods.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock: BaseFileLock | None = None
        self._run = Run(Path(config.out).expanduser()) if config.out else None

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
        folders.check_free(out := run.path, own=run.exists())
        if Seeds(out).runs():
            raise UserError(
                f"{out} holds the runs of several seeds. Pass --seeds, or another --out."
            )
        if not run.exists():
            if taken := [path.name for path in run.written_by(config) if path.exists()]:
                raise UserError(
                    f"{out} is not a run, and its {', '.join(taken)} would be lost. "
                    "Choose another --out."
                )
            return None
        self._lock = self._lock or run.lock()
        record = run.read_record()
        if config.resume:
            begun = record.get("state") != "starting"
            return PreviousRun(run, run.read_config(), record) if begun else None
        if not config.overwrite:
            go_on = "" if record.get("state") == "finished" else " --resume to continue it, or"
            raise UserError(
                f"{out} already holds a run. Choose another --out, or pass{go_on} --overwrite to "
                "replace it."
            )
        _check_inputs_survive(run, config)
        return None

    def start(
        self, config: Config, record: Mapping[str, Any], drawn: Mapping[str, Any] | None
    ) -> Run:
        """Begin a new run in the folder."""
        run = self._run = self._run or Run(folders.new_latest_folder(config.model))
        make_folder(run.path)
        self._lock = self._lock or run.lock()
        if self.check():  # Another run came and went while the model was loading.
            raise UserError(
                f"Another run has just written {run.path}. Repeat the command to resume it."
            )
        run.start(config, record, drawn)
        return run


def claim_seeds(config: Config) -> Seeds:
    """Choose and check the folder for --seeds. Each seed's run then claims its own."""
    _check_flags(config)
    if config.out:
        out = Path(config.out).expanduser()
    elif config.resume and (latest := folders.latest_folder()) and Seeds(latest).runs():
        out = latest
    else:
        return Seeds(folders.new_latest_folder(config.model))
    folders.check_free(out, own=bool(Seeds(out).runs()))
    if Run(out).exists():
        raise UserError(f"{out} is a run of one seed. Give --seeds another --out.")
    taken = [run.path.name for run in map(Seeds(out).run, config.seeds or ()) if run.exists()]
    if taken and not (config.resume or config.overwrite):
        raise UserError(
            f"{out} already holds {', '.join(taken)}. Choose another --out, or pass --resume to go "
            "on with them, or --overwrite to replace them."
        )
    return Seeds(out)


def _check_flags(config: Config) -> None:
    if config.resume and config.overwrite:
        raise UserError("--resume continues a run, and --overwrite discards it. Pass only one.")


def _check_inputs_survive(run: Run, config: Config) -> None:
    """Refuse to overwrite a run that holds the new one's model or data."""
    inputs = config.model_dump(include=settings_with(Trait.PATH), exclude={"out"})
    inputs["model"] = folders.model_location(config.model)
    for used in filter(None, inputs.values()):
        path = Path(used).expanduser().resolve()
        if any(path.is_relative_to(written.resolve()) for written in run.written_by(config)):
            raise UserError(
                f"Overwriting {run.path} would delete {used}, which this run reads. "
                "Choose another --out."
            )
