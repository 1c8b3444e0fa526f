"""Checking that the processes of a launch decode alike. Each machine loads its own model."""

from summarize.decoding.summarizer import Engine
from summarize.runtime.processes import Processes


def check_engines_agree(engine: Engine, processes: Processes) -> None:
    """Refuse processes whose summaries would be those of different models. All must call this."""
    if processes.count == 1:
        return
    from summarize.decoding.engine import TorchEngine  # These import torch.
    from summarize.models.digest import weights_digest

    assert isinstance(engine, TorchEngine)  # An export runs in one process.
    processes.check_same({"the model's weights": weights_digest(engine.model), **engine.settings})
