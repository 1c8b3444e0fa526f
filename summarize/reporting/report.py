"""The report of a run or an evaluation: what it says, and writing it in each form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from summarize.data.findings import Finding, messages_of
from summarize.evaluation import leaks
from summarize.evaluation.metrics import headline_of, is_reference_free
from summarize.evaluation.result import size_findings
from summarize.reporting import breakdowns, charts, examples, page, tables
from summarize.reporting.card import model_card
from summarize.reporting.tables import Table
from summarize.runs.evaluation import PAGE, SHEETS, EvaluationFolder, brief
from summarize.runs.folders import relative_to_cwd
from summarize.runs.run import Run
from summarize.runtime.files import make_folder, write_lines, write_text, writing
from summarize.runtime.logging import describe


def report_run(run: Run, *, examples: bool) -> Path:
    """Write a run's page, each split's tables and the model card. Return the page."""
    last = Report(run.last_evaluation(), run, examples)
    html = last.html()
    for saved in run.evaluations().values():
        report = last if saved == last.saved else Report(saved, run, examples)
        report.write_tables(saved.path)
    if run.model.is_dir():
        _write_card(run, last.leaks)
    write_lines(run.page, html)
    return run.page


def report_evaluation(saved: EvaluationFolder, *, examples: bool, out: Path | None = None) -> Path:
    """Write an evaluation's page and tables, beside it or into `out`. Return the page."""
    report = Report(saved, Run.of_evaluation(saved), examples)
    html = report.html()
    make_folder(folder := out or saved.path)
    report.write_tables(folder)
    write_lines(folder / PAGE, html)
    return folder / PAGE


def _write_card(run: Run, leaks: Sequence[str]) -> None:
    """Write the model card. An existing card may have been edited, so it is only added to."""
    if not run.model_card.exists():
        write_text(run.model_card, model_card(run))
    elif leaks and (said := " ".join(leaks)).encode() not in run.model_card.read_bytes():
        with writing(run.model_card), run.model_card.open("a", encoding="utf-8") as card:
            card.write(f"\n\n**The scores on this card are leaked: {said}**\n")


