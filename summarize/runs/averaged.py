"""averaged.json: the runs that an averaged model is the mean of."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from summarize.runs.run import Run
from summarize.runtime.files import read_versioned, write_json

_FILE = "averaged.json"
FORMAT_VERSION = 1


def record(runs: Sequence[Run], folder: Path) -> None:
    """The paths are relative, since a model may be moved with its runs, or passed on."""
    paths = [os.path.relpath(run.path.resolve(), folder.resolve()) for run in runs]
    content = {"runs": paths, "rerank": runs[0].read_config().rerank}
    write_json(folder / _FILE, {"format_version": FORMAT_VERSION, **content})


def _read(model: str) -> dict[str, Any]:
    file = Path(model).expanduser() / _FILE
    return read_versioned(file, FORMAT_VERSION) if file.is_file() else {"runs": []}


def runs_of(model: str) -> list[Run]:
    """The runs, whether or not they are still there. Any other model has none."""
    return [Run((Path(model).expanduser() / path).resolve()) for path in _read(model)["runs"]]


def reranking_run(model: str) -> Run | None:
    """The run whose reranker an averaged model uses, whether or not it is still there."""
    return runs_of(model)[0] if _read(model).get("rerank") else None


def first_run(model: str) -> Run | None:
    """The run whose settings an averaged model has, if it is still there."""
    return next((run for run in runs_of(model)[:1] if run.exists()), None)
