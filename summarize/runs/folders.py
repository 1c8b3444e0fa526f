"""Making a new folder under runs/, and finding the model that a name stands for."""

import os
from datetime import datetime
from pathlib import Path

from summarize.runs.run import Run
from summarize.runs.seeds import Seeds
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder
from summarize.runtime.logging import log

LATEST = Path("runs/latest")


def model_location(model: str) -> str:
    """Return the folder or the Hub name to load a model from. A run stands for its best model."""
    path = Path(model).expanduser()
    Seeds(path).refuse_as_one_run()
    if (run := Run.at(path)) is None:
        return str(path) if path.exists() else model
    run.read_record()  # It refuses a later release's run.
    if run.is_finished() and not run.has_model():
        raise UserError(
            f"The run {model} no longer has its model. A sweep keeps only its leader's, unless it "
            f"is given --keep-weights. To train it again, pass --config {path / 'config.toml'}."
        )
    if not run.has_model():
        raise UserError(
            f"The run {model} has saved no model yet. It saves one at its first validation. "
            "Wait for that, or if the run has stopped, continue it with `train --resume`."
        )
    return str(run.model)


def absolute_model_name(model: str) -> str:
    """Return a name that means the same model from any working directory."""
    path = Path(model).expanduser()
    return str(path.resolve()) if path.exists() else model


def follow_links(name: str) -> str:
    """Return a path with its links to folders followed, since runs/latest, for one, may move."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises on an unknown user)
    # A file keeps its name, which tells its format.
    folder, file = (path, "") if path.is_dir() else (path.parent, path.name)
    has_link = any(part.is_symlink() for part in (folder, *folder.parents))
    return relative_to_cwd(str(folder.resolve() / file)) if has_link else name


def relative_to_cwd(name: str) -> str:
    """Make a path below the working directory relative, for a command that others will read."""
    path = Path(name)
    return str(path.relative_to(Path.cwd())) if Path.cwd() in path.parents else name


def new_folder(label: str) -> Path:
    """Make a folder under runs/ that nobody has used."""
    make_folder(LATEST.parent)
    name = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    path, attempt = LATEST.parent / name, 1
    while True:
        try:
            path.mkdir()
            return path
        except FileExistsError:
            attempt += 1
            path = LATEST.parent / f"{name}-{attempt}"


def new_run_folder(model: str) -> Path:
    return new_folder("continued" if Run.at(model) else Path(model).name)


def make_latest(folder: Path) -> None:
    """Point runs/latest to a folder beside it."""
    try:
        if LATEST.is_symlink():
            LATEST.unlink()
        LATEST.symlink_to(folder.name, target_is_directory=True)
    except OSError as error:
        log.warning(f"{LATEST} does not point to this run: {error.strerror}.")


def latest_folder() -> Path | None:
    """Return the folder that runs/latest points to, since the link may move later."""
    if not LATEST.is_dir():
        return None
    return LATEST.parent / LATEST.readlink() if LATEST.is_symlink() else LATEST
