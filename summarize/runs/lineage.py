"""The pairs that a model has seen, in its own run and in the runs that it comes from."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

from summarize.config.schema import Config, Data, Reading
from summarize.data.audit import Fingerprints, leakage
from summarize.data.corpus.preferences import check_not_tested
from summarize.data.corpus.reader import Reader
from summarize.data.corpus.splits import SETTINGS, Corpus, Splits
from summarize.data.findings import Finding
from summarize.data.pairs import Pairs, digest
from summarize.runs import averaged
from summarize.runs.base_model import adapted_model
from summarize.runs.folders import absolute_model_name, relative_to_cwd
from summarize.runs.run import Run, is_our_model
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log, quietly, rereading_data

# The splits that shape a model: by training it, or by choosing it.
_SEEN = ("train", "extra", "val")
# Each split's size and sha256, as run.json has them.
Hashes = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Stage:
    """One fine-tuning of a model, with what is needed to read its pairs again without the run.

    A stage has only a name if its run was lost before anything could be recorded.
    """

    run: str
    data: Hashes = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    data_objects: Sequence[str] = ()

    @classmethod
    def of(cls, run: Run) -> Self:
        record, names = run.read_record(), {*Data.model_fields, *Reading.model_fields}
        return cls(
            str(run.path.resolve()),
            {split: record["data"][split] for split in _SEEN if split in record["data"]},
            run.read_config().flat(include=names, exclude_none=True),
            record["data_objects"],
        )

    def read(self) -> Splits | None:
        """Return the training and validation pairs as they are now, if they can be read."""
        config = Config.of(**self.settings, no_test=True)
        try:
            with quietly(), rereading_data():  # The run has said all of this.
                return Corpus(config, _stand_ins(self.data_objects)).load()
        except (UserError, OSError):
            return None

    def check_not_tested(self, corrections: Pairs) -> None:
        """Refuse corrections of the stage's test sources, as far as those can still be read."""
        try:
            corpus = Corpus(Config.of(**self.settings, no_test=True), _stand_ins(self.data_objects))
            with quietly(), rereading_data():
                test = corpus.test_pairs()
        except (UserError, OSError):
            return
        check_not_tested(corrections, test, f"{relative_to_cwd(self.run)}'s")

    def unchanged_splits(self) -> dict[str, Pairs]:
        """Return the pairs of each split that still has its recorded hash."""
        if (splits := self.read()) is None:
            return {}
        return {s: splits.named[s] for s in self.data if splits.hashes.get(s) == self.data[s]}

    def why_unread(self, split: str) -> str:
        noun = "validation data" if split == "val" else "training data"
        if not self.data:
            return f"{noun} is not known"
        if lost := [name for name in ("data", "val_data") if name in self.data_objects]:
            return f"{'training' if 'data' in lost else 'validation'} data was given in Python"
        names = dict.fromkeys(self.settings.get(name) for name in ("data", "val_data"))
        names |= dict.fromkeys(self.settings.get("extra_data", ()))
        return f"{noun} ({', '.join(filter(None, names))}) is gone or changed"


@dataclass(frozen=True)
class Lineage:
    """The stages behind a run's model, oldest first, and the findings about them, by split.

    The findings under "train" bear on every split.
    """

    stages: Sequence[Stage]
    findings: Mapping[str, list[Finding]]

    @classmethod
    def trace(cls, model: str, splits: Splits) -> Self:
        """Find where a model comes from, and check a new run's pairs against every stage."""
        stages = _stages_of(model)
        if corrections := Pairs.join(*(pairs.corrections() for pairs in splits.named.values())):
            for stage in stages:
                stage.check_not_tested(corrections)
        return cls(stages, _find_leaks(stages, splits.scored, splits.hashes))

    @classmethod
    def recorded(cls, record: Mapping[str, Any]) -> Self | None:
        """Return the lineage in a run's `record`, if it has one."""
        if "lineage" not in record:
            return None
        findings = record["lineage_findings"].items()
        return cls(
            [Stage(**stage) for stage in record["lineage"]],
            {split: [Finding(**one) for one in found] for split, found in findings},
        )

    @property
    def record(self) -> dict[str, Any]:
        findings = {split: list(map(asdict, found)) for split, found in self.findings.items()}
        return {"lineage": list(map(asdict, self.stages)), "lineage_findings": findings}


def earlier_leaks(model: str, name: str, pairs: Pairs) -> list[Finding]:
    """Check pairs against the runs behind a model. A run is not among the runs behind itself."""
    if run := Run.at(model):
        stages, checked = _stages_before(run), run.read_record().get("data", {})
    elif Run.of_model(adapted_model(model) or model) or averaged.runs_of(model):
        stages, checked = _stages_of(model), {}
    else:
        return [Finding("run_unknown")] if is_our_model(Path(model).expanduser()) else []
    return list(chain(*_find_leaks(stages, {name: pairs}, checked).values()))


