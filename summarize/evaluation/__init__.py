"""Metrics, intervals, significance tests, baselines and alignment. No torch at import."""
