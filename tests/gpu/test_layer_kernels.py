"""The Triton kernels between a block's products, against torch's operators in float64."""

import copy

import pytest
import torch
from torch import nn
from transformers.models.t5.modeling_t5 import T5LayerNorm

from summarize.models.fast.fused import add_and_norm, gated_gelu

PRECISIONS = pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.bfloat16, 4e-3)]
)
RATES = pytest.mark.parametrize("rate", [0, 0.25])


def drawn(rows, width, device, *dtypes):
    torch.manual_seed(0)
    return [(1 + 2 * torch.randn(1, rows, width)).to(device, t).requires_grad_() for t in dtypes]


def factors(dropped, rate):
    """What dropout multiplied each cell by, given its output for ones."""
    kept = dropped.detach()[0] > 0
    assert kept.double().mean().item() == pytest.approx(1 - rate, abs=0.02)
    for axis in range(2):
        both = (kept & kept.roll(1, axis)).double().mean().item()
        assert both == pytest.approx((1 - rate) ** 2, abs=0.02)
    return kept.double() / (1 - rate)


def assert_alike(found, inputs, expected, their_inputs, tolerance):
    gradients = [torch.randn_like(output) for output in found]
    ours = [*found, *torch.autograd.grad(found, inputs, gradients)]
    doubles = [gradient.double() for gradient in gradients]
    theirs = [*expected, *torch.autograd.grad(expected, their_inputs, doubles)]
    for own, other in zip(ours, theirs, strict=True):
        assert (own.double() - other.double()).norm() < tolerance * other.double().norm()


@PRECISIONS
@RATES
@pytest.mark.parametrize("kind", [nn.LayerNorm, T5LayerNorm])
@pytest.mark.parametrize(("rows", "width"), [(1301, 768), (333, 40)])
def test_adding_and_norming(cuda, dtype, tolerance, rate, kind, rows, width):
    states, update = drawn(rows, width, cuda, torch.float32, dtype)
    norm = kind(width).to(cuda)
    for weight in norm.parameters():
        nn.init.normal_(weight)

    def seeded(*arguments):
        torch.manual_seed(1)
        return add_and_norm(*arguments, rate)

    ones = seeded(torch.zeros_like(states), torch.ones_like(update), T5LayerNorm(width).to(cuda))
    sums = states.double() + update.double() * factors(ones[0], rate)
    normed = (exact := copy.deepcopy(norm).double())(sums)
    expected = normed if kind is nn.LayerNorm else sums, normed
    found = seeded(states, update, norm)
    assert [output.dtype for output in found] == [torch.float32, dtype]
    inputs, theirs = ([states, update, *each.parameters()] for each in (norm, exact))
    assert_alike(found, inputs, expected, theirs, tolerance)


@PRECISIONS
@RATES
def test_the_gated_activation(cuda, dtype, tolerance, rate):
    inputs = gates, values = drawn(77, 600, cuda, dtype, dtype)

    def seeded(*arguments):
        torch.manual_seed(1)
        return gated_gelu(*arguments, rate)

    kept = factors(seeded(*map(torch.ones_like, inputs)), rate)
    expected = nn.functional.gelu(gates.double(), approximate="tanh") * values.double() * kept
    assert_alike([seeded(*inputs)], inputs, [expected], inputs, tolerance)
