"""A start-up check that has passed is remembered, since it is a tenth of a short command."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import constants

from summarize.runtime.machine import Machine

_PACKAGE = Path(__file__).parents[2]
# A smaller model is checked in a few hundredths of a second.
_FEWEST_WEIGHTS = 10_000_000


class Verdict:
    """Whether a job's check has passed for this configuration, these libraries and this code.

    Only in float32 on a CPU. Elsewhere the check is also one of the device's own kernels.
    """

    def __init__(self, model: Any, machine: Machine, job: str) -> None:
        self._file: Path | None = None
        plain = machine.device.type == "cpu" and machine.precision == "fp32"
        if plain and model.num_parameters() >= _FEWEST_WEIGHTS:
            code = [path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))]
            versions = torch.__version__, transformers.__version__
            facts = repr((job, model.config.to_json_string(), versions)).encode()
            name = hashlib.sha256(b"".join([facts, *code])).hexdigest()
            self._file = Path(constants.HF_ASSETS_CACHE, "summarize", "checks", name)

    @property
    def has_passed(self) -> bool:
        with suppress(OSError):
            return self._file is not None and self._file.exists()
        return False

    def remember(self) -> None:
        if self._file:
            with suppress(OSError):  # Without a cache, the check is only made each time.
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.touch()
