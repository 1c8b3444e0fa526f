"""What --resume keeps of a run, and what it may change."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from summarize import migrations
from summarize.config import Config, Hardware, Reporting, Trait, flag, parse, settings_with
from summarize.runs import base_model
from summarize.runs.base_model import Content
from summarize.runs.folders import lasting_model_name
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log


def config_of(run: Run) -> Config:
    """The settings that give a run's own pairs and splits again."""
    return parse(Config, migrations.data_settings(run.read_config().model_dump(exclude_unset=True)))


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
        settings = migrations.run_settings(config_of(run).saved, run.path)
        return cls(run, parse(Config, settings), run.read_record())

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
        """The run's own settings, except for those given again, and data given as `objects`.

        If it has `moved` to another kind of device, the settings for the machine are fitted anew.
        """
        own = self.config.model_dump(exclude_none=True, exclude=set(objects))
        lacking = set(self.record.get("data_objects", [])) - {*objects, *given}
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
        if moved:
            own = {k: v for k, v in own.items() if k not in Hardware.model_fields}
        return parse(Config, own | dict(given))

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
        then, now = (c.model_dump(exclude=self.may_differ) for c in (self.config, config))
        found = [
            f"{flag(name)} was {_shown(then[name])}, and is now {_shown(now[name])}"
            for name in then
            if then[name] != now[name]
        ]
        found += self._model_changes(config, model)
        if (was := self.record.get("objective")) != objective and (objective or data is not None):
            found.append(
                f"the objective, given in Python, was {_shown(was)}, and is now {_shown(objective)}"
            )
        for split in ("train", "extra", "val", "test", "negatives") if data is not None else ():
            old, new = (d.get(split, {"pairs": 0}) for d in (self.record["data"], data or {}))
            if old["pairs"] != new["pairs"]:
                found.append(
                    f"the {split} data had {old['pairs']:,} pairs, and has {new['pairs']:,}"
                )
            elif old != new:
                found.append(f"the {split} data has other texts, or another order")
        if found:
            raise UserError(self._refusal("".join(f"  {line}\n" for line in found)))

    def _refusal(self, changes: str) -> str:
        return (
            f"{self.path} cannot be resumed, because these have changed:\n{changes}"
            "Put them back, or start a new run with another --out."
        )

    def is_model_renamed(self, config: Config) -> bool:
        return lasting_model_name(config.model) != lasting_model_name(self.config.model)

    def _model_changes(self, config: Config, now: Content | None) -> list[str]:
        """How the model differs from the one that the run began with, if that matters."""
        was, name = self.config.model, lasting_model_name(config.model)
        then, renamed = self.record["model"].get("sha256"), self.is_model_renamed(config)
        if now is None or self.revision:
            return [f"--model was {was!r}, and is now {name!r}"] if renamed else []
        if then is None and not (renamed and (then := base_model.content_of(was))):
            if renamed or config.score_pretrained:
                base_model.warn_unrecorded(name)
            return []
        if not (changed := base_model.changed_files(then, now)):
            return []
        files = ", ".join(changed)
        if renamed:
            return [f"--model was {was!r}, and is now {name!r}, which differs in {files}"]
        if not (base_model.are_weights(changed) and self._has_own_weights()):
            return [f"the model {name} differs in {files}"]
        if config.score_pretrained:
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
            model=self.record["model"] | {"name": config.model},
            **{key: provenance[key] for key in keys},
        )
        return self.run

    def warn_if_reported(self, config: Config) -> None:
        """Warn of report settings that come too late for a finished run."""
        for name in Reporting.model_fields:
            if getattr(config, name) != getattr(self.config, name):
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
        if content is None and not other.revision and self.is_model_renamed(config):
            content = base_model.content_of(config.model)
            if content is None:  # It has moved, and nothing else is known of it.
                config = config.model_copy(update={"model": self.config.model})
        try:
            self.check(config, other.record["data"], content, other.record.get("objective"))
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


def _shown(value: Any) -> str:
    return "not set" if value is None else repr(value)
