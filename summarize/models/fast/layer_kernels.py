"""What a block does between its matrix products, in Triton.

Each of torch's kernels reads and writes every state, and there are about ten between two products
in the two directions. These read and write it once. `fused.py` says what they compute.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from summarize.models.fast.biased_flash import dropout_factors, dropout_seeds

# The cells that a program holds at once.
_CELLS = 2048
# The backward pass has so many programs, each with its own sum of the weights' gradient.
_PARTS = 512


@triton.jit
def _standardized(
    sums: tl.tensor, real: tl.tensor, eps: tl.tensor, WIDTH: tl.constexpr, CENTRES: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The rows before a norm's weight, and what each was multiplied by."""
    if CENTRES:
        sums = tl.where(real, sums - tl.sum(sums, 1)[:, None] / WIDTH, 0.0)
    factors = tl.rsqrt(tl.sum(sums * sums, 1) / WIDTH + eps)[:, None]
    return sums * factors, factors


@triton.jit(do_not_specialize=["count"])
def _norm_forward(
    states: tl.tensor, updates: tl.tensor, weight: tl.tensor, bias: tl.tensor, seeds: tl.tensor,
    sums: tl.tensor, outputs: tl.tensor, casts: tl.tensor,
    count: tl.tensor, eps: tl.tensor, rate: tl.tensor,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    LAYER_NORM: tl.constexpr, DROPS: tl.constexpr,
) -> None:  # fmt: skip
    i, j = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    at, real = i[:, None].to(tl.int64) * WIDTH + j, (i[:, None] < count) & (j < WIDTH)
    total = tl.load(updates + at, real, other=0.0).to(tl.float32)
    if DROPS:
        total *= dropout_factors(seeds, i, i < count, j, rate)
    total += tl.load(states + at, real, other=0.0)
    tl.store(sums + at, total, real)
    normed, _ = _standardized(total, real, eps, WIDTH, LAYER_NORM)
    normed *= tl.load(weight + j, j < WIDTH, other=0.0)
    if LAYER_NORM:
        normed += tl.load(bias + j, j < WIDTH, other=0.0)
        tl.store(outputs + at, normed, real)
    tl.store(casts + at, normed, real)


@triton.jit(do_not_specialize=["count"])
def _norm_backward(
    sums: tl.tensor, weight: tl.tensor, seeds: tl.tensor, d_outputs: tl.tensor, d_casts: tl.tensor,
    d_states: tl.tensor, d_updates: tl.tensor, parts: tl.tensor,
    count: tl.tensor, eps: tl.tensor, rate: tl.tensor,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    LAYER_NORM: tl.constexpr, DROPS: tl.constexpr,
) -> None:  # fmt: skip
    part, j = tl.program_id(0), tl.arange(0, COLUMNS)
    scales = tl.load(weight + j, j < WIDTH, other=0.0)
    d_weight, d_bias = tl.zeros([ROWS, COLUMNS], tl.float32), tl.zeros([ROWS, COLUMNS], tl.float32)
    for first in range(part * ROWS, count, tl.num_programs(0) * ROWS):
        i = first + tl.arange(0, ROWS)
        at, real = i[:, None].to(tl.int64) * WIDTH + j, (i[:, None] < count) & (j < WIDTH)
        total = tl.load(sums + at, real, other=0.0)
        d_output = tl.load(d_outputs + at, real, other=0.0)
        d_normed = tl.load(d_casts + at, real, other=0.0).to(tl.float32)
        plain, factors = _standardized(total, real, eps, WIDTH, LAYER_NORM)
        if LAYER_NORM:
            d_normed += d_output
            d_bias += d_normed
        d_weight += d_normed * plain
        d_plain = d_normed * scales
        d_total = (d_plain - plain * (tl.sum(d_plain * plain, 1)[:, None] / WIDTH)) * factors
        if LAYER_NORM:
            d_total -= tl.sum(d_plain, 1)[:, None] / WIDTH * factors
        else:
            d_total += d_output
        tl.store(d_states + at, d_total, real)
        if DROPS:
            d_total *= dropout_factors(seeds, i, i < count, j, rate)
        tl.store(d_updates + at, d_total, real)
    tl.store(parts + part * 2 * WIDTH + j, tl.sum(d_weight, 0), j < WIDTH)
    tl.store(parts + (part * 2 + 1) * WIDTH + j, tl.sum(d_bias, 0), j < WIDTH)


