"""The launcher that started this process, and which of its options training follows.

One that would change the model is followed or refused. One that changes only speed or memory gets
a warning.
"""

import os
import sys
from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

import psutil

from summarize.runtime.errors import UserError


def launcher_says(name: str) -> bool:
    """Whether an environment variable is set to true, as launchers pass their options."""
    return os.environ.get(name, "").lower() in {"1", "true", "yes"}


def has_joined() -> bool:
    """Whether this process is in a process group. Asking does not import torch."""
    is_initialized = getattr(sys.modules.get("torch.distributed"), "is_initialized", None)
    return bool(is_initialized and is_initialized())


def place(variable: str) -> int:
    """This process's RANK or LOCAL_RANK. Outside a real launch it is 0, whatever was left set."""
    is_real = "TORCHELASTIC_RUN_ID" in os.environ or has_joined()
    return max(0, int(os.environ.get(variable, "0"))) if is_real else 0


_FULL_SHARDING = {"", "1", "full_shard", "true", "none"}
_BY_BLOCK = {"", "transformer_based_wrap"}


def check_for_training() -> None:
    """Refuse the options that would give another model than the one that this run trains."""
    typed = _typed_options()
    steps = typed.get("gradient_accumulation_steps")
    if (steps := int(steps or _value("ACCELERATE_GRADIENT_ACCUMULATION_STEPS") or 1)) != 1:
        raise UserError(
            "Leave out the launcher's --gradient_accumulation_steps, and multiply --batch-size by "
            f"{steps}. That is the whole step's, and --max-tokens splits it into passes that fit."
        )
    if (norm := typed.get("gradient_clipping")) is not None:
        raise UserError(
            f"Leave out the launcher's --gradient_clipping, and pass --max-grad-norm {norm:g}."
        )


def training_precision(asked: str) -> str:
    """The value of --precision, or the launcher's --mixed_precision where that is "auto"."""
    given = _value("ACCELERATE_MIXED_PRECISION") or "no"
    # "no" is also what the launcher passes when it was told nothing.
    if given == "no" and _typed_options().get("mixed_precision") != "no":
        return asked
    own = {"no": "fp32", "bf16": "bf16", "fp16": "fp16"}.get(given)
    if own is None:
        raise UserError(f"There is no --mixed_precision {given} here. Use no, bf16 or fp16.")
    if asked not in ("auto", own):
        raise UserError(
            f"The launcher has --mixed_precision {given}, and this run --precision {asked}. Leave "
            f"out the launcher's, or pass --precision {own}."
        )
    return own


def warnings_for_training() -> Iterator[str]:
    """A sentence for each option of `accelerate launch` that a training does without."""
    if _value("ACCELERATE_DYNAMO_BACKEND") not in ("", "no"):
        yield "The launcher's --dynamo_backend is not used. The model is not compiled."
    for option, advice in _unused_by_fsdp():
        yield f"The launcher's {option} is not used. {advice}"
    if _under_accelerate() and not has_joined():
        yield (
            "`accelerate launch` started only one process, and kills it 5 seconds after Ctrl-C or "
            "SIGTERM, which may cut a save off. Start one process without a launcher, and several "
            "with --multi_gpu or --config_file."
        )


def _unused_by_fsdp() -> Iterator[tuple[str, str]]:
    if not launcher_says("ACCELERATE_USE_FSDP"):
        return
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
        if launcher_says(name):
            yield f"--{name.lower()}", advice


def _value(name: str) -> str:
    return os.environ.get(name, "").lower()


def _under_accelerate() -> bool:
    return "ACCELERATE_DYNAMO_MODE" in os.environ  # `accelerate launch` always sets it.


def _typed_options() -> dict[str, Any]:
    """The options on the command line of `accelerate launch`, if that is this process's parent.

    It passes some of them on only to DeepSpeed, so the environment does not show them.
    """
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
