from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, TensorDataset

from summarize import TensorBatches, random_token_batches


def column(loader):
    return [value for batch in loader for value in batch[0].tolist()]


@given(st.integers(0, 40), st.integers(1, 50), st.booleans())
def test_batches_equal_a_dataloaders(count, size, drop_last):
    dataset = TensorDataset(torch.arange(3 * count).view(count, 3), torch.arange(count) / 2)
    ours = TensorBatches(dataset, batch_size=size, drop_last=drop_last)
    theirs = DataLoader(dataset, size, drop_last=drop_last)
    assert len(ours) == len(theirs)
    assert [[t.tolist() for t in b] for b in ours] == [[t.tolist() for t in b] for b in theirs]


@pytest.mark.parametrize(
    ("options", "sorted_first", "repeats"),
    [
        ({}, True, True),
        ({"shuffle": True, "reshuffle": False}, False, True),
        ({"shuffle": True}, False, False),
    ],
)
def test_rows_shuffle_never_once_or_every_epoch_and_keep_their_labels(
    options, sorted_first, repeats
):
    loader = TensorBatches(torch.arange(100), -torch.arange(100), **options)
    first, second = column(loader), column(loader)
    assert (first == sorted(first), first == second) == (sorted_first, repeats)
    assert [(len(x), torch.equal(x, -y)) for x, y in loader] == [(64, True), (36, True)]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        *(({"batch_size": size}, "batch_size") for size in (0, -1, True, 2.0, "2")),
        *(({flag: 1}, flag) for flag in ("shuffle", "reshuffle", "drop_last")),
        ({"shard": (2, 2)}, "shard"),
        ({"labels": [0]}, "labels has 1 rows, but features has 2"),
        ({"labels": "ab"}, "labels"),
        ({"features": [[1], [2, 3]]}, "features"),
        ({"features": {"ids": [1, 2], "mask": ["a", "b"]}}, "mask"),
    ],
)
def test_a_wrong_argument_is_named(arguments, name):
    with pytest.raises((TypeError, ValueError), match=name):
        TensorBatches(**{"features": [1, 2]} | arguments)


def test_named_features_can_be_indexed_described_and_streamed():
    features = {"ids": np.arange(10).reshape(5, 2), "mask": [[1, 0]] * 5}
    loader = TensorBatches(features, [0, 2, 2, 0, 1], batch_size=2)
    assert (len(loader), loader.num_samples, loader.num_classes) == (3, 5, 3)
    assert (loader.feature_shape, loader.labels.tolist()) == ((2,), [0, 2, 2, 0, 1])
    assert (loader[2][0]["ids"].tolist(), loader[-1][1].tolist()) == ([[8, 9]], [1])
    with pytest.raises(IndexError):
        loader[3]
    stream = column(islice(TensorBatches(list(range(20)), shuffle=True).stream(), 2))
    assert stream[:20] != stream[20:]
    assert sorted(stream[20:]) == list(range(20))
    with pytest.raises(ValueError, match="no batches"):
        TensorBatches([]).stream()


@given(st.integers(0, 30), st.integers(1, 8), st.integers(1, 4), st.booleans())
def test_shards_of_random_tokens_are_disjoint_and_cover_every_row(count, size, shards, shuffle):
    whole = random_token_batches(size, count, 6)
    parts = [
        random_token_batches(size, count, 6, shuffle=shuffle, shard=(i, shards))
        for i in range(shards)
    ]
    for _ in range(2):
        assert sorted(row for part in parts for row in column(part)) == sorted(column(whole))
    assert all(len(ids) for part in parts for ids, _ in part)
    assert all(0 <= ids.min() <= ids.max() < 1000 and set(y.tolist()) <= {0, 1} for ids, y in whole)
