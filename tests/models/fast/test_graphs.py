"""All of a CUDA graph's pass but the recording, which tests/gpu covers."""

import copy
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from summarize.models.fast import attention
from summarize.models.fast.graphs import Graphs, filled, shape_of
from summarize.models.tiny import FAMILIES
from summarize.training.objectives.cross_entropy import summed_cross_entropy
from tests.models.test_forward import CPU, assert_same_loss_and_gradient, batch_of, build, placed


def with_graphs(model, most_tokens=10_000):
    objective = placed(model).train()
    loss = partial(summed_cross_entropy, smoothing=0.0)
    objective._graphs = Graphs(objective._blocks, CPU, loss, most_tokens)
    return objective


def test_a_filled_batch_has_its_shape_and_begins_with_its_own_pairs():
    model = build("bart")

    @given(st.lists(st.tuples(st.integers(1, 1100), st.integers(1, 200)), min_size=1, max_size=70))
    def check(lengths):
        shape = shape_of(batch := batch_of(model, lengths))
        whole = filled(batch, shape)
        for name in ("sources", "targets"):
            own, rows, side = (getattr(part, name) for part in (batch, whole, shape))
            assert (len(rows), len(rows.ids), rows.lengths.sum()) == (
                shape.pairs,
                *[side.tokens] * 2,
            )
            assert 1 <= rows.lengths.min() <= rows.lengths.max() <= side.longest
            assert rows.lengths[: len(own)].tolist() == own.lengths.tolist()
            assert rows.ids[: len(own.ids)].tolist() == own.ids.tolist()

    check()


@pytest.mark.parametrize("family", FAMILIES)
def test_inputs_that_are_filled_and_reused_give_the_padded_models_gradient(family, monkeypatch):
    monkeypatch.setattr(attention, "PairByPair", attention.AllPairsAtOnce)
    # Fewer positions than a filler has tokens.
    reference = build(family, max_position_embeddings=40)
    objective = with_graphs(copy.deepcopy(reference))
    weights = list(objective.parameters())

    @settings(max_examples=8)
    @given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 30)), min_size=1, max_size=9))
    def check(lengths):
        assert_same_loss_and_gradient(objective, reference, batch_of(reference, lengths))

    check()
    assert 1 <= len(objective._graphs._slots) <= 2
    assert all(a is b for a, b in zip(weights, objective.parameters(), strict=True))


def test_a_large_pass_is_an_ordinary_one():
    objective = with_graphs(build("bart"), most_tokens=1024)
    assert objective._graphs(batch_of(objective.model, [(200, 9)] * 2)) is not None
    assert objective._graphs(batch_of(objective.model, [(200, 9)] * 3)) is None


def test_graphs_give_way_when_memory_runs_out(monkeypatch, capsys):
    reference = build("bart")
    objective = with_graphs(copy.deepcopy(reference))
    monkeypatch.setattr(Graphs, "_run", lambda *_: torch.empty(1 << 60, dtype=torch.uint8))
    for _ in range(2):
        assert_same_loss_and_gradient(objective, reference, batch_of(reference, [(9, 3), (4, 5)]))
    assert capsys.readouterr().err.count("CUDA graphs are off (out of memory)") == 1
    assert not objective._graphs._gradients


def test_passes_that_share_their_gradients_memory_still_add_up(monkeypatch):
    monkeypatch.setattr(attention, "PairByPair", attention.AllPairsAtOnce)
    ordinary, graphed = placed(build("bart")), with_graphs(build("bart"))
    for objective in (ordinary, graphed):
        for lengths in ([(9, 3), (4, 5)], [(20, 7)]):
            (objective(batch_of(objective.model, lengths))["cross_entropy"] / 3).backward()
    assert graphed._graphs._slots
    for ours, theirs in zip(graphed.parameters(), ordinary.parameters(), strict=True):
        assert torch.allclose(ours.grad, theirs.grad, atol=1e-5)
