"""`report`: write a report again, from what a run or an evaluation saved."""

from pathlib import Path

from summarize.reporting import comparison, page
from summarize.reporting.report import report_evaluation, report_run
from summarize.runs.destinations import check_free
from summarize.runs.evaluation import PAGE, REPORT_FILES, EvaluationFolder
from summarize.runs.run import Run
from summarize.runs.seeds import Seeds
from summarize.runtime.errors import UserError


def write_report(folder: Path, out: Path | None, *, examples: bool, overwrite: bool) -> Path:
    """Write the report into `out`, or else in place of the folder's report. Return the page.

    A page without examples may have been passed on as such, so it never gains them in place.
    """
    if out is None and (folder / PAGE).is_file():
        examples &= page.has_examples(folder / PAGE)
    if run := Run.at(folder):
        if out is None:
            return report_run(run, examples=examples)
        saved = run.last_evaluation()
    else:
        saved = _evaluation_at(folder)
    if out is not None:
        check_free(out, REPORT_FILES, overwrite, own=out.resolve() == saved.path.resolve())
    return report_evaluation(saved, examples=examples, out=out)


def _evaluation_at(folder: Path) -> EvaluationFolder:
    if (saved := EvaluationFolder(folder)).exists():
        return saved
    Seeds(folder).refuse_as_one_run()
    if (folder / comparison.FIGURES).is_file():
        raise UserError(
            f"{folder} is a comparison. Run `compare` again: it takes --no-examples too."
        )
    raise UserError(f"{folder} is not the folder of a run or of an evaluation. Check the path.")
