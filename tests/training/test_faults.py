"""Memory, numbers and disks that fail in the middle of a run."""

import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import summarize
from summarize import UserError
from summarize.batching.loaders import rule_pairs
from summarize.decoding.torch_engine import TorchEngine
from summarize.training.objectives.cross_entropy import CrossEntropy
from summarize.training.trainer import Trainer
from tests.support import read_json, steps, weights, write_pairs

LAST_ONLY = {"dropout": 0, "validate_every": 100}


def limit_memory(monkeypatch, tokens):
    """Fail in the backward pass, when part of the gradient is already on the weights."""
    forward = CrossEntropy.forward

    def run_out(_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    def limited(self, batch):
        sums = forward(self, batch)
        if batch.tokens.sum() > tokens:
            hook = self.model.get_input_embeddings().weight.register_hook(
                lambda gradient: (hook.remove(), run_out(gradient))
            )
        return sums

    monkeypatch.setattr(CrossEntropy, "forward", limited)


def test_out_of_memory_lowers_max_tokens_and_the_step_is_the_same(train, monkeypatch, capsys):
    whole = train(out="whole", **LAST_ONLY)
    limit_memory(monkeypatch, 30)
    run = train(**LAST_ONLY)
    assert "Out of memory at step 1" in capsys.readouterr().err
    assert steps(run, "loss") == pytest.approx(steps(whole, "loss"), rel=1e-5)
    assert (weights(run) - weights(whole)).norm() < 1e-5 * weights(whole).norm()
    assert "max_tokens = 4096" not in (run / "config.toml").read_text()


def test_a_pair_that_does_not_fit_alone_ends_with_advice(train, monkeypatch):
    limit_memory(monkeypatch, 2)
    with pytest.raises(UserError, match=r"(?s)--gradient-checkpointing.*--resume.*--max-source"):
        train()


def test_decoding_goes_on_in_smaller_batches(trained, monkeypatch):
    texts, search = [pair.chq for pair in rule_pairs(9, 5)], TorchEngine._search
    expected = summarize.Summarizer.load(trained)(texts)

    def limited(self, sources):
        if len(sources) > 2:
            torch.empty(1 << 60, dtype=torch.uint8)
        return search(self, sources)

    monkeypatch.setattr(TorchEngine, "_search", limited)
    assert summarize.Summarizer.load(trained)(texts) == expected


@pytest.mark.parametrize("part", ["loss", "gradient"])
def test_a_step_that_is_not_finite_once_is_made_again(train, monkeypatch, capsys, part):
    whole, forward, calls = train(out="whole", **LAST_ONLY), CrossEntropy.forward, []

    def glitch(self, batch):
        total = forward(self, batch)["cross_entropy"]
        calls.append(None)
        if len(calls) == 3:
            total = total * torch.inf if part == "loss" else total + (total * 0).sqrt()
        return {"cross_entropy": total}

    monkeypatch.setattr(CrossEntropy, "forward", glitch)
    assert torch.equal(weights(train(**LAST_ONLY)), weights(whole))
    assert "not finite at step 3" in capsys.readouterr().err


def test_a_pair_that_stays_not_finite_is_named_and_never_reaches_the_weights(train, tiny, data):
    shutil.copytree(tiny["bart"], "m")
    tensors = load_file("m/model.safetensors")
    tensors["model.encoder.embed_positions.weight"][40:] = torch.nan
    save_file(tensors, "m/model.safetensors", {"format": "pt"})
    pairs = rule_pairs(12, 0)
    write_pairs(Path("t.jsonl"), [*pairs[:6], ("word1 " * 50, "word1"), *pairs[6:]])
    settings = {"data": "t.jsonl", "val_data": data, "validate_every": 1, "batch_size": 3}
    with pytest.raises(UserError, match=r"These pairs cause it:\n  t\.jsonl, line 7\nCorrect"):
        train(model="m", **settings)
    saved = load_file("run/model/model.safetensors")
    assert all(saved[name].isnan().sum() == t.isnan().sum() for name, t in tensors.items())


def test_a_rate_that_ruins_every_pair_stops_the_run_and_keeps_the_best_model(train):
    with pytest.raises(UserError, match=r"(?s)none stands out.*noperturb, line.*Lower --lr"):
        train(lr=1e30, validate_every=1)
    assert weights(Path("run")).isfinite().all()


@contextmanager
def file_size_limit():
    """Yields a function that makes real writes fail past a size, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("step", "size", "file"), [(5, 20_000, "step-0"), (7, 20_000, "model"), (5, 100, "metrics")]
)
def test_a_full_disk_leaves_the_checkpoint_and_the_best_model_whole(
    train, monkeypatch, capsys, step, size, file
):
    settings = {"save_every": 2, "dropout": 0.1, "select_by": "loss"}
    whole, is_due = train(out="whole", **settings), Trainer._validation_is_due
    with monkeypatch.context() as patch, file_size_limit() as limit:

        def fill_the_disk(self, state):
            if state.step == step:
                limit(size)
            return is_due(self, state)

        patch.setattr(Trainer, "_validation_is_due", fill_the_disk)
        with pytest.raises(UserError, match=rf"(?s){file}.*is whole.*--resume --out"):
            train(**settings)
    assert len(summarize.Summarizer.load("run")(["word1"])) == 1
    assert [path.name for path in Path("run").rglob(".*")] in ([".lock"], [])
    assert torch.equal(weights(train(resume=True, **settings)), weights(whole))
    assert f"Resuming after step {step - 1}" in capsys.readouterr().err
    assert steps(Path("run"), "step") == steps(whole, "step")


def test_too_little_space_is_reported_before_anything_is_written(train, tiny, monkeypatch):
    size, usage = (tiny["bart"] / "model.safetensors").stat().st_size, shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=3 * size))
    with pytest.raises(UserError, match=r"The run needs .* is free.*--save-minutes 0"):
        train()
    assert not Path("run").exists()
    assert read_json(train(save_minutes=0) / "run.json")["state"] == "finished"
