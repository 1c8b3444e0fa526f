"""A few summaries beside their sources, for a terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from summarize.evaluation.unsupported import Mark, readable
from summarize.runs.evaluation import EvaluationFolder
from summarize.runtime.logging import printable

_SHOWN, _CHARACTERS = 3, 400


def preview(saved: EvaluationFolder) -> Table:
    """Examples from the start, the middle and the end, with a marked one if there is any."""
    last = len(saved.rows) - 1
    chosen = sorted({last * step // (_SHOWN - 1) for step in range(_SHOWN)})
    if not any(saved.marks[at] for at in chosen):
        chosen[-1] = next((at for at, marks in enumerate(saved.marks) if marks), chosen[-1])
    table = Table(box=box.HORIZONTALS, show_lines=True, expand=True)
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


def _shortened(text: str, marks: Sequence[Mark] = ()) -> Text:
    """The text's opening as one paragraph, with its marks in reverse video."""
    opening, shown, at = text[:_CHARACTERS], Text(), 0
    for mark in marks:
        shown.append(_harmless(opening[at : mark.start]))
        shown.append(_harmless(opening[mark.start : mark.end]), "reverse")
        at = mark.end
    return shown.append(_harmless(opening[at:]) + "…" * (len(text) > _CHARACTERS))


def _harmless(text: str) -> str:
    return printable(text.replace("\r\n", " ").replace("\n", " ").replace("\t", " "))
