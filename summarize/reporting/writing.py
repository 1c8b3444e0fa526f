"""Writing the report of a run or an evaluation."""

from pathlib import Path

from summarize import runs
from summarize.reporting import charts, examples, files, page, tables
from summarize.reporting.card import model_card
from summarize.reporting.content import Content
from summarize.reporting.saved import SavedEvaluation, SavedRun, is_evaluation, run_of
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder, write_text


def write_report(folder: Path, *, examples: bool, out: Path | None = None) -> Path:
    """Into `folder` itself, unless `out` is given. The result is the page."""
    run, saved = _find(folder)
    content = Content(saved, run, examples)
    html = _page(content)
    make_folder(home := out or folder)
    _write_tables(content, out or saved.folder)
    if run and runs.is_run(folder) and out is None:
        for other in run.evaluations.values():
            if other is not saved:
                _write_tables(Content(other, run, examples), other.folder)
        card = folder / "model" / files.CARD
        if card.parent.is_dir() and not card.exists():  # Its owner may have added to it.
            write_text(card, model_card(run))
    write_text(home / files.PAGE, html)
    return home / files.PAGE


def _find(folder: Path) -> tuple[SavedRun | None, SavedEvaluation]:
    if runs.is_run(folder):
        return (run := SavedRun(folder)), run.last
    if is_evaluation(folder):
        return run_of(folder), SavedEvaluation(folder)
    if runs.holds_seeds(folder):
        one = min(folder.glob("seed-*"))
        raise UserError(f"{folder} holds the runs of several seeds. Name one, such as {one}.")
    if (folder / files.COMPARISON).is_file():
        raise UserError(
            f"{folder} is a comparison. Run `compare` again: it takes --no-examples too."
        )
    raise UserError(f"{folder} is not the folder of a run or of an evaluation. Check the path.")


def _write_tables(content: Content, folder: Path) -> None:
    tables.write_forms(content.tables.values(), content.markdown(), folder, files.SHEETS)


def _page(content: Content) -> str:
    saved, run = content.saved, content.run
    return page.render(
        "report.html",
        examples.of_evaluation(saved) if content.examples else None,
        content=content,
        curves=charts.curves(run.metrics, run.record["best"]["step"]) if run else [],
        lengths=charts.lengths(content.word_counts),
        source_limit=examples.source_limit(saved.column("chq")),
    )
