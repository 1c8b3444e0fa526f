"""Attention that stays within each pair of a packed row."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from summarize.data.tokens.ragged import Ints, positions
from summarize.models.fast.blocks import Attention, has_bias
from summarize.models.fast.dropout import dropout
from summarize.models.fast.linear import in_float32
from summarize.models.fast.tiles import attend_in_tiles

# A head with this many scores is worth calls of its own.
_LARGE = 1 << 16


def to_device(array: Any, device: torch.device, dtype: torch.dtype = torch.long) -> Tensor:
    """Copy an array to the device, without waiting for the device to finish what it is doing."""
    return torch.as_tensor(array, dtype=dtype).to(device, non_blocking=device.type == "cuda")


def attend_rows(query: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """Run torch's attention without cuDNN's kernel, which plans anew for each new shape."""
    if query.is_cpu:
        return scaled_dot_product_attention(query, *arguments, **options)
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        return scaled_dot_product_attention(query, *arguments, **options)


class Spans:
    """Where each pair's tokens lie in a packed row.

    Padded out, each pair is as long as the longest, or `longest` if that is more.
    """

    def __init__(self, lengths: Ints, device: torch.device, longest: int = 0) -> None:
        self.lengths: list[int] = lengths.tolist()
        self.longest = max(longest, *self.lengths)
        self.device = device
        self.positions = to_device(positions(lengths), device)
        self._real = np.arange(self.longest) < lengths[:, None]

    @cached_property
    def mask(self) -> Tensor:
        """[pair, 1, 1, token]: which padded cells are real."""
        return to_device(self._real, self.device, torch.bool)[:, None, None]

    @cached_property
    def bounds(self) -> Tensor:
        return to_device(np.cumsum([0, *self.lengths]), self.device, torch.int32)

    @cached_property
    def _cells(self) -> Tensor:
        return to_device(self._real.ravel().nonzero()[0], self.device)

    def tensors(self) -> list[Tensor]:
        """Return the tensors that `AllPairsAtOnce` reads. A CUDA graph refills them to replay."""
        return [self.positions, self.mask, self.bounds, self._cells]

    def pad(self, packed: Tensor) -> Tensor:
        """[1, head, token, width] becomes [pair, head, longest, width]."""
        tokens = packed.transpose(1, 2).squeeze(0)
        rows = tokens.new_zeros(self._real.size, *tokens.shape[1:])
        rows.index_copy_(0, self._cells, tokens)
        return rows.unflatten(0, self._real.shape).transpose(1, 2)

    def unpad(self, rows: Tensor) -> Tensor:
        """[pair, head, longest, width] becomes [token, head, width]."""
        return rows.transpose(1, 2).flatten(0, 1).index_select(0, self._cells)


class _WithinPairs(Attention):
    def __init__(self, queries: Spans, keys: Spans, causal: bool) -> None:
        self.queries, self.keys, self.causal = queries, keys, causal
        self.bias: Tensor | None = None

    def _bias_by_distance(self, module: Any) -> Tensor:
        """Return T5's bias as [head, distance]. Under FSDP, call it within the block."""
        longest = self.keys.longest
        row = module.compute_bias(1, 2 * longest - 1, past_seen_tokens=longest - 1)[0, :, 0]
        return row.contiguous()


def _square(by_distance: Tensor) -> Tensor:
    """[head, distance] becomes [head, query, key]. Each row is a stretch of the distances."""
    return by_distance.unfold(1, by_distance.shape[1] // 2 + 1, 1).flip(1).contiguous()


class PairByPair(_WithinPairs):
    """Attention for one pair at a time: on a CPU, a call costs little and padding much."""

    # What each pair's scores gain in every block: by distance if it is tiled, or else as a square.
    _added: Sequence[Tensor | None] = ()

    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        sizes = zip(self.queries.lengths, self.keys.lengths, strict=True)
        tiled = [in_float32(query) and rows * columns >= _LARGE for rows, columns in sizes]
        if has_bias(module):
            self.bias = self._bias_by_distance(module)
        if has_bias(module) or not self._added:
            self._added = list(map(partial(self._added_to, query), self.keys.lengths, tiled))

        outputs = []
        parts = (_split(query, self.queries), _split(key, self.keys), _split(value, self.keys))
        for q, k, v, added, in_tiles in zip(*parts, self._added, tiled, strict=True):
            if not rate and self.bias is None:  # torch's kernel keeps no scores.
                output = scaled_dot_product_attention(
                    q[None], k[None], v[None], is_causal=self.causal, scale=scale
                ).squeeze(0)
            else:
                output = (attend_in_tiles if in_tiles else _all_heads)(q, k, v, added, scale, rate)
            outputs.append(output.transpose(0, 1))
        return torch.cat(outputs)

    def _added_to(self, query: Tensor, length: int, in_tiles: bool) -> Tensor | None:
        middle = self.keys.longest - 1
        row = None if self.bias is None else self.bias[:, middle - length + 1 : middle + length]
        if self.causal:
            future = query.new_zeros(1, 2 * length - 1)
            future[:, length:] = -torch.inf
            row = future if row is None else row + future
        return row if in_tiles or row is None else _square(row)


def _all_heads(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float, rate: float
) -> Tensor:
    added = q.new_empty(()) if bias is None else bias
    scores = torch.baddbmm(added, q, k.mT, beta=bias is not None, alpha=scale)
    return dropout(scores.softmax(-1), rate) @ v


def _split(packed: Tensor, spans: Spans) -> list[Tensor]:
    # Split in the layout that the linear layer made, so the gradient joins with no more copies.
    return [part.transpose(0, 1) for part in packed.transpose(1, 2).squeeze(0).split(spans.lengths)]


class AllPairsAtOnce(_WithinPairs):
    """Attention in one kernel, padded only if it must be: on a GPU, every call costs."""

    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        if has_bias(module):
            bias = _square(self._bias_by_distance(module))[None].to(query.dtype)
            # Padding lies in the future of every real token, so causality alone hides it.
            self.bias = (
                bias + self._future(bias) if self.causal else bias.where(self.keys.mask, -torch.inf)
            )
        if self.bias is None and _has_flash_kernel(query):
            return self._variable_length(query, key, value, scale, rate)

        mask = self.bias if self.bias is not None or self.causal else self.keys.mask
        rows = (self.queries.pad(query), self.keys.pad(key), self.keys.pad(value))
        output = attend_rows(*rows, mask, rate, is_causal=mask is None, scale=scale)
        return self.queries.unpad(output)

    def _future(self, like: Tensor) -> Tensor:
        return like.new_full((self.keys.longest,) * 2, -torch.inf).triu_(1)

    def _variable_length(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, rate: float
    ) -> Tensor:
        """Call flash attention's operator itself, since torch's `varlen_attn` has no dropout."""
        q, k, v = (packed.transpose(1, 2).squeeze(0) for packed in (query, key, value))
        spans = (self.queries.bounds, self.keys.bounds, self.queries.longest, self.keys.longest)
        flash = torch.ops.aten._flash_attention_forward
        return flash(q, k, v, *spans, rate, self.causal, False, scale=scale)[0]


def _has_flash_kernel(query: Tensor) -> bool:
    width = query.shape[-1]
    return (
        query.is_cuda
        and query.dtype != torch.float32
        and width % 8 == 0
        and width <= 128
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(query.device) >= (8, 0)
    )


def within_pairs(queries: Spans, keys: Spans, *, causal: bool = False) -> Attention:
    """Return the attention within pairs that suits the device."""
    kind = PairByPair if queries.device.type == "cpu" else AllPairsAtOnce
    return kind(queries, keys, causal)
