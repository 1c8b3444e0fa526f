"""What a run is made from, as run.json records it, and checking that all processes agree."""

from importlib.metadata import version
from platform import platform, python_version
from typing import Any

import summarize
from summarize.config.schema import ResolvedConfig, Trait, settings_with
from summarize.data.corpus.splits import SETTINGS, Splits
from summarize.models.loading import weights_digest
from summarize.runs.base_model import Content
from summarize.runtime.machine import Machine
from summarize.runtime.processes import Processes

_LIBRARIES = ("torch", "transformers", "accelerate", "tokenizers", "rouge-score")


def provenance(
    model: str,
    revision: str | None,
    content: Content | None,
    splits: Splits,
    machine: Machine,
) -> dict[str, Any]:
    """The data, the model, the libraries and the hardware. All processes must call this."""
    return {
        "data": splits.hashes,
        "model": {"name": model, "revision": revision, "sha256": content},
        "versions": {
            "summarize": summarize.__version__,
            "python": python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
        "hardware": {
            "platform": platform(),
            "devices": machine.processes.gather(machine.device_name()),
        },
        "processes": machine.processes.count,
        "parallelism": machine.parallelism,
    }


def check_processes_agree(
    config: ResolvedConfig, splits: Splits, model: Any, processes: Processes
) -> None:
    """Refuse machines with different data, settings or weights.

    Each would follow another plan, and FSDP would make one model of their shards.
    """
    if processes.count == 1:
        return
    own = config.flat(exclude=settings_with(Trait.PATH))
    own |= {
        f"the {name} pairs": splits.hashes.get(name) for name in (*SETTINGS, "extra", "negatives")
    }
    processes.check_same(own | {"the model's weights": weights_digest(model)})
