"""The model that a run began with. A local one is known by its content, as the data is."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from summarize.runs.folders import model_location
from summarize.runtime.files import sha256
from summarize.runtime.logging import log

# In transformers' order of preference. It reads only the first kind that a folder has.
_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*", "adapter_model.*", "model.bin")
# A model card, or a trainer's state beside the model, may change without changing the model.
_OTHERS = (
    *("config.json", "generation_config.json", "adapter_config.json", "summarize.json"),
    *("*tokenizer*", "*vocab*", "merges.txt", "*.model", "*.spm"),
    *("special_tokens_map.json", "added_tokens.json"),
)
# The sha256 of each file, by its name.
Content = Mapping[str, str]


def files_of(model: str) -> list[Path]:
    """Return the files that make a run's best model, a model folder or an export."""
    folder = Path(model_location(model))
    weights = next((found for kind in _WEIGHTS if (found := list(folder.glob(kind)))), [])
    paths = {*weights, *(path for kind in _OTHERS for path in folder.glob(kind))}
    return sorted(path for path in paths if path.is_file())


def file_hashes(model: str) -> Content | None:
    """Return the sha256 of each file of a local model, or None for any other name."""
    if not Path(model_location(model)).is_dir():
        return None
    content = {path.name: sha256(path) for path in files_of(model)}
    if base := adapted_model(model):
        content |= {f"base/{path.name}": sha256(path) for path in files_of(base)}
    return content


def adapted_model(model: str) -> str | None:
    """Return the name of the base model, if the folder `model` holds a PEFT adapter."""
    try:
        config = json.loads(Path(model, "adapter_config.json").expanduser().read_bytes())
        return config["base_model_name_or_path"].strip() or None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None  # If it is damaged, loading the adapter says so.


def changed_files(then: Content, now: Content) -> list[str]:
    return sorted(name for name in {*then, *now} if then.get(name) != now.get(name))


def are_weights(names: list[str]) -> bool:
    return all(any(Path(name).match(kind) for kind in _WEIGHTS) for name in names)


def change_in(model: Mapping[str, Any]) -> str | None:
    """Say how the model in a run's record has changed since the run began, if it has."""
    name, then = model["name"], model.get("sha256")
    if model["revision"]:
        return None
    if (now := file_hashes(name)) is None:
        return f"{name} is gone" if Path(name).is_absolute() else None
    if then is None:
        warn_unrecorded(name)
    elif changed := changed_files(then, now):
        return f"{name} has changed since the run began ({', '.join(changed)})"
    return None


def warn_unrecorded(name: str) -> None:
    log.warning(
        f"The run did not record the content of its model, so {name} is taken to be the one that "
        "it began with."
    )
