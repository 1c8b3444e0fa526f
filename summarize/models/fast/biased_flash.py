"""Flash attention with T5's position bias, for pairs in a packed row, in Triton.

torch's kernels take a bias only for padded rows, and then write its gradient out for every pair,
head and score. T5's bias depends only on the distance from a query to its key. So these kernels
read it from a table of distances, and sum its gradient along the diagonals of each tile.

The tiling and the running softmax are those of FlashAttention-2 (Dao, 2023).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_TILE = tl.constexpr(64)
_SIZES = ["heads", "longest", "reach"]
# With more tiles loaded ahead, the kernels need more shared memory than many cards have.
_LAUNCH = {"num_stages": 2}


@triton.jit
def _load(tensor: tl.tensor, rows: tl.tensor, real: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    return tl.load(tensor + rows[:, None] * WIDTH + tl.arange(0, WIDTH), real[:, None], other=0.0)


@triton.jit
def _store(
    tensor: tl.tensor, rows: tl.tensor, real: tl.tensor, values: tl.tensor, WIDTH: tl.constexpr
) -> None:
    places = tensor + rows[:, None] * WIDTH + tl.arange(0, WIDTH)
    tl.store(places, values.to(tensor.dtype.element_ty), real[:, None])


@triton.jit
def _scores(
    q: tl.tensor, k: tl.tensor, i: tl.tensor, j: tl.tensor,
    length: tl.tensor, reach: tl.tensor, bias: tl.tensor, scale: tl.tensor,
) -> tl.tensor:  # fmt: skip
    """The scores of the queries at `i` for the keys at `j`, which lie at most `reach` ahead."""
    distances = j[None, :] - i[:, None]
    seen = (i[:, None] < length) & (j[None, :] < length) & (distances <= reach)
    return tl.dot(q, tl.trans(k)) * scale + tl.load(bias + distances, seen, other=-float("inf"))


def dropout_seeds(rows: int, rate: float, device: torch.device) -> Tensor | None:
    """A seed for each row, from torch's generator, which graphs and checkpointing rewind."""
    return torch.empty(rows, dtype=torch.int32, device=device).random_() if rate else None


@triton.jit
def dropout_factors(
    seeds: tl.tensor, rows: tl.tensor, real: tl.tensor, j: tl.tensor, rate: tl.tensor
) -> tl.tensor:
    """What each cell is multiplied by: MurmurHash3's mix of its row's seed and its column `j`."""
    own = tl.load(seeds + rows, real, other=0).to(tl.uint32)
    bits = own[:, None] + j[None, :].to(tl.uint32) * 0x9E3779B9
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return tl.where(bits >> 8 >= tl.cast(rate * (1 << 24), tl.uint32), 1 / (1 - rate), 0.0)


@triton.jit(do_not_specialize=_SIZES)
def _forward(
    queries: tl.tensor, keys: tl.tensor, values: tl.tensor, bias: tl.tensor,
    bounds: tl.tensor, seeds: tl.tensor, outputs: tl.tensor, log_sums: tl.tensor,
    heads: tl.tensor, longest: tl.tensor, reach: tl.tensor, scale: tl.tensor, rate: tl.tensor,
    WIDTH: tl.constexpr, DROPS: tl.constexpr,
) -> None:  # fmt: skip
    """One tile of one pair's queries, for one head."""
    first, pair, head = tl.program_id(0) * _TILE, tl.program_id(1), tl.program_id(2)
    start = tl.load(bounds + pair)
    length = tl.load(bounds + pair + 1) - start
    if first >= length:
        return
    bias += head * (2 * longest - 1) + longest - 1
    i = first + tl.arange(0, _TILE)
    rows = (start + i) * heads + head
    q = _load(queries, rows, i < length, WIDTH)

    # Finite, so that the rows past the pair's end stay free of NaN.
    peak = tl.full([_TILE], -1e30, tl.float32)
    total, output = tl.zeros([_TILE], tl.float32), tl.zeros([_TILE, WIDTH], tl.float32)
    for other in range(0, tl.minimum(length, first + _TILE + reach), _TILE):
        j = other + tl.arange(0, _TILE)
        k = _load(keys, (start + j) * heads + head, j < length, WIDTH)
        v = _load(values, (start + j) * heads + head, j < length, WIDTH)
        scores = _scores(q, k, i, j, length, reach, bias, scale)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        peak, total = higher, total * shrink + tl.sum(weights, 1)
        if DROPS:
            weights *= dropout_factors(seeds, rows, i < length, j, rate)
        output = tl.dot(weights.to(v.dtype), v, output * shrink[:, None])
    total = tl.where(i < length, total, 1.0)
    _store(outputs, rows, i < length, output / total[:, None], WIDTH)
    tl.store(log_sums + rows, peak + tl.log(total), i < length)


