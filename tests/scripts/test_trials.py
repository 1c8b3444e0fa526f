import sys
from pathlib import Path

import pytest
import torch

from scripts.experiments import figures
from scripts.trials import catalogue, losses, pairs
from scripts.trials.__main__ import main
from scripts.trials.folds import halves
from summarize import Pair, load_dataset
from summarize.batching.batch import Batch, tokenize
from summarize.config import Inference
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.engine import load_engine
from summarize.models.forward import padded_logits
from summarize.runtime.processes import Processes


def test_each_pair_is_held_out_once_and_none_is_of_the_test_split(data):
    train, val, _ = load_dataset(data)
    folds = halves(str(data), Path(), {})
    for one, other in (folds[:2], folds[2:]):
        assert sorted(one.held_out + other.held_out) == sorted([*train, *val])
        assert (one.pairs, other.pairs) == (other.held_out, one.held_out)
    assert folds[0].pairs != folds[2].pairs == list(train)[:8]


def test_every_trial_runs_and_is_not_run_twice(tiny, data, monkeypatch, capsys):
    Path("c.toml").write_text('max_steps = 2\nmax_target_length = 12\ndevice = "cpu"')
    line = ["--data", data, "--model", tiny["bart"], "--config", "c.toml", "--figures", "f.jsonl"]
    monkeypatch.setattr(sys, "argv", ["trials", "--folds", "2", *map(str, line)])
    main()
    table = capsys.readouterr().out
    assert list(figures.read(Path("f.jsonl"))) == [f"{name}/fold-2" for name in catalogue.TRIALS]
    Path("runs").rename("gone")
    main()
    assert (capsys.readouterr().out, Path("runs").exists()) == (table, False)


def test_a_swap_changes_every_mention_and_keeps_the_new_ones_spelling():
    given = [
        Pair("Gout! Is gout rare?", "About gout"),
        Pair("My DIABETIS is back", "On diabetes"),
        Pair("No shared word", "Left alone"),
    ]
    assert set(pairs.swapped(given, 20, 1)) - set(given) == {
        Pair("DIABETIS! Is DIABETIS rare?", "About diabetes"),
        Pair("My Gout is back", "On gout"),
    }


def test_candidates_that_share_the_encoder_are_as_likely_as_alone(trained, data):
    engine = load_engine(str(trained), Inference(device="cpu"), Processes())
    start = engine.model.generation_config.decoder_start_token_id
    batch = tokenize(engine.codec, list(load_dataset(data)[0]), start)[0].take([2, 0])
    texts = {0: Ragged.of([[5, 6, 2], [7, 2]]), 2: Ragged.of([[9, 2], [8, 8, 8, 2], [2]])}
    ranking = losses.Ranking(engine.model.eval(), texts, {})
    ranking._place(engine.machine)
    found = ranking.likelihoods(batch, ranking.outputs(batch).encoder_states)
    for at, row in enumerate([2, 0]):
        for rank, likelihood in enumerate(found[at].tolist()):
            alone = Batch(batch.sources.take([at]), texts[row].take([rank]), start, batch.pad_id)
            logits = padded_logits(engine.model, alone, engine.machine.device)
            loss = torch.nn.functional.cross_entropy(logits, torch.tensor(texts[row][rank]).long())
            assert likelihood == pytest.approx(-loss.item(), rel=1e-4)
