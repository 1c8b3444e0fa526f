"""A failing process of a launch exits at once."""

import sys

import pytest

from tests.support import CPU_PROCESSES, finish, free_port, start

# A real group of one. Under NCCL, leaving a group can wait for ever; here it is only seen.
PROGRAM = """
import torch
from summarize.cli import commands, main
from summarize.runtime.processes import join

def score(_):
    join("cpu")
    {failure}

torch.distributed.destroy_process_group = lambda *_: print("left the group")
commands.score = score
print("began")
main("score --predictions p --references r".split())
"""


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        ("1 / 0", (1, "began\n", True)),
        ("raise KeyboardInterrupt", (130, "began\n", False)),
    ],
)
def test_a_process_that_fails_or_is_stopped_does_not_wait_to_leave_its_group(failure, expected):
    alone = {"WORLD_SIZE": "1", "RANK": "0", "LOCAL_RANK": "0", "MASTER_ADDR": "127.0.0.1"}
    env = CPU_PROCESSES | alone | {"MASTER_PORT": str(free_port())}
    status, out, err = finish(start([sys.executable, "-c", PROGRAM.format(failure=failure)], env))
    assert (status, out, "ZeroDivisionError" in err) == expected
