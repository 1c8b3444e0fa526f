"""Runs each command of a JSON list in a folder of this process's own, as on two machines.

It saves there each command's error, and the number of pairs that this process scored for it.
"""

import json
import os
import sys
from pathlib import Path
from unittest.mock import patch

from summarize import UserError
from summarize.cli import commands
from summarize.cli.parser import parse_arguments
from summarize.evaluation.metrics import rouge


def run(line):
    arguments = parse_arguments(line)
    with patch.object(rouge, "_all_scores", wraps=rouge._all_scores) as score:
        try:
            getattr(commands, arguments.pop("command"))(arguments)
        except UserError as error:
            return str(error)
    return score.call_count


if __name__ == "__main__":
    os.chdir(Path(sys.argv[1], os.environ["RANK"]))
    results = {name: run(line) for name, line in json.loads(sys.argv[2]).items()}
    Path("results.json").write_text(json.dumps(results))
