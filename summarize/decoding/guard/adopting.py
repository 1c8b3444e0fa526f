"""The guard for a model that was saved without one."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from summarize.config.schema import as_flags
from summarize.data.pairs import Pair
from summarize.decoding.guard import Guard, derives_numbers
from summarize.runs import averaged
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

# A fixed minimum length holds in full only for a source that is four times as long.
_RATIO_OF_A_FIXED_LENGTH = 0.25
_MOST_PAIRS = 200


def guard_for(model: str, settings: Mapping[str, Any], replaced: Sequence[str]) -> Guard:
    """Return a guard that takes the place of the `replaced` bans among a model's `settings`.

    A minimum length among them becomes the expected length.
    """
    run = Run.of_model(model) or averaged.first_run(model)
    bans = {name: settings[name] for name in replaced if settings.get(name)}
    if bans:
        log.info(f"Unless it is turned off, the guard replaces the model's {as_flags(bans)}.")
    ratio, length = bans.get("min_length_ratio", 0), bans.get("min_length", 0)
    return Guard(
        drops_numbers=not derives_numbers(_validation_pairs(run)[:_MOST_PAIRS]),
        length_ratio=ratio or (_RATIO_OF_A_FIXED_LENGTH if length else 0),
        length=settings["max_target_length"] * 3 // 4 if ratio else length,
        replaces=list(bans),
    )


def _validation_pairs(run: Run | None) -> list[Pair]:
    """The pairs that a run keeps with its scores. Its training pairs may be gone."""
    with suppress(UserError, OSError):
        if run and (saved := run.evaluations().get("val")):
            texts = zip(saved.values("chq"), saved.references, strict=True)
            return [Pair(source, references[0]) for source, references in texts]
    return []
