"""What earlier releases stored, turned into today's form. The stored files are never changed.

Before the guard, `train` fitted a ban on repeats and a minimum length to long summaries, and saved
them as if the user had given them. The guard takes the place of those that were fitted.

Nor did a model say whether its source limit had been asked for. Only one that was still cuts.

A run that does not name `keep_leaks` trained on all its pairs, and took no hint about its splits.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

BANS = ("no_repeat_ngram_size", "min_length", "min_length_ratio")
# They were fitted only where the summaries' limit came to at least this.
_LONG_LIMIT = 48
# With fewer validation pairs, run.json does not say which were fitted.
_FEWEST_PAIRS = 10
_LEAK = re.compile(
    r"([\d,]+) of ([\d,]+) (\w+ sources) are (near copies of )?(training|validation) sources: "
    r"scores (?:are|may be) inflated\. Compare (.*) with (.*)\."
)


def fitted_bans(settings: Mapping[str, Any], run: Path | None) -> list[str]:
    """The names of the `BANS` that `train` fitted, among the settings of a model without a guard.

    The `run` that made the model tells, if it is at hand. Otherwise, a ban counts as fitted if it
    could have been.
    """
    used = [name for name in BANS if settings.get(name)]
    records = list(_records(run)) if run and used else []
    if tuned := [record["tuning"]["ladders"] for record in records if "tuning" in record]:
        return [name for name in used if name in tuned[0]]
    validated = records[0].get("data", {}).get("val", {}).get("pairs", 0) if records else 0
    if settings.get("rules") == 1 or (
        validated >= _FEWEST_PAIRS and not settings.get("train_on_val")
    ):
        return []
    return used if settings["max_target_length"] >= _LONG_LIMIT else []


def run_settings(saved: Mapping[str, Any], run: Path) -> dict[str, Any]:
    """The content of a run's config.toml, to go on with the run or to repeat it."""
    if "guard" in saved or "max_target_length" not in saved:
        return dict(saved)
    fitted = fitted_bans(saved, run)
    kept = {name: value for name, value in saved.items() if name not in fitted}
    return {"no_repeat_ngram_size": 0, "min_length": 0} | kept | {"guard": True, "truncate": True}


def data_settings(saved: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's settings, completed so that they give the pairs and splits that it had."""
    return {"keep_leaks": True, "infer_splits": False, **saved}


def leak_finding(wording: str) -> dict[str, Any] | None:
    """The fields of a leak's finding, for an evaluation that saved only the warning's wording."""
    if not (leak := _LEAK.fullmatch(wording)):
        return None
    count, total = (int(number.replace(",", "")) for number in leak.group(1, 2))
    return {
        "kind": "near_leak" if leak[4] else "exact_leak",
        "count": count,
        "facts": {"total": total, "subject": leak[3], "other": leak[5]},
        "places": leak.group(6, 7),
    }


def export_settings(facts: Mapping[str, Any]) -> dict[str, Any]:
    """An export's decoding settings, with the rules of the release that wrote it."""
    return {**facts["decoding"], "rules": 2 if "added" in facts["vocabulary"] else 1}


def truncates(settings: Mapping[str, Any], usual_limit: int) -> bool:
    """Whether a model's user asked to cut sources, given the limit that it has by default."""
    is_unusual = settings.get("max_source_length", usual_limit) != usual_limit
    return settings.get("truncate", is_unusual and "source_window" not in settings)


def _records(run: Path) -> Iterator[dict[str, Any]]:
    """The run.json of the run and of the seeds beside it, which copied the first's bans."""
    run = run.resolve()
    for folder in (run, *(run.parent.glob("seed-*") if run.name.startswith("seed-") else ())):
        with suppress(OSError, ValueError):
            yield json.loads((folder / "run.json").read_bytes())
