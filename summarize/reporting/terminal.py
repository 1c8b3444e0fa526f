"""The tables that commands print. They are Markdown too."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from summarize.config.schema import (
    Config,
    ResolvedConfig,
    Trait,
    flag,
    recipe_settings,
    settings_with,
)
from summarize.evaluation import leaks
from summarize.evaluation.metrics import columns_in, names_in
from summarize.evaluation.unsupported import Mark, readable
from summarize.reporting.breakdowns import estimates, score_header, score_word
from summarize.reporting.tables import Table, plain
from summarize.runs.evaluation import EvaluationFolder
from summarize.runtime.logging import aligned, literal, printable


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
    rows, recipe = [["Setting", "Value", "From"]], recipe_settings(config.learning.recipe)
    # The data and the machine have lines of their own, and the others do not shape the model.
    hidden = settings_with(Trait.INCIDENTAL) | {"device", "precision"}
    for name, value in config.flat(exclude_none=True, exclude=hidden).items():
        is_default = value == Config.fields()[name].default
        if name in given:
            origin = "you"
        elif asked.flat()[name] is None:
            origin = "fitted"
        elif (is_default and name != "model") or (name in recipe and not value):
            continue
        else:
            origin = "the run" if resumed else "recipe" if name in recipe else "default"
        rows.append([flag(name), literal(value), origin])
    return aligned(rows)


_SHOWN, _CHARACTERS = 3, 400


def preview(saved: EvaluationFolder) -> Any:
    """Examples from the start, the middle and the end, with a marked one if there is any."""
    last = len(saved.rows) - 1
    chosen = sorted({last * step // (_SHOWN - 1) for step in range(_SHOWN)})
    if not any(saved.marks[at] for at in chosen):
        chosen[-1] = next((at for at, marks in enumerate(saved.marks) if marks), chosen[-1])
    # Importing rich draws from the caller's `random`.
    from rich import box
    from rich.table import Table as RichTable

    table = RichTable(box=box.HORIZONTALS, show_lines=True, expand=True)
    for heading in ("Source", "Summary"):
        table.add_column(heading, ratio=1, overflow="fold")
    for at in chosen:
        row = saved.rows[at]
        summary = _shortened(row["prediction"], saved.marks[at])
        notes = {
            "Unsupported": readable(saved.marks[at]),
            "Left out": " ".join(row.get("left_out", ())),
        }
        for label, note in notes.items():
            if note:
                summary.append(f"\n{label}: ", "bold").append(_shortened(note))
        table.add_row(_shortened(row["chq"]), summary)
    return table


def _shortened(text: str, marks: Sequence[Mark] = ()) -> Any:
    """The text's opening as one paragraph, with its marks in reverse video."""
    from rich.text import Text

    opening, shown, at = text[:_CHARACTERS], Text(), 0
    for mark in marks:
        shown.append(_harmless(opening[at : mark.start]))
        shown.append(_harmless(opening[mark.start : mark.end]), "reverse")
        at = mark.end
    return shown.append(_harmless(opening[at:]) + "…" * (len(text) > _CHARACTERS))


def _harmless(text: str) -> str:
    return printable(text.replace("\r\n", " ").replace("\n", " ").replace("\t", " "))


_CHARACTERS_NAMED = 8


def show(result: Mapping[str, Any]) -> str:
    """The tables for what `inspect --json` would print."""
    splits = result["splits"]
    counts = [["Split", "Pairs", "Duplicates", "Same source, other summary"]]
    for name, facts in splits.items():
        counts.append(
            [name, *(f"{facts[key]:,}" for key in ("pairs", "duplicates", "same_source"))]
        )
    blocks = [aligned(counts)]
    if result["model"]:
        lost = ["Texts cut", "Texts with <unk>", "Texts losing line breaks"]
        rows = [["Tokens", "Median", "95%", "Longest", "Limit", *lost]]
        for name, facts in splits.items():
            rows += [_side(f"{name} {side}s", facts[side]) for side in ("source", "target")]
        blocks += [f"With the tokenizer of {result['model']}:", aligned(rows)]
    if result["leakage"]:
        rows = [["Sources of", "Also in", "Exactly", "Nearly"]]
        for leak in result["leakage"]:
            rows.append([leak["split"], leak["in"], f"{leak['exact']:,}", f"{leak['near']:,}"])
        blocks.append(aligned(rows))
    if any(leak["in"] == "train" and leak["exact"] for leak in result["leakage"]):
        blocks.append("`train` leaves out the training pairs whose source is held out.")
    return "\n\n".join(blocks)


def _side(name: str, facts: Mapping[str, Any]) -> list[str]:
    tokens = facts["tokens"]
    numbers = (tokens["median"], tokens["p95"], tokens["max"], facts["limit"], facts["cut"])
    lost = " ".join(list(facts["unknown"])[:_CHARACTERS_NAMED])
    lost += " …" if len(facts["unknown"]) > _CHARACTERS_NAMED else ""
    unknown = f"{facts['rows_with_unknown']:,}" + (f" ({lost})" if lost else "")
    lines = f"{facts['rows_losing_line_breaks']:,}" if "rows_losing_line_breaks" in facts else ""
    return [name, *(f"{number:,}" for number in numbers), unknown, lines]
