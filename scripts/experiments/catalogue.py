"""The experiments. Only rows of the final table decode the test split."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Experiment:
    """`settings` are those of `train`; or, with `decodes`, those to decode that run with."""

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    final: bool = False
    decodes: str | None = None


# The reference of every paired interval. Each other experiment changes it as its settings say.
PLAIN = Experiment("plain", {"recipe": "plain"}, final=True)

CATALOGUE = [
    PLAIN,
    Experiment("qfcl", {"recipe": "qfcl"}, final=True),
    Experiment("lora", {"lora_rank": 16}, final=True),
    Experiment("averaging", {"average_last": 0.5}, final=True),
    Experiment("smoothing", {"label_smoothing": 0.1}, final=True),
    Experiment("8-beams", {"beams": 8}, decodes="plain"),
    Experiment("penalty-0.5", {"length_penalty": 0.5}, decodes="plain"),
    Experiment("penalty-0", {"length_penalty": 0.0}, decodes="plain"),
]
