"""The kernels and the graphs that only a GPU has."""

import copy

import numpy as np
import pytest
import torch

from summarize.models.fast.attention import AllPairsAtOnce, Spans
from summarize.models.fast.graphs import SWITCH
from summarize.models.tiny import FAMILIES
from summarize.runtime.machine import Machine
from summarize.training.objectives.cross_entropy import CrossEntropy
from tests.models.test_forward import batch_of, build

SMALL = [[(30, 5), (7, 12), (90, 3)], [(4, 2), (100, 20)], [(11, 9)] * 5, [(60, 30), (2, 2)]]
# Over 4,096 tokens, where the embeddings' backward pass has another kernel.
LARGE = [[(300 + n, 9), *[(250, 20 + n)] * 17] for n in range(3)]


def placed(model, machine, smoothing=0.0):
    (objective := CrossEntropy(copy.deepcopy(model), smoothing))._place(machine)
    return objective.train()


def loss_and_gradient(objective, lengths, seed=0):
    torch.manual_seed(seed)
    with objective._machine.autocast():
        loss = objective(batch_of(objective.model, lengths))["cross_entropy"]
    gradients = torch.autograd.grad(loss / 7, list(objective.parameters()))
    return loss.item(), torch.cat([gradient.flatten() for gradient in gradients])


def assert_close(found, expected, tolerance):
    assert found[0] == pytest.approx(expected[0], rel=tolerance)
    assert (found[1] - expected[1]).norm() <= tolerance * expected[1].norm()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-5), ("bf16", 5e-2)])
def test_replays_follow_the_pairs_and_the_weights(cuda, monkeypatch, family, precision, tolerance):
    model, machine = build(family, width=64), Machine(cuda, precision)
    graphed = placed(model, machine, 0.1)
    monkeypatch.setenv(SWITCH, "1")
    ordinary = placed(model, machine, 0.1)
    for lengths in (*SMALL[:2], *LARGE, *SMALL, LARGE[0]):
        found, expected = (loss_and_gradient(each, lengths) for each in (graphed, ordinary))
        assert_close(found, expected, tolerance)
        with torch.no_grad():
            for weight in (*graphed.parameters(), *ordinary.parameters()):
                weight.mul_(0.9)
    assert ordinary._graphs is None
    assert len(graphed._graphs._recorded) == 2


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_replay_draws_its_dropout_from_the_seed_as_a_direct_pass_does(cuda, family, precision):
    objective = placed(build(family, 0.3, width=64), Machine(cuda, precision))
    direct, other, again = (loss_and_gradient(objective, SMALL[0], seed) for seed in (1, 2, 1))
    assert len(objective._graphs._recorded) == 1
    assert_close(again, direct, 1e-3)
    assert (other[1] - direct[1]).norm() > 0.1 * direct[1].norm()


def test_a_model_that_waits_for_the_gpu_trains_without_graphs(cuda, capsys):
    objective = placed(build("bart"), Machine(cuda))
    expected = loss_and_gradient(placed(build("bart"), Machine(cuda)), SMALL[0])
    objective.model.lm_head.register_forward_hook(lambda *seen: seen[2].sum().item() and None)
    for _ in range(3):
        assert_close(loss_and_gradient(objective, SMALL[0]), expected, 1e-5)
    assert capsys.readouterr().err.count("CUDA graphs are off") == 1


def test_releasing_graphs_returns_their_memory(cuda):
    objective = placed(build("bart", encoder_ffn_dim=8192), Machine(cuda))
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    for _ in range(3):
        loss_and_gradient(objective, LARGE[0])
    torch.cuda.empty_cache()
    held = torch.cuda.memory_reserved() - before
    objective._release()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() - before < held / 2


def test_variable_length_attention_drops_at_its_rate_and_alike_in_both_directions(cuda):
    """Even attention on one-hot values shows each weight."""
    spans, like = Spans(np.array([64] * 8), cuda), {"device": cuda, "dtype": torch.bfloat16}
    values = torch.eye(64, **like).repeat(1, 4, 8, 1).requires_grad_()
    zeros = torch.zeros_like(values)
    weights = AllPairsAtOnce(spans, spans, False)(None, zeros, zeros, values, 1.0, 0.25)
    assert (weights == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert weights.max().item() == pytest.approx(1 / 64 / 0.75, rel=0.01)
    (gradient,) = torch.autograd.grad(weights, values, values.detach()[0].transpose(0, 1))
    assert torch.equal(gradient[0, :, :64] == 0, weights[:64].permute(1, 2, 0) == 0)
