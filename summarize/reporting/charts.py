"""Charts as inline SVG, in the colours of the page's theme. No SVG holds the user's text."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple, Self

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from summarize.evaluation.metrics import Saved, names_in, prominent_columns

_MOST_POINTS = 400
_MOST_BARS = 30
# Each series' marker, and its sign in the legend, so that colour is not all that tells them apart.
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "P": "✚", "*": "★"}
# Matplotlib knows no CSS variables. It draws with these stand-ins, which are then replaced.
_COLOURS = {f"#00001{at}": f"var(--series-{at})" for at in range(6)}
_INK, _EDGE = "#000001", "#000002"
_THEME = _COLOURS | {_INK: "currentColor", _EDGE: "var(--edge)"}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "summarize",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _EDGE,
    **{f"{axis}tick.color": _EDGE for axis in "xy"},
    **{f"{axis}tick.labelcolor": _INK for axis in "xy"},
    "axes.formatter.limits": (-2, 6),
    "axes.prop_cycle": cycler(color=list(_COLOURS)),
    "lines.linewidth": 1.4,
}
Lines = Sequence[Mapping[str, Any]]
# Each entry's label, its sign, and its colour in CSS.
Legend = Sequence[tuple[str, str, str]]


class Chart(NamedTuple):
    title: str
    svg: str
    legend: Legend


class Scale(NamedTuple):
    """The axis under the bars at the top of a report."""

    ticks: Sequence[float]

    @classmethod
    def covering(cls, intervals: Sequence[Sequence[float]]) -> Self:
        ends = np.append(intervals, 0)
        low, high = (ends.min(), ends.max()) if ends.any() else (0, 100)
        return cls(np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)).tolist())

    def span(self, *ends: float) -> str:
        """Return the CSS that lays an element between two values."""
        left, right = np.interp(sorted(ends), (self.ticks[0], self.ticks[-1]), (0, 100))
        return f"left: {left:.1f}%; width: {right - left:.1f}%"


def _svg(x_label: str, draw: Callable[[Axes], object], width: float = 3.6) -> str:
    """Have `draw` fill a small figure, and return it as SVG that a page can hold."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # The user's own style might ask for LaTeX, or for white text.
        matplotlib.rcParams.update(_STYLE)
        figure = Figure(figsize=(width, 2.4))
        axes = figure.add_axes((0.45 / width, 0.18, 1 - 0.6 / width, 0.74))
        axes.set_xlabel(x_label)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        draw(axes)
        figure.savefig(text := io.StringIO(), format="svg", transparent=True)
    svg = text.getvalue()
    unwanted = r'<metadata>.*?</metadata>| xmlns(:\w+)?="[^"]*"|<style.*?</style>| id="\w+[_.]\w+"'
    svg = re.sub(unwanted, "", svg[svg.index("<svg") :], flags=re.DOTALL)
    return re.sub("|".join(_THEME), lambda found: _THEME[found[0]], svg)


def _thinned(lines: Lines, key: str) -> tuple[list[float], list[float]]:
    """Return the points to draw: the means of runs of steps, if there are too many."""
    points = np.array([(line["step"], line[key]) for line in lines], np.float64)
    runs = np.array_split(points, min(len(lines), _MOST_POINTS))
    means = np.array([run.mean(axis=0) for run in runs])
    return means[:, 0].tolist(), means[:, 1].tolist()


def curves(metrics: Lines, kept: int, scores: Saved) -> list[Chart]:
    """Chart the lines of metrics.jsonl, and mark the step whose model was `kept`.

    A figure is drawn from the lines that have it, and a chart with no figure is left out.
    The run's `scores` tell a metric of the user's own from a line's other keys.
    """
    known = {key: scores.get(key) for line in metrics for key in line}

    def chart(title: str, labels: Mapping[str, str]) -> Chart:
        def draw(axes: Axes) -> None:
            for key, marker in zip(labels, cycle(_MARKERS)):
                lines = [line for line in metrics if key in line]
                is_dense = len(lines) > _MOST_BARS
                axes.plot(
                    *_thinned(lines, key),
                    marker=None if is_dense and key in ("loss", "lr") else marker,
                    markevery=0.1 if is_dense else None,
                    markersize=3.5,
                )
            axes.axvline(kept, color=_INK, linestyle=(0, (3, 2)), linewidth=1, gid="kept")
            axes.set_xlim(left=0)

        legend = zip(labels.values(), cycle(_MARKERS.values()), cycle(_COLOURS.values()))
        return Chart(title, _svg("Step", draw), [entry for entry in legend if entry[0]])

    wanted = {
        "Loss": {"loss": "Training", "val_loss": "Validation"},
        f"Validation {names_in(known)}": {c.key: c.heading for c in prominent_columns(known)},
        "Learning rate": {"lr": ""},
    }
    return [
        chart(title, labels)
        for title, series in wanted.items()
        if (labels := {key: label for key, label in series.items() if key in known})
    ]


def lengths(counts: Mapping[str, NDArray[np.int64]]) -> Chart:
    """Return a histogram of the summaries' and the references' lengths in words."""
    most = max(int(words.max()) for words in counts.values())
    width = most // _MOST_BARS + 1
    edges = np.arange(0, most + width + 1, width) - 0.5

    def draw(axes: Axes) -> None:
        for at, (words, colour) in enumerate(zip(counts.values(), _COLOURS, strict=False)):
            shares = 100 * np.histogram(words, edges)[0] / len(words)
            look: dict[str, Any] = {"linewidth": 1.6} if at else {"fill": True, "alpha": 0.6}
            axes.stairs(shares, edges, color=colour, **look)

    legend = list(zip(counts, "■□", _COLOURS.values(), strict=False))
    return Chart("Share of texts (%) by length", _svg("Words", draw, width=4.8), legend)
