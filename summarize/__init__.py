"""Fine-tune BART or T5 for summarization and get ROUGE figures you can publish.

The names in `__all__` are the public interface. Submodules are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from summarize.batching.loaders import PairBatches, TensorBatches, random_token_batches
    from summarize.data.corpus.splits import load_dataset
    from summarize.data.pairs import Pair
    from summarize.decoding.summarizer import Summarizer
    from summarize.evaluation.scoring import score
    from summarize.evaluation.unsupported import unsupported
    from summarize.runtime.errors import UserError
    from summarize.training.objectives.base import Objective
    from summarize.workflows.train import train

__version__ = "0.1.0"

__all__ = [
    "Objective",
    "Pair",
    "PairBatches",
    "Summarizer",
    "TensorBatches",
    "UserError",
    "load_dataset",
    "random_token_batches",
    "score",
    "train",
    "unsupported",
]

# Loaded on first use, so that reading and scoring never wait for torch.
_HOMES = {
    "Objective": "training.objectives.base",
    "Pair": "data.pairs",
    "PairBatches": "batching.loaders",
    "Summarizer": "decoding.summarizer",
    "TensorBatches": "batching.loaders",
    "UserError": "runtime.errors",
    "load_dataset": "data.corpus.splits",
    "random_token_batches": "batching.loaders",
    "score": "evaluation.scoring",
    "train": "workflows.train",
    "unsupported": "evaluation.unsupported",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'summarize' has no attribute {name!r}")
    return getattr(import_module(f"summarize.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
