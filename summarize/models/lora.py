"""LoRA, through peft. The adapters exist only in training: what is saved is an ordinary model."""

from typing import Any

import torch
from torch import Tensor, nn

from summarize.runtime.errors import UserError


def import_peft(needed_by: str) -> Any:
    try:
        import peft
    except ImportError as error:
        raise UserError(
            f"{needed_by} needs peft. Run `make setup EXTRAS=lora`, or `pip install peft`."
        ) from error
    return peft


def add_adapters(model: Any, rank: int) -> None:
    """Add adapters to every linear layer but the output layer, and freeze all other weights."""
    peft = import_peft("--lora-rank")
    output = model.get_output_embeddings()
    layers = [n for n, m in model.named_modules() if isinstance(m, nn.Linear) and m is not output]
    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers)
    peft.inject_adapter_in_model(config, model)


def _adapted(model: Any) -> dict[str, Any]:
    return {name: module for name, module in model.named_modules() if hasattr(module, "lora_A")}


@torch.no_grad()
def merged_weights(model: Any) -> dict[str, Tensor] | None:
    """The state dict with the adapters merged in, or None if the model has none.

    The model is left alone: merging into it and back out would round its frozen weights.
    """
    if not (layers := _adapted(model)):
        return None
    weights = {
        name.replace(".base_layer.", "."): tensor
        for name, tensor in model.state_dict().items()
        if ".lora_" not in name
    }
    for name, layer in layers.items():
        weights[f"{name}.weight"] = (layer.weight + layer.get_delta_weight("default")).cpu()
    return weights


def remove_adapters(model: Any) -> None:
    """Put the plain linear layers back. What the adapters learnt is lost."""
    for name, layer in _adapted(model).items():
        model.set_submodule(name, layer.get_base_layer())
