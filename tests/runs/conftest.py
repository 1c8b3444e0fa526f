import pytest


@pytest.fixture(autouse=True)
def quick_reports(monkeypatch):
    """These tests make many tiny runs, and charts and intervals are the slowest part of each."""
    monkeypatch.setattr("summarize.evaluation.intervals._RESAMPLES", 10)
    monkeypatch.setattr("summarize.reporting.charts._svg", lambda *_, **__: "")
