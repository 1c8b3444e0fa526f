"""The launcher that started this process, and which of its options training follows.

An option that would change the model is followed or refused. An option that changes only speed or
memory gets a warning.

Most options arrive as environment variables. But the environment does not show
--gradient_accumulation_steps, --gradient_clipping or a typed `--mixed_precision no`, so the
parent's command line is read too. Without that, a run would ignore these three in silence.
"""

import os
import sys
from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

import psutil

from summarize.runtime.errors import UserError

_FULL_SHARDING = {"", "1", "full_shard", "true", "none"}
_BY_BLOCK = {"", "transformer_based_wrap"}
_PRECISIONS = {"no": "fp32", "bf16": "bf16", "fp16": "fp16"}


def env_flag(name: str) -> bool:
    """Whether an environment variable is set to true, as launchers pass their options."""
    return _value(name) in {"1", "true", "yes"}


def in_process_group() -> bool:
    """Whether this process is in a process group. Asking does not import torch."""
    is_initialized = getattr(sys.modules.get("torch.distributed"), "is_initialized", None)
    return bool(is_initialized and is_initialized())


def place(variable: str) -> int:
    """Return RANK or LOCAL_RANK. Outside a real launch it is 0, whatever was left set."""
    is_real = "TORCHELASTIC_RUN_ID" in os.environ or in_process_group()
    return max(0, int(os.environ.get(variable, "0"))) if is_real else 0


def check_for_training() -> None:
    """Refuse the options that would give another model than the one that this run trains."""
    typed = _typed_options()
    passed = _value("ACCELERATE_GRADIENT_ACCUMULATION_STEPS")
    if (steps := int(typed.get("gradient_accumulation_steps") or passed or 1)) != 1:
        raise UserError(
            "Leave out the launcher's --gradient_accumulation_steps, and multiply --batch-size by "
            f"{steps}. That is the whole step's, and --max-tokens splits it into passes that fit."
        )
    if (norm := typed.get("gradient_clipping")) is not None:
        raise UserError(
            f"Leave out the launcher's --gradient_clipping, and pass --max-grad-norm {norm:g}."
        )


def training_precision(asked: str) -> str:
    """Return the value of --precision, or the launcher's --mixed_precision where that is "auto"."""
    given = _value("ACCELERATE_MIXED_PRECISION") or "no"
    # "no" is also what the launcher passes when it was told nothing.
    if given == "no" and _typed_options().get("mixed_precision") != "no":
        return asked
    if (precision := _PRECISIONS.get(given)) is None:
        raise UserError(f"There is no --mixed_precision {given} here. Use no, bf16 or fp16.")
    if asked not in ("auto", precision):
        raise UserError(
            f"The launcher has --mixed_precision {given}, and this run --precision {asked}. Leave "
            f"out the launcher's, or pass --precision {precision}."
        )
    return precision


def warnings_for_training() -> Iterator[str]:
    """Yield a sentence for each option of `accelerate launch` that a training does without."""
    if _value("ACCELERATE_DYNAMO_BACKEND") not in ("", "no"):
        yield "The launcher's --dynamo_backend is not used. The model is not compiled."
    if env_flag("ACCELERATE_USE_FSDP"):
        for option, advice in _unused_fsdp_options():
            yield f"The launcher's {option} is not used. {advice}"
    if _under_accelerate() and not in_process_group():
        yield (
            "`accelerate launch` started only one process, and kills it 5 seconds after Ctrl-C or "
            "SIGTERM, which may cut a save off. Start one process without a launcher, and several "
            "with --multi_gpu or --config_file."
        )


def _unused_fsdp_options() -> Iterator[tuple[str, str]]:
    sharding = (
        "Each block is sharded over all processes. For a whole copy on each, launch without FSDP."
    )
    for name in ("FSDP_SHARDING_STRATEGY", "FSDP_RESHARD_AFTER_FORWARD"):
        if _value(name) not in _FULL_SHARDING:
            yield f"--{name.lower()} {os.environ[name]}", sharding
    if _value("FSDP_AUTO_WRAP_POLICY") not in _BY_BLOCK:
        yield "--fsdp_auto_wrap_policy", sharding
    for kind in ("DP_REPLICATE", "TP", "CP", "SP"):
        if _value(name := f"PARALLELISM_CONFIG_{kind}_SIZE") not in ("", "1"):
            yield f"--{name.lower()}", sharding
    for name, advice in (
        ("FSDP_OFFLOAD_PARAMS", "Add GPUs instead."),
        ("FSDP_ACTIVATION_CHECKPOINTING", "Pass --gradient-checkpointing instead."),
        ("FSDP_ACTIVATION_CHECKPOINTING_OFFLOAD", "Lower --max-tokens instead."),
    ):
        if env_flag(name):
            yield f"--{name.lower()}", advice


def _value(name: str) -> str:
    return os.environ.get(name, "").lower()


def _under_accelerate() -> bool:
    return "ACCELERATE_DYNAMO_MODE" in os.environ  # `accelerate launch` always sets it.


def _typed_options() -> dict[str, Any]:
    """Return the options typed after `accelerate launch`, if that is this process's parent."""
    if not _under_accelerate():
        return {}
    from accelerate.commands.launch import launch_command_parser

    try:
        words = psutil.Process(os.getppid()).cmdline()
    except psutil.Error:
        return {}
    line = list(dropwhile(lambda word: not word.endswith("launch"), words))
    if len(line) < 2 or not any("accelerate" in word for word in words[: 1 - len(line)]):
        return {}
    return vars(launch_command_parser().parse_known_args(line[1:])[0])
