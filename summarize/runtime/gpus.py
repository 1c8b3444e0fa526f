"""Finding out that the installed torch cannot use this machine's GPUs, and which torch could."""

import os
import re
import subprocess
import sys
from typing import NamedTuple

import torch

# torch's builds, best first: the tag, the oldest driver, and the compute capabilities served.
_BUILDS = (("cu130", 580, range(75, 130)), ("cu126", 525, range(50, 100)))
_ANY_BUILD = "Update the driver, or choose a torch at https://pytorch.org/get-started/locally"


class _Card(NamedTuple):
    """A GPU as its driver describes it. `capability` is 70 for compute capability 7.0."""

    name: str
    capability: int
    driver: int


def gpu_fault() -> str | None:
    """Return the cause and the remedy, if there are GPUs here that torch cannot use."""
    if torch.cuda.is_available():
        cause = _missing_kernels()
        card = _first_card() if cause else None
    elif card := _first_card():
        cause = (
            f"cannot use the {card.name} with driver {card.driver}"
            if torch.version.cuda
            else f"is not built for CUDA, so it cannot use the {card.name}"
        )
    else:  # torch counts cards through the driver's own library, even if it cannot start them.
        cause = "finds GPUs, but cannot start them" if torch.cuda.device_count() else None
    return cause and f"torch {torch.__version__} {cause}. {_remedy(card)}"


def _missing_kernels() -> str | None:
    """Return the fault of a GPU that torch calls available, but has no code for."""
    code = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if not (code and torch.version.cuda):
        return None
    used = min(int(os.environ.get("LOCAL_WORLD_SIZE", "1")), torch.cuda.device_count())
    for index in range(used):
        major, minor = torch.cuda.get_device_capability(index)
        # Machine code serves later cards of its own generation, and PTX all later cards.
        if not any(
            int(built) <= 10 * major + minor and (kind == "compute" or int(built) // 10 == major)
            for kind, built in code
        ):
            name = torch.cuda.get_device_name(index)
            return f"has no code for the {name} (compute capability {major}.{minor})"
    return None


def _first_card() -> _Card | None:
    """Ask NVIDIA's driver, which knows of a card whatever torch is installed."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    if not (first.isdecimal() or first.startswith("GPU-")):
        return None  # The user has hidden the cards.
    query = ["--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(
            ["nvidia-smi", f"--id={first}", *query], capture_output=True, text=True, timeout=30
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.match(r"(.+), (\d+)\.(\d), (\d+)", answer)
    return _Card(found[1], int(found[2] + found[3]), int(found[4])) if found else None


def _remedy(card: _Card | None) -> str:
    if card is None:
        return _ANY_BUILD
    release, _, installed = torch.__version__.partition("+")
    builds = {tag: driver for tag, driver, served in _BUILDS if card.capability in served}
    if not (fitting := [tag for tag, driver in builds.items() if driver <= card.driver]):
        return f"Update the driver to {min(builds.values())} or later." if builds else _ANY_BUILD
    if (tag := fitting[0]) == installed:
        return "It is the right build, so check the driver's installation."
    return (
        f"Install one that fits:\n  {sys.executable} -m pip install torch=={release}+{tag} "
        f"--index-url https://download.pytorch.org/whl/{tag}"
    )
