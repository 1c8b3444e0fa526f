"""The experiments, and the tables that they fill. Only rows of a table decode the test split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Experiment:
    """`settings` are those of `train`; or, with `decodes`, those to decode that run with.

    `shuffled` deals all the pairs at random into splits of the same sizes.
    """

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    decodes: "Experiment | None" = None
    shuffled: bool = False


class Table(NamedTuple):
    """Each row is compared with the first."""

    title: str
    split: str
    rows: Sequence[Experiment]


OUTSIDE = "mediqa"

PLAIN = Experiment("plain", {"recipe": "plain"})
BEST = Experiment("best", {"recipe": "best", "seeds": [1, 2, 3]})
_METHODS = [
    PLAIN,
    Experiment("qfcl", {"recipe": "qfcl"}),
    Experiment("lora", {"lora_rank": 16}),
    Experiment("averaging", {"average_last": 0.5}),
    Experiment("smoothing", {"label_smoothing": 0.1}),
    Experiment("rerank", {"rerank": True}),
    BEST,
]
_DECODINGS = [
    Experiment("8-beams", {"beams": 8}, decodes=PLAIN),
    Experiment("penalty-0.5", {"length_penalty": 0.5}, decodes=PLAIN),
    Experiment("penalty-0", {"length_penalty": 0.0}, decodes=PLAIN),
]
# A third less time on a CPU that has bf16, and what a GPU would train in.
_LARGER = {"recipe": "best", "precision": "bf16"}
_MODELS = [
    Experiment("flan-t5-base", {**_LARGER, "model": "google/flan-t5-base"}),
    Experiment("bart-large-cnn", {**_LARGER, "model": "facebook/bart-large-cnn"}),
]
_SHUFFLED = [Experiment("random-best", {"recipe": "best"}, shuffled=True)]

TABLES = [
    Table("Methods, on the test split", "test", _METHODS),
    Table("Methods, on the validation split", "val", _METHODS + _DECODINGS),
    Table("Models, on the test split", "test", [BEST, *_MODELS]),
    Table("On a random split's test pairs", "test", _SHUFFLED),
    Table("On the MEDIQA validation set", OUTSIDE, [PLAIN, BEST, *_MODELS]),
]
CATALOGUE = {row.name: row for table in TABLES for row in table.rows}
