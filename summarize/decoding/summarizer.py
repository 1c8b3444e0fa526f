"""Texts in, summaries out, in order."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from summarize.config import Inference, parse
from summarize.decoding.exported import ExportedEngine
from summarize.evaluation.result import Prediction, output_warnings
from summarize.messages import log, progress
from summarize.models.extras import read_extras
from summarize.processes import Processes
from summarize.tokens.codec import Codec
from summarize.tokens.ragged import Ragged


class Engine(Protocol):
    @property
    def codec(self) -> Codec: ...

    @property
    def name(self) -> str | None:
        """For the signature. None for the model itself, run by torch."""

    @property
    def settings(self) -> dict[str, Any]:
        """The decoding settings in force, for people to read."""

    def search(self, sources: Ragged) -> Iterator[dict[int, list[int]]]:
        """Batch by batch, each row's number and its generated ids, end token included."""


def open_engine(model: str, asked: Inference, processes: Processes) -> Engine:
    folder = Path(model).expanduser()
    if "export" in (extras := read_extras(folder)):
        return ExportedEngine(folder, extras, asked, processes)
    from summarize.decoding.engine import load_engine  # Only now, because it imports torch.

    return load_engine(model, asked, processes)


def search_all(engine: Engine, sources: Ragged) -> list[list[int]]:
    found: dict[int, list[int]] = {}
    with progress("decoding", len(sources)) as advance:
        for batch in engine.search(sources):
            found |= batch
            advance(len(found), "")
    return [found[row] for row in range(len(sources))]


def predict(engine: Engine, sources: Ragged) -> list[Prediction]:
    codec = engine.codec
    return [
        Prediction(codec.vocabulary.decode(ids), len(ids) >= codec.max_target_length)
        for ids in search_all(engine, sources)
    ]


def by_length(sources: Ragged) -> list[int]:
    """Dealing sources out in this order gives each process about the same number of tokens."""
    return np.argsort(-sources.lengths, kind="stable").tolist()


def decode(engine: Engine, sources: Ragged, processes: Processes) -> list[Prediction]:
    """One prediction for each source, in order, on every process."""
    return processes.share_out(by_length(sources), lambda rows: predict(engine, sources.take(rows)))


def summarize_texts(engine: Engine, texts: Sequence[str], processes: Processes) -> list[str]:
    """A blank text gets a blank summary. What was cut or lost is reported."""
    rows = [row for row, text in enumerate(texts) if text.strip()]
    sources = engine.codec.sources([texts[row].strip() for row in rows])
    predictions = decode(engine, sources.rows, processes)
    for warning in sources.warnings() + output_warnings(predictions):
        log.warning(warning)
    summaries = [""] * len(texts)
    for row, prediction in zip(rows, predictions, strict=True):
        summaries[row] = prediction.text
    return summaries


class Summarizer:
    """A model with its prefix, limits and decoding settings. Make one with `Summarizer.load`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @classmethod
    def load(cls, model: str | os.PathLike[str], **settings: Any) -> "Summarizer":
        """Open a run, a model folder, an export or a Hub name. `settings` replace its own."""
        return cls(open_engine(os.fspath(model), parse(Inference, settings), Processes()))

    def __call__(self, texts: Iterable[str]) -> list[str]:
        """One summary for each text, in order."""
        sources = list(texts)
        if isinstance(texts, str) or not all(isinstance(text, str) for text in sources):
            raise TypeError("texts must be a list of strings; for one text, pass [text]")
        return summarize_texts(self._engine, sources, Processes())
