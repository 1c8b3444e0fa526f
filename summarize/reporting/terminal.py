"""The tables that commands print. They are Markdown too."""

from collections.abc import Collection, Mapping
from typing import Any

from summarize.config import Config, ResolvedConfig, Trait, flag, recipe_settings, settings_with
from summarize.evaluation import leaks
from summarize.evaluation.metrics import columns_in, names_in
from summarize.reporting.breakdowns import estimates, score_header, score_word
from summarize.reporting.tables import Table, plain
from summarize.runtime.formatting import aligned, literal


def score_table(systems: Mapping[str, Mapping[str, Any]]) -> str:
    """A row for each system, from its scores as scores.json has them."""
    header = score_header(columns_in(next(iter(systems.values()))))
    rows = [[name, *estimates(scores)] for name, scores in systems.items()]
    return plain(Table("", "", header, rows, leaks=list(map(leaks.of, systems.values()))))


def seed_tables(summary: Mapping[str, Any]) -> str:
    """A table for each split, from the content of seeds.json."""
    blocks = []
    for split, scores in summary["scores"].items():
        columns = columns_in(scores)
        rows = [
            [f"Seed {seed}", *(scores[column.key]["by_seed"][at] for column in columns)]
            for at, seed in enumerate(summary["seeds"])
        ]
        rows.append(["Mean", *(column.mean(scores) for column in columns)])
        if len(summary["seeds"]) > 1:
            rows.append(["Standard deviation", *(scores[column.key]["sd"] for column in columns)])
        header = [score_word(columns), *(column.heading for column in columns)]
        title = f"{names_in(scores)} on {scores['count']:,} {split} pairs"
        blocks += [title, plain(Table("", "", header, rows).all_leaked(leaks.of(scores)))]
    return "\n\n".join([*blocks, f"Signature: {scores['signature']}"])


def settings_table(
    config: ResolvedConfig, asked: Config, given: Collection[str], resumed: bool
) -> str:
    """The model, and each setting that is not at a fixed default, with where its value is from."""
    rows, recipe = [["Setting", "Value", "From"]], recipe_settings(config.recipe)
    # The data and the machine have lines of their own, and the others do not shape the model.
    hidden = settings_with(Trait.INCIDENTAL) | {"device", "precision"}
    for name, value in config.model_dump(exclude_none=True, exclude=hidden).items():
        is_default = value == Config.model_fields[name].default
        if name in given:
            origin = "you"
        elif getattr(asked, name) is None:
            origin = "fitted"
        elif (is_default and name != "model") or (name in recipe and not value):
            continue
        else:
            origin = "the run" if resumed else "recipe" if name in recipe else "default"
        rows.append([flag(name), literal(value), origin])
    return aligned(rows)
