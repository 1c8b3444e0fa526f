"""The checks behind `evaluation.unsupported`, a file for each pair of kinds."""

from typing import Literal, NamedTuple

Kind = Literal["number", "unit", "name", "word"]


class Mark(NamedTuple):
    """A passage, `summary[start:end]`, that the source does not bear out."""

    text: str
    start: int
    end: int
    kind: Kind
