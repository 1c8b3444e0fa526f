"""Reading a run's data again, to evaluate on it or to check other data against it."""

from collections.abc import Sequence
from contextlib import suppress

from summarize.config import Reading
from summarize.data.findings import Finding
from summarize.data.pairs import Pairs, digest
from summarize.data.reader import Reader
from summarize.data.splits import SETTINGS, Corpus, Splits
from summarize.runs.lineage import Stage
from summarize.runs.resuming import config_of
from summarize.runs.run import Run
from summarize.runtime.doubts import known_data
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log, quietly


def own_split(
    run: Run, split: str, reading: Reading, group_by: Sequence[str] | None
) -> tuple[Pairs, Reader]:
    """Read one split from the files that the run names. `reading` overrides its own settings."""
    config, objects = config_of(run), _stand_ins(run)
    if config.data is None or SETTINGS[split] in objects:
        raise UserError(
            f"The run {run.path} was given its pairs in Python, not as files. Pass --data."
        )
    asked = {name: getattr(reading, name) for name in reading.model_fields_set}
    # The run's own names are tried first, and need not be there.
    names = dict.fromkeys(["source_field", "source_template", "target_field", "id_field"])
    now = config.model_copy(update=names | asked)
    corpus = Corpus(now, objects, Reader(now, config, group_by))
    with known_data():
        pairs = corpus.split(split)
    if not pairs:
        raise UserError(f"The run {run.path} had no {split} split. Pass --data.")
    return pairs, corpus.reader


def ids_of(run: Run, split: str, field: str) -> list[str] | None:
    """A field's values for the pairs that the run scored, if its data is unchanged and has it."""
    with suppress(UserError, KeyError), quietly():
        known = run.read_record()["data"][split]
        pairs = own_split(run, split, Reading(id_field=field), None)[0][: known["pairs"]]
        if digest(pairs) == known["sha256"]:
            return [id_ or "" for id_ in pairs.ids()]
    return None


def changes(run: Run, split: str, pairs: Pairs) -> list[Finding]:
    """A finding, if these are not the pairs that the run had in that split."""
    known = run.read_record()["data"].get(split)
    if known is None or known == {"pairs": len(pairs), "sha256": digest(pairs)}:
        return []
    kind = "more_pairs" if known["sha256"] == digest(pairs[: known["pairs"]]) else "other_pairs"
    return [Finding(kind, len(pairs), {"total": known["pairs"], "subject": f"{split} pairs"})]


def trained_on(run: Run) -> Splits | None:
    """The run's training and validation pairs, if the former are still there unchanged."""
    stage = Stage.of(run)
    if (splits := stage.read()) and splits.hashes["train"] == stage.data["train"]:
        return splits
    log.warning(f"The run's {stage.why_unread('train')}, so overlap with it is not checked.")
    return None


def _stand_ins(run: Run) -> dict[str, list[tuple[str, str]]]:
    """Empty lists for pairs that were given in Python. They still decide what is split."""
    return {name: [] for name in run.read_record().get("data_objects", [])}
