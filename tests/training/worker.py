"""Trains every configuration in a JSON list, so that one launch serves many comparisons."""

import json
import os
import sys

import summarize

if __name__ == "__main__":
    os.chdir(sys.argv[1])
    for settings in json.loads(sys.argv[2]):
        summarize.train(**settings)
