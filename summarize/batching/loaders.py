"""The public loaders, for a training loop of your own, and synthetic data to try one on."""

import itertools
import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import TensorDataset

from summarize.batching.batch import Padded, tokenize
from summarize.batching.order import Order, require_flag, require_integer
from summarize.data.findings import warn
from summarize.data.pairs import Pair
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints
from summarize.data.tokens.vocabulary import TransformersVocabulary

_DRUGS = [f"drug{i}" for i in range(8)]
_SYMPTOMS = [f"symptom{i}" for i in range(8)]
_FILLER = [f"word{i}" for i in range(24)]
WORDS = ["can", "cause", *_DRUGS, *_SYMPTOMS, *_FILLER]

B = TypeVar("B")


class Batches(ABC, Generic[B]):
    """The base of the loaders: iteration, length and indexing. Each `iter()` is the next epoch."""

    def __init__(self, order: Order, reshuffle: bool = True) -> None:
        require_flag("reshuffle", reshuffle)
        self._order = order
        self._reshuffle = reshuffle
        self._epoch = 0

    @abstractmethod
    def _take(self, rows: Ints) -> B: ...

    def set_epoch(self, epoch: int) -> None:
        """Choose the order that indexing and the next `iter()` follow."""
        require_integer("epoch", epoch, 0)
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, index: int) -> B:
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no batch {index} among {len(self)}")
        return self._take(self._order.rows(self._epoch, index % len(self)))

    def __iter__(self) -> Iterator[B]:
        epoch = self._epoch
        self._epoch += self._reshuffle
        return (self._take(self._order.rows(epoch, batch)) for batch in range(len(self)))

    def stream(self) -> Iterator[B]:
        """Yield batches epoch after epoch, without end."""
        if not len(self):
            raise ValueError("there are no batches to stream")
        return (batch for _ in itertools.count() for batch in self)


class TensorBatches(Batches[tuple[Any, ...]]):
    """Takes each batch with one indexing operation a tensor, on the tensor's own device.

    `features` is a tensor, array or list; a mapping of names to those; or a `TensorDataset`.
    A batch is `(features, labels)`, or `(features,)` without labels, with named features in a
    dict. A `TensorDataset` gives one entry for each of its tensors.
    """

    def __init__(
        self,
        features: Any,
        labels: Any = None,
        *,
        batch_size: int = 64,
        shuffle: bool = False,
        reshuffle: bool = True,
        drop_last: bool = False,
        seed: int = 0,
        shard: tuple[int, int] = (0, 1),
    ) -> None:
        self._names = list(features) if isinstance(features, Mapping) else None
        if isinstance(features, Mapping):
            columns = {f"features[{name!r}]": values for name, values in features.items()}
        elif isinstance(features, TensorDataset):
            columns = {f"features.tensors[{i}]": t for i, t in enumerate(features.tensors)}
        else:
            columns = {"features": features}
        if not columns:
            raise ValueError("features is empty")
        if labels is not None:
            columns["labels"] = labels
        self._tensors = [_as_tensor(name, values) for name, values in columns.items()]

        self.labels = self._tensors[-1] if labels is not None else None
        self.num_samples = len(self._tensors[0])
        self.feature_shape = tuple(self._tensors[0].shape[1:])
        for name, tensor in zip(columns, self._tensors, strict=True):
            if len(tensor) != self.num_samples:
                raise ValueError(
                    f"{name} has {len(tensor)} rows, but {next(iter(columns))} has "
                    f"{self.num_samples}"
                )
        order = Order(self.num_samples, batch_size, shuffle, drop_last, seed, shard)
        super().__init__(order, reshuffle)

    @property
    def num_classes(self) -> int:
        """The number of distinct labels."""
        if self.labels is None:
            raise ValueError("no labels were given")
        return len(self.labels.unique(dim=0)) if self.num_samples else 0

    def _take(self, rows: Ints) -> tuple[Any, ...]:
        index = torch.from_numpy(rows)
        taken = [tensor.index_select(0, index.to(tensor.device)) for tensor in self._tensors]
        if self._names is None:
            return tuple(taken)
        return (dict(zip(self._names, taken, strict=False)), *taken[len(self._names) :])


def _as_tensor(name: str, values: Any) -> Tensor:
    if not isinstance(values, Tensor | np.ndarray | list):
        raise TypeError(f"{name} must be a tensor, an array or a list, not {type(values).__name__}")
    try:
        tensor = torch.as_tensor(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name} must hold numbers, in rows of one shape: {error}") from None
    if tensor.ndim == 0:
        raise TypeError(f"{name} must have one row for each sample, and is a single number")
    return tensor


class PairBatches(Batches[Padded]):
    """Pairs as five long tensors, padded to the longest row of each batch.

    They are the source ids, decoder input ids, source mask, decoder mask and labels, in which
    padding is -100. The pairs are tokenized once, and what the limits cut is reported.
    """

    def __init__(
        self,
        tokenizer: Any,
        pairs: Iterable[tuple[str, str] | Mapping[str, str]],
        batch_size: int = 8,
        *,
        decoder_start_token_id: int,
        device: torch.device | str = "cpu",
        max_source_length: int = 1024,
        max_target_length: int = 1024,
        prefix: str = "",
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
    ) -> None:
        rows = [Pair(p["chq"], p["faq"]) if isinstance(p, Mapping) else Pair(*p) for p in pairs]
        super().__init__(Order(len(rows), batch_size, shuffle, drop_last, seed))
        require_integer("decoder_start_token_id", decoder_start_token_id, 0)
        codec = Codec(
            TransformersVocabulary(tokenizer), prefix, max_source_length, max_target_length
        )
        self._pairs, findings = tokenize(codec, rows, decoder_start_token_id)
        self._device = device
        warn(findings)

    def _take(self, rows: Ints) -> Padded:
        return self._pairs.take(rows).padded(self._device)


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
    """Return a loader of random token ids and 0/1 labels, the same on every process."""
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
    """Return pairs with a rule to learn: find the drug, and any symptom, among the filler."""
    draw = random.Random(seed)
    pairs = []
    for _ in range(count):
        drug, symptoms = draw.choice(_DRUGS), draw.sample(_SYMPTOMS, draw.choice([0, 1, 1, 1]))
        source = [drug, *symptoms, *draw.choices(_FILLER, k=draw.randint(3, 10))]
        draw.shuffle(source)
        summary = f"can {drug} cause {symptoms[0]}" if symptoms else drug
        pairs.append(Pair(" ".join(source), summary))
    return pairs
