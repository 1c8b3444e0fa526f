"""From settings and pairs to a model that is ready to train. Every check comes before a step."""

from dataclasses import dataclass
from importlib.metadata import version
from platform import platform, python_version
from typing import Any

import torch

import summarize
from summarize import runs
from summarize.batching.batch import Batch
from summarize.config import Config, Trait, settings_with
from summarize.data.audit import Audit, audit_pairs
from summarize.data.layout import lasting_name
from summarize.data.negatives import MadeNegatives
from summarize.data.splits import SETTINGS, Splits
from summarize.data.tokens.codec import Codec
from summarize.decoding import settings
from summarize.decoding.reranking import Reranker
from summarize.models import lora
from summarize.models.loading import Pretrained, open_model, start_id
from summarize.models.memory import default_max_tokens, recompute_activations
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine, find_machine
from summarize.runtime.processes import Processes
from summarize.training import defaults
from summarize.training.contrastive import Contrastive, Negatives
from summarize.training.objectives import CrossEntropy, MakeObjective, Objective
from summarize.training.tokenizing import tokenize_splits
from summarize.training.tracking import check_installed

_LIBRARIES = ("torch", "transformers", "accelerate", "tokenizers", "rouge-score")


@dataclass(frozen=True)
class Setup:
    config: Config
    machine: Machine
    model: Any
    objective: Objective
    revision: str | None
    codec: Codec
    splits: Splits
    stores: dict[str, Batch]
    audit: Audit
    reranker: Reranker | None


def set_up(
    config: Config,
    splits: Splits,
    processes: Processes,
    revision: str | None,
    custom: MakeObjective | None,
) -> Setup:
    """`revision` is the Hub commit that a resumed run began with; `custom`, the user's own loss."""
    with processes.together():
        check_installed(config)
        machine = find_machine(config, processes, training=True)
        pretrained = open_model(config.model)
        if revision not in (None, pretrained.revision):
            pretrained = open_model(config.model, revision)
        pretrained.family.check_precision(machine.precision)
        audit = audit_pairs(splits.named)
        codec, tokens = tokenize_splits(pretrained, config, splits.named, audit)
        for warning in audit.all_warnings:
            log.warning(warning)
        model = _load(pretrained, config, machine)
        model.generation_config = settings.for_training(model, codec, config)
        objective = _objective(model, config, codec, splits, custom)
        ids = start_id(model), codec.vocabulary.pad_id
        stores = {name: Batch(*sides, *ids) for name, sides in tokens.items()}

    epochs, batch_size = defaults.epochs_and_batch_size(config, len(splits.train))
    copies = config.contrasts + bool(config.average_last)
    fitted = {
        **settings.describe(model.generation_config, codec),
        **splits.field_names,
        **{
            name: lasting_name(data)
            for name in SETTINGS.values()
            if (data := getattr(config, name))
        },
        "model": runs.lasting_name(config.model),
        "epochs": epochs,
        "batch_size": batch_size,
        "lr": config.lr or pretrained.family.default_lr(adapters=bool(config.lora_rank)),
        "device": machine.device.type,
        "precision": machine.precision,
        "max_tokens": config.max_tokens
        or min(processes.gather(default_max_tokens(model, machine, copies))),
    }
    setup = Setup(
        config.model_copy(update=fitted),
        machine,
        model,
        objective,
        pretrained.revision,
        codec,
        splits,
        stores,
        audit,
        Reranker.fit(splits.train) if config.rerank else None,
    )
    _check_processes_agree(setup)
    return setup


def _load(pretrained: Pretrained, config: Config, machine: Machine) -> Any:
    if config.dropout is not None:
        pretrained.family.set_dropout(config.dropout)
    if machine.sharded and pretrained.family.drops_layers:
        log.warning("Layer drop is off: under FSDP, every process must run the same layers.")
        pretrained.family.keep_all_layers()
    torch.manual_seed(config.seed)  # For any weights that the checkpoint lacks.
    model = pretrained.load_weights()
    if config.lora_rank:
        lora.add_adapters(model, config.lora_rank)
    if config.gradient_checkpointing:
        recompute_activations(model)
    return model


def _objective(
    model: Any, config: Config, codec: Codec, splits: Splits, custom: MakeObjective | None
) -> Objective:
    if custom is not None:
        if config.contrasts or config.label_smoothing:
            raise UserError(
                "An objective of your own replaces label smoothing and the contrastive losses. "
                "Pass label_smoothing=0, and leave the contrast weights at 0."
            )
        if not isinstance(objective := custom(model), Objective) or objective.model is not model:
            raise UserError("`objective` must make a summarize.Objective of the model it is given.")
        return objective
    if not config.contrasts:
        return CrossEntropy(model, config.label_smoothing)
    negatives: Negatives | None = None
    if config.contrast_hard_weight:
        negatives = splits.negatives or (made := MadeNegatives(splits.train))
        count = splits.negatives.digest["pairs"] if splits.negatives else made.with_focus
        how = "The data has hard negatives" if splits.negatives else "Found a focus to swap"
        say = log.info if count else log.warning
        say(f"{how} for {count:,} of {len(splits.train):,} training pairs.")
    return Contrastive(model, config, codec, negatives)


def _check_processes_agree(setup: Setup) -> None:
    """Machines with different copies of the data would each follow a different plan."""
    processes = setup.machine.processes
    if processes.count == 1:
        return
    own = setup.config.model_dump(exclude=settings_with(Trait.PATH))
    own |= {f"the {name} pairs": setup.splits.hashes.get(name) for name in (*SETTINGS, "negatives")}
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
        "data": setup.splits.hashes,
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
        "warnings": setup.splits.warnings + setup.audit.all_warnings,
    }
