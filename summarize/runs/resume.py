"""Starting or resuming a run: checking and locking --out, and what --resume may change."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from filelock import BaseFileLock

from summarize.config.schema import (
    Config,
    Hardware,
    Learning,
    Output,
    Reporting,
    Trait,
    flag,
    parse,
    settings_with,
)
from summarize.runs import base_model, destinations, folders
from summarize.runs.base_model import Content
from summarize.runs.folders import absolute_model_name
from summarize.runs.run import Run
from summarize.runs.seeds import SUMMARY_FILES, Seeds
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder
from summarize.runtime.logging import log


@dataclass(frozen=True)
class PreviousRun:
    """A run as --resume found it. Every process has a copy, since only the first has the files."""

    run: Run
    config: Config
    record: dict[str, Any]
    # The model is compared by its content, where that is known.
    may_differ: ClassVar[set[str]] = settings_with(Trait.FREE) | {"model"}

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run, run.read_config(), run.read_record())

    @property
    def path(self) -> Path:
        return self.run.path

    @property
    def state(self) -> str:
        return self.record["state"]

    @property
    def revision(self) -> str | None:
        """The Hub commit of the model that the run began with."""
        return self.record["model"]["revision"]

    def settings(self, given: Mapping[str, Any], objects: Collection[str], moved: bool) -> Config:
        """Return the run's settings, with `given` on top and without the data given as `objects`.

        If the run has `moved` to another kind of device, its hardware settings are fitted anew.
        """
        lacking = set(self.record["data_objects"]) - {*objects, *given}
        if lacking and self.state != "finished":
            raise UserError(
                f"{self.path} was given its {', '.join(sorted(lacking))} in Python. Call "
                "summarize.train with the same pairs, and with resume=True."
            )
        if self.record.get("model_object") and "model" not in given and self.state != "finished":
            raise UserError(
                f"{self.path} was given a loaded model in Python. Call summarize.train with the "
                "same one, and with resume=True."
            )
        dropped = {*objects, *(Hardware.model_fields if moved else ())}
        return parse(Config, self.config.flat(exclude_none=True, exclude=dropped) | dict(given))

    def check(
        self,
        config: Config,
        data: Mapping[str, Any] | None,
        model: Content | None,
        objective: str | None,
    ) -> None:
        """Refuse any change that would make this another run.

        `data` has the sizes and hashes of the splits, and `model` the content of a local model,
        unless they were not read.
        """
        then, now = (c.flat(exclude=self.may_differ) for c in (self.config, config))
        found = [
            f"{flag(name)} was {_shown(then[name])}, and is now {_shown(now[name])}"
            for name in then
            if then[name] != now[name]
        ]
        found += self._model_changes(config, model)
        if (was := self.record["objective"]) != objective and (objective or data is not None):
            found.append(
                f"the objective, given in Python, was {_shown(was)}, and is now {_shown(objective)}"
            )
        if data is not None:
            found += _data_changes(self.record["data"], data)
        if found:
            raise UserError(self._refusal("".join(f"  {line}\n" for line in found)))

    def _refusal(self, changes: str) -> str:
        return (
            f"{self.path} cannot be resumed, because these have changed:\n{changes}"
            "Put them back, or start a new run with another --out."
        )

    def is_model_renamed(self, learning: Learning) -> bool:
        return absolute_model_name(learning.model) != absolute_model_name(
            self.config.learning.model
        )

    def _model_changes(self, config: Config, now: Content | None) -> list[str]:
        """Say how the model differs from the one that the run began with, if that matters."""
        was, name = self.config.learning.model, absolute_model_name(config.learning.model)
        then, renamed = self.record["model"].get("sha256"), self.is_model_renamed(config.learning)
        if now is None or self.revision:
            return [f"--model was {was!r}, and is now {name!r}"] if renamed else []
        if then is None and renamed:
            then = base_model.file_hashes(was)
        if not then:
            if renamed or config.reporting.score_pretrained:
                base_model.warn_unrecorded(name)
            return []
        if not (changed := base_model.changed_files(then, now)):
            return []
        files = ", ".join(changed)
        if renamed:
            return [f"--model was {was!r}, and is now {name!r}, which differs in {files}"]
        if not (base_model.are_weights(changed) and self._has_own_weights()):
            return [f"the model {name} differs in {files}"]
        if config.reporting.score_pretrained:
            return [
                f"the model {name} differs in {files}, so it cannot be scored as the one before "
                "fine-tuning (--no-score-pretrained goes on without that)"
            ]
        log.warning(f"{name} has changed ({files}). The run goes on from its own saved weights.")
        return []

    def _has_own_weights(self) -> bool:
        return self.state == "evaluating" or self.run.last_checkpoint() is not None

    def reopen(self, config: Config, provenance: Mapping[str, Any]) -> Run:
        """Save the settings that the run goes on with, and add this machine to its record."""
        now = {key: provenance[key] for key in ("versions", "hardware", "processes", "parallelism")}
        keys = ("data_objects", "objective", "lineage", "lineage_findings")
        self.run.write_config(config)
        self.run.update_record(
            resumed=[*self.record.get("resumed", []), now],
            model=self.record["model"] | {"name": config.learning.model},
            **{key: provenance[key] for key in keys},
        )
        return self.run

    def warn_if_reported(self, reporting: Reporting) -> None:
        """Warn of report settings that come too late for a finished run."""
        for name in Reporting.model_fields:
            if getattr(reporting, name) != getattr(self.config.reporting, name):
                command = "report" if name == "no_examples" else "evaluate --model"
                log.warning(
                    f"The run's report is written already, so {flag(name)} has no effect. "
                    f"Pass it to `summarize {command} {self.path}`."
                )


class OtherSeed(PreviousRun):
    """A run in a folder of seeds, which the others must match in all but their seed."""

    may_differ: ClassVar[set[str]] = PreviousRun.may_differ | {"seed"}

    def check_sibling(self, other: PreviousRun) -> None:
        """Refuse a run in the same folder that was made with other settings."""
        config, content = other.config, other.record["model"].get("sha256")
        if content is None and not other.revision and self.is_model_renamed(config.learning):
            content = base_model.file_hashes(config.learning.model)
            if content is None:  # It has moved, and nothing else is known of it.
                config = config.changed(model=self.config.learning.model)
        try:
            self.check(config, other.record["data"], content, other.record["objective"])
        except UserError as error:
            raise UserError(f"{other.path} was not run like the others. {error}") from None

    def _refusal(self, changes: str) -> str:
        return (
            f"All seeds in {self.path.parent} must be run alike, and these have changed since "
            f"{self.path.name}:\n{changes}"
            "Put them back, choose another --out, or replace all seeds with --overwrite."
        )

    def _has_own_weights(self) -> bool:
        return False  # Another seed starts from the model itself.


class OutputFolder:
    """The --out of `train`. It is checked first, and then locked until the `with` block ends.

    Only the first process calls the methods that lock or write. `seeds` is the folder above, if
    the run is one of several seeds.
    """

    def __init__(self, config: Config, seeds: "SeedsOutputFolder | None" = None) -> None:
        self._config, self._seeds = config, seeds
        self._lock: BaseFileLock | None = None
        self._run = Run(_folder(config.output.out)) if config.output.out else None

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
        config, output = self._config, self._config.output
        _check_flags(output)
        if output.resume and self._run is None and (latest := folders.latest_folder()):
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
        if output.overwrite:
            destinations.check_run_replaceable(run, config)
        try:
            self._lock = self._lock or run.lock()
        except OSError:
            if output.overwrite or not run.is_finished():  # A finished run may be read-only.
                raise
        if output.resume:
            return PreviousRun.of(run) if run.has_begun() else None
        if not output.overwrite:
            go_on = "" if run.is_finished() else " --resume to continue it, or"
            raise UserError(
                f"{out} already holds a run. Choose another --out, or pass{go_on} --overwrite to "
                "replace it."
            )
        return None

    def replaced_files(self) -> list[Path]:
        """Return the files that --overwrite would remove when the run starts."""
        if not (self._config.output.overwrite and self._run):
            return []
        runs = Seeds(self._run.path.parent).runs() if self._seeds else [self._run]
        return [path for run in runs for path in run.files()]

    def other_seed(self) -> OtherSeed | None:
        """Return the run whose settings a new run takes, in a folder of seeds."""
        return self._seeds.other_seed() if self._seeds else None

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
            run = self._run = Run(folders.new_run_folder(config.learning.model))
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


class SeedsOutputFolder:
    """The --out of `train --seeds`, in which each seed has an `OutputFolder`.

    Only the first process calls its methods, and `check` before the others.
    """

    _seeds: Seeds

    def __init__(self, config: Config) -> None:
        self._config, self._is_new, self._is_open = config, False, False

    def check(self) -> Seeds:
        """Choose the folder, and check it without changing what it holds."""
        config, output = self._config, self._config.output
        _check_flags(output)
        out = self._choose()
        seeds = self._seeds = Seeds(out)
        destinations.check_free(out, own=bool(seeds.runs()))
        if Run(out).exists():
            raise UserError(f"{out} is a run of one seed. Give --seeds another --out.")
        if not (seeds.runs() or (output.overwrite and seeds.has_summary())):
            destinations.check_unused(out, SUMMARY_FILES, "a folder of seeds")
        if output.overwrite:
            for run in seeds.runs():
                destinations.check_run_replaceable(run, config)
            return seeds
        taken = [run for run in self._wanted() if run.exists()]
        if taken and not output.resume:
            raise UserError(
                f"{out} already holds {_names(taken)}. Choose another --out, or pass --resume to "
                "go on with them, or --overwrite to replace all of its seeds."
            )
        if first := self.other_seed():
            for run in filter(Run.has_begun, taken):
                first.check_sibling(PreviousRun.of(run))
        if others := self._others():
            log.warning(f"The mean leaves out {_names(others)}, since --seeds does.")
        return seeds

    def other_seed(self) -> OtherSeed | None:
        """Return a run that has the folder's settings, unless all runs are to be replaced."""
        if self._config.output.overwrite and not self._is_open:
            return None
        begun = filter(Run.has_begun, [*self._wanted(), *self._others()])
        return next(map(OtherSeed.of, begun), None)

    def open(self, starting: Run) -> None:
        """Take the folder over when the first run starts, and so has passed all of its checks."""
        if self._is_open:
            return
        if self._is_new:
            folders.make_latest(self._seeds.path)
        elif self._config.output.overwrite:
            self._clear([run for run in self._seeds.runs() if run != starting])
        self._is_open = True

    def _choose(self) -> Path:
        config = self._config
        if config.output.out:
            return _folder(config.output.out)
        if config.output.resume and (latest := folders.latest_folder()) and Seeds(latest).runs():
            return latest
        self._is_new = True
        return folders.new_run_folder(config.learning.model)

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
        return list(map(self._seeds.run, dict.fromkeys(self._config.output.seeds or ())))

    def _others(self) -> list[Run]:
        return [run for run in self._seeds.runs() if run not in self._wanted()]


def _data_changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for split in ("train", "extra", "val", "test", "negatives", "rejected"):
        old, new = (hashes.get(split, {"pairs": 0}) for hashes in (then, now))
        if old["pairs"] != new["pairs"]:
            yield f"the {split} data had {old['pairs']:,} pairs, and has {new['pairs']:,}"
        elif old != new:
            yield f"the {split} data has other texts, or another order"


def _shown(value: Any) -> str:
    return "not set" if value is None else repr(value)


def _folder(out: str) -> Path:
    return Path(folders.follow_links(out)).expanduser()


def _names(runs: list[Run]) -> str:
    return ", ".join(run.path.name for run in runs)


def _check_flags(output: Output) -> None:
    if output.resume and output.overwrite:
        raise UserError("--resume continues a run, and --overwrite discards it. Pass only one.")
