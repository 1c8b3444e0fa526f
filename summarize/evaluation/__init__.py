"""ROUGE, intervals, baselines and reports. No torch."""