@dataclass(frozen=True)
class Report:
    """The tables, facts and warnings of one evaluation's report.

    `run` is the run that made the evaluation, if one did. Without `examples`, the report has none
    of the data's text.
    """

    saved: EvaluationFolder
    run: Run | None
    examples: bool

    @cached_property
    def word_counts(self) -> dict[str, NDArray[np.int64]]:
        return breakdowns.word_counts(self.saved)

    @cached_property
    def tables(self) -> dict[str, Table]:
        found = (
            breakdowns.checks(self.saved),
            breakdowns.by_length(self.saved),
            breakdowns.by_group(self.saved, self.examples),
            breakdowns.lengths(self.word_counts),
        )
        others = {table.name: table.all_leaked(self.leaks) for table in found if table}
        return {"scores": breakdowns.scores(self.saved), **others}

    @property
    def leaks(self) -> list[str]:
        return leaks.of(self.saved.scores)

    @property
    def flag_accuracy(self) -> str | None:
        """A sentence on how often the flag on unsupported sentences is right, if it is known."""
        return self.saved.scores.get(examples.FAITHFULNESS, {}).get("flag_accuracy")

    @property
    def verdict(self) -> str:
        """One sentence on the model against the best baseline that uses no model."""
        ours, baselines = self.saved.scores, self.saved.details["baselines"]
        headline = headline_of(ours)
        if is_reference_free(headline):
            return (
                f"The summaries score {headline.mean(ours):.1f} in {headline.heading}, and the "
                f"sources' openings, which are plain copies, "
                f"{headline.mean(baselines['lead']['scores']):.1f}."
            )
        floors = [found["scores"] for key, found in baselines.items() if key != "pretrained"]
        floor = max(floors, key=headline.mean)
        gain = headline.mean(ours) - headline.mean(floor)
        best = "the best baseline that uses no model"
        if gain <= 0:
            return f"The model's {headline.heading} is no higher than that of {best}."
        apart = headline.interval(ours)[0] > headline.interval(floor)[1]
        doubt = "" if apart else ", but their intervals overlap"
        return f"The model's {headline.heading} is {gain:.1f} points above {best}{doubt}."

    @cached_property
    def facts(self) -> dict[str, str]:
        """What a reader needs to repeat the evaluation, by label."""
        details, run = self.saved.details, self.run
        label = "Command"
        if run and (objects := _given_in_python(run)):
            label += f", without the {' and '.join(objects)} given in Python"
        found = {
            "Model" if self.saved.was_decoded else "Predictions": self.saved.model,
            "Signature": self.saved.scores["signature"],
            label: _command(run) if run else details.get("command"),
            "Decoding": describe(brief(details["decoding"])),
            "Pairs' sha256": details["data_sha256"],
        }
        if self.examples and (constant := details["baselines"].get("constant")):
            found["Constant summary"] = constant["text"]
        return {name: value for name, value in found.items() if value}

    @cached_property
    def warnings(self) -> list[str]:
        found = [*self.saved.findings, *size_findings(self.saved.scores["count"])]
        chose = self.run and self.run.read_config().learning.select_by != "last"
        if chose and self.saved.details["split"] == "val":
            found.insert(0, Finding("chose_model"))
        return messages_of(found, quoting=self.examples)

    def write_tables(self, folder: Path) -> None:
        """Write the Markdown, the LaTeX and the CSV files."""
        first, *others = self.tables.values()
        blocks = [f"# {first.title}", tables.markdown(first), breakdowns.marks_sentence(self.saved)]
        blocks.append(tables.fact_list(self.facts))
        if support := breakdowns.support_sentence(self.saved):
            blocks.append(f"{support} {self.flag_accuracy}" if self.flag_accuracy else support)
        blocks += tables.warning_blocks(self.warnings)
        for table in others:
            blocks += [f"## {table.title}", tables.markdown(table)]
        tables.write_forms(self.tables.values(), blocks, folder, SHEETS)

    def html(self) -> Iterator[str]:
        saved, run = self.saved, self.run
        record, curves = {}, []
        if run:
            record = run.read_record()
            curves = charts.curves(run.read_metrics(), record["best"]["step"], saved.scores)
        headline = headline_of(saved.scores)
        intervals = [headline.interval(s) for s in saved.systems.values() if headline.key in s]
        return page.render(
            "report.html",
            examples.of_evaluation(saved) if self.examples else None,
            report=self,
            headline=headline,
            scale=charts.Scale.covering(intervals),
            record=record,
            curves=curves,
            lengths=charts.lengths(self.word_counts),
            marks=breakdowns.marks_sentence(saved),
            support=breakdowns.support_sentence(saved),
            least_faithful=examples.LEAST_FAITHFUL,
            flagged=dict([examples.FLAGGED]),
        )


def _command(run: Run) -> str:
    """Return the command that repeats the run, apart from the objects given in Python."""
    record, config = run.read_record(), run.read_config()
    count, words = record["processes"], ["summarize"]
    if count > 1:
        words = ["torchrun", "--standalone", f"--nproc-per-node={count}", "-m", "summarize"]
    sharded = ["ACCELERATE_USE_FSDP=true"] if record["parallelism"] == "fsdp" else []
    config = config.changed(**config.paths(relative_to_cwd))
    if not config.scoring.metrics:  # Every metric was a Python object.
        config = config.changed(metrics=("rouge",))
    return " ".join([*sharded, *words, "train", config.to_flags()])


def _given_in_python(run: Run) -> list[str]:
    record = run.read_record()
    names = {"objective": "objective", "own_metrics": "metrics"}
    return [*record.get("data_objects", []), *(names[key] for key in names if record.get(key))]
