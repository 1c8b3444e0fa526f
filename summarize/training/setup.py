"""From settings and pairs to a model that is ready to train. Every check comes before a step."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from platform import platform, python_version
from typing import Any

import torch

import summarize
from summarize.batching.batch import Batch, tokenize
from summarize.config import Config
from summarize.data.pairs import digest
from summarize.data.splits import Splits, locate, warn_if_seen
from summarize.decoding import settings
from summarize.errors import UserError
from summarize.machine import Machine, find_machine
from summarize.messages import log
from summarize.models import families
from summarize.models.loading import Pretrained, open_model, start_id
from summarize.models.memory import default_max_tokens, recompute_activations
from summarize.processes import Processes
from summarize.tokens.codec import Codec
from summarize.training import defaults

_LIBRARIES = ("torch", "transformers", "accelerate", "tokenizers", "rouge-score")


@dataclass(frozen=True)
class Setup:
    config: Config
    machine: Machine
    model: Any
    revision: str | None
    codec: Codec
    splits: Splits
    stores: dict[str, Batch]
    warnings: dict[str, list[str]]


def set_up(config: Config, splits: Splits, processes: Processes) -> Setup:
    with processes.together():
        machine = find_machine(config, processes, training=True)
        pretrained = open_model(config.model)
        families.check_precision(pretrained.config, machine.precision)
        codec = _fit_codec(pretrained, config, splits)
        model = _load(pretrained, config, machine)
        model.generation_config = settings.for_training(model, codec, config)
        stores, warnings = _tokenize(codec, splits, start_id(model))

    epochs, batch_size = defaults.epochs_and_batch_size(config, len(splits.train))
    fitted = {
        **settings.describe(model.generation_config, codec),
        **{
            name: str(locate(path).resolve())
            for name in ("data", "val_data", "test_data")
            if (path := getattr(config, name)) and not (name == "test_data" and config.no_test)
        },
        "model": str(Path(config.model).expanduser().resolve())
        if Path(pretrained.location).exists()
        else config.model,
        "epochs": epochs,
        "batch_size": batch_size,
        "lr": config.lr or families.default_lr(model.config),
        "device": machine.device.type,
        "precision": machine.precision,
        "max_tokens": config.max_tokens
        or min(processes.gather(default_max_tokens(model, machine))),
    }
    setup = Setup(
        config.model_copy(update=fitted),
        machine,
        model,
        pretrained.revision,
        codec,
        splits,
        stores,
        warnings,
    )
    _check_processes_agree(setup)
    return setup


def _fit_codec(pretrained: Pretrained, config: Config, splits: Splits) -> Codec:
    codec = pretrained.codec(config, config.max_target_length)
    if config.max_target_length:
        return codec
    longest = int(codec.targets([pair.faq for pair in splits.train]).rows.lengths.max())
    limit = defaults.target_limit(longest, config.min_length or 0, codec.max_target_length)
    return replace(codec, max_target_length=limit)


def _load(pretrained: Pretrained, config: Config, machine: Machine) -> Any:
    if config.dropout is not None:
        families.set_dropout(pretrained.config, config.dropout)
    if machine.sharded and families.drops_layers(pretrained.config):
        log.warning("Layer drop is off: under FSDP, every process must run the same layers.")
        families.keep_all_layers(pretrained.config)
    torch.manual_seed(config.seed)  # For any weights that the checkpoint lacks.
    model = pretrained.load_weights()
    if config.gradient_checkpointing:
        recompute_activations(model)
    return model


def _tokenize(
    codec: Codec, splits: Splits, start: int
) -> tuple[dict[str, Batch], dict[str, list[str]]]:
    stores, warnings = {}, {}
    for name, pairs in vars(splits).items():
        stores[name], found = tokenize(codec, pairs, start, name)
        if name != "train":  # References are scored as they stand in the file, never as tokens.
            found = [warning for warning in found if f"{name} sources" in warning]
        for warning in found:
            log.warning(warning)
        warnings[name] = found + (
            warn_if_seen(pairs, splits.train, name) if name != "train" else []
        )
    return stores, warnings


def _check_processes_agree(setup: Setup) -> None:
    """Machines with different copies of the data would each follow a different plan."""
    processes = setup.machine.processes
    if processes.count == 1:
        return
    paths = {"data", "val_data", "test_data", "model", "out"}
    own = setup.config.model_dump(exclude=paths)
    own |= {f"the {name} pairs": digest(pairs) for name, pairs in vars(setup.splits).items()}
    first, *others = processes.gather(own)
    for rank, other in enumerate(others, 1):
        if differing := [name for name in first if first[name] != other[name]]:
            raise UserError(
                f"Processes 0 and {rank} differ in {', '.join(differing)}. Give every machine the "
                "same data and settings."
            )


def provenance(setup: Setup) -> dict[str, Any]:
    """What run.json records about the data, the model and the machine."""
    machine = setup.machine
    return {
        "data": {
            name: {"pairs": len(pairs), "sha256": digest(pairs)}
            for name, pairs in vars(setup.splits).items()
            if pairs
        },
        "model": {
            "name": setup.config.model,
            "revision": setup.revision,
        },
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
        "parallelism": "fsdp"
        if machine.sharded
        else "ddp"
        if machine.processes.launched
        else "none",
        "warnings": [warning for found in setup.warnings.values() for warning in found],
    }
