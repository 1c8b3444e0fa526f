"""What earlier releases stored, turned into today's form, once, at load. No file is changed.

No other module knows of an older format. Each function takes the content of one kind of file, and
returns it as this release would have written it.

Two releases wrote files without today's version numbers. The second has `rules = 2` in them, and
the first no `rules`. Neither had the guard: for long summaries they fitted a ban on repeats and a
minimum length, and saved those as if the user had given them.
"""

import json
import math
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

Stored = Mapping[str, Any]

_BANS = ("no_repeat_ngram_size", "min_length", "min_length_ratio")
# Bans were fitted only where the limit for summaries came to at least this.
_LONG_LIMIT = 48
# Up to this limit for summaries, a run still validates after every epoch.
_SHORT_LIMIT = 32
# With fewer validation pairs, run.json does not say which bans were fitted.
_FEWEST_PAIRS = 10
# Every run's config.toml has all of these, and a file that somebody wrote does not.
_IN_EVERY_RUN = {
    *("max_val_samples", "model", "recipe", "epochs", "batch_size", "lr", "seed", "select_by"),
    *("patience", "gradient_checkpointing", "prefix", "max_source_length", "max_target_length"),
    *("beams", "min_length", "length_penalty", "no_repeat_ngram_size", "device", "precision"),
    *("max_tokens", "no_test"),
}
# Old runs trained on all their pairs, and no field of the data decided their splits.
_OLD_SPLITS = {"keep_leaks": True, "infer_splits": False}
_LEAK = re.compile(
    r"([\d,]+) of ([\d,]+) (\w+ sources) are (near copies of )?(training|validation) sources: "
    r"scores (?:are|may be) inflated\. Compare (.*) with (.*)\."
)
# Kinds of finding that are known by their wording alone.
_WORDING_ONLY = ("sentence", "tuned", "strict_ban")
# The one warning that quoted the data.
_QUOTING = re.compile(r"(?>(.*?<unk>): )(.*)(\. Replace it.*)", re.DOTALL)


def settings_file(saved: Stored, folder: Path, same_run: bool = False) -> dict[str, Any]:
    """Migrate a TOML file of settings in `folder`. Only `rules` changes in a file of the user's.

    With `same_run`, the settings continue the run in `folder`. Otherwise they start a new run.
    """
    if "format_version" in saved:
        return {name: value for name, value in saved.items() if name != "format_version"}
    if not saved.keys() >= _IN_EVERY_RUN:
        return _without_rules(saved, rules=2)
    fitted = [name for name in _fitted_bans(saved, folder) if saved.get(name)]
    kept = {name: value for name, value in saved.items() if name not in fitted}
    today = {"no_repeat_ngram_size": 0, "min_length": 0, "guard": True, "truncate": True}
    if same_run:
        today |= _OLD_SPLITS | _validation_interval(saved, folder)
        run = folder.resolve()
        if run.match("runs/trial-*") and (run.parents[1] / "sweep.json").is_file():
            # A sweep ranks its trials, so the rest must be decoded as the finished ones were.
            kept = {**saved, "guard": False}
    return today | _without_rules(kept, rules=1)


def _validation_interval(settings: Stored, run: Path) -> dict[str, int]:
    """Return `validate_every` for a run with long summaries that validated after every epoch."""
    data = _read(run / "run.json", json.loads).get("data", {})
    is_long = settings["max_target_length"] > _SHORT_LIMIT
    if settings.get("rules", 1) == 1 and is_long and data and "extra" not in data:
        return {"validate_every": math.ceil(data["train"]["pairs"] / settings["batch_size"])}
    return {}


def _without_rules(settings: Stored, rules: int) -> dict[str, Any]:
    """Drop the setting `rules`, whose default is given. With `rules = 1`, marks were text."""
    rest = {name: value for name, value in settings.items() if name != "rules"}
    return rest | ({"keep_marks": True} if settings.get("rules", rules) == 1 else {})


def _fitted_bans(settings: Stored, run: Path | None) -> list[str]:
    """Name the bans that `train` fitted, or all that it may have if the `run` does not say."""
    folders = [run.resolve()] if run else []
    if folders and folders[0].name.startswith("seed-"):  # Later seeds copied the first's bans.
        folders += folders[0].parent.glob("seed-*")
    records = [_read(folder / "run.json", json.loads) for folder in folders]
    if tuned := [record["tuning"]["ladders"] for record in records if "tuning" in record]:
        return [name for name in _BANS if name in tuned[0]]
    validated = records[0].get("data", {}).get("val", {}).get("pairs", 0) if records else 0
    would_tell = validated >= _FEWEST_PAIRS and not settings.get("train_on_val")
    if settings.get("rules", 1) == 1 or would_tell or settings["max_target_length"] < _LONG_LIMIT:
        return []
    return list(_BANS)


