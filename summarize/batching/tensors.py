"""Batches of tensors that are already in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import TensorDataset

from summarize.batching.order import Batches, Order
from summarize.data.tokens.ragged import Ints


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
