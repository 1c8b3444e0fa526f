"""Whether a path may be written. Every command asks here, before its work begins.

A file is replaced only with --overwrite. Even then, a command leaves alone the results of other
commands, and its own inputs, which the readers name to `sparing_inputs`.
"""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from summarize.config.schema import Config
from summarize.data.pairs import Pairs
from summarize.runs.base_model import file_hashes
from summarize.runs.evaluation import EVALUATION_FILES, PAGE, EvaluationFolder
from summarize.runs.folders import model_location, relative_to_cwd
from summarize.runs.lineage import split_changes
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.files import sha256

# The results that have a report, by the file that marks each. No two can share a folder.
_REPORTED = {
    "run.json": "a run",
    "evaluation.json": "an evaluation",
    "comparison.json": "a comparison",
    "sweep.json": "a sweep",
}


def check_unowned(out: Path) -> None:
    """Refuse an --out where a run or an evaluation would show what is written as its own."""
    if run := Run.containing(out):
        shown = relative_to_cwd(str(run.path))
        raise UserError(
            f"{out} belongs to the run {shown}, and is only for that run's own results. Choose "
            f"another --out, such as {Path(shown, f'other-{out.resolve().name}')}."
        )
    if out.name in EVALUATION_FILES and EvaluationFolder(out.parent).exists():
        raise UserError(f"{out} belongs to the evaluation {out.parent}. Choose another --out.")


def check_file(out: Path, overwrite: bool) -> None:
    """Refuse an --out that is a file with content, unless it is to be overwritten."""
    if not overwrite and _is_taken(out):
        raise UserError(f"{out} already exists. Choose another --out, or pass --overwrite.")


def check_review(path: Path, beside: Path | None = None) -> None:
    """Refuse a place for a review sheet. None is ever replaced, since it may hold corrections."""
    if path.suffix.lower() != ".csv":
        raise UserError(f"A review sheet is a CSV file. End --review {path} in .csv.")
    is_shared = beside is not None and beside.resolve() == path.resolve()
    if _is_taken(path) or is_shared or path.name in EVALUATION_FILES or Run.containing(path):
        raise UserError(f"{path} is taken, and no review replaces it. Give --review another name.")


def check_free(
    out: Path, names: Sequence[str] = (), overwrite: bool = False, *, own: bool = False
) -> None:
    """Refuse an --out that is no folder for the files `names`, or that already holds any of them.

    With `own`, the writer is the run or the evaluation that is there.
    """
    if not own:
        check_unowned(out)
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give --out a folder.")
    for marker, noun in _REPORTED.items() if PAGE in names and not own else ():
        if marker not in names and (out / marker).is_file():
            raise UserError(
                f"{out} is {noun}. Give --out a folder of its own, such as {out / 'again'}."
            )
    if not overwrite and (taken := [name for name in names if _is_taken(out / name)]):
        raise UserError(
            f"{out} already holds {', '.join(taken)}. Choose another --out, or pass --overwrite."
        )


def check_unused(out: Path, names: Sequence[str], noun: str) -> None:
    """Refuse to begin `noun`, such as "a run", among the user's files of the same `names`."""
    if taken := [name for name in names if (out / name).exists()]:
        raise UserError(
            f"{out} is not {noun}, and its {', '.join(taken)} would be lost. Choose another --out."
        )
    check_free(out, names)


def check_model_folder(out: Path, noun: str, is_one: bool, overwrite: bool) -> None:
    """Refuse a folder for a model unless it is empty, or `is_one` that is to be overwritten.

    `noun` is the kind of model, such as "an export".
    """
    check_free(out)
    if not (out.is_dir() and any(out.iterdir())):
        return
    if not is_one:
        raise UserError(f"{out} holds files that are not {noun}. Choose another --out.")
    if not overwrite:
        raise UserError(f"{out} already holds {noun}. Choose another --out, or pass --overwrite.")


def is_edited(path: Path, written: str | None) -> bool:
    """Whether a file is there that no longer has the sha256 with which it was `written`."""
    return _is_taken(path) and not (path.is_file() and sha256(path) == written)


def check_run_replaceable(run: Run, config: Config) -> None:
    """Refuse to overwrite another tool's run.json, or a run that holds the new one's inputs."""
    try:
        run.read_record()
    except UserError as error:
        raise UserError(f"{error} It is not overwritten: choose another --out.") from None
    inputs = config.paths() | {"model": model_location(config.learning.model), "out": ()}
    for used in chain.from_iterable([v] if isinstance(v, str) else v for v in inputs.values()):
        path = Path(used).expanduser().resolve()
        if any(path.is_relative_to(written.resolve()) for written in run.written_by(config)):
            raise UserError(
                f"Overwriting {run.path} would delete {used}, which this run reads. "
                "Choose another --out."
            )


def check_evaluation(out: Path, model: str, overwrite: bool) -> None:
    """Refuse an --out that is taken. A run's val/ or test/ takes only its own finished model."""
    run, _ = _run_and_split(out)
    own = run is not None and run.is_finished() and _has_model(run, model)
    check_free(out, EVALUATION_FILES, overwrite, own=own)


def check_pairs(out: Path, name: str, pairs: Pairs) -> None:
    """Refuse to put the scores of other pairs in the place of a run's split."""
    run, split = _run_and_split(out)
    if run is None:
        return
    is_other = any(finding.kind == "other_pairs" for finding in split_changes(run, split, pairs))
    if is_other or name not in (split, "evaluated"):
        raise UserError(
            f"{out} is for the scores of the run's own {split} pairs, and these are others. "
            "Choose another --out."
        )


def _is_taken(path: Path) -> bool:
    """Whether writing there would lose anything. An empty file, as `mktemp` makes, would not."""
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)


def _run_and_split(out: Path) -> tuple[Run | None, str]:
    """Return the run and the split, if `out` is a run's val/ or test/."""
    if run := Run.containing(out):
        for split in ("val", "test"):
            if run.evaluation(split).path.resolve() == out.resolve():
                return run, split
    return None, ""


def _has_model(run: Run, model: str) -> bool:
    """Whether `model` is the run's best model, or a copy of that model."""
    if (named := Run.of_model(model)) and named.path.samefile(run.path):
        return True
    return run.has_model() and file_hashes(model) == file_hashes(str(run.model))
