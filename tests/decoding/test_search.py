from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForSeq2SeqLM, GenerationConfig

from summarize import Summarizer
from summarize.batching.loaders import rule_pairs
from summarize.config.schema import Inference
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.guard import Guard
from summarize.decoding.search import largest
from summarize.decoding.settings import set_guard
from summarize.decoding.summarizer import search_all
from summarize.decoding.torch_engine import load_engine
from summarize.models.fast import linear
from summarize.models.fast.steps import SourceSteps
from summarize.models.tiny import FAMILIES
from summarize.runtime.processes import Processes


@st.composite
def searches(draw):
    found = {
        "num_beams": draw(st.sampled_from([1, 2, 4, 7])),
        "max_length": draw(st.sampled_from([3, 9, 20])),
        "min_length": draw(st.integers(0, 3)),
        "no_repeat_ngram_size": draw(st.integers(0, 3)),
        "repetition_penalty": draw(st.sampled_from([None, 1.5])),
        "min_length_ratio": draw(st.sampled_from([0, 0, 0.4])),
        "forced_bos_token_id": draw(st.sampled_from([None, 0])),
        "begin_suppress_tokens": draw(st.sampled_from([None, [0], [5, 6]])),
        "renormalize_logits": draw(st.booleans()),
        "forced_eos_token_id": draw(st.sampled_from([None, 2])),
        # Further end tokens make sources finish at different steps.
        "eos_token_id": draw(st.sampled_from([2, [2, 7], [2, 9, 14, 20, 31]])),
        "length_penalty": 1.0,
        "early_stopping": False,
    }
    if found["num_beams"] > 1:
        found["length_penalty"] = draw(st.sampled_from([1.0, 0.0, 2.0, -0.5]))
        found["early_stopping"] = draw(st.sampled_from([False, True, "never"]))
    return found


@pytest.mark.parametrize("family", FAMILIES)
def test_our_search_finds_what_generate_finds(train, family):
    run = train(family, max_steps=25, epochs=9, lr=5e-3, validate_every=99, no_test=True)
    engine = load_engine(str(run), Inference(device="cpu", max_tokens=30), Processes())
    start = engine.model.generation_config.decoder_start_token_id
    assert engine.blocks is not None
    (slow := replace(engine, max_tokens=4096)).blocks = None

    @settings(max_examples=35)
    @given(searches(), st.integers(0, 99), st.booleans())
    def check(search, seed, guarded):
        draw = np.random.RandomState(seed)
        sources = Ragged.of([draw.randint(4, 46, draw.choice([1, 9, 10, 24])) for _ in range(9)])
        engine.model.generation_config = GenerationConfig(
            **search, decoder_start_token_id=start, pad_token_id=1
        )
        # `generate` renormalizes after the guard, which takes back some of its costs.
        if guarded and not search["renormalize_logits"]:
            set_guard(engine.model.generation_config, Guard(length_ratio=2, length=30))
        assert search_all(engine, sources) == search_all(slow, sources)

    check()


@pytest.mark.parametrize("family", ["bart", "flan-t5"])
@pytest.mark.parametrize("on_amd", [False, True])
def test_long_searches_of_long_sources_forget_dead_entries_and_find_the_same(
    train, family, on_amd, monkeypatch
):
    monkeypatch.setattr("summarize.models.fast.steps.on_amd", lambda: on_amd)
    run = train(family, max_steps=25, epochs=9, lr=5e-3, validate_every=99, no_test=True)
    asked = {"beams": 4, "min_length_ratio": 2, "max_target_length": 60, "no_repeat_ngram_size": 3}
    engine = load_engine(str(run), Inference(device="cpu", guard=False, **asked), Processes())
    (slow := replace(engine)).blocks = None
    draw, held, advance = np.random.RandomState(0), [], SourceSteps.advance
    sources = Ragged.of([draw.randint(4, 46, length) for length in (24, 9, 20, 16)])

    def watched(self, tokens, parents):
        held.append(self._history.mask.shape[3])
        return advance(self, tokens, parents)

    monkeypatch.setattr(SourceSteps, "advance", watched)
    monkeypatch.setattr("summarize.models.fast.steps._LONG_SOURCE", 10)
    with torch.no_grad():
        found = engine.beams(sources)
        for row, beams in enumerate(found):
            _, ids = slow.beams(sources.take([row]))[0][0]
            assert beams[0][1] == ids
    assert min(np.diff(held)) < 0


