"""Trains with each of a JSON list of settings, and writes no reports, which take the most time."""

import json
import sys

import summarize
from summarize.reporting import report

if __name__ == "__main__":
    report.report_run = lambda *_, **__: None
    for settings in json.loads(sys.argv[1]):
        summarize.train(**settings)
