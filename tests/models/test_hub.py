"""In new processes, since the Hub's client reads its address when it is imported."""

import json
import sys

from tests.hub import hub
from tests.support import QUICK, flags, succeed

PROGRAM = """
import json, sys
from summarize.cli import main
for command in json.loads(sys.argv[1]):
    try:
        main(command)
    except SystemExit as stop:
        print(f"status {stop.code}\\f", file=sys.stderr)
"""


def run(commands, env):
    return succeed([sys.executable, "-c", PROGRAM, json.dumps(commands)], env)[1].split("\f")[:-1]


def test_a_model_that_cannot_be_had_gets_one_message_and_a_cached_one_needs_no_hub(tiny, data):
    def predict(model):
        return ["predict", "--model", model, "--text", "word1", "--max-target-length", "4"]

    files = {path.name: path.read_bytes() for path in tiny["bart"].iterdir()}
    with hub({"team/tiny": files, "team/closed": "gated"}) as env:
        found = run(list(map(predict, ["team/tiny", "team/tinny", "team/closed", "a b"])), env)
    train = ["train", "--model", "team/tiny", "--data", str(data), *flags(QUICK)]
    found += run([predict("team/other"), train], env)

    expected = [
        "status 0",
        "spelling",
        "is gated",
        "neither a folder",
        "cannot be reached",
        "cached",
    ]
    assert [text in err for text, err in zip(expected, found, strict=True)] == [True] * 6, found
    assert [len(err.strip().splitlines()) for err in found[1:5]] == [2] * 4
    assert [err[-1] for err in found] == list("022220")
