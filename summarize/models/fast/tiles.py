"""Attention over a long pair on a CPU, in tiles of scores that stay in the processor's cache.

torch's kernel has neither dropout nor a bias's gradient. Without it, each step of attention would
go through all of a pair's scores in main memory.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from summarize.models.fast.dropout import Masks
from summarize.models.fast.linear import product

_SCORES_A_TILE = 1 << 20


def attend_in_tiles(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float, rate: float
) -> Tensor:
    """Attend, with queries, keys and values as [head, token, width].

    `bias` is [head or 1, distance]: what a score gains, by its key's place less its query's, from
    the least such distance up. With the queries reversed, a tile's bias is a view of that row.
    """
    parts = (part.contiguous() for part in (q.flip(1) * scale, k, v))
    return _Tiled.apply(*parts, None if bias is None else bias.expand(len(q), -1), rate).flip(1)


def _tiles(q: Tensor, k: Tensor) -> Iterator[tuple[int, slice]]:
    """Yield each tile's head and queries."""
    heads, queries, keys = len(q), q.shape[1], k.shape[1]
    size = -(-queries // -(-queries * keys // _SCORES_A_TILE))
    for head in range(heads):
        for first in range(0, queries, size):
            yield head, slice(first, min(first + size, queries))


class _Tiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, rate: float) -> Any:
        output, masks, saved = torch.empty_like(q), Masks(rate), []
        for head, rows in _tiles(q, k):
            scores = product(q[head, rows], k[head].T)
            if bias is not None:
                scores += bias[head].unfold(0, k.shape[1], 1)[rows]
            weights = scores.softmax(-1)
            keep = masks.draw(weights.shape) if rate else None
            output[head, rows] = product(_dropped(weights, keep), v[head])
            saved += [weights, keep] if any(ctx.needs_input_grad) else []
        ctx.scale = masks.scale
        ctx.save_for_backward(q, k, v, bias, output.mul_(masks.scale), *saved)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, bias, output, *saved = ctx.saved_tensors
        # The softmax takes each query's weighted mean of the weights' gradients off them.
        means = (gradient * output).sum(2, keepdim=True)
        gradient = (gradient * ctx.scale).contiguous()
        # oneDNN copies a product's first operand, so that is the smaller, and these are transposed.
        of_q, of_k, of_v = torch.empty_like(q), k.new_zeros(k.mT.shape), v.new_zeros(v.mT.shape)
        of_bias = bias.new_zeros(bias.shape) if ctx.needs_input_grad[3] else None
        for (head, rows), weights, keep in zip(_tiles(q, k), saved[::2], saved[1::2], strict=True):
            dropped, given = _dropped(weights, keep), gradient[head, rows]
            of_v[head] += product(given.T, dropped)
            of_scores = product(given, v[head].T).mul_(dropped)
            of_scores.addcmul_(weights, means[head, rows], value=-1)
            of_q[head, rows] = product(of_scores, k[head])
            of_k[head] += product(q[head, rows].T, of_scores)
            if of_bias is not None:
                of_bias[head, rows.start : rows.stop + k.shape[1] - 1] += _diagonal_sums(of_scores)
        return of_q, of_k.mT, of_v.mT, of_bias, None


def _dropped(weights: Tensor, keep: Tensor | None) -> Tensor:
    return weights if keep is None else keep.to(weights.dtype).mul_(weights)


def _diagonal_sums(tile: Tensor) -> Tensor:
    """Return the sum of the cells at each row + column."""
    rows, columns = tile.shape
    sheared = tile.new_zeros(rows, rows + columns - 1)
    sheared.as_strided(tile.shape, (rows + columns, 1)).copy_(tile)
    return sheared.sum(0)
