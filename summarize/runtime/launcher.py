"""What started this process. Launchers say nearly all of it in environment variables."""

import os
import sys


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
