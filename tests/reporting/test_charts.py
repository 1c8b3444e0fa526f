import math

import pytest
from matplotlib.figure import Figure

from summarize.reporting import charts

STEPS = [{"step": step, "loss": 9 - step, "lr": 0.1} for step in (1, 2, 3)]
ROUGE = {"rouge1": 30, "rouge2": 10, "rougeL": 20, "rougeLsum": 20}


@pytest.mark.parametrize(
    ("checks", "losses", "scored"),
    [
        ([ROUGE | {"val_loss": 5}, ROUGE | {"val_loss": 4}], [[1, 5], [2, 4]], [1, 2]),
        ([{"val_loss": 5}, {"val_loss": 4}], [[1, 5], [2, 4]], []),
        ([{"val_loss": 5}, ROUGE | {"val_loss": 4}], [[1, 5], [2, 4]], [2]),
        ([ROUGE, {"val_loss": 4}], [[2, 4]], [1]),
        ([ROUGE, ROUGE], [], [1, 2]),
        ([], [], []),
    ],
)
def test_each_figure_is_drawn_from_the_lines_that_have_it(monkeypatch, checks, losses, scored):
    drawn = []

    def record(figure, file, **_):
        drawn.append([line.get_xydata().tolist() for line in figure.axes[0].lines[:-1]])
        file.write("<svg></svg>")

    monkeypatch.setattr(Figure, "savefig", record)
    made = charts.curves([*STEPS, *({"step": at} | c for at, c in enumerate(checks, 1))], 2, {})
    found = {
        chart.title: dict(zip((label for label, *_ in chart.legend), lines, strict=True))
        for chart, lines in zip(made[:-1], drawn, strict=False)
    }
    expected = {"Loss": {"Training": [[1, 8], [2, 7], [3, 6]]}}
    if losses:
        expected["Loss"]["Validation"] = losses
    if scored:
        values = {"ROUGE-L": 20, "ROUGE-1": 30, "ROUGE-2": 10}
        expected["Validation ROUGE"] = {k: [[at, v] for at in scored] for k, v in values.items()}
    assert (found, made[-1].title) == (expected, "Learning rate")


def test_a_validation_loss_that_is_not_finite_leaves_a_gap():
    checks = [{"step": at, "val_loss": [math.nan, math.inf, 2][at % 3]} for at in range(60)]
    assert "nan" not in charts.curves([STEPS[0] | {"lr": 0}, *checks], 2, {})[0].svg


def test_a_users_own_metric_is_charted():
    scores = {"_my $score$": {"score": 3, "ci95": [2, 4]}}
    chart = charts.curves([{"step": 1, "_my $score$": 3, "seconds": 1}], 1, scores)[0]
    assert (chart.title, chart.legend[0][0]) == ("Validation _my $score$", "_my $score$")


@pytest.mark.parametrize(
    ("intervals", "ends"), [([[31, 44]], (0, 50)), ([[0, 0]], (0, 100)), ([[-3, -1]], (-3, 0))]
)
def test_the_bars_axis_holds_zero_and_every_interval(intervals, ends):
    scale = charts.Scale.covering(intervals)
    assert (scale.ticks[0], scale.ticks[-1]) == ends
    assert scale.span(*ends) == "left: 0.0%; width: 100.0%"