def _read(path: Path, loads: Callable[[str], Any]) -> Stored:
    """Return the content of a file beside the one that is migrated, or nothing if it is lost."""
    with suppress(OSError, ValueError):
        return loads(path.read_text(encoding="utf-8"))
    return {}


def run_record(saved: Stored) -> dict[str, Any]:
    """Migrate run.json, whose lineage holds the settings of earlier runs."""
    stages = [
        stage | {"settings": _OLD_SPLITS | _without_rules(stage["settings"], rules=2)}
        if "rules" in stage["settings"]
        else stage
        for stage in saved.get("lineage", ())
    ]
    from_python: dict[str, Any] = {"data_objects": [], "objective": None, "own_metrics": []}
    return from_python | dict(saved) | ({"lineage": stages} if stages else {})


def averaged_record(saved: Stored) -> dict[str, Any]:
    """Migrate averaged.json, which had no hashes of the runs or of a card."""
    return {"origins": [None] * len(saved["runs"]), "card_sha256": None, **saved}


def train_state(saved: Stored) -> dict[str, Any]:
    """Migrate a checkpoint's state.json. The model that was kept was always the leading one."""
    best = saved["best"]
    return {**saved, "best": {"leader": {"step": best["step"], "value": best["value"]}} | best}


def model_extras(saved: Stored, folder: Path, run: Path | None) -> dict[str, Any]:
    """Migrate the summarize.json of a model or an export in `folder`, which `run` made, if known.

    `fitted_bans` names the bans that the guard is to replace. A source is cut only at a limit that
    the user must have given. The first release's models learnt a user's special tokens spelt out.
    """
    if saved["format_version"] > 1:
        return dict(saved)
    new, limits, rules = dict(saved), saved, saved.get("rules", 1)
    if export := saved.get("export"):
        limits, usual = export["decoding"], export["positions"]["source"] or 1024
        rules = 2 if "added" in export["vocabulary"] else 1
    else:
        usual = _usual_source_limit(_read(folder / "config.json", json.loads))
    truncate = limits["max_source_length"] != usual and "source_window" not in limits
    if export:
        vocabulary = {"added": {}, "silent": []} | export["vocabulary"]
        decoding = {"guard": True, "truncate": truncate, **limits}
        new["export"] = export | {"vocabulary": vocabulary, "decoding": decoding}
    settings = _read(run / "config.toml", tomllib.loads) if run else {}
    fitted = _fitted_bans({**settings, **limits, "rules": rules}, run)
    return {"truncate": truncate, "spells_out_added": rules == 1, "fitted_bans": fitted} | new


def _usual_source_limit(config: Stored) -> int:
    encoder = config.get("encoder") or config
    names = ("max_encoder_position_embeddings", "max_position_embeddings")
    positions = next(filter(None, map(encoder.get("text_config", encoder).get, names)), None)
    return positions or (16384 if config.get("model_type") == "longt5" else 1024)


def reranker(saved: Stored) -> dict[str, Any]:
    """Migrate reranker.json. The Unicode tokenizer served where most summaries were not ASCII."""
    letters = ([c.isascii() for c in text if c.isalpha()] for text in saved["summaries"])
    foreign = sum(2 * sum(plain) < len(plain) for plain in letters)
    return {"unicode": 2 * foreign > len(saved["summaries"]), **saved}


def sweep_record(saved: Stored) -> dict[str, Any]:
    """Migrate sweep.json. A sweep that does not say may have been given --keep-weights."""
    plan = {"plan": _without_rules(saved["plan"], rules=2)} if "plan" in saved else {}
    return {"keep_weights": True, **saved, **plan}


def evaluation_details(saved: Stored) -> dict[str, Any]:
    """Migrate evaluation.json, in which a warning may be only its wording."""
    both = zip_longest(saved["warnings"], saved.get("findings", ()))
    findings = [
        found if found and found["kind"] not in _WORDING_ONLY else _finding(wording)
        for wording, found in both
    ]
    return {"scoring": {}, "has_references": True, "command": None, **saved, "findings": findings}


def scores(saved: Stored) -> dict[str, Any]:
    """Migrate scores.json, whose signature had a second name for a mix of ROUGE's tokenizers."""
    return {**saved, "signature": saved["signature"].replace("porter+unicode2", "porter+unicode")}


def _finding(wording: str) -> dict[str, Any]:
    """Return the fields of the `Finding` that has this wording."""
    if leak := _LEAK.fullmatch(wording):
        count, total = (int(number.replace(",", "")) for number in leak.group(1, 2))
        facts = {"total": total, "subject": leak[3], "other": leak[5]}
        kind = "near_leak" if leak[4] else "exact_leak"
        return {"kind": kind, "count": count, "facts": facts, "places": leak.group(6, 7)}
    before, quoted, after = m.groups() if (m := _QUOTING.match(wording)) else (wording, "", "")
    return {"kind": "sentence", "facts": {"before": before, "after": after}, "quoted": quoted}
