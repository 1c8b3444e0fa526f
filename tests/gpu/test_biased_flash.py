"""The Triton kernels for T5, against attention that is written out in float64."""

import numpy as np
import pytest
import torch

attend = pytest.importorskip("summarize.models.fast.biased_flash").attend
HEADS = 3


def written_out(packed, bias, lengths, causal, scale, kept=None):
    outputs = []
    for q, k, v in zip(*(part.transpose(0, 1).split(lengths, 1) for part in packed), strict=True):
        places = torch.arange(q.shape[1], device=q.device)
        distances = places - places[:, None]
        scores = q @ k.mT * scale + bias[:, distances + bias.shape[1] // 2]
        weights = scores.masked_fill((distances > 0) & causal, -torch.inf).softmax(-1)
        outputs.append(((weights if kept is None else weights * kept) @ v).transpose(0, 1))
    return torch.cat(outputs)


def inputs(lengths, width, dtype, device):
    torch.manual_seed(0)
    *packed, gradient = torch.randn(4, sum(lengths), HEADS, width).to(device, dtype)
    bias = torch.randn(HEADS, 2 * max(lengths) + 9).to(device)
    bounds = torch.tensor(np.cumsum([0, *lengths]), dtype=torch.int32, device=device)
    return [tensor.requires_grad_() for tensor in (*packed, bias)], gradient, bounds


def assert_alike(found, expected, tensors, gradient, tolerance):
    ours, theirs = (
        [output, *torch.autograd.grad(output, tensors, gradient.to(output.dtype))]
        for output in (found, expected)
    )
    for own, other in zip(ours, theirs, strict=True):
        assert (own.double() - other.double()).norm() < tolerance * other.double().norm()


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("width", "dtype", "tolerance"),
    [(64, torch.bfloat16, 1e-2), (16, torch.float16, 2e-3), (128, torch.bfloat16, 1e-2)],
)
def test_the_output_and_every_gradient(cuda, causal, width, dtype, tolerance):
    lengths = [1, 64, 65, 7, 200, 128]
    tensors, gradient, bounds = inputs(lengths, width, dtype, cuda)
    found = attend(tensors[:3], tensors[3], bounds, causal, 0.2, 0)
    *packed, bias = (tensor.double() for tensor in tensors)
    expected = written_out(packed, bias, lengths, causal, 0.2)
    assert_alike(found, expected, tensors, gradient, tolerance)


def test_dropout_has_its_rate_and_no_pattern_and_is_the_same_in_both_directions(cuda):
    tensors, gradient, bounds = inputs([128], 128, torch.float16, cuda)

    def dropped(packed, bias, seed):
        torch.manual_seed(seed)
        return attend(packed, bias, bounds, False, 0.1, 0.25)

    # Even attention on one-hot values shows each weight.
    one_hot = torch.eye(128).to(gradient)[:, None].expand(-1, HEADS, -1)
    even = [torch.zeros_like(gradient)] * 2 + [one_hot], torch.zeros_like(tensors[3])
    kept, other = (dropped(*even, seed).transpose(0, 1) > 0 for seed in (1, 2))
    assert kept.double().mean().item() == pytest.approx(0.75, abs=0.01)
    for unrelated in (other, *(kept.roll(1, axis) for axis in range(3)), kept.roll(64, 2)):
        assert (kept & unrelated).double().mean().item() == pytest.approx(0.75**2, abs=0.015)

    *packed, bias = (tensor.double() for tensor in tensors)
    expected = written_out(packed, bias, [128], False, 0.1, kept / 0.75)
    assert_alike(dropped(tensors[:3], tensors[3], 1), expected, tensors, gradient, 2e-3)
