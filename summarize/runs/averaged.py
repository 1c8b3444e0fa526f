"""An averaged model's own files: its card, and averaged.json, which names its runs."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from summarize.config import migrations
from summarize.runs.run import Run
from summarize.runtime.files import read_versioned, sha256, write_json, write_text

_FILE, CARD = "averaged.json", "README.md"
FORMAT_VERSION = 1


def record(runs: Sequence[Run], card: str, staging: Path, folder: Path) -> None:
    """Write the card and averaged.json into `staging`, which is to become `folder`.

    The paths are relative, since a model may be moved with its runs, or passed on.
    """
    write_text(staging / CARD, card)
    content = {
        "runs": [os.path.relpath(run.path.resolve(), folder.resolve()) for run in runs],
        "origins": list(map(_origin, runs)),
        "rerank": runs[0].read_config().methods.rerank,
        "card_sha256": sha256(staging / CARD),
    }
    write_json(staging / _FILE, {"format_version": FORMAT_VERSION, **content})


def card_sha256(folder: Path) -> str | None:
    """Return the hash of the card as `average` wrote it, if `average` wrote one."""
    return _read(folder)["card_sha256"]


def runs_of(model: str) -> list[Run]:
    """Return the runs of an averaged model, which may be gone. Any other model has none.

    A run that was replaced since gets a path that says so, and that leads nowhere.
    """
    saved, runs = _read(model), []
    for path, origin in zip(saved["runs"], saved["origins"], strict=False):
        run = Run((Path(model).expanduser() / path).resolve())
        is_replaced = origin and run.exists() and origin != _origin(run)
        runs.append(Run(Path(f"{run.path} (since replaced)")) if is_replaced else run)
    return runs


def reranking_run(model: str) -> Run | None:
    """Return the run whose reranker an averaged model uses. The run may be gone."""
    return runs_of(model)[0] if _read(model).get("rerank") else None


def first_run(model: str) -> Run | None:
    """Return the run whose settings an averaged model has, unless the run is gone."""
    return next((run for run in runs_of(model)[:1] if run.exists()), None)


def _origin(run: Run) -> str:
    """Return the hash of a run's data and base model, which a later run in its folder lacks."""
    found = run.read_record()
    text = json.dumps([found.get("data"), found.get("model")], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _read(model: str | Path) -> dict[str, Any]:
    file = Path(model).expanduser() / _FILE
    saved = read_versioned(file, FORMAT_VERSION) if file.is_file() else {"runs": []}
    return migrations.averaged_record(saved)