@pytest.mark.parametrize("frozen", [False, True])
def test_only_weights_that_never_change_stay_packed(trained, frozen, monkeypatch):
    monkeypatch.setattr(linear, "_FEWEST_WEIGHTS", 1)
    engine = replace(load_engine(str(trained), Inference(device="cpu"), Processes()), frozen=frozen)
    (slow := replace(engine)).blocks = None
    sources = engine.codec.sources(pair.chq for pair in rule_pairs(4, 5)).rows
    expected = search_all(slow, sources)
    assert search_all(engine, sources) == expected
    if isinstance(head := engine.model.lm_head, linear.Linear):
        assert head in (layers := engine.blocks.stepping())
        assert {layer.packed is not None for layer in layers} == {frozen}


def test_a_sources_keys_are_projected_once_however_many_steps_follow(trained):
    engine = load_engine(str(trained), Inference(device="cpu", min_length=4), Processes())
    layer, calls = engine.blocks.decoder.block[0].layer[1].EncDecAttention.k, []
    layer.register_forward_hook(lambda *_: calls.append(1))
    search_all(engine, engine.codec.sources(["word1 drug1"]).rows)
    assert calls == [1]


def test_generate_reranks_as_our_search_does(train):
    settings = {"max_steps": 25, "epochs": 9, "lr": 5e-3, "validate_every": 99, "no_test": True}
    run = train(**settings, beams=4, length_penalty=0.5, rerank=True)
    engine = load_engine(str(run), Inference(device="cpu"), Processes())
    assert engine.blocks is not None  # Or both sides would be `generate`.
    sources = engine.codec.sources(pair.chq for pair in rule_pairs(30, 5)).rows
    with torch.no_grad():
        for ours, theirs in zip(engine.beams(sources), engine._generate(sources), strict=True):
            assert [ids for _, ids in ours] == [ids for _, ids in theirs]
            assert [s for s, _ in ours] == pytest.approx([s for s, _ in theirs], abs=1e-4)


def test_a_bart_that_would_repeat_its_start_token_writes_a_word(cli, train):
    """As bart-large would after fine-tuning, which leaves its summaries empty."""
    folder = train("bart", max_steps=25, epochs=9, lr=5e-3, beams=2, no_test=True) / "model"
    sources = [pair.chq for pair in rule_pairs(8, 5)]

    def first_words(model):
        return Summarizer.load(model, max_target_length=3)(sources)

    def first_scores():
        engine = load_engine(str(folder), Inference(device="cpu"), Processes())
        assert engine.blocks is not None
        engine.model.generation_config.max_length = 3
        with torch.no_grad():
            found = engine.beams(engine.codec.sources(sources).rows)
        return [beams[0][0] for beams in found]

    before = first_scores()
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    model.final_logits_bias[0, model.generation_config.forced_bos_token_id] += 20
    model.save_pretrained(folder)
    assert first_scores() == pytest.approx(before, abs=1e-4)
    assert all(first_words(folder))
    assert cli("export", "--model", folder, "--out", "x")[0] == 0
    assert first_words("x") == first_words(folder)

    model.generation_config.update(begin_suppress_tokens=None, renormalize_logits=None)
    model.save_pretrained(folder)
    assert not any(first_words(folder))


def test_finished_sources_leave_the_batch_and_beams_share_their_source(trained, monkeypatch):
    engine, shapes = load_engine(str(trained), Inference(device="cpu"), Processes()), []
    assert engine.blocks is not None
    advance = SourceSteps.advance

    def watched(self, tokens, parents):
        states = advance(self, tokens, parents)
        shapes.append((*tokens.shape, len(self._source.entries[0][0])))
        return states

    monkeypatch.setattr(SourceSteps, "advance", watched)
    draw = np.random.RandomState(0)
    list(engine.search(Ragged.of([draw.randint(4, 46, 6) for _ in range(40)])))
    assert shapes[:2] == [(40, 1, 40), (40, 4, 40)]
    assert shapes[-1][0] == shapes[-1][2] < 40


@given(st.integers(9, 3000), st.integers(1, 9), st.booleans())
def test_largest_equals_topk(width, count, rising):
    values = torch.randn(3, width, generator=torch.Generator().manual_seed(width))
    values = values.sort().values if rising else values
    found, places = largest(values, count)
    assert torch.equal(found, values.topk(count).values)
    assert torch.equal(found, values.gather(1, places))


def test_a_search_with_packed_weights_still_runs_the_adapters(trained):
    peft = pytest.importorskip("peft")
    engine = load_engine(str(trained), Inference(device="cpu", guard=False), Processes())
    sources = engine.codec.sources(pair.chq for pair in rule_pairs(4, 5)).rows
    before = search_all(engine, sources)
    torch.manual_seed(0)
    adapters = peft.LoraConfig(target_modules=["v", "wo"], lora_alpha=64, init_lora_weights=False)
    peft.inject_adapter_in_model(adapters, engine.model)
    (slow := replace(engine)).blocks = None
    assert engine.blocks is not None
    assert search_all(engine, sources) == search_all(slow, sources) != before
