"""LoRA through peft: adapters in training, and an adapter folder as --model. Both are merged."""

import json
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from summarize.models.embeddings import resize_tables
from summarize.runtime.errors import UserError
from summarize.runtime.hub import loading

_WHOLE_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_TABLE = re.compile(
    r"\.(?:shared|embed_tokens|lm_head)(?:\.token_adapter)?(?:\.base_layer)?\.weight$"
)


def add_adapters(model: Any, rank: int) -> None:
    """Add adapters to every linear layer but the output layer, and freeze all other weights."""
    peft = _import_peft("--lora-rank")
    output = model.get_output_embeddings()
    kinds = nn.Linear | Conv1D  # GPT-2's linear layers hold their weights transposed.
    layers = [n for n, m in model.named_modules() if isinstance(m, kinds) and m is not output]
    # Mamba's kernels read this layer's weight without calling it, so peft refuses to adapt it.
    mixers = [name for name, module in model.named_modules() if hasattr(module, "conv1d")]
    layers = [name for name in layers if name.removesuffix(".out_proj") not in mixers]
    transposed = any(isinstance(module, Conv1D) for module in model.modules())
    options = {"target_modules": layers, "fan_in_fan_out": transposed}
    peft.inject_adapter_in_model(peft.LoraConfig(r=rank, lora_alpha=2 * rank, **options), model)
    for weight in model.parameters():
        if weight.requires_grad:  # Adapters are made in the frozen weights' precision.
            weight.data = weight.data.float()


@torch.no_grad()
def merged_weights(model: Any) -> dict[str, Tensor] | None:
    """Return the state dict with the adapters merged in, or None if the model has none.

    The model is left alone: merging into it and back out would round its frozen weights.
    """
    if not (layers := _lora_layers(model)):
        return None
    weights = {
        name.replace(".base_layer.", "."): tensor
        for name, tensor in model.state_dict().items()
        if ".lora_" not in name
    }
    for name, layer in layers.items():
        merged = layer.weight + layer.get_delta_weight("default")
        weights[f"{name}.weight"] = merged.to("cpu", layer.weight.dtype)
    return weights


def remove_adapters(model: Any) -> None:
    """Put the plain linear layers back. What the adapters learnt is lost."""
    for name, layer in _lora_layers(model).items():
        model.set_submodule(name, layer.get_base_layer())


class Adapter(NamedTuple):
    """An adapter's folder, and the name and the Hub revision of its base model.

    `rows` is the size of the embeddings or output layer that were saved with the adapter, if any.
    """

    folder: Path
    base: str
    revision: str | None
    rows: int | None

    def merge_into(self, model: Any) -> Any:
        """Return the base model with the adapter merged in, and the same weights frozen."""
        if self.rows and self.rows != model.config.vocab_size:
            resize_tables(model, self.rows)
        frozen = {name for name, weight in model.named_parameters() if not weight.requires_grad}
        peft = _import_peft(f"The adapter {self.folder}")
        # peft marks a model with an output layer of its own as untied. Saved like that, its encoder
        # and decoder would lose the embeddings that they share.
        configs = [module.config for module in model.modules() if hasattr(module, "config")]
        tied = [config for config in configs if getattr(config, "tie_word_embeddings", False)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Input and output embeddings are no longer tied")
            adapted = peft.PeftModel.from_pretrained(model, str(self.folder), torch_device="cpu")
            merged = adapted.merge_and_unload()
        for config in tied:
            config.tie_word_embeddings = True
        for name, weight in merged.named_parameters():
            weight.requires_grad_(name not in frozen)
        return merged


def find_adapter(folder: Path) -> Adapter | None:
    """Return the adapter in a folder, or None if the folder has none, or has a whole model."""
    file = folder / "adapter_config.json"
    if not file.is_file() or any(any(folder.glob(pattern)) for pattern in _WHOLE_WEIGHTS):
        return None
    peft = _import_peft(f"The adapter {folder}")
    try:
        config = json.loads(file.read_bytes())
        base = config["base_model_name_or_path"].strip()
    except (ValueError, KeyError, TypeError, AttributeError):
        base = ""
    if not base:
        raise UserError(f"{file} names no base model. Set base_model_name_or_path there.")
    if config.get("num_virtual_tokens"):
        raise UserError(
            f"{folder} holds a learnt prompt, which cannot be merged into a model's weights. "
            "Use an adapter such as LoRA."
        )
    if not any((folder / f"adapter_model.{kind}").is_file() for kind in ("safetensors", "bin")):
        # peft would look for the folder's name on the Hub.
        raise UserError(f"{folder} has no adapter_model.safetensors. Check that it is whole.")
    with loading(str(folder), "adapter"):
        weights = peft.load_peft_weights(str(folder), device="cpu")
    rows = max((len(one) for name, one in weights.items() if _TABLE.search(name)), default=None)
    return Adapter(folder, base, config.get("revision"), rows)


def _lora_layers(model: Any) -> dict[str, Any]:
    return {name: module for name, module in model.named_modules() if hasattr(module, "lora_A")}


def _import_peft(needed_by: str) -> Any:
    try:
        import peft
    except ImportError as error:
        raise UserError(
            f"{needed_by} needs peft. Run `make setup EXTRAS=lora`, or `pip install peft`."
        ) from error
    return peft
