"""The layers for a GPU, which a CPU can run too."""

import copy
from contextlib import ExitStack

import pytest
import torch

from summarize.models.families import bart, family_of
from summarize.models.fast.checks import _marking_dropout, fused_blocks
from summarize.models.fast.fused import AlignedLinear
from summarize.models.forward import packed_logits, padded_logits
from summarize.models.tiny import FAMILIES
from tests.models.test_forward import CPU, assert_same_loss_and_gradient, batch_of, build, placed

FUSED = {"bart": set(), "t5": {"RmsNorm"}, "flan-t5": {"RmsNorm"}}


def kinds(model):
    return {type(module).__name__ for module in model.modules()}


@pytest.mark.parametrize("family", FAMILIES)
def test_fused_layers_give_the_models_gradient_and_can_be_taken_back(family):
    reference = build(family)
    objective = placed(copy.deepcopy(reference))
    before = kinds(objective.model)
    with ExitStack() as undo:
        objective._blocks.use_fused_kernels(undo)
        assert kinds(objective.model) - before == {"AlignedLinear", *FUSED[family]}
        assert_same_loss_and_gradient(objective, reference, batch_of(reference, [(9, 3), (4, 5)]))
    assert kinds(objective.model) == before
    assert not any(module._forward_pre_hooks for module in objective.model.modules())


@pytest.mark.parametrize("family", FAMILIES)
def test_fused_blocks_compute_and_drop_as_the_model_does(family):
    model = build(family, 0.2)
    blocks, batch = family_of(model.config).blocks(model), batch_of(model, [(9, 3), (4, 5)])
    fused = fused_blocks(blocks, CPU)
    assert type(fused) is not type(blocks)
    with _marking_dropout(model):
        found = packed_logits(fused, batch, CPU.device)
        torch.testing.assert_close(found, padded_logits(model, batch, CPU.device))


def test_fused_blocks_that_differ_from_the_model_are_not_used(monkeypatch, capsys):
    monkeypatch.setattr(bart, "add_and_norm", lambda states, update, *_: (states + update,) * 2)
    blocks = bart.BartBlocks(build("bart"))
    assert fused_blocks(blocks, CPU) is blocks
    assert "The fused pass is off (it differs" in capsys.readouterr().err


def test_an_output_layer_of_an_odd_size_gives_the_same_logits():
    layer, states = AlignedLinear(8, 13, bias=False), torch.arange(24.0).view(3, 8).cos()
    with torch.autocast("cpu"):
        logits = layer(states)
        torch.testing.assert_close(logits, torch.nn.functional.linear(states, layer.weight))
    assert logits.stride() == (16, 1)
