"""A table, and its forms in Markdown, CSV and LaTeX. In each of them, users' text stays text."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from summarize.evaluation.significance import FLIPS
from summarize.runs.evaluation import LATEX, MARKDOWN
from summarize.runtime.files import replacing_file, write_text
from summarize.runtime.logging import aligned, printable
from summarize.runtime.spreadsheets import SheetWriter

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a row's end, the first two would be read as its options. The third would join up.
    **{character: f"{{{character}}}" for character in "[*"},
    "--": "-{}-{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
    "±": r"$\pm$",
}
_SPECIAL = re.compile("|".join(map(re.escape, _LATEX)))
_PREAMBLE = (
    "% For \\input, with \\usepackage{booktabs,graphicx}.\n"
    "% Emoji and other scripts need XeLaTeX or LuaLaTeX.\n"
)
_LATEX_TABLE = r"""\begin{table}[htbp]
\centering\footnotesize
\caption{%s}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\begin{tabular}{%s}
\toprule
%s
\midrule
%s
\bottomrule
\end{tabular}}
\end{table}
"""
_LATEX_ROWS = 40


class Quoted(str):
    """Text that a user gave, which Markdown must not read as markup."""


class Probability(float):
    """A p-value. The least that the test can give is a bound: no swap went as far as the data."""

    @property
    def is_bound(self) -> bool:
        return self <= 1 / (FLIPS + 1)

    def equation(self) -> str:
        return f"p {'<' if self.is_bound else '='} {self:.4f}"


def rounded(value: float, decimals: int, sign: str = "") -> str:
    """Format a difference to so many decimals, or to its first digit if it would look like 0."""
    if value and not round(value, decimals):
        decimals = -math.floor(math.log10(abs(value)))
    return f"{value:{sign}.{decimals}f}"


class Estimate(NamedTuple):
    """A figure and its 95% interval, if it has one. A difference is `signed`."""

    value: float
    interval: Sequence[float] | None = None
    signed: bool = False

    def parts(self, dash: str) -> tuple[str, str]:
        """Return the figure and its interval, as two texts."""
        if self.signed:
            ends = " to ".join(rounded(end, 1, "+") for end in self.interval or ())
        else:
            ends = dash.join(f"{end:.1f}" for end in self.interval or ())
        return f"{self.value:{'+' if self.signed else ''}.2f}", f"({ends})" if ends else ""


Cell = str | int | float | Estimate | None
# A choice among a page's examples: the options of its filters and its order, by their names.
View = Mapping[str, str]


@dataclass(frozen=True)
class Table:
    """A table of a report. `name` is that of its CSV file, without the ending.

    `leaks` has, for each row, the sentences on how its figures are leaked. Every form shows them.
    `views` has the examples that a cell counts, by its row and column, for a page to link to.
    """

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    leaks: Sequence[Sequence[str]] = ()
    views: Mapping[tuple[int, int], View] = field(default_factory=dict)
    # Whether a row's first cell is only a value, which needs its heading to name the row.
    by_value: bool = False

    def all_leaked(self, leaks: Sequence[str]) -> Self:
        return replace(self, leaks=[leaks] * len(self.rows))

    def notices(self, show: Callable[[Cell], str] | None = None) -> list[str]:
        """Return a line for each leak, naming the rows by their first cells unless all have it."""
        about: dict[str, dict[str, None]] = {}
        for row, leaks in zip(self.rows, self.leaks, strict=False):
            if leaks:
                about.setdefault(" ".join(leaks), {})[(show or shown)(row[0])] = None
        if len(about) == 1 and all(self.leaks):
            return [f"Leaked: {text}" for text in about]
        noun = f"{shown(self.header[0])} " if self.by_value else ""
        return [f"Leaked ({noun}{', '.join(names)}): {text}" for text, names in about.items()]

    def columns_with(self, *kinds: type) -> list[bool]:
        return [
            any(isinstance(cell, kinds) for cell in one) for one in zip(*self.rows, strict=True)
        ]

    @property
    def numeric(self) -> list[bool]:
        return self.columns_with(int, float, Estimate)


def shown(cell: Cell, dash: str = "-") -> str:
    """Return a cell as one line of text, with control characters spelt out."""
    if isinstance(cell, Estimate):
        return " ".join(cell.parts(dash)).rstrip()
    if isinstance(cell, Probability):
        return f"{'< ' if cell.is_bound else ''}{cell:.4f}"
    if isinstance(cell, float):
        return f"{cell:.2f}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return printable(" ".join((cell or "").splitlines()))


def code(text: str) -> str:
    """Return a Markdown code span, inside which nothing is markup."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {shown(text)} {fence}"


