"""`summarize smoke`: tiny models learn a synthetic rule through the real pipeline."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from summarize.batching.loaders import WORDS, random_token_batches, rule_pairs
from summarize.config.schema import Hardware
from summarize.evaluation.metrics.rouge import ROUGE_L
from summarize.models.loading import open_model, weights_digest
from summarize.models.tiny import save_tiny, word_tokenizer
from summarize.runtime.files import json_lines, write_text
from summarize.runtime.logging import quietly
from summarize.runtime.machine import Machine, find_machine
from summarize.runtime.processes import join
from summarize.workflows.train import run_training

# The constant baseline scores about 50 on the rule.
PASS_MARK = 95.0
_SPLITS = {"contrast.noperturb": 1600, "val.json": 16, "test.json": 64}
_SETTINGS = {
    "max_steps": 150,
    # Only at the end: an earlier best model would be copied to all, and hide a disagreement.
    "validate_every": 150,
    "batch_size": 32,
    "dropout": 0.0,
    "prefix": "",
    "max_target_length": 8,
}
_LR = {"bart": 5e-3, "t5": 1e-2, "llama": 5e-3}


class Check(NamedTuple):
    """One line of the result."""

    passed: bool
    text: str


def run_checks(asked: Hardware) -> Iterator[Check]:
    """Check the launch, the loaders and learning, and yield each result as it comes."""
    machine = find_machine(asked.device, asked.precision, join(asked.device), training=True)
    devices = machine.processes.gather(str(machine.device))
    yield Check(True, f"found {machine.describe()} ({', '.join(devices)})")
    yield _check_shards(machine)
    # Each process makes its own identical copy, because machines need not share a disk.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for seed, (name, count) in enumerate(_SPLITS.items()):
            write_text(folder / name, json_lines(p._asdict() for p in rule_pairs(count, seed)))
        for family in _LR:
            yield from _check_learning(family, folder, asked, machine)


def _check_shards(machine: Machine) -> Check:
    processes = machine.processes

    def rows(**options: Any) -> list[list[int]]:
        batches = random_token_batches(8, 101, 12, machine.device, **options)
        return [row for ids, _ in batches for row in ids.tolist()]

    shards = processes.gather(rows(shuffle=True, shard=(processes.rank, processes.count)))
    covered = sorted(row for shard in shards for row in shard) == sorted(rows())
    return Check(covered, "the processes' shards hold every row once")


def _check_learning(
    family: str, folder: Path, asked: Hardware, machine: Machine
) -> Iterator[Check]:
    started = time.perf_counter()
    model = save_tiny(family, word_tokenizer(family, WORDS), folder / family, layers=1, width=64)
    paths = {"data": folder, "model": model, "out": folder / f"{family}-run"}
    settings = _SETTINGS | paths | asked.model_dump() | {"lr": _LR[family]}
    if machine.precision == "fp16" and open_model(str(model)).family.overflows_in_fp16:
        return
    with quietly():
        outcome = run_training(settings)
    assert outcome.evaluation is not None
    score, seconds = outcome.evaluation.scores.mean(ROUGE_L.key), time.perf_counter() - started
    yield Check(
        score >= PASS_MARK,
        f"tiny {family} learns the rule: ROUGE-L {score:.1f}, needs {PASS_MARK:.0f} "
        f"({seconds:.0f} s)",
    )
    agree = len(set(machine.processes.gather(weights_digest(outcome.model)))) == 1
    yield Check(agree, f"the processes end with the same {family} weights")
