"""What --resume keeps of a run, and what it may change."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from summarize.config import Config, Hardware, Reporting, Trait, flag, parse, settings_with
from summarize.runs.folders import lasting_model_name
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log


@dataclass(frozen=True)
class PreviousRun:
    """A run as --resume found it. Every process has a copy, since only the first has the files."""

    run: Run
    config: Config
    record: dict[str, Any]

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
        if moved:
            own = {k: v for k, v in own.items() if k not in Hardware.model_fields}
        return parse(Config, own | dict(given))

    def check(self, config: Config, data: Mapping[str, Any] | None, objective: str | None) -> None:
        """Refuse any change that would make this another run.

        `data` has the sizes and hashes of the splits, unless they were not read.
        """
        then, now = (c.model_dump(exclude=settings_with(Trait.FREE)) for c in (self.config, config))
        now["model"] = lasting_model_name(config.model)
        then["model"] = lasting_model_name(self.config.model)
        found = [
            f"{flag(name)} was {_shown(then[name])}, and is now {_shown(now[name])}"
            for name in then
            if then[name] != now[name]
        ]
        if (was := self.record.get("objective")) != objective and (objective or data is not None):
            found.append(
                f"the objective, given in Python, was {_shown(was)}, and is now {_shown(objective)}"
            )
        for split in ("train", "val", "test", "negatives") if data is not None else ():
            old, new = (d.get(split, {"pairs": 0}) for d in (self.record["data"], data or {}))
            if old["pairs"] != new["pairs"]:
                found.append(
                    f"the {split} data had {old['pairs']:,} pairs, and has {new['pairs']:,}"
                )
            elif old != new:
                found.append(f"the {split} data has other texts, or another order")
        if found:
            raise UserError(
                f"{self.path} cannot be resumed, because these have changed:\n"
                + "".join(f"  {line}\n" for line in found)
                + "Put them back, or start a new run with another --out."
            )

    def reopen(self, config: Config, provenance: Mapping[str, Any]) -> Run:
        """Save the settings that the run goes on with, and add this machine to its record."""
        now = {key: provenance[key] for key in ("versions", "hardware", "processes", "parallelism")}
        python = {key: provenance[key] for key in ("data_objects", "objective")}
        self.run.write_config(config)
        self.run.update_record(resumed=[*self.record.get("resumed", []), now], **python)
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


def _shown(value: Any) -> str:
    return "not set" if value is None else repr(value)
