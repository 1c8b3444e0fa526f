"""`TensorBatches` against `DataLoader(TensorDataset(...))`."""

import time

import torch
from torch.utils.data import DataLoader, TensorDataset

from scripts.benchmarks.turns import Result
from summarize import TensorBatches

ROWS, WIDTH, BATCH_SIZE, ROUNDS = 100_000, 128, 64, 5


def compare() -> str:
    dataset = TensorDataset(torch.randint(1000, (ROWS, WIDTH)), torch.randint(2, (ROWS,)))
    loaders = [
        kind(dataset, batch_size=BATCH_SIZE, shuffle=True) for kind in (TensorBatches, DataLoader)
    ]
    ours, theirs = results = Result(), Result()
    for _ in range(ROUNDS):
        for loader, result in zip(loaders, results, strict=True):
            started = time.perf_counter()
            result.work.append(sum(len(labels) for _, labels in loader))
            result.seconds.append(time.perf_counter() - started)
    return (
        f"TensorBatches is {ours.ratio_to(theirs)} as fast as DataLoader: {ROWS:,} shuffled rows "
        f"of {WIDTH} ids, batch {BATCH_SIZE}."
    )
