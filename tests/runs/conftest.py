import pytest

from summarize.reporting.charts import Chart


@pytest.fixture(autouse=True)
def without_charts(monkeypatch):
    """These tests make many tiny runs, and drawing is the slowest part of each."""
    monkeypatch.setattr(
        "summarize.reporting.charts._chart", lambda title, *_, **__: Chart(title, "")
    )