def fact_list(facts: Mapping[str, str]) -> str:
    """Return a Markdown list. A command with line breaks, as in a prompt, gets a block for them."""

    def item(name: str, text: str) -> str:
        if "\n" not in text or not name.startswith("Command"):
            return f"- {name}: {code(text)}"
        fence = "`" * (1 + max([2, *map(len, re.findall("`+", text))]))
        return f"- {name}:\n\n{fence}\n{printable(text)}\n{fence}\n"

    return "\n".join(item(*fact) for fact in facts.items())


def plain(table: Table) -> str:
    """Return the table for a terminal, under its title."""
    body = aligned([list(map(shown, row)) for row in (table.header, *table.rows)])
    return "\n\n".join(filter(None, [table.title, body, *table.notices()]))


def markdown(table: Table) -> str:
    """Return the table as Markdown, with its note."""

    def safe(cell: Cell) -> str:
        return code(cell).replace("|", r"\|") if isinstance(cell, Quoted) else shown(cell)

    body = aligned([list(map(safe, row)) for row in (table.header, *table.rows)])
    notices = (f"**{notice}**" for notice in table.notices(safe))
    return "\n\n".join([body, *notices, table.note]).rstrip()


def warning_blocks(warnings: Sequence[str]) -> list[str]:
    """Return the Markdown section that lists the warnings, if there are any."""
    return ["## Warnings", "\n".join(f"- {code(text)}" for text in warnings)] if warnings else []


def latex(tables: Iterable[Table]) -> str:
    """Return the tables as LaTeX, a long one in several parts."""

    def escaped(cell: Cell) -> str:
        return _SPECIAL.sub(lambda match: _LATEX[match[0]], shown(cell, "–"))

    def line(row: Sequence[Cell]) -> str:
        return " & ".join(map(escaped, row)) + r" \\"

    blocks = [_PREAMBLE]
    for table in tables:
        columns = "".join("r" if numeric else "l" for numeric in table.numeric)
        for start in range(0, len(table.rows), _LATEX_ROWS):
            caption = f"{table.title}, continued." if start else f"{table.title}. {table.note}"
            caption = " ".join([caption.strip(), *table.notices()])
            rows = "\n".join(map(line, table.rows[start : start + _LATEX_ROWS]))
            blocks.append(_LATEX_TABLE % (escaped(caption), columns, line(table.header), rows))
    return "\n".join(blocks)


def write_csv(table: Table, path: Path) -> None:
    """Write a table as CSV, with all digits, and with columns for an interval's ends and leaks."""

    def cells(cell: Cell, wide: bool) -> Sequence[str]:
        parts = [cell.value, *(cell.interval or ())] if isinstance(cell, Estimate) else [cell]
        texts = [str(part) if isinstance(part, int | float) else shown(part) for part in parts]
        return (*texts, "", "")[: 3 if wide else 1]

    if any(table.leaks):
        rows = [[*row, " ".join(leaks)] for row, leaks in zip(table.rows, table.leaks, strict=True)]
        table = replace(table, header=[*table.header, "Leaked"], rows=rows)
    wide = table.columns_with(Estimate)
    with replacing_file(path) as file:
        sheet = SheetWriter(file)
        sheet.write(
            shown(name) + end
            for name, is_wide in zip(table.header, wide, strict=True)
            for end in ("", " low", " high")[: 3 if is_wide else 1]
        )
        for row in table.rows:
            sheet.write(text for both in zip(row, wide, strict=True) for text in cells(*both))
    sheet.warn(path)


def write_forms(
    found: Iterable[Table], blocks: list[str], folder: Path, sheets: Iterable[str]
) -> None:
    """Write the tables as CSV and LaTeX, and the `blocks` as one Markdown file.

    `sheets` names every CSV file that a report can have. One left by an earlier report is removed.
    """
    by_file = {f"{table.name}.csv": table for table in found}
    for name in sheets:
        if name in by_file:
            write_csv(by_file[name], folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
    write_text(folder / LATEX, latex(by_file.values()))
    write_text(folder / MARKDOWN, "\n\n".join(blocks) + "\n")
