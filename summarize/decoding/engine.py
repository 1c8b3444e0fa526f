"""Decoding with a torch model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from summarize.batching.plan import fill, longest_first
from summarize.config import Inference
from summarize.decoding import settings
from summarize.machine import Machine, find_machine
from summarize.models import families
from summarize.models.loading import open_model, quiet_transformers
from summarize.models.memory import default_max_tokens
from summarize.processes import Processes
from summarize.tokens.codec import Codec
from summarize.tokens.ragged import Ragged


@dataclass(frozen=True)
class TorchEngine:
    """Searches as `model.generation_config` says."""

    model: Any
    codec: Codec
    machine: Machine
    max_tokens: int

    @property
    def settings(self) -> dict[str, Any]:
        described = settings.describe(self.model.generation_config, self.codec)
        half = self.machine.precision != "fp32"
        return described | ({"precision": self.machine.precision} if half else {})

    def search(self, sources: Ragged) -> Iterator[tuple[int, list[int]]]:
        self.model.eval()
        room = self.max_tokens // self.model.generation_config.num_beams
        for rows in fill(longest_first(sources.lengths), [sources.lengths], room):
            with torch.no_grad(), self.machine.autocast():
                outputs = self._generate(sources.take(rows))
            yield from zip(rows, outputs, strict=True)

    def _generate(self, sources: Ragged) -> list[list[int]]:
        device, ends = self.machine.device, self.model.generation_config.eos_token_id
        with quiet_transformers():
            outputs = self.model.generate(
                input_ids=torch.as_tensor(
                    sources.padded(self.codec.vocabulary.pad_id), device=device
                ),
                attention_mask=torch.as_tensor(sources.mask(), dtype=torch.long, device=device),
                use_cache=True,
            )
        ends = ends if isinstance(ends, list) else [ends]
        rows = outputs[:, 1:].tolist()
        return [row[: next((i + 1 for i, t in enumerate(row) if t in ends), None)] for row in rows]


def load_engine(name: str, asked: Inference, processes: Processes) -> TorchEngine:
    machine = find_machine(asked, processes, training=False)
    pretrained = open_model(name)
    families.check_precision(pretrained.config, machine.precision)
    if asked.max_source_length is None:
        saved = pretrained.extras.get("max_source_length")
        asked = asked.model_copy(update={"max_source_length": saved})
    model = pretrained.load_weights()
    codec = pretrained.codec(asked, asked.max_target_length or settings.saved_limit(model))
    model.generation_config = settings.for_saved_model(model, codec, asked)
    max_tokens = asked.max_tokens or default_max_tokens(model, machine)
    return TorchEngine(model.to(machine.device), codec, machine, max_tokens)
