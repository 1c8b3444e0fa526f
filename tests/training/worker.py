"""Does every job in a JSON list, so that one launch serves many comparisons.

A job is a dict of settings for `summarize.train`, or a list of arguments for the command line.
"""

import json
import os
import sys

import summarize
from summarize.cli import main
from summarize.reporting import charts

if __name__ == "__main__":
    charts._svg = lambda *_, **__: "<svg></svg>"  # As conftest.py does.
    os.chdir(sys.argv[1])
    for job in json.loads(sys.argv[2]):
        if isinstance(job, dict):
            summarize.train(**job)
            continue
        try:
            main(job)
        except SystemExit as stop:
            if stop.code:
                raise
