"""What a report says of one evaluation, in whichever form it is then written."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from summarize.data.findings import Finding, worded
from summarize.evaluation import leaks
from summarize.evaluation.metrics import headline_of, is_reference_free
from summarize.evaluation.result import size_findings
from summarize.reporting import breakdowns, tables
from summarize.reporting.examples import marks_of, support_of
from summarize.reporting.tables import Table
from summarize.runs.evaluation import EvaluationFolder
from summarize.runs.folders import from_here
from summarize.runs.run import Run
from summarize.runtime.formatting import describe


@dataclass(frozen=True)
class Content:
    """The tables, facts and warnings of one evaluation's report.

    `run` is the run that made the evaluation, if one did. Without `examples`, none of the data's
    text is in them.
    """

    saved: EvaluationFolder
    run: Run | None
    examples: bool

    @cached_property
    def word_counts(self) -> dict[str, NDArray[np.int64]]:
        return breakdowns.word_counts(self.saved)

    @cached_property
    def tables(self) -> dict[str, Table]:
        saved = self.saved
        found = (
            breakdowns.checks(saved),
            breakdowns.by_length(saved),
            breakdowns.by_group(saved, self.examples),
            breakdowns.lengths(self.word_counts),
        )
        others = {table.name: table.all_leaked(self.leaks) for table in found if table}
        return {"scores": breakdowns.scores(saved), **others}

    @property
    def leaks(self) -> list[str]:
        return leaks.of(self.saved.scores)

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
        gain, best = (
            headline.mean(ours) - headline.mean(floor),
            "the best baseline that uses no model",
        )
        if gain <= 0:
            return f"The model's {headline.heading} is no higher than that of {best}."
        apart = headline.interval(ours)[0] > headline.interval(floor)[1]
        doubt = "" if apart else ", but their intervals overlap"
        return f"The model's {headline.heading} is {gain:.1f} points above {best}{doubt}."

    @property
    def marks(self) -> str:
        return marks_of(self.saved)

    @property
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
            "Decoding": describe(details["decoding"]),
            "Pairs' sha256": details["data_sha256"],
        }
        if self.examples and (constant := details["baselines"].get("constant")):
            found["Constant summary"] = constant["text"]
        return {name: value for name, value in found.items() if value}

    @property
    def warnings(self) -> list[str]:
        found = [*self.saved.findings, *size_findings(self.saved.scores["count"])]
        chose = self.run and self.run.read_config().select_by != "last"
        if chose and self.saved.details["split"] == "val":
            found.insert(0, Finding("chose_model"))
        return worded(found, quoting=self.examples)

    def markdown(self) -> str:
        first, *others = self.tables.values()
        blocks = [f"# {first.title}", tables.markdown(first), self.marks]
        blocks.append("\n".join(f"- {k}: {tables.code(v)}" for k, v in self.facts.items()))
        if support := support_of(self.saved):
            blocks.append(" ".join(filter(None, [support.sentence, support.accuracy])))
        blocks += tables.warning_blocks(self.warnings)
        for table in others:
            blocks += [f"## {table.title}", tables.markdown(table)]
        return "\n\n".join(blocks) + "\n"


def _command(run: Run) -> str:
    """The command that repeats the run, apart from what it was given in Python."""
    record, config = run.read_record(), run.read_config()
    count, words = record["processes"], ["summarize"]
    if count > 1:
        words = ["torchrun", "--standalone", f"--nproc-per-node={count}", "-m", "summarize"]
    sharded = ["ACCELERATE_USE_FSDP=true"] if record["parallelism"] == "fsdp" else []
    config = config.model_copy(update=config.paths(from_here))
    if not config.metrics:  # All that it was given were from Python.
        config = config.model_copy(update={"metrics": ("rouge",)})
    return " ".join([*sharded, *words, "train", config.to_flags()])


def _given_in_python(run: Run) -> list[str]:
    record = run.read_record()
    own = {"objective": "objective", "own_metrics": "metrics"}
    return [*record.get("data_objects", []), *(own[key] for key in own if record.get(key))]
