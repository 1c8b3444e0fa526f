"""Small jobs: one source at a time, and a whole command that summarizes four."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from scripts.benchmarks import decoding
from scripts.benchmarks.turns import Systems, now, take_turns
from scripts.benchmarks.workloads import Workload
from summarize.data.tokens.ragged import Ragged
from summarize.models.extras import read_extras

_ONE_BY_ONE, _IN_A_COMMAND = 40, 4
_PLAIN_SCRIPT = """
import sys
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
name, prefix, file = sys.argv[1:]
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)
with open(file, encoding="utf-8") as lines:
    texts = [prefix + line.strip() for line in lines]
outputs = model.generate(**tokenizer(texts, padding=True, truncation=True, return_tensors="pt"))
for text in tokenizer.batch_decode(outputs, skip_special_tokens=True):
    print(text.strip())
"""


def _one_by_one(make: Callable[[], decoding.Decoder], first: Ragged) -> decoding.Decoder:
    (decode := make())(first)  # What is done once counts in the whole command.
    return lambda sources: [decode(sources.take([row]))[0] for row in range(len(sources))]


def systems(workload: Workload, rounds: int) -> Systems:
    model, device = workload.model, workload.device
    few = workload.first(_ONE_BY_ONE)
    makers = {
        "generate": partial(decoding.generate, model, device, 1, False),
        "summarize": partial(decoding.ours, model, device),
    }
    first = few.pairs.sources.take([0])
    return {
        name: partial(decoding.run, partial(_one_by_one, make, first), few, rounds)
        for name, make in makers.items()
    }


def one_at_a_time(workload: Workload, rounds: int) -> str:
    results = take_turns(systems(workload, rounds), rounds)
    return decoding.table(results, workload.first(_ONE_BY_ONE))


def whole_command(model: str, texts: list[str], rounds: int, scratch: Path) -> str:
    """Both run on the CPU, and an untimed round first brings their files into memory."""
    lines = [" ".join(text.split()) + "\n" for text in texts[:_IN_A_COMMAND]]
    (file := scratch / "sources.txt").write_text("".join(lines), encoding="utf-8")
    prefix = read_extras(Path(model))["prefix"]
    ours = ["-m", "summarize", "predict", "--model", model, "--data", str(file), "--device", "cpu"]
    commands = {
        "A plain transformers script": ["-c", _PLAIN_SCRIPT, model, prefix, str(file)],
        "`summarize predict --no-guard`": [*ours, "--no-guard"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    printed = {}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            started = now()
            done = subprocess.run([sys.executable, *command], capture_output=True, check=True)
            seconds[name].append(now() - started)
            printed[name] = done.stdout.splitlines()
    medians = {name: median(times[1:]) for name, times in seconds.items()}
    peer = next(iter(commands))
    rows = ["| system | median seconds | speed against the first | same texts |", "|---" * 4 + "|"]
    for name, own in medians.items():
        same = sum(a == b for a, b in zip(printed[name], printed[peer], strict=False))
        rows.append(f"| {name} | {own:.2f} | {medians[peer] / own:.2f}× | {same} of {len(lines)} |")
    return "\n".join(rows)
