"""What --resume keeps of a run, what it may change, and the command that asks for it."""

import os
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from summarize import runs
from summarize.config import Config, Hardware, Reporting, Trait, flag, parse, settings_with
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.processes import Processes, device_type, launcher_says


@dataclass(frozen=True)
class Earlier:
    """A run as it was left."""

    path: Path
    config: Config
    record: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(path, runs.read_config(path), runs.read_record(path))

    def settings(
        self, given: Mapping[str, Any], processes: Processes, objects: list[str]
    ) -> Config:
        """The run's own settings, except for those given again, and data given as `objects`."""
        own = self.config.model_dump(exclude_none=True, exclude=set(objects))
        lacking = set(self.record.get("data_objects", [])) - {*objects, *given}
        if lacking and self.record["state"] != "finished":
            raise UserError(
                f"{self.path} was given its {', '.join(sorted(lacking))} in Python. Call "
                "summarize.train with the same pairs, and with resume=True."
            )
        device = given.get("device", "auto" if processes.launched else self.config.device)
        if device != self.config.device and device_type(device) != self.config.device:
            own = {k: v for k, v in own.items() if k not in Hardware.model_fields}
        return parse(Config, own | dict(given))

    def check(self, config: Config, data: Mapping[str, Any] | None, objective: str | None) -> None:
        """Refuse what would make this another run. `data` is as run.json has it, if it was read."""
        then, now = (c.model_dump(exclude=settings_with(Trait.FREE)) for c in (self.config, config))
        now["model"] = runs.lasting_name(config.model)
        then["model"] = runs.lasting_name(self.config.model)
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

    def warn_if_reported(self, config: Config) -> None:
        """A finished run keeps its report, whatever is asked of it now."""
        for name in Reporting.model_fields:
            if getattr(config, name) != getattr(self.config, name):
                command = "report" if name == "no_examples" else "evaluate --model"
                log.warning(
                    f"The run's report is written already, so {flag(name)} has no effect. "
                    f"Pass it to `summarize {command} {self.path}`."
                )


def _shown(value: Any) -> str:
    return "not set" if value is None else repr(value)


def command(run: Path, config: Config, processes: Processes, from_python: bool) -> str:
    """What to run next, with the processes of this launch."""
    if from_python:
        return f"the same call of summarize.train, with out={str(run)!r} and resume=True"
    python = Path(sys.executable)
    words = [str(python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python)]
    ours = ["-m", "summarize", "train", "--resume", "--out", str(run)]
    if not processes.launched:
        return shlex.join(words + ours)
    if int(os.environ.get("LOCAL_WORLD_SIZE", "1")) != processes.count:
        return f"the same launch, ending in: {shlex.join(ours)}"
    words += ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={processes.count}"]
    sharded = ["ACCELERATE_USE_FSDP=true"] if launcher_says("ACCELERATE_USE_FSDP") else []
    return shlex.join([*sharded, *words, *ours, "--device", config.device])