@triton.jit(do_not_specialize=["count"])
def _row_products(
    left: tl.tensor, right: tl.tensor, products: tl.tensor, count: tl.tensor, WIDTH: tl.constexpr
) -> None:
    rows = tl.program_id(0) * _TILE + tl.arange(0, _TILE)
    each = _load(left, rows, rows < count, WIDTH).to(tl.float32)
    each *= _load(right, rows, rows < count, WIDTH).to(tl.float32)
    tl.store(products + rows, tl.sum(each, 1), rows < count)


@triton.jit
def _tile_gradient(
    scores: tl.tensor, v: tl.tensor, d_output: tl.tensor, log_sums: tl.tensor, products: tl.tensor,
    seeds: tl.tensor, rows: tl.tensor, real: tl.tensor, j: tl.tensor, rate: tl.tensor,
    DROPS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """A tile's weights as the forward pass applied them, and the gradient of its scores."""
    weights = tl.exp(scores - tl.load(log_sums + rows, real, other=0.0)[:, None])
    applied = weights * dropout_factors(seeds, rows, real, j, rate) if DROPS else weights
    product = tl.load(products + rows, real, other=0.0)
    return applied, applied * tl.dot(d_output, tl.trans(v)) - weights * product[:, None]


@triton.jit
def _add_diagonals(table: tl.tensor, tile: tl.tensor, corner: tl.tensor, length: tl.tensor) -> None:
    """Add each diagonal of a tile to its distance. The first cell's distance is `corner`."""
    steps = tl.arange(0, _TILE)
    columns = steps[:, None] + steps[None, :]
    # With each row turned left by its number, a column holds two diagonals, one below the other.
    turned = tl.gather(tile, columns % _TILE, 1)
    upper, lower = corner + steps, corner + steps - _TILE
    sums = tl.sum(tl.where(columns < _TILE, turned, 0.0), 0)
    tl.atomic_add(table + upper, sums, tl.abs(upper) < length, "relaxed")
    sums = tl.sum(tl.where(columns < _TILE, 0.0, turned), 0)
    tl.atomic_add(table + lower, sums, tl.abs(lower) < length, "relaxed")


@triton.jit(do_not_specialize=_SIZES)
def _backward(
    queries: tl.tensor, keys: tl.tensor, values: tl.tensor, bias: tl.tensor,
    bounds: tl.tensor, seeds: tl.tensor,
    log_sums: tl.tensor, products: tl.tensor, d_outputs: tl.tensor,
    d_queries: tl.tensor, d_keys: tl.tensor, d_values: tl.tensor, d_bias: tl.tensor,
    heads: tl.tensor, longest: tl.tensor, reach: tl.tensor, scale: tl.tensor, rate: tl.tensor,
    WIDTH: tl.constexpr, DROPS: tl.constexpr,
) -> None:  # fmt: skip
    """One tile of one pair's tokens, for one head: first as keys, and then as queries."""
    first, pair, head = tl.program_id(0) * _TILE, tl.program_id(1), tl.program_id(2)
    start = tl.load(bounds + pair)
    length = tl.load(bounds + pair + 1) - start
    if first >= length:
        return
    centre = head * (2 * longest - 1) + longest - 1
    own = first + tl.arange(0, _TILE)
    own_rows, own_real = (start + own) * heads + head, own < length

    k, v = _load(keys, own_rows, own_real, WIDTH), _load(values, own_rows, own_real, WIDTH)
    d_k, d_v = tl.zeros([_TILE, WIDTH], tl.float32), tl.zeros([_TILE, WIDTH], tl.float32)
    for other in range(tl.maximum(0, first - reach), length, _TILE):
        i = other + tl.arange(0, _TILE)
        rows, real = (start + i) * heads + head, i < length
        q, d_output = _load(queries, rows, real, WIDTH), _load(d_outputs, rows, real, WIDTH)
        scores = _scores(q, k, i, own, length, reach, bias + centre, scale)
        weights, d_scores = _tile_gradient(
            scores, v, d_output, log_sums, products, seeds, rows, real, own, rate, DROPS
        )
        d_v = tl.dot(tl.trans(weights.to(v.dtype)), d_output, d_v)
        d_k = tl.dot(tl.trans(d_scores.to(k.dtype)), q, d_k)
    _store(d_keys, own_rows, own_real, d_k * scale, WIDTH)
    _store(d_values, own_rows, own_real, d_v, WIDTH)

    q = _load(queries, own_rows, own_real, WIDTH)
    d_output = _load(d_outputs, own_rows, own_real, WIDTH)
    d_q = tl.zeros([_TILE, WIDTH], tl.float32)
    for other in range(0, tl.minimum(length, first + _TILE + reach), _TILE):
        j = other + tl.arange(0, _TILE)
        rows, real = (start + j) * heads + head, j < length
        k, v = _load(keys, rows, real, WIDTH), _load(values, rows, real, WIDTH)
        scores = _scores(q, k, own, j, length, reach, bias + centre, scale)
        weights, d_scores = _tile_gradient(
            scores, v, d_output, log_sums, products, seeds, own_rows, own_real, j, rate, DROPS
        )
        d_q = tl.dot(d_scores.to(k.dtype), k, d_q)
        _add_diagonals(d_bias + centre, d_scores, other - first, length)
    _store(d_queries, own_rows, own_real, d_q * scale, WIDTH)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor, bounds: Tensor, *options: Any
    ) -> Tensor:
        (tokens, heads, width), longest = q.shape, (bias.shape[1] + 1) // 2
        causal, scale, rate = options
        seeds = dropout_seeds(tokens * heads, rate, q.device)
        output, log_sums = torch.empty_like(q), bias.new_empty(tokens, heads)
        ctx.grid = (triton.cdiv(longest, _TILE.value), len(bounds) - 1, heads)
        ctx.settings = (heads, longest, 0 if causal else longest, scale, rate, width, rate > 0)
        _forward[ctx.grid](q, k, v, bias, bounds, seeds, output, log_sums, *ctx.settings, **_LAUNCH)
        ctx.save_for_backward(q, k, v, bias, bounds, seeds, log_sums, output)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, bias, bounds, seeds, log_sums, output = ctx.saved_tensors
        gradient, products = gradient.contiguous(), torch.empty_like(log_sums)
        rows = products.numel()
        _row_products[triton.cdiv(rows, _TILE.value),](output, gradient, products, rows, q.shape[2])
        found = [*map(torch.empty_like, (q, k, v)), torch.zeros_like(bias)]
        given = q, k, v, bias, bounds, seeds, log_sums, products, gradient
        _backward[ctx.grid](*given, *found, *ctx.settings, **_LAUNCH)
        return *found, None, None, None, None


def attend(
    packed: list[Tensor], bias: Tensor, bounds: Tensor, causal: bool, scale: float, rate: float
) -> Tensor:
    """Self-attention within each pair, whose tokens lie between two neighbours of `bounds`.

    The `packed` queries, keys and values, and the result, are [token, head, width]. `bias` is
    [head, distance], with the distance 0 in its middle.
    """
    tensors = (tensor.contiguous() for tensor in (*packed, bias.float()))
    return _Attention.apply(*tensors, bounds, causal, float(scale), float(rate))
