"""What `summarize.train` can be given that no flag or file can hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any


@dataclass(frozen=True)
class FromPython:
    """`data` has those of `data`, `val_data` and `test_data` that are objects."""

    data: Mapping[str, Any] = field(default_factory=dict)
    objective: Callable[[Any], Any] | None = None

    def __bool__(self) -> bool:
        return bool(self.data) or self.objective is not None

    @property
    def objective_name(self) -> str | None:
        maker = self.objective.func if isinstance(self.objective, partial) else self.objective
        return None if maker is None else getattr(maker, "__name__", type(maker).__name__)

    @property
    def record(self) -> dict[str, Any]:
        """For run.json, so that a resumed run asks for them again."""
        return {"data_objects": list(self.data), "objective": self.objective_name}