def read_split(
    run: Run, split: str, reading: Reading, group_by: Sequence[str] | None
) -> tuple[Pairs, Reader]:
    """Read one split from the files that the run names. `reading` overrides the run's settings."""
    config, objects = run.read_config(), _stand_ins(run.read_record()["data_objects"])
    if config.dataset.data is None or SETTINGS[split] in objects:
        raise UserError(
            f"The run {run.path} was given its pairs in Python, not as files. Pass --data."
        )
    asked = {name: getattr(reading, name) for name in reading.model_fields_set}
    # The run's own names are tried first, and need not be there.
    names = dict.fromkeys(["source_field", "source_template", "target_field", "id_field"])
    now = config.changed(**names | asked)
    corpus = Corpus(now, objects, Reader(now.reading, config.reading, group_by))
    with rereading_data():
        pairs = corpus.split(split)
    if not pairs:
        raise UserError(f"The run {run.path} had no {split} split. Pass --data.")
    return pairs, corpus.reader


def ids_of(run: Run, split: str, field: str) -> list[str] | None:
    """Return a field's value in each pair that the run scored, if the data is unchanged."""
    with suppress(UserError, KeyError), quietly():
        known = run.read_record()["data"][split]
        pairs = read_split(run, split, Reading(id_field=field), None)[0][: known["pairs"]]
        if digest(pairs) == known["sha256"]:
            return [id_ or "" for id_ in pairs.ids()]
    return None


def split_changes(run: Run, split: str, pairs: Pairs) -> list[Finding]:
    """Return a finding if `pairs` differ from the pairs that the run had in the split."""
    known = run.read_record()["data"].get(split)
    if known is None or known == {"pairs": len(pairs), "sha256": digest(pairs)}:
        return []
    kind = "more_pairs" if known["sha256"] == digest(pairs[: known["pairs"]]) else "other_pairs"
    return [Finding(kind, len(pairs), {"total": known["pairs"], "subject": f"{split} pairs"})]


def training_splits(run: Run) -> Splits | None:
    """Return the run's training and validation pairs, if the training pairs are unchanged."""
    stage = Stage.of(run)
    if (splits := stage.read()) and splits.hashes["train"] == stage.data["train"]:
        return splits
    log.warning(f"The run's {stage.why_unread('train')}, so overlap with it is not checked.")
    return None


def _stages_of(model: str, later: Collection[Path] = ()) -> list[Stage]:
    """Return the stages that made a model. `later` has the runs that led to the model."""
    model = adapted_model(model) or model
    run, path = Run.of_model(model), Path(model).expanduser()
    if run and run.path.resolve() not in later and run.has_begun():
        return [*_stages_before(run, later), Stage.of(run)]
    if (parts := averaged.runs_of(model)) and path.resolve() not in later:
        reached = [*later, path.resolve()]
        return [stage for part in parts for stage in _stages_of(str(part.path), reached)]
    # A folder that a stored run began with, and that is gone, may have been a run.
    is_gone = bool(later) and path.is_absolute() and not path.exists()
    return [Stage(absolute_model_name(model))] if is_our_model(path) or is_gone else []


def _stages_before(run: Run, later: Collection[Path] = ()) -> list[Stage]:
    if lineage := Lineage.recorded(run.read_record()):
        return list(lineage.stages)
    return _stages_of(run.read_config().learning.model, [*later, run.path.resolve()])


def _find_leaks(
    stages: Iterable[Stage], scored: Mapping[str, Pairs], checked: Hashes
) -> dict[str, list[Finding]]:
    """Count the `scored` sources that each stage has seen, except in splits `checked` already."""
    fingerprints = {name: Fingerprints(pairs) for name, pairs in scored.items()}
    done = [(split, checked[split]) for split in _SEEN if split in checked]
    found: dict[str, list[Finding]] = {}
    for stage in stages:
        # The scored splits that each of the stage's splits could inflate. Validation pairs that
        # chose an earlier model may choose this one too.
        inflates = {"train": list(scored), "val": [name for name in scored if name not in _SEEN]}
        inflates["extra"] = list(scored) if "extra" in stage.data else []
        due = [s for s in _SEEN if inflates[s] and (s, stage.data.get(s)) not in done]
        seen, run = stage.unchanged_splits() if due else {}, relative_to_cwd(stage.run)
        if unread := [split for split in due if split not in seen]:
            facts = {"run": run, "cause": stage.why_unread(unread[0])}
            found.setdefault("train", []).append(Finding("earlier_unchecked", facts=facts))
        for split in (split for split in due if split in seen):
            done.append((split, stage.data[split]))
            earlier = Fingerprints(seen[split])
            for name in inflates[split]:
                for leak in leakage(name, fingerprints[name], split, earlier)[1]:
                    kind, facts = f"earlier_{leak.kind}", {**leak.facts, "run": run}
                    found.setdefault(name, []).append(replace(leak, kind=kind, facts=facts))
    return found


def _stand_ins(data_objects: Iterable[str]) -> dict[str, list[Any]]:
    """Return empty lists for the lost pairs given in Python, which still decide what is split."""
    return {name: [] for name in data_objects}
