"""Seeded data that needs no files."""

import random

import torch

from summarize.batching.order import require_integer
from summarize.batching.tensors import TensorBatches
from summarize.data.pairs import Pair

_DRUGS = [f"drug{i}" for i in range(8)]
_SYMPTOMS = [f"symptom{i}" for i in range(8)]
_FILLER = [f"word{i}" for i in range(24)]
WORDS = ["can", "cause", *_DRUGS, *_SYMPTOMS, *_FILLER]


def random_token_batches(
    batch_size: int,
    num_samples: int,
    sequence_length: int,
    device: torch.device | str = "cpu",
    *,
    vocab_size: int = 1000,
    shuffle: bool = False,
    seed: int = 0,
    shard: tuple[int, int] = (0, 1),
) -> TensorBatches:
    """Random token ids with a 0/1 label a row. Processes with one seed shard the same rows."""
    require_integer("num_samples", num_samples, 0)
    require_integer("sequence_length", sequence_length, 1)
    generator = torch.Generator().manual_seed(seed)
    ids = torch.randint(vocab_size, (num_samples, sequence_length), generator=generator)
    labels = torch.randint(2, (num_samples,), generator=generator)
    return TensorBatches(
        ids.to(device),
        labels.to(device),
        batch_size=batch_size,
        shuffle=shuffle,
        seed=seed,
        shard=shard,
    )


def rule_pairs(count: int, seed: int) -> list[Pair]:
    """Pairs with a rule to learn: find the drug, and the symptom if any, among the filler."""
    draw = random.Random(seed)
    pairs = []
    for _ in range(count):
        drug, symptoms = draw.choice(_DRUGS), draw.sample(_SYMPTOMS, draw.choice([0, 1, 1, 1]))
        source = [drug, *symptoms, *draw.choices(_FILLER, k=draw.randint(3, 10))]
        draw.shuffle(source)
        summary = f"can {drug} cause {symptoms[0]}" if symptoms else drug
        pairs.append(Pair(" ".join(source), summary))
    return pairs
