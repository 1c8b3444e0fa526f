"""The layers for a GPU, which a CPU can run too."""

import copy
from contextlib import ExitStack

import pytest
import torch

from summarize.models.fast.fused import AlignedLinear
from summarize.models.tiny import FAMILIES
from tests.models.test_forward import assert_same_loss_and_gradient, batch_of, build, placed

FUSED = {"bart": set(), "t5": {"RmsNorm"}, "flan-t5": {"RmsNorm", "TanhGelu"}}


def kinds(model):
    return {type(module).__name__ for module in model.modules()}


@pytest.mark.parametrize("family", FAMILIES)
def test_fused_layers_give_the_models_gradient_and_can_be_taken_back(family):
    reference = build(family)
    objective = placed(copy.deepcopy(reference))
    with ExitStack() as undo:
        objective._blocks.use_fused_kernels(undo)
        assert kinds(objective.model) - kinds(reference) == {"AlignedLinear", *FUSED[family]}
        assert_same_loss_and_gradient(objective, reference, batch_of(reference, [(9, 3), (4, 5)]))
    assert kinds(objective.model) == kinds(reference)
    assert not any(module._forward_pre_hooks for module in objective.model.modules())


def test_an_output_layer_of_an_odd_size_gives_the_same_logits():
    layer, states = AlignedLinear(8, 13, bias=False), torch.arange(24.0).view(3, 8).cos()
    with torch.autocast("cpu"):
        logits = layer(states)
        torch.testing.assert_close(logits, torch.nn.functional.linear(states, layer.weight))
    assert logits.stride() == (16, 1)
