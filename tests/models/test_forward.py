import copy
import platform
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from summarize.batching.batch import Batch
from summarize.data.tokens.ragged import Ragged
from summarize.models.families.bart import BartBlocks
from summarize.models.fast import attention, linear, tiles
from summarize.models.fast.checks import checked_blocks
from summarize.models.fast.dropout import Dropout, dropout
from summarize.models.forward import packed_logits, padded_logits
from summarize.models.tiny import FAMILIES, tiny_model, word_tokenizer
from summarize.runtime.machine import Machine
from summarize.training.objectives.cross_entropy import CrossEntropy
from tests.support import steps

CPU = Machine(torch.device("cpu"))


def placed(model):
    (objective := CrossEntropy(model))._place(CPU)
    return objective


def build(family, rate=0.0, **config):
    names = (
        ("dropout", "attention_dropout", "activation_dropout")
        if family == "bart"
        else ("dropout_rate",)
    )
    tokenizer = word_tokenizer(family, [f"w{i}" for i in range(50)])
    return tiny_model(family, tokenizer, **dict.fromkeys(names, rate) | config)


def batch_of(model, lengths):
    draw = np.random.RandomState(0)
    sides = (Ragged.of([draw.randint(4, 54, pair[side]) for pair in lengths]) for side in (0, 1))
    return Batch(*sides, model.config.decoder_start_token_id, 1)


def assert_same_loss_and_gradient(objective, reference, batch):
    ids, _, mask, _, labels = batch.padded("cpu")
    expected = reference(input_ids=ids, attention_mask=mask, labels=labels).loss
    found = objective(batch)["cross_entropy"] / len(batch.targets.ids)
    ours, theirs = (
        torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))])
        for loss, model in ((found, objective), (expected, reference))
    )
    assert not objective._padded
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)
    assert (ours - theirs).norm() < 1e-5 * theirs.norm()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", [attention.PairByPair, attention.AllPairsAtOnce])
def test_the_packed_loss_and_gradient_equal_the_padded_models(family, kind, monkeypatch):
    monkeypatch.setattr(attention, "PairByPair", kind)
    reference = build(family)
    objective = placed(copy.deepcopy(reference))

    @settings(max_examples=15)
    @given(st.lists(st.tuples(st.integers(1, 200), st.integers(1, 30)), min_size=1, max_size=6))
    def check(lengths):
        assert_same_loss_and_gradient(objective, reference, batch_of(reference, lengths))

    check()


@pytest.mark.parametrize("family", ["bart", "flan-t5"])
@pytest.mark.parametrize("throughout", [False, True])
def test_layers_wide_enough_for_onednn_give_the_same_gradient(family, throughout, monkeypatch):
    monkeypatch.setattr(linear, "mkl_is_slow", lambda: throughout and linear._is_usable())
    monkeypatch.setattr(tiles, "_SCORES_A_TILE", 30)
    monkeypatch.setattr(attention, "_LARGE", 40)
    reference = build(family, width=256, layers=1)
    objective = placed(copy.deepcopy(reference))
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    assert any(isinstance(m, linear.Linear) for m in objective.modules()) == on_x86
    assert_same_loss_and_gradient(objective, reference, batch_of(reference, [(9, 3), (30, 7)]))


