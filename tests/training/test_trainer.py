import numpy as np
import pytest
import torch
import transformers

import summarize
from summarize import PairBatches, load_dataset
from summarize.batching.loaders import WORDS
from summarize.batching.order import Order
from summarize.config.schema import Config
from summarize.data.tokens.tokenizing import target_limit
from summarize.models.tiny import FAMILIES, word_tokenizer
from summarize.runs.run import Run
from summarize.training import defaults
from summarize.training.schedule import Schedule
from tests.support import read_json, read_jsonl, steps, weights

LAST_ONLY = {"dropout": 0, "validate_every": 100}


@pytest.mark.parametrize("family", FAMILIES)
def test_training_equals_an_obvious_loop_over_pair_batches(train, tiny, data, family):
    run = train(family, **LAST_ONLY, max_tokens=30)
    rates = {"dropout": 0.0} if family == "bart" else {"dropout_rate": 0.0}
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tiny[family], **rates).train()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny[family])
    start = model.config.decoder_start_token_id
    loader = PairBatches(
        tokenizer, load_dataset(data)[0], 4, decoder_start_token_id=start, shuffle=True, seed=42
    )
    groups = [{"params": [p], "weight_decay": 0.01 * (p.ndim > 1)} for p in model.parameters()]
    optimizer, losses = torch.optim.AdamW(groups), []
    for lr, batch in zip(steps(run, "lr"), loader.stream(), strict=False):
        loss = model(**batch._asdict()).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = lr
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    assert steps(run, "pairs") == [4, 4, 4, 1] * 2
    assert steps(run, "loss") == pytest.approx(losses, rel=1e-5)
    saved = transformers.AutoModelForSeq2SeqLM.from_pretrained(run / "model")
    ours, theirs = (torch.nn.utils.parameters_to_vector(m.parameters()) for m in (saved, model))
    assert (ours - theirs).norm() < 1e-5 * theirs.norm()


@pytest.mark.parametrize("family", ["bart", "t5"])
@pytest.mark.parametrize(
    "change", [{"max_tokens": 1}, {"max_tokens": 40}, {"gradient_checkpointing": True}]
)
def test_splitting_a_step_changes_neither_losses_nor_weights(train, family, change):
    whole, split = train(family, "a", **LAST_ONLY), train(family, "b", **LAST_ONLY, **change)
    assert steps(split, "loss") == pytest.approx(steps(whole, "loss"), rel=1e-5)
    assert (weights(split) - weights(whole)).norm() < 1e-5 * weights(whole).norm()


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_with_dropout_a_seed_repeats_exactly_however_often_it_validates(train, family):
    first = train(family, "a", dropout=0.2)
    assert steps(train(family, "b", dropout=0.2, validate_every=1), "loss") == steps(first, "loss")
    recomputed = train(family, "c", dropout=0.2, gradient_checkpointing=True)
    assert steps(recomputed, "loss") == pytest.approx(steps(first, "loss"), rel=1e-5)
    assert steps(train(family, "d", dropout=0), "loss")[0] != steps(first, "loss")[0]
    assert steps(train(family, "e", dropout=0.2, seed=1), "loss") != steps(first, "loss")


@pytest.mark.parametrize("kind", ["pegasus", "marian", "mt5"])
def test_other_families_train_too(train, tmp_path, kind):
    tokenizer = word_tokenizer("t5", WORDS)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    shape = {f"{stack}_{k}": v for stack in ("encoder", "decoder") for k, v in sizes.items()}
    if kind == "mt5":
        shape = {"num_layers": 1, "num_decoder_layers": 1, "num_heads": 2, "d_ff": 32, "d_kv": 8}
    ids = {"pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), d_model=16, **shape, **ids
    )
    torch.manual_seed(0)
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(tmp_path / kind)
    tokenizer.save_pretrained(tmp_path / kind)
    losses = steps(
        train(model=tmp_path / kind, lr=3e-2, epochs=10, batch_size=13, **LAST_ONLY), "loss"
    )
    assert losses[-1] < 0.8 * losses[0]


def test_a_processor_with_bf16_trains_in_it_and_the_run_keeps_its_choice(train, monkeypatch):
    def saved(run):
        return Run(run).read_config().hardware.precision

    before = train(out="before", max_steps=2)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    after, asked = train(max_steps=2), train(out="asked", max_steps=2, precision="bf16")
    again = summarize.train(config=before / "config.toml", out="again").path
    assert [saved(run) for run in (before, after, again)] == ["fp32", "bf16", "fp32"]
    assert steps(asked, "loss") == steps(after, "loss") != steps(before, "loss")
    assert "precision" not in read_json(after / "test/evaluation.json")["decoding"]


def test_bf16_is_autocast_only(train):
    half, full = (train(out=p, precision=p, max_steps=2, **LAST_ONLY) for p in ("bf16", "fp32"))
    assert weights(half).dtype == torch.float32
    assert steps(half, "loss") != steps(full, "loss")
    assert steps(half, "loss") == pytest.approx(steps(full, "loss"), rel=0.02)


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_under_bf16_each_pass_sees_the_weights_of_the_last_step(train, family):
    settings = {"max_steps": 6, "validate_every": 2, "select_by": "loss", "dropout": 0}
    half, full = (train(family, out=p, precision=p, **settings) for p in ("bf16", "fp32"))
    for key in ("loss", "val_loss"):
        ours, exact = (
            [line[key] for line in read_jsonl(run / "metrics.jsonl") if key in line]
            for run in (half, full)
        )
        assert ours[0] - ours[-1] == pytest.approx(exact[0] - exact[-1], rel=0.1)


def test_patience_stops_a_run_that_gains_nothing(train):
    run = train(lr=1e-12, epochs=9, patience=2)
    assert [line["epoch"] for line in read_jsonl(run / "metrics.jsonl") if "loss" not in line] == [
        1,
        2,
        3,
    ]


def test_the_rate_rises_then_falls_and_is_never_0():
    rates = [Schedule(Order(8, 1), 20, 1.0, 8).lr(step) for step in range(1, 21)]
    assert rates == pytest.approx([0.5, 1.0, *(n / 19 for n in range(18, 0, -1))])
    assert Schedule(Order(8, 1), 1, 1.0, 8).lr(1) == 1


def test_defaults_fit_the_data():
    epochs = [
        defaults.epochs_and_batch_size(Config().learning, n)[0]
        for n in (50, 140, 400, 10**5, 10**6)
    ]
    assert epochs == [8, 4, 3, 2, 1]
    for given, expected in (({}, 9), ({"epochs": 2}, 2), ({"max_steps": 51}, 2)):
        assert (
            defaults.epochs_and_batch_size(Config(epoch_factor=3, **given).learning, 400)[0]
            == expected
        )
    assert defaults.epochs_and_batch_size(Config(max_steps=101, batch_size=10).learning, 100) == (
        11,
        10,
    )
    assert [target_limit(np.array([3, n]), 0, 1024) for n in (5, 50, 1000)] == [
        32,
        64,
        1024,
    ]
    assert target_limit(np.array([80] * 30_000 + [900] * 5), 0, 1024) == 200
