"""The Makefile's routes, the Slurm example, and installing outside the checkout."""

import operator
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from scripts.benchmarks import decoding, training, workloads
from scripts.benchmarks.turns import Clock, take_turns
from summarize.batching.loaders import rule_pairs
from summarize.models.memory import recomputes_activations
from tests.support import (
    CPU_PROCESSES,
    QUICK,
    ROOT,
    flags,
    free_port,
    plain_python,
    read_json,
    succeed,
    write_workbook,
)


@pytest.fixture
def checkout(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    return tmp_path


def make(*arguments, **env):
    command = ["make", "VENV=", f"PYTHON={sys.executable}", *arguments]
    return succeed(command, {"CUDA_VISIBLE_DEVICES": ""} | env)[0]


def test_make_prepares_meqsum_trains_on_two_processes_and_evaluates(checkout, tiny):
    write_workbook(checkout / "b.xlsx", [("f", *pair) for pair in rule_pairs(1000, 0)])
    settings = shlex.join(flags(QUICK | {"max_steps": 2}))
    out = make(
        "train",
        "DATA=meqsum",
        "FROM=b.xlsx",
        "GPUS=2",
        f"MODEL={tiny['bart']}",
        f"ARGS={settings}",
        **plain_python(),
    )
    assert out.count("ROUGE on 500 test pairs") == 1
    record = read_json(checkout / "runs/latest/run.json")
    assert (record["processes"], record["data"]["train"]["pairs"]) == (2, 400)
    assert "ROUGE on 100 val pairs" in make(
        "evaluate", "DATA=meqsum", "GPUS=2", "ARGS=--split val --out e", START_WARM="1"
    )
    assert read_json(checkout / "e/scores.json") == read_json(
        checkout / "runs/latest/val/scores.json"
    )


def test_the_slurm_example_joins_two_nodes(checkout, tiny, data):
    """Slurm's two commands are stood in for; the launchers and the training are real."""
    commands = {
        "scontrol": "echo 127.0.0.1; echo 127.0.0.1",
        "srun": 'echo "$2 $TORCH_ELASTIC_SHUTDOWN_TIMEOUT" > asked; shift 2\n'
        'SLURM_NODEID=1 "$@" & SLURM_NODEID=0 "$@" && wait $!',
    }
    (tools := checkout / "tools").mkdir()
    for name, body in commands.items():
        (tools / name).write_text(f"#!/bin/sh\n{body}\n")
        (tools / name).chmod(0o755)
    env = CPU_PROCESSES | {
        "PATH": f"{tools}:/usr/bin:/bin",
        "ACCELERATE": str(Path(sys.executable).with_name("accelerate")),
        "PORT": str(free_port()),
        "SLURM_NNODES": "2",
        "SLURM_CPUS_PER_TASK": "16",
        "SLURM_GPUS_ON_NODE": "1",
        "SLURM_JOB_NODELIST": "nodes",
    }
    settings = flags(QUICK | {"data": data, "model": tiny["t5"], "out": "my run"})
    succeed(["bash", "scripts/launch/slurm.sbatch", *settings], env)
    assert read_json(checkout / "my run/run.json")["processes"] == 2
    assert Path("asked").read_text() == "--cpus-per-task=16 110\n"


@pytest.mark.install
def test_the_wheel_holds_the_package_and_the_sample():
    succeed([sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT])
    tracked = succeed(["git", "ls-files", "summarize", "data/sample"], cwd=ROOT)[0].split()
    expected = {re.sub("^data/", "summarize/data/", name) for name in tracked}
    with zipfile.ZipFile(*Path("dist").glob("*.whl")) as wheel:
        assert expected <= set(wheel.namelist())


@pytest.mark.install
def test_a_clean_install_trains_on_the_bundled_sample(tmp_path, tiny):
    """A wheel brings the libraries, and a git URL then takes its place."""
    succeed([sys.executable, "-m", "build", "--outdir", "dist", ROOT])
    succeed([sys.executable, "-m", "venv", "env"])
    install = ["env/bin/pip", "install", "--no-compile", "-c", ROOT / "constraints.txt"]
    settings = flags(QUICK | {"data": "sample", "model": tiny["bart"], "max_steps": 2})
    for requirement in (*Path("dist").glob("*.whl"), f"git+{ROOT.as_uri()}"):
        succeed([*install, requirement])
        out, _ = succeed(["env/bin/summarize", "train", *settings], {"PYTHONDONTWRITEBYTECODE": ""})
        assert "ROUGE on 40 test pairs" in out
        assert str(tmp_path / "env") in Path("runs/latest/config.toml").read_text()
        succeed(["env/bin/pip", "uninstall", "--yes", "summarize"])
    assert len(list(Path("runs").glob("2*"))) == 2
    shutil.rmtree("env")


def test_the_benchmark_runs_every_system(checkout):
    out = make(
        "bench",
        "ARGS=--models random-tiny --pairs 8 --batch-size 4 --rounds 1 --parts training decoding",
        BENCH_START_METHOD="forkserver",
    )
    assert all(
        f"| {name}" in out
        for name in ("Trainer, defaults", "Trainer, at its best", "generate, sorted")
    )
    assert [line.count("8 of 8") for line in out.splitlines() if "| summarize |" in line] == [0, 1]


@pytest.mark.parametrize("least", [0, 6])
def test_the_benchmark_decodes_prompts_of_unequal_lengths_as_generate_does(tmp_path, least):
    model = workloads.random_model("random-tiny-llama", tmp_path / "random")
    model = workloads.with_limit(model, 6, tmp_path / "limited", least)
    sources = workloads.load(model, workloads.like_meqsum(4, 100), "cpu").pairs.sources
    found = decoding.ours(model, "cpu")(sources)
    assert max(map(len, found)) == 6
    assert found == decoding.generate(model, "cpu", 3, True)(sources)


def test_every_sft_trainer_has_our_loss_and_is_credited_with_our_work(tmp_path, monkeypatch):
    pytest.importorskip("trl")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    model = workloads.random_model("random-tiny-llama", tmp_path / "random")
    workload = workloads.load(model, workloads.like_meqsum(8, 100), "cpu")
    epoch = training.Epoch(workload, 8, 1, precision="fp32")
    steps, trainers = [], []
    step, make_trainer = training.TrainingStep.__call__, training.sft_trainer
    monkeypatch.setattr(training.TrainingStep, "__call__", lambda *a: steps.append(step(*a)))
    monkeypatch.setattr(
        training, "sft_trainer", lambda *a: trainers.append(make_trainer(*a)) or trainers[-1]
    )
    training.ours(epoch, "fp32", ours := Clock())
    for options in training.sft_peers(epoch).values():
        training.trainer(epoch, options | {"logging_steps": 1}, theirs := Clock())
        logged = trainers[-1].state.log_history[0]
        assert theirs.result.work == ours.result.work
        assert logged["loss"] == pytest.approx(steps[0].loss, rel=1e-5)
        assert logged["grad_norm"] == pytest.approx(steps[0].grad_norm, rel=1e-4)
    assert [recomputes_activations(one.model) for one in trainers] == [True, False, False]


def test_the_benchmark_cuts_sources_to_what_its_peers_can_read(tiny):
    positions = read_json(tiny["bart"] / "config.json")["max_position_embeddings"]
    pairs = workloads.load(str(tiny["bart"]), [("word1 " * 2000, "word2")], "cpu").pairs
    assert pairs.sources.lengths.tolist() == [positions]


def test_a_profile_accounts_for_the_time_of_training_and_of_decoding(checkout):
    out = make("bench", "ARGS=--profile --models random-tiny --pairs 4 --batch-size 4 --rounds 1")
    rows = [re.findall(r"(-?\d+)%", line) for line in out.splitlines() if "%" in line]
    training, decoding = ([int(share) for share in row] for row in rows)
    assert min(training + decoding) >= 0  # Nothing is counted twice.
    assert decoding[0] == 0 < training[0]  # Only training has an optimizer.


def test_by_default_a_benchmarked_system_starts_in_a_new_interpreter():
    result = take_turns({"idle": operator.methodcaller("end", 7)}, rounds=0)["idle"]
    assert result.work == [7]
    assert 0.05 < result.peak_gib < 4
