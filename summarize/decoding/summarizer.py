"""Texts in, summaries out, in order."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol

from summarize.config import Inference, parse
from summarize.data.arguments import as_list
from summarize.data.findings import warn
from summarize.data.rows import filled
from summarize.data.template import Template
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.exported import ExportedEngine
from summarize.decoding.limits import Ranked
from summarize.evaluation.result import Prediction, limit_findings
from summarize.models.extras import read_extras
from summarize.runtime.logging import progress
from summarize.runtime.processes import Processes

# transformers patches torch while it loads a model, and decoding borrows torch's random state and
# transformers' log level. All of those are the whole process's, so threads take turns.
_USING_TORCH = threading.RLock()


class Engine(Protocol):
    """What decodes: a torch model, or an export."""

    @property
    def codec(self) -> Codec: ...

    @property
    def name(self) -> str | None:
        """The engine's name in a signature, or None for the model itself under torch."""

    @property
    def settings(self) -> dict[str, Any]:
        """The decoding settings in force, for people to read."""

    def search(self, sources: Ragged) -> Iterator[dict[int, Ranked]]:
        """Yield, a batch at a time, each row's number with its candidates."""


def open_engine(model: str, asked: Inference, processes: Processes, candidates: int = 1) -> Engine:
    """Open an export, or else a run, a model folder or a Hub name."""
    folder = Path(model).expanduser()
    if "export" in (extras := read_extras(folder)):
        return ExportedEngine(folder, extras, asked, processes, candidates)
    from summarize.decoding.engine import load_engine  # Only now, because it imports torch.

    return load_engine(model, asked, processes, candidates)


def _ranked(engine: Engine, sources: Ragged) -> list[Ranked]:
    found: dict[int, Ranked] = {}
    with progress("decoding", len(sources)) as advance:
        for batch in engine.search(sources):
            found |= batch
            advance(len(found), "")
    return [found[row] for row in range(len(sources))]


def search_all(engine: Engine, sources: Ragged) -> list[list[int]]:
    """Each source's best summary, as ids."""
    return [ranked[0] for ranked in _ranked(engine, sources)]


def predict(engine: Engine, sources: Ragged) -> list[Prediction]:
    """One prediction for each source, in order, on this process alone."""
    text, limit = engine.codec.vocabulary.decode, engine.codec.max_target_length
    return [
        Prediction(text(best), len(best) >= limit, tuple(map(text, others)))
        for best, *others in _ranked(engine, sources)
    ]


def decode(engine: Engine, sources: Ragged, processes: Processes) -> list[Prediction]:
    """One prediction for each source, in order, on every process."""
    # Dealt out in this order, each process gets about the same number of tokens.
    return processes.share_out(
        sources.longest_first(), lambda rows: predict(engine, sources.take(rows))
    )


class Stream:
    """Summarizes texts a chunk at a time, and keeps count of what was cut or lost."""

    def __init__(self, engine: Engine, processes: Processes) -> None:
        self._engine, self._processes = engine, processes
        self._losses, self._hit_limit = engine.codec.sources([]).losses, 0

    def __call__(self, texts: Sequence[str]) -> list[Prediction]:
        """A blank text gets a blank summary."""
        rows = [row for row, text in enumerate(texts) if text.strip()]
        sources = self._engine.codec.sources([texts[row].strip() for row in rows])
        found = dict(zip(rows, decode(self._engine, sources.rows, self._processes), strict=True))
        self._losses += sources.losses
        self._hit_limit += sum(prediction.hit_limit for prediction in found.values())
        return [found.get(row, Prediction("")) for row in range(len(texts))]

    def warn(self) -> None:
        warn(self._losses.findings() + limit_findings(self._hit_limit, self._losses.count))


class Summarizer:
    """A model with its prefix, limits and decoding settings. Make one with `Summarizer.load`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @classmethod
    def load(cls, model: str | os.PathLike[str], **settings: Any) -> "Summarizer":
        """Open a run, a model folder, an export or a Hub name. `settings` replace its own."""
        with _USING_TORCH:
            return cls(open_engine(os.fspath(model), parse(Inference, settings), Processes()))

    def __call__(self, texts: Iterable[str | Mapping[str, Any]]) -> list[str]:
        """One summary for each text, in order.

        A model with a template also takes a dict of the template's fields for each.
        """
        sources = as_list(texts, "texts")
        if template := self._engine.codec.source_template:
            sources = filled(sources, Template(template))
        if not all(isinstance(text, str) for text in sources):
            raise TypeError("texts must be a list of strings; for one text, pass [text]")
        with nullcontext() if isinstance(self._engine, ExportedEngine) else _USING_TORCH:
            stream = Stream(self._engine, Processes())
            predictions = stream(sources)
        stream.warn()
        return [prediction.text for prediction in predictions]
