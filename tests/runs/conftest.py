import pytest


@pytest.fixture(autouse=True)
def quick_reports(monkeypatch):
    """These tests make many tiny runs, and intervals are a slow part of each."""
    monkeypatch.setattr("summarize.evaluation.scores._RESAMPLES", 10)
