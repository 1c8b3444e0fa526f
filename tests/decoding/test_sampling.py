from collections import Counter

import numpy as np
import pytest
import torch
from transformers import GenerationConfig

from summarize import Summarizer
from summarize.batching.loaders import rule_pairs
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.search import Sampler
from summarize.runtime.errors import UserError
from tests.support import read_jsonl

TEXTS = [pair.chq for pair in rule_pairs(12, 5)]


def test_draws_follow_the_tempered_nucleus():
    config = GenerationConfig(do_sample=True, temperature=2.0, top_p=0.85, sampling_seed=0)
    sample = Sampler(Ragged.of([[n] for n in range(4000)]), config)
    tempered = torch.tensor([0.1, 0.4, 0.2, 0.3])
    drawn = sample((2 * tempered.log()).log_softmax(0).expand(4000, 4), np.arange(4000)).argmax(1)
    counts = Counter(drawn.tolist())
    assert [counts[token] / 4000 for token in range(4)] == pytest.approx(
        [0, 4 / 9, 2 / 9, 3 / 9], abs=0.02
    )


@pytest.mark.parametrize("beams", [None, 2])
def test_a_sample_follows_from_its_seed_and_its_source_alone(trained, beams):
    model, state = Summarizer.load(trained, temperature=2, beams=beams), torch.get_rng_state()
    found = model(TEXTS)
    assert model(TEXTS[:2:-1]) == found[:2:-1]
    assert model(TEXTS, seed=42) == found != model(TEXTS, seed=1)
    assert torch.equal(state, torch.get_rng_state())


def test_settings_hold_for_one_call(trained):
    model = Summarizer.load(trained)
    usual, greedy = model(TEXTS), Summarizer.load(trained, beams=1)(TEXTS)
    assert model(TEXTS, top_p=1e-6) == model(TEXTS, temperature=1e-30) == greedy
    assert model(TEXTS, temperature=3) != greedy
    longer = {"min_length": 7, "repetition_penalty": 3, "prefix": ""}
    assert model(TEXTS, **longer) == Summarizer.load(trained, **longer)(TEXTS) != usual
    assert model(TEXTS) == usual
    for wrong, cause in (
        ({"device": "cpu"}, "cannot change for one call"),
        ({"beam": 2}, "no setting beam"),
        ({"top_p": 0.5, "temperature": 0}, "--top-p samples"),
    ):
        with pytest.raises(UserError, match=cause):
            model(TEXTS, **wrong)


def test_a_run_that_samples_saves_that_with_its_seed(train, cli):
    run = train(top_p=0.9, seed=7, beams=None, max_steps=2)
    rows = read_jsonl(run / "test/predictions.jsonl")
    model, sources = Summarizer.load(run), [row["chq"] for row in rows]
    assert model(sources) == [row["prediction"] for row in rows] != model(sources, seed=8)
    assert model(sources, temperature=0) == model(sources, top_p=1e-6) != model(sources)
    status, out, _ = cli("predict", "--model", run, "--text", sources[0], "--candidates", 3)
    assert (status, len(set(out.split("\t")))) == (0, 3)
    status, _, err = cli("export", "--model", run, "--out", "x")
    assert (status, "--temperature and --top-p" in err) == (2, True)


def test_an_export_follows_a_length_ratio_and_refuses_to_sample(trained, cli):
    assert cli("export", "--model", trained, "--out", "x")[0] == 0
    model, export = Summarizer.load(trained, beams=1), Summarizer.load("x", beams=1)
    longer = model(TEXTS, min_length_ratio=0.6)
    assert export(TEXTS, min_length_ratio=0.6) == longer != model(TEXTS)
    with pytest.raises(UserError, match="does not follow --temperature"):
        export(TEXTS, temperature=1)