class AddAndNorm(torch.autograd.Function):
    """`fused.add_and_norm`. With a bias it is a layer norm, and without one an RMS norm."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, update: Tensor, weight: Tensor, bias: Tensor | None, *numbers: Any
    ) -> tuple[Tensor, Tensor]:
        (eps, rate), width, layer_norm = numbers, len(weight), bias is not None
        count, columns = states.numel() // width, triton.next_power_of_2(width)
        rows, seeds = max(1, _CELLS // columns), dropout_seeds(count, rate, states.device)
        sums, casts = torch.empty_like(states), torch.empty_like(update)
        outputs = torch.empty_like(states) if layer_norm else sums
        ctx.tiles, ctx.layer_norm = triton.cdiv(count, rows), layer_norm
        ctx.settings = (count, eps, rate, width, rows, columns, layer_norm, rate > 0)
        given = states, update, weight, bias, seeds
        _norm_forward[ctx.tiles,](*given, sums, outputs, casts, *ctx.settings)
        ctx.save_for_backward(sums, weight, seeds)
        return outputs, casts

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        sums, weight, seeds = ctx.saved_tensors
        given = [gradient.contiguous() for gradient in gradients]
        found = [*map(torch.empty_like, given)]
        parts = weight.new_empty(min(_PARTS, ctx.tiles), 2, len(weight))
        _norm_backward[len(parts),](sums, weight, seeds, *given, *found, parts, *ctx.settings)
        d_weight, d_bias = parts.sum(0)
        return *found, d_weight, d_bias if ctx.layer_norm else None, None, None


@triton.jit(do_not_specialize=["count"])
def _gate(
    gates: tl.tensor, values: tl.tensor, seeds: tl.tensor, outputs: tl.tensor,
    d_outputs: tl.tensor, d_gates: tl.tensor, d_values: tl.tensor,
    count: tl.tensor, rate: tl.tensor,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DROPS: tl.constexpr,
) -> None:  # fmt: skip
    """The forward pass if there are `outputs`, and else the backward pass."""
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    j = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    at, real = i[:, None].to(tl.int64) * WIDTH + j, (i[:, None] < count) & (j < WIDTH)
    gate = tl.load(gates + at, real, other=0.0).to(tl.float32)
    value = tl.load(values + at, real, other=0.0).to(tl.float32)
    kept = dropout_factors(seeds, i, i < count, j, rate) if DROPS else 1.0
    # (1 + tanh(x)) / 2 is sigmoid(2x), and 1.5957691 is twice the root of 2 / pi.
    share = tl.sigmoid(1.5957691216 * gate * (1 + 0.044715 * gate * gate))
    if outputs is not None:
        tl.store(outputs + at, gate * share * value * kept, real)
    else:
        d_output = tl.load(d_outputs + at, real, other=0.0).to(tl.float32) * kept
        slope = share * (1 - share) * 1.5957691216 * (1 + 3 * 0.044715 * gate * gate)
        tl.store(d_gates + at, d_output * value * (share + gate * slope), real)
        tl.store(d_values + at, d_output * gate * share, real)


class GatedGelu(torch.autograd.Function):
    """`fused.gated_gelu`."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, values: Tensor, rate: float) -> Tensor:
        width, rows, columns = gates.shape[-1], _CELLS // 256, 256
        count, outputs = gates.numel() // width, torch.empty_like(gates)
        seeds = dropout_seeds(count, rate, gates.device)
        ctx.grid = triton.cdiv(count, rows), triton.cdiv(width, columns)
        ctx.settings = (count, rate, width, rows, columns, rate > 0)
        _gate[ctx.grid](gates, values, seeds, outputs, None, None, None, *ctx.settings)
        ctx.save_for_backward(gates, values, seeds)
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gates, values, seeds = ctx.saved_tensors
        found = torch.empty_like(gates), torch.empty_like(values)
        _gate[ctx.grid](gates, values, seeds, None, gradient.contiguous(), *found, *ctx.settings)
        return *found, None