@pytest.mark.parametrize("family", ["t5", "flan-t5"])
@torch.no_grad()
def test_long_pairs_without_a_gradient_get_the_models_own_logits(family):
    reference = build(family).eval()
    blocks = checked_blocks(copy.deepcopy(reference), CPU)
    batch = batch_of(reference, [(300, 5), (9, 270), (260, 2)])
    expected = padded_logits(reference, batch, CPU.device)
    assert (packed_logits(blocks, batch, CPU.device) - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize("family", FAMILIES)
def test_linear_layers_see_real_tokens_only(family):
    objective, seen = placed(build(family)), set()
    for layer in objective.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(
                lambda _, inputs, __: seen.add(inputs[0].shape[:-1].numel())
            )
    objective(batch_of(objective.model, [(40, 2), (3, 9)]))
    assert seen == {43, 11}


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_in_bf16_rounds_only_its_result(rate):
    values = torch.randn(50, 50).bfloat16()
    found = []
    for typed in (values, values.float()):
        torch.manual_seed(0)
        found.append(dropout(typed, rate))
    assert torch.equal(found[0], found[1].bfloat16())


@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize("biased_heads", [0, 1, 3])
def test_attention_in_tiles_equals_plain_attention_with_the_same_masks(
    biased_heads, rate, monkeypatch
):
    masks, draw = [], tiles.Masks.draw
    monkeypatch.setattr(tiles, "_SCORES_A_TILE", 110)
    monkeypatch.setattr(tiles.Masks, "draw", lambda *a: masks.append(draw(*a)) or masks[-1])
    torch.manual_seed(0)
    shapes = [(3, 11, 16), (3, 30, 16), (3, 30, 16), *[(biased_heads, 40)] * bool(biased_heads)]
    q, k, v, *bias = inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    tiled = tiles.attend_in_tiles(q, k, v, bias[0] if bias else None, 0.25, rate)

    distances = torch.arange(30) - torch.arange(11)[:, None]
    weights = (q @ k.mT / 4 + (bias[0][:, distances + 10] if bias else 0)).softmax(-1)
    if rate:
        keep = torch.cat(masks).view(weights.shape).flip(1)
        assert keep.float().mean().item() == pytest.approx(1 - rate, abs=0.05)
        weights = weights * keep / (1 - rate)
    found = [[y, *torch.autograd.grad(y.square().sum(), inputs)] for y in (tiled, weights @ v)]
    torch.testing.assert_close(*found, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_keeps_its_rate_and_scaling(rate):
    torch.manual_seed(0)
    ones = torch.ones(1001, 999, requires_grad=True)
    first, second = dropout(ones, rate), dropout(ones, rate)
    assert (first == 0).float().mean().item() == pytest.approx(rate, abs=2e-3)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(rate**2, abs=2e-3)
    assert torch.equal(torch.autograd.grad(first.sum(), ones)[0], first)


@pytest.mark.parametrize("family", FAMILIES)
def test_dropout_acts_where_and_as_strongly_as_in_the_model_itself(family, monkeypatch):
    """With every dropout replaced by one fixed function of its rate, the two passes must agree."""

    def marked(values, p, training=True, inplace=False):
        return values * (1 + p) + p * values**2 / (1 + values**2) if training else values

    own_rates = {"dropout": 0.1, "activation_dropout": 0.3} if family == "bart" else {}
    reference = build(family, 0.2, **own_rates)
    objective = placed(copy.deepcopy(reference)).train()
    objective._blocks.use_quick_dropout(ExitStack())  # A second call must not drop twice.
    for module in reference.modules():
        if hasattr(module, "config"):
            module.config._attn_implementation = "eager"
    monkeypatch.setattr(torch.nn.functional, "dropout", marked)
    for home in ("fast.dropout", "families.bart", "fast.attention"):
        monkeypatch.setattr(f"summarize.models.{home}.dropout", marked)
    batch = batch_of(reference, [(12, 5), (4, 8)])
    expected = padded_logits(reference.train(), batch, CPU.device)
    assert torch.allclose(objective.outputs(batch).logits, expected, atol=1e-4)
    assert not torch.allclose(objective.eval().outputs(batch).logits, expected, atol=1e-2)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_quick_dropout_passes_its_check_and_draws_nothing_in_it(family, capsys):
    model = build(family, 0.1, **({"decoder_layerdrop": 0.5} if family == "bart" else {}))
    state = torch.get_rng_state()
    assert any(isinstance(module, Dropout) for module in placed(model).modules())
    assert (torch.equal(torch.get_rng_state(), state), capsys.readouterr().err) == (True, "")


@pytest.mark.parametrize(
    "fault", [lambda self, module, _, output: output, lambda *_: 1 / 0], ids=["idle", "broken"]
)
def test_a_quick_dropout_that_differs_or_breaks_gives_way_to_torchs(monkeypatch, capsys, fault):
    monkeypatch.setattr("summarize.models.fast.dropout.DropOutput.__call__", fault)
    objective = placed(build("bart", 0.1))
    assert "The quick dropout is off" in capsys.readouterr().err
    block = objective.model.get_decoder().layers[0]
    assert (block.dropout, block.activation_dropout, objective._padded) == (0.1, 0.1, False)
    assert not any(isinstance(m, Dropout) or m._forward_hooks for m in objective.modules())


@pytest.mark.parametrize("home", ["families.bart", "fast.attention"])
def test_a_packed_pass_that_misses_a_dropout_gives_way_to_the_padded(monkeypatch, capsys, home):
    monkeypatch.setattr(f"summarize.models.{home}.dropout", lambda values, rate: values)
    assert placed(build("bart", 0.1))._padded
    assert "The padding-free pass is off (its dropout" in capsys.readouterr().err


def test_layer_drop_skips_blocks_in_training_only():
    model = build("bart", encoder_layerdrop=1.0, decoder_layerdrop=1.0)
    found, batch = checked_blocks(model, CPU), batch_of(model, [(5, 3), (2, 4)])
    for training in (True, False):
        expected = padded_logits(model.train(training), batch, CPU.device)
        assert torch.allclose(packed_logits(found, batch, CPU.device), expected, atol=1e-5)


@pytest.mark.parametrize(
    "fault", [lambda self, states: states @ self.model.lm_head.weight.T * 1.1, None]
)
def test_a_fast_pass_that_differs_or_breaks_falls_back_with_a_warning(
    train, monkeypatch, capsys, fault
):
    expected = steps(train(out="fast", dropout=0), "loss")
    assert "is off" not in capsys.readouterr().err
    monkeypatch.setattr(BartBlocks, "logits", fault)
    assert steps(train(out="slow", dropout=0), "loss") == pytest.approx(expected, rel=1e-5)
    err = capsys.readouterr().err
    assert "The padding-free pass is off" in err
    assert "The fast search is off" in err
