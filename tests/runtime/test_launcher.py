"""The options of `accelerate launch`, as its own code passes them on, and stray variables."""

import os
import re
import shlex
import sys
from pathlib import Path

import psutil
import pytest
from accelerate.commands import launch
from accelerate.utils import launch as passing

from summarize import UserError
from summarize.runtime import launcher
from summarize.runtime.machine import find_machine
from summarize.runtime.processes import Processes
from tests.support import QUICK, ROOT, flags, free_port

DDP, FSDP = (f"--config_file {ROOT}/scripts/launch/{name}.yaml" for name in ("multi_gpu", "fsdp"))


@pytest.fixture
def launched(monkeypatch):
    """Gives this process the environment and the parent that a launch with these options would."""

    def start(options, program=("/bin/accelerate", "launch")):
        words = [*options.split(), "--main_process_port", str(free_port()), "-m", "summarize"]
        monkeypatch.setattr(passing, "is_fp8_available", lambda: True)
        monkeypatch.setattr(passing, "get_torch_accelerator_backend", lambda **_: ("cuda", None))
        asked, *_ = launch._validate_launch_command(
            launch.launch_command_parser().parse_args(words)
        )
        several = asked.multi_gpu or asked.use_fsdp
        if several:
            variables = passing.prepare_multi_gpu_env(asked) | {"LOCAL_WORLD_SIZE": "2"}
        else:
            _, variables = passing.prepare_simple_launcher_cmd_env(asked)
        monkeypatch.setattr(os, "environ", variables)
        monkeypatch.setattr(launcher, "in_process_group", lambda: several)
        monkeypatch.setattr(psutil.Process, "cmdline", lambda _: [sys.executable, *program, *words])

    return start


@pytest.mark.parametrize(
    ("base", "option", "advice"),
    [
        (DDP, "--dynamo_backend inductor", "not compiled"),
        (FSDP, "--fsdp_sharding_strategy HYBRID_SHARD", "over all processes"),
        (FSDP, "--fsdp_reshard_after_forward HYBRID_SHARD", "over all processes"),
        (FSDP, "--fsdp_reshard_after_forward false", "over all processes"),
        (FSDP, "--fsdp_auto_wrap_policy SIZE_BASED_WRAP", "Each block"),
        (FSDP, "--fsdp_offload_params true", "Add GPUs"),
        (FSDP, "--fsdp_activation_checkpointing true", "--gradient-checkpointing"),
        *(
            ("--use_fsdp --fsdp_version 2 --use_parallelism_config", option, "over all processes")
            for option in (f"--parallelism_config_{k}_size 2" for k in ("dp_replicate", "tp", "cp"))
        ),
    ],
    ids=lambda value: value.split("/")[-1],
)
def test_an_option_that_is_not_used_is_named_with_what_to_use(launched, base, option, advice):
    launched(f"{base} {option}")
    (warning,) = launcher.warnings_for_training()
    name = "--" + re.split("[ =]", option)[0][2:].replace("-", "_")
    assert (name in warning, advice in warning) == (True, True)
    assert name.split("_config_")[0] in (ROOT / "docs/gpus.md").read_text()


def precision_of_a_training(asked="auto"):
    return find_machine("cpu", asked, Processes(), training=True).precision


@pytest.mark.parametrize(
    ("option", "asked", "remedy"),
    [
        ("--gradient_accumulation_steps 4", "auto", "multiply --batch-size by 4"),
        ("--gradient-accumulation-steps=4", "auto", "multiply --batch-size by 4"),
        ("--gradient_clipping 0.5", "auto", "--max-grad-norm 0.5"),
        ("--mixed_precision fp8", "auto", "Use no, bf16 or fp16"),
        ("--mixed_precision bf16", "fp32", "--precision bf16"),
        ("--mixed_precision no", "bf16", "--precision fp32"),
    ],
)
def test_an_option_that_would_change_the_model_is_refused(launched, option, asked, remedy):
    launched(f"{DDP} {option}")
    with pytest.raises(UserError, match=remedy):
        precision_of_a_training(asked)


@pytest.mark.parametrize(
    ("options", "asked", "precision"),
    [
        (DDP, "auto", "auto"),
        (FSDP, "bf16", "bf16"),
        (f"{DDP} --mixed_precision fp16 --gradient_accumulation_steps 1", "auto", "fp16"),
        (f"{DDP} --mixed_precision no", "auto", "fp32"),
    ],
)
def test_options_that_are_followed_get_no_warning(launched, options, asked, precision):
    launched(options)
    launcher.check_for_training()
    assert launcher.training_precision(asked) == precision
    assert list(launcher.warnings_for_training()) == []


@pytest.mark.parametrize(
    ("program", "precision"),
    [
        (["-m", "accelerate.commands.launch"], "fp32"),
        (["accelerate-launch"], "fp32"),
        (["my-launch"], "auto"),
    ],
)
def test_only_accelerates_command_line_is_read(launched, monkeypatch, program, precision):
    monkeypatch.setattr(sys, "executable", "python")
    launched(f"{DDP} --mixed_precision no", program)
    assert launcher.training_precision("auto") == precision


def test_a_launch_of_one_process_is_warned_of_its_short_grace(launched):
    launched("--cpu --num_processes 2")
    (warning,) = launcher.warnings_for_training()
    assert "only one process, and kills it 5 seconds after" in warning


def test_the_command_that_resumes_keeps_the_gpus_and_the_launchs_variables(launched, monkeypatch):
    monkeypatch.setenv("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "300")
    launched(f"{FSDP} --gpu_ids 2,3")
    words = shlex.split(Processes(0, 2, launched=True).command(["train"], "cuda"))
    wanted = "CUDA_VISIBLE_DEVICES=2,3 ACCELERATE_USE_FSDP=true TORCH_ELASTIC_SHUTDOWN_TIMEOUT=300"
    assert set(wanted.split()) <= set(words[: words.index("-m") - 1])
    launched("--cpu --gpu_ids 5")
    assert Processes().command(["train"], "cuda").startswith("CUDA_VISIBLE_DEVICES=5 ")


@pytest.mark.parametrize(
    "left",
    ["RANK=1", "RANK=1 LOCAL_RANK=1 MASTER_ADDR=127.0.0.1", "RANK=1 LOCAL_RANK=1 WORLD_SIZE=2"],
)
def test_variables_left_in_the_environment_silence_nothing(cli, tiny, data, monkeypatch, left):
    for setting in left.split():
        monkeypatch.setenv(*setting.split("="))
    monkeypatch.setattr("summarize.cli._SECONDS_FOR_THE_FIRST_PROCESS", None)
    Path("p.txt").write_text("a b\n")
    Path("r.txt").write_text("a c\n")
    assert "50.00" in cli("score", "--predictions", "p.txt", "--references", "r.txt")[1]
    assert "error: " in cli("score", "--predictions", "p.txt", "--references", "none.txt")[2]
    if "WORLD_SIZE" not in left:
        settings = QUICK | {"data": data, "model": tiny["t5"], "max_steps": 1}
        _, out, err = cli("train", *flags(settings))
        assert ("ROUGE on 7" in out, "Machine: 1 process" in err) == (True, True)
