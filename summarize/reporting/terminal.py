"""The results that commands print. Their tables are Markdown too."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from summarize.config import schema
from summarize.data.findings import messages_of
from summarize.evaluation import leaks, unsupported
from summarize.evaluation.metrics import columns_in
from summarize.evaluation.result import size_findings, with_cut
from summarize.reporting import breakdowns
from summarize.reporting.tables import Table, plain
from summarize.runs.evaluation import MARKDOWN, EvaluationFolder
from summarize.runtime.logging import aligned, counted, literal, printable

_PREVIEW_EXAMPLES, _PREVIEW_CHARACTERS = 3, 400
_UNKNOWN_CHARACTERS = 8


def evaluation_text(saved: EvaluationFolder, page: Path) -> str:
    """Return a saved evaluation's scores, marks and signature, and the path of its report."""
    report = page if page.exists() else saved.path / MARKDOWN  # Not every stored run has a page.
    blocks = [
        plain(breakdowns.scores(saved)),
        *messages_of(size_findings(saved.scores["count"])),
        breakdowns.marks_sentence(saved),
        breakdowns.support_sentence(saved),
        f"Signature: {saved.scores['signature']}\nReport: {report}",
    ]
    return "\n\n".join(filter(None, blocks))


def scores_text(scores: dict[str, Any]) -> str:
    """Return the table, the marks and the signature for what `score --json` would print."""
    systems = with_cut(counted(scores["count"], "pair"), scores)
    blocks = [plain(breakdowns.system_scores(systems.items()))]
    if marks := scores.get(unsupported.KEY):
        blocks.append(unsupported.sentence(marks["summaries"], scores["count"]))
    return "\n\n".join([*blocks, f"Signature: {scores['signature']}"])


def seed_tables(summary: Mapping[str, Any]) -> str:
    """Return a table for each split, from the content of seeds.json."""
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
        header = [breakdowns.score_word(columns), *(column.heading for column in columns)]
        table = Table("seeds", breakdowns.score_title(scores, split), header, rows)
        blocks.append(plain(table.all_leaked(leaks.of(scores))))
    return "\n\n".join([*blocks, f"Signature: {scores['signature']}"])


def settings_table(
    config: schema.ResolvedConfig, asked: schema.Config, given: Collection[str], resumed: bool
) -> str:
    """Return a table of the model and each setting not at a fixed default, with its origin."""
    rows, recipe = [["Setting", "Value", "From"]], schema.recipe_settings(config.learning.recipe)
    # The data and the machine have lines of their own, and the others do not shape the model.
    hidden = schema.settings_with(schema.Trait.INCIDENTAL) | {"device", "precision"}
    for name, value in config.flat(exclude_none=True, exclude=hidden).items():
        is_default = value == schema.Config.fields()[name].default
        if name in given:
            origin = "you"
        elif asked.flat()[name] is None:
            origin = "fitted"
        elif (is_default and name != "model") or (name in recipe and not value):
            continue
        else:
            origin = "the run" if resumed else "recipe" if name in recipe else "default"
        rows.append([schema.flag(name), literal(value), origin])
    return aligned(rows)


def preview(saved: EvaluationFolder) -> Any:
    """Return a rich table of the first, middle and last examples, one with marks if any has."""
    last = len(saved.rows) - 1
    chosen = sorted({last * step // (_PREVIEW_EXAMPLES - 1) for step in range(_PREVIEW_EXAMPLES)})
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
            "Unsupported": unsupported.readable(saved.marks[at]),
            "Left out": " ".join(row.get("left_out", ())),
        }
        for label, note in notes.items():
            if note:
                summary.append(f"\n{label}: ", "bold").append(_shortened(note))
        table.add_row(_shortened(saved.sources[at]), summary)
    return table


def _shortened(text: str, marks: Sequence[unsupported.Mark] = ()) -> Any:
    """Return the text's opening as one paragraph, with its marks in reverse video."""
    from rich.text import Text

    opening, shown, at = text[:_PREVIEW_CHARACTERS], Text(), 0
    for mark in marks:
        shown.append(_one_line(opening[at : mark.start]))
        shown.append(_one_line(opening[mark.start : mark.end]), "reverse")
        at = mark.end
    return shown.append(_one_line(opening[at:]) + "…" * (len(text) > _PREVIEW_CHARACTERS))


def _one_line(text: str) -> str:
    return printable(text.replace("\r\n", " ").replace("\n", " ").replace("\t", " "))


def inspection_text(result: Mapping[str, Any]) -> str:
    """Return the tables for what `inspect --json` would print."""
    splits = result["splits"]
    counts = [["Split", "Pairs", "Duplicates", "Same source, other summary"]]
    for name, facts in splits.items():
        counts.append([name, *(f"{facts[k]:,}" for k in ("pairs", "duplicates", "same_source"))])
    blocks = [aligned(counts)]
    if result["model"]:
        lost = ["Texts cut", "Texts with <unk>", "Texts losing line breaks"]
        rows = [["Tokens", "Median", "95%", "Longest", "Limit", *lost]]
        for name, facts in splits.items():
            rows += [_token_row(f"{name} {side}s", facts[side]) for side in ("source", "target")]
        blocks += [f"With the tokenizer of {result['model']}:", aligned(rows)]
    if result["leakage"]:
        rows = [["Sources of", "Also in", "Exactly", "Nearly"]]
        for leak in result["leakage"]:
            rows.append([leak["split"], leak["in"], f"{leak['exact']:,}", f"{leak['near']:,}"])
        blocks.append(aligned(rows))
    if any(leak["in"] == "train" and leak["exact"] for leak in result["leakage"]):
        blocks.append("`train` leaves out the training pairs whose source is held out.")
    return "\n\n".join(blocks)


def _token_row(name: str, facts: Mapping[str, Any]) -> list[str]:
    tokens = facts["tokens"]
    numbers = (tokens["median"], tokens["p95"], tokens["max"], facts["limit"], facts["cut"])
    lost = " ".join(list(facts["unknown"])[:_UNKNOWN_CHARACTERS])
    lost += " …" if len(facts["unknown"]) > _UNKNOWN_CHARACTERS else ""
    unknown = f"{facts['rows_with_unknown']:,}" + (f" ({lost})" if lost else "")
    lines = f"{facts['rows_losing_line_breaks']:,}" if "rows_losing_line_breaks" in facts else ""
    return [name, *(f"{number:,}" for number in numbers), unknown, lines]
