"""What a report says of one evaluation, in whichever form it is then written."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from summarize.data.tokens.codec import without_characters
from summarize.evaluation.report import describe
from summarize.evaluation.result import few_warning
from summarize.reporting import breakdowns, tables
from summarize.reporting.saved import SavedEvaluation, SavedRun
from summarize.reporting.tables import Table


@dataclass(frozen=True)
class Content:
    """`run` is the one that made the evaluation. Without `examples`, it has none of the data."""

    saved: SavedEvaluation
    run: SavedRun | None
    examples: bool

    @cached_property
    def word_counts(self) -> dict[str, NDArray[np.int64]]:
        return breakdowns.word_counts(self.saved)

    @cached_property
    def tables(self) -> dict[str, Table]:
        saved = self.saved
        found = (
            breakdowns.scores(saved),
            breakdowns.checks(saved),
            breakdowns.by_length(saved),
            breakdowns.by_group(saved, self.examples),
            breakdowns.lengths(self.word_counts),
        )
        return {table.name: table for table in found if table}

    @property
    def verdict(self) -> str:
        ours, baselines = self.saved.scores["rougeL"], self.saved.details["baselines"]
        floors = [
            found["scores"]["rougeL"] for key, found in baselines.items() if key != "pretrained"
        ]
        floor = max(floors, key=lambda found: found["f1"])
        gain, best = ours["f1"] - floor["f1"], "the best baseline that uses no model"
        if gain <= 0:
            return f"The model's ROUGE-L is no higher than that of {best}."
        doubt = "" if ours["ci95"][0] > floor["ci95"][1] else ", but their intervals overlap"
        return f"The model's ROUGE-L is {gain:.1f} points above {best}{doubt}."

    @property
    def facts(self) -> dict[str, str]:
        details, run = self.saved.details, self.run
        label = "Command"
        if run and run.from_python:
            label += f", without the {' and '.join(run.from_python)} given in Python"
        found = {
            "Model": self.saved.model,
            "Signature": self.saved.scores["signature"],
            label: run.command if run else details.get("command"),
            "Decoding": describe(details["decoding"]),
            "Pairs' sha256": details["data_sha256"],
        }
        if self.examples and (constant := details["baselines"].get("constant")):
            found["Constant summary"] = constant["text"]
        return {name: value for name, value in found.items() if value}

    @property
    def warnings(self) -> list[str]:
        found = [*self.saved.details["warnings"], *few_warning(self.saved.scores["count"])]
        chose = self.run and self.run.config.select_by != "last"
        if chose and self.saved.details["split"] == "val":
            found.insert(0, "These pairs chose the model, so its score on them is too kind.")
        return found if self.examples else list(map(without_characters, found))

    def markdown(self) -> str:
        first, *others = self.tables.values()
        blocks = [f"# {first.title}", tables.markdown(first)]
        blocks.append("\n".join(f"- {k}: {tables.code(v)}" for k, v in self.facts.items()))
        blocks += tables.warning_blocks(self.warnings)
        for table in others:
            blocks += [f"## {table.title}", tables.markdown(table)]
        return "\n\n".join(blocks) + "\n"
