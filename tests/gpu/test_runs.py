"""Whole runs on a GPU. None needs a network."""

import sys
from contextlib import contextmanager

import pytest
import torch

import summarize
from scripts.benchmarks.workloads import random_model
from summarize.batching.loaders import WORDS, rule_pairs
from summarize.config.schema import Inference
from summarize.decoding.summarizer import search_all
from summarize.decoding.torch_engine import load_engine
from summarize.models.tiny import FAMILIES, save_tiny, word_tokenizer
from summarize.runtime.processes import Processes
from tests.support import QUICK, flags, read_json, steps, succeed, weights, write_pairs
from tests.training.test_resume import crashed

EXACT = {"device": "cuda", "precision": "fp32", "dropout": 0, "select_by": "last"}
METHODS = {
    "plain": {},
    "best": {"recipe": "best"},
    "contrastive": {"contrast_easy_weight": 1.0},
    "lora": {"lora_rank": 2},
    "checkpointing": {"gradient_checkpointing": True},
}


@pytest.mark.parametrize("family", ["bart", "flan-t5"])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_has_the_losses_that_it_has_on_a_cpu(train, capsys, family, method):
    given = EXACT | METHODS[method]
    expected = steps(train(family, "cpu", **given | {"device": "cpu"}), "loss")
    for precision, tolerance in (("fp32", 1e-4), ("bf16", 3e-2), ("fp16", 1e-2)):
        if precision != "fp16" or family == "bart":
            run = train(family, precision, **given | {"precision": precision})
            assert steps(run, "loss") == pytest.approx(expected, rel=tolerance)
    assert " is off" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("family", "precision"), [("bart", "fp32"), ("bart", "bf16"), ("bart", "fp16"), ("t5", "bf16")]
)
def test_a_resumed_run_makes_the_same_dropout_draws(train, family, precision):
    given = EXACT | {"family": family, "precision": precision, "dropout": 0.2, "epochs": 4}
    crashed(train, 11, save_every=3, **given)
    run, whole = summarize.train(out="run", resume=True).path, train(out="whole", **given)
    assert steps(run, "loss") == pytest.approx(steps(whole, "loss"), rel=1e-3)


def test_a_run_begun_on_a_gpu_ends_on_a_cpu(train):
    crashed(train, 5, save_every=3, **EXACT)
    run, whole = summarize.train(out="run", resume=True, device="cpu").path, train(out="w", **EXACT)
    assert (weights(run) - weights(whole)).norm() < 1e-4 * weights(whole).norm()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("beams", [1, 4])
def test_our_search_finds_what_generate_and_a_cpu_find(train, family, beams):
    run = train(family, max_steps=25, epochs=9, lr=5e-3, validate_every=99, no_test=True)
    asked = {"beams": beams, "no_repeat_ngram_size": 2, "max_target_length": 30, "min_length": 20}
    asked |= {"guard": family != "bart"}  # For BART, `generate` renormalizes the guard's costs.
    on_gpu, on_cpu, halved = (
        load_engine(str(run), Inference(**asked, device=device, precision=precision), Processes())
        for device, precision in (("cuda", "auto"), ("cpu", "auto"), ("cuda", "bf16"))
    )
    sources = on_gpu.codec.sources(pair.chq for pair in rule_pairs(30, 5)).rows
    found = search_all(on_gpu, sources)
    assert on_gpu.blocks is not None
    assert found == [beams[0][1] for beams in on_gpu._generate(sources)]
    assert found == search_all(on_cpu, sources)
    assert halved.blocks is not None
    assert sum(a[:3] == b[:3] for a, b in zip(found, search_all(halved, sources), strict=True)) > 15


@pytest.mark.parametrize("layout", ["ddp", "fsdp"])
def test_a_launched_run_has_the_losses_of_a_lone_one(train, tiny, data, tmp_path, layout):
    given = EXACT | {"epochs": 4, "save_every": 2, "average_last": 0.5, "max_tokens": 30}
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "gpu"]
    arguments = flags(QUICK | given | {"model": tiny["bart"], "data": data, "out": "launched"})
    command = [sys.executable, *launcher, "-m", "summarize", "train", *arguments]
    _, err = succeed(command, {"ACCELERATE_USE_FSDP": str(layout == "fsdp")})
    run = tmp_path / "launched"
    assert " is off" not in err
    assert read_json(run / "run.json")["parallelism"] == layout
    assert steps(run, "loss") == pytest.approx(steps(train(**given), "loss"), rel=1e-4)


@contextmanager
def memory_limit(device, size):
    """For this process's allocator only."""
    torch.cuda.empty_cache()
    size += torch.cuda.memory_reserved(device)
    total = torch.cuda.get_device_properties(device).total_memory
    torch.cuda.set_per_process_memory_fraction(size / total, device)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_run_that_really_runs_out_of_memory_goes_on(train, cuda, tmp_path, capsys, precision):
    wide = {"encoder_ffn_dim": 16384, "layers": 1}
    model = save_tiny("bart", word_tokenizer("bart", WORDS), tmp_path / "wide", **wide)
    pairs = [(" ".join([pair.chq] * 5), pair.faq) for pair in rule_pairs(384, 0)]
    file = write_pairs(tmp_path / "long.jsonl", pairs)
    given = EXACT | {"model": model, "data": file, "batch_size": 128, "precision": precision}
    with memory_limit(cuda, 400 << 20):
        run = train(**given)
    assert "Out of memory at step 1" in capsys.readouterr().err
    assert steps(run, "loss") == pytest.approx(steps(train(out="whole", **given), "loss"), rel=1e-2)


@pytest.mark.parametrize("name", ["random-bart-base", "random-bart-large", "random-flan-t5-base"])
def test_the_default_max_tokens_fits_the_card(train, tmp_path, capsys, name):
    """In float32, which takes most. The short pairs fill the passes that graphs keep memory for."""
    lengths = [(1000, 100)] * 40 + [(90, 16)] * 40
    pairs = [(f"w{i} " * source, f"w{i} " * target) for i, (source, target) in enumerate(lengths)]
    file, model = write_pairs(tmp_path / "p.jsonl", pairs), random_model(name, tmp_path / "model")
    given = {"batch_size": 80, "epochs": 3, "validate_every": 3, "max_target_length": 104}
    given["keep_leaks"] = True
    run = train(model=model, data=file, val_data=file, device="cuda", precision="fp32", **given)
    assert len(steps(run, "loss")) == 3
    assert "of memory" not in capsys.readouterr().err
