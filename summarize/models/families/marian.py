"""Marian."""

from typing import Any

from torch import Tensor

from summarize.models.families.bart import BartBlocks
from summarize.models.families.base import Family


class MarianBlocks(BartBlocks):
    """BART's blocks, after scaled embeddings with fixed positions and no norm."""

    def _begin(self, stack: Any, embedded: Tensor, positions: Tensor) -> Tensor:
        return (embedded * stack.embed_scale + stack.embed_positions(None, 0, positions))[None]


class Marian(Family):
    model_types = ("marian",)
    blocks = MarianBlocks
