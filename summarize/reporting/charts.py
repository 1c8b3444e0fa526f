"""Charts as inline SVG. None is given any of the user's text."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from summarize.evaluation.metrics import names_in, prominent_columns

_MOST_POINTS = 400
_MOST_BARS = 30
# Told apart by the colour-blind too.
_COLOURS = ("#0b6aa2", "#d9730d", "#6b7280")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "summarize",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3ad",
    "axes.formatter.limits": (-2, 6),
    "axes.prop_cycle": cycler(color=_COLOURS),
    "lines.linewidth": 1.4,
}
Lines = Sequence[Mapping[str, Any]]
# Lines of metrics.jsonl, the key to draw, and its label.
Series = Sequence[tuple[Lines, str, str | None]]


class Chart(NamedTuple):
    title: str
    svg: str


def _chart(title: str, across: str, draw: Callable[[Axes], object], width: float = 3.6) -> Chart:
    """Have `draw` fill a small figure, and return it as SVG that a page can hold."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # The user's own style might ask for LaTeX, or for white text.
        matplotlib.rcParams.update(_STYLE)
        figure = Figure(figsize=(width, 2.5))
        axes = figure.add_axes((0.45 / width, 0.17, 1 - 0.6 / width, 0.72))
        axes.set_xlabel(across)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        draw(axes)
        if axes.get_legend_handles_labels()[0]:
            place: dict[str, Any] = {
                "loc": "lower center",
                "bbox_to_anchor": (0.5, 0.98),
                "columnspacing": 1,
            }
            axes.legend(ncols=3, frameon=False, fontsize=8, handlelength=1.4, **place)
        figure.savefig(text := io.StringIO(), format="svg", transparent=True)
    svg = text.getvalue()
    unwanted = r'<metadata>.*?</metadata>| xmlns(:\w+)?="[^"]*"|<style.*?</style>| id="\w+[_.]\w+"'
    return Chart(title, re.sub(unwanted, "", svg[svg.index("<svg") :], flags=re.DOTALL))


def _thinned(lines: Lines, key: str) -> tuple[list[float], list[float]]:
    """The points to draw: the means of runs of steps, if there are too many."""
    points = np.array([(line["step"], line[key]) for line in lines], np.float64)
    means = np.array(
        [p.mean(axis=0) for p in np.array_split(points, min(len(lines), _MOST_POINTS))]
    )
    return means[:, 0].tolist(), means[:, 1].tolist()


def curves(metrics: Lines, kept: int) -> list[Chart]:
    """Chart the lines of metrics.jsonl, and mark the step whose model was `kept`."""
    steps = [line for line in metrics if "loss" in line]
    checks = [line for line in metrics if "loss" not in line]

    def chart(title: str, series: Series) -> Chart:
        def draw(axes: Axes) -> None:
            for lines, key, label in series:
                marker = "o" if len(lines) <= _MOST_BARS else None
                axes.plot(*_thinned(lines, key), label=label, marker=marker, markersize=3)
            axes.axvline(kept, color="#1f2933", linestyle=(0, (3, 2)), linewidth=1, gid="kept")
            axes.set_xlim(left=0)

        return _chart(title, "Step", draw)

    loss: Series = [(steps, "loss", None)]
    if with_loss := [line for line in checks if "val_loss" in line]:
        loss = [(steps, "loss", "Training"), (with_loss, "val_loss", "Validation")]
    scored = checks[0] if checks else {}
    scores = [(checks, column.key, column.heading) for column in prominent_columns(scored)]
    wanted: dict[str, Series] = {
        "Loss": loss,
        f"Validation {names_in(scored)}": scores,
        "Learning rate": [(steps, "lr", None)],
    }
    return [chart(title, series) for title, series in wanted.items() if series and series[0][0]]


def lengths(counts: Mapping[str, NDArray[np.int64]]) -> Chart:
    """A histogram of the summaries' and the references' lengths in words."""
    most = max(int(words.max()) for words in counts.values())
    width = most // _MOST_BARS + 1
    edges = np.arange(0, most + width + 1, width) - 0.5

    def draw(axes: Axes) -> None:
        for at, (name, words) in enumerate(counts.items()):
            shares = 100 * np.histogram(words, edges)[0] / len(words)
            look: dict[str, Any] = {"linewidth": 1.6} if at else {"fill": True, "alpha": 0.45}
            axes.stairs(shares, edges, label=name, color=_COLOURS[at], **look)

    return _chart("Share of texts (%) by length", "Words", draw, width=4.8)
