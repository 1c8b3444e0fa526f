"""Writing the report of a run or an evaluation."""

from collections.abc import Sequence
from pathlib import Path

from summarize.evaluation.metrics import headline_of
from summarize.reporting import charts, examples, page, tables
from summarize.reporting.card import model_card
from summarize.reporting.content import Content
from summarize.runs.evaluation import PAGE, SHEETS, EvaluationFolder
from summarize.runs.run import Run
from summarize.runtime.files import make_folder, write_text, writing


def report_run(run: Run, *, examples: bool) -> Path:
    """Write a run's page, each split's tables and the model card. Return the page."""
    last = Content(run.last_evaluation(), run, examples)
    html = _page(last)
    for saved in run.evaluations().values():
        _write_tables(last if saved == last.saved else Content(saved, run, examples), saved.path)
    if run.model.is_dir():
        _write_card(run, last.leaks)
    write_text(run.page, html)
    return run.page


def report_evaluation(saved: EvaluationFolder, *, examples: bool, out: Path | None = None) -> Path:
    """Write an evaluation's page and tables, beside it or into `out`. Return the page."""
    content = Content(saved, Run.owning(saved), examples)
    html = _page(content)
    make_folder(folder := out or saved.path)
    _write_tables(content, folder)
    write_text(folder / PAGE, html)
    return folder / PAGE


def _write_card(run: Run, leaks: Sequence[str]) -> None:
    """Write the model card. Its owner may have edited one that is there, so that only grows."""
    if not run.model_card.exists():
        write_text(run.model_card, model_card(run))
    elif leaks and (said := " ".join(leaks)).encode() not in run.model_card.read_bytes():
        with writing(run.model_card), run.model_card.open("a", encoding="utf-8") as card:
            card.write(f"\n\n**The scores on this card are leaked: {said}**\n")


def _write_tables(content: Content, folder: Path) -> None:
    tables.write_forms(content.tables.values(), content.markdown(), folder, SHEETS)


def _page(content: Content) -> str:
    saved, run = content.saved, content.run
    record = run.read_record() if run else {}
    headline = headline_of(saved.scores)
    intervals = [headline.interval(s) for s in saved.systems.values() if headline.key in s]
    return page.render(
        "report.html",
        examples.of_evaluation(saved) if content.examples else None,
        content=content,
        headline=headline,
        scale=charts.Scale.covering(intervals),
        record=record,
        scores=run.scores if run else {},
        curves=charts.curves(run.read_metrics(), record["best"]["step"], saved.scores)
        if run
        else [],
        lengths=charts.lengths(content.word_counts),
        support=examples.support_of(saved),
        least_faithful=examples.LEAST_FAITHFUL,
        flagged=dict([examples.FLAGGED]),
    )
