"""Evaluating into a run's val/ or test/, whose scores its report shows as the run's own."""

from pathlib import Path

from summarize.data.pairs import Pairs
from summarize.runs.base_model import content_of
from summarize.runs.data import changes
from summarize.runs.evaluation import EVALUATION_FILES
from summarize.runs.folders import check_free
from summarize.runs.run import Run
from summarize.runtime.errors import UserError


def check_destination(out: Path, model: str, overwrite: bool) -> None:
    """Refuse an --out that is taken. A run's own folder takes only its finished model."""
    run, _ = _owner(out)
    own = run is not None and run.is_finished() and _has_model(run, model)
    check_free(out, EVALUATION_FILES, overwrite, own=own)


def check_pairs(out: Path, name: str, pairs: Pairs) -> None:
    """Refuse to put the scores of other pairs in the place of a run's split."""
    run, split = _owner(out)
    if run is None:
        return
    is_other = any(finding.kind == "other_pairs" for finding in changes(run, split, pairs))
    if is_other or name not in (split, "evaluated"):
        raise UserError(
            f"{out} is for the scores of the run's own {split} pairs, and these are others. "
            "Choose another --out."
        )


def _owner(out: Path) -> tuple[Run | None, str]:
    """The run that `out` is a split's folder of, and that split."""
    if run := Run.keeping(out):
        for split in ("val", "test"):
            if run.evaluation(split).path.resolve() == out.resolve():
                return run, split
    return None, ""


def _has_model(run: Run, model: str) -> bool:
    """Whether this is the run's best model, or a copy of it."""
    if (named := Run.of_model(model)) and named.path.samefile(run.path):
        return True
    return run.has_model() and content_of(model) == content_of(str(run.model))
