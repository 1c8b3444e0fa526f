"""What `evaluate` scores a model on: the pairs, what training pairs add, and any overlap."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from summarize import runs
from summarize.config import Config, Reading
from summarize.data.audit import leakage
from summarize.data.layout import Layout, find, lasting_name
from summarize.data.overlap import Fingerprints
from summarize.data.pairs import Pairs, digest
from summarize.data.reader import Reader
from summarize.data.splits import SETTINGS, Corpus, Splits, first
from summarize.evaluation.baselines import Learnt
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log, quietly


@dataclass(frozen=True)
class Task:
    name: str
    pairs: Pairs
    learnt: Learnt | None
    warnings: list[str]


def load_task(
    model: str,
    data: str | None,
    asked_split: str | None,
    limit: int | None,
    reading: Reading,
    group_by: Sequence[str] | None,
) -> Task:
    run = Path(model).expanduser()
    config = runs.read_config(run) if runs.is_run(run) else None
    layout, split = None, asked_split or "test"
    name = split
    if data is None:
        pairs, reader = _own_split(run, config, split, reading, group_by)
        warnings = reader.warnings + (_warn_if_changed(run, split, pairs) if limit is None else [])
    else:
        layout, reader = find(data, reading.data_config), Reader(reading, config, group_by)
        pairs, warnings = reader.pairs(layout.split(split), scored=True), reader.warnings
        if layout.is_whole:
            name = "evaluated"
            if asked_split:
                log.warning(f"{layout.name} is one file, so all of it is used, and --split is not.")
    pairs = first(pairs, limit, "test")
    reader.labels.check({name: pairs})

    trained_on = _trained_on(run, config) if config else None
    learnt = _learnt_of(layout, Reader(reading, config)) if layout else None
    if trained_on:
        learnt = learnt or Learnt.of(trained_on.train, trained_on.val)
        _, seen = leakage(name, Fingerprints(pairs), "train", Fingerprints(trained_on.train))
        if seen and name == "evaluated" and config and lasting_name(data or "") == config.data:
            seen.append(
                "This is the file that the run was trained on. To score only the pairs that it "
                "held out, leave out --data."
            )
        for warning in seen:
            log.warning(warning)
        warnings += seen
    return Task(name, pairs, learnt, warnings)


def _own_split(
    run: Path, config: Config | None, split: str, reading: Reading, group_by: Sequence[str] | None
) -> tuple[Pairs, Reader]:
    if config is None:
        fault = f"{run} is not a run" if run.exists() else f"There is no folder {run}"
        raise UserError(f"{fault}. Check the path, or for a model that is not a run, pass --data.")
    objects = runs.read_record(run).get("data_objects", [])
    if config.data is None or SETTINGS[split] in objects:
        raise UserError(f"The run {run} was given its pairs in Python, not as files. Pass --data.")
    asked = {name: getattr(reading, name) for name in reading.model_fields_set}
    now = config.model_copy(update={"source_field": None, "target_field": None} | asked)
    corpus = Corpus(now, _stand_ins(objects), Reader(now, config, group_by))
    if not (pairs := corpus.split(split)):
        raise UserError(f"The run {run} had no {split} split. Pass --data.")
    return pairs, corpus.reader


def _stand_ins(objects: list[str]) -> dict[str, list[tuple[str, str]]]:
    """The pairs that were given in Python are gone, but they still decide what is split."""
    return {name: [] for name in objects}


def _learnt_of(layout: Layout, reader: Reader) -> Learnt | None:
    if not {"train", "val"} <= layout.parts.keys():
        return None
    return Learnt.of(*(reader.pairs(layout.split(name), scored=True) for name in ("train", "val")))


def _warn_if_changed(run: Path, split: str, pairs: Pairs) -> list[str]:
    known = runs.read_record(run)["data"].get(split)
    if known is None or known == {"pairs": len(pairs), "sha256": digest(pairs)}:
        return []
    how = f"differ from the {known['pairs']:,} that the run used"
    if known["sha256"] == digest(pairs[: known["pairs"]]):
        how = f"go beyond the run's first {known['pairs']:,} (--max-test-samples limits them)"
    warning = (
        f"These {len(pairs):,} {split} pairs {how}, so the scores are not comparable with its own."
    )
    log.warning(warning)
    return [warning]


def _trained_on(run: Path, config: Config) -> Splits | None:
    """The run's own training data, if it is still there unchanged."""
    record = runs.read_record(run)
    try:
        with quietly():  # The run has said all of this.
            objects = _stand_ins(record.get("data_objects", []))
            only_training = config.model_copy(update={"no_test": True, "group_by": None})
            splits = Corpus(only_training, objects).load()
        if splits.hashes["train"] == record["data"]["train"]:
            return splits
    except UserError:
        pass
    log.warning(
        f"The run's training data ({config.data or 'given in Python'}) is gone or changed, "
        "so overlap with it is not checked."
    )
    return None
