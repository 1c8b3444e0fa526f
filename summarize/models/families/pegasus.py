"""Pegasus."""

from typing import Any

from torch import Tensor

from summarize.models.families.base import Family
from summarize.models.families.marian import MarianBlocks


class PegasusBlocks(MarianBlocks):
    """Marian's embeddings. The blocks norm their inputs, so each stack ends in a norm."""

    def _end(self, stack: Any, states: Tensor) -> Tensor:
        return stack.layer_norm(states)


class Pegasus(Family):
    model_types = ("pegasus",)
    blocks = PegasusBlocks
