"""Texts in, summaries out, in order."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from summarize.config.schema import Decoding, Inference, parse
from summarize.data.corpus.rows import filled
from summarize.data.fields import Template
from summarize.data.findings import warn
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.decoding.engine import Ranked, min_lengths
from summarize.decoding.exported import Export
from summarize.decoding.guard import Guard, Guarded
from summarize.evaluation.result import Prediction, limit_findings
from summarize.models.extras import read_extras
from summarize.runtime.errors import UserError, as_list
from summarize.runtime.logging import log, progress
from summarize.runtime.processes import Processes

# transformers patches torch while it loads a model, and decoding borrows torch's random state and
# transformers' log level. All of those are the whole process's, so threads take turns.
_USING_TORCH = threading.RLock()
# The languages are a state of the tokenizer, and the other settings one of the loaded model.
_FOR_ONE_CALL = {*Decoding.model_fields, "seed", "early_stopping"}
_FOR_ONE_CALL -= {"source_language", "target_language"}
_ROWS_NAMED = 10


class Engine(Protocol):
    """What decodes: a torch model, or an export."""

    @property
    def codec(self) -> Codec: ...

    @property
    def name(self) -> str | None:
        """The engine's name in a signature, or None for the model itself under torch."""

    @property
    def guard(self) -> Guard | None: ...

    @property
    def candidates(self) -> int:
        """How many summaries of each source are wanted."""

    @property
    def settings(self) -> dict[str, Any]:
        """The decoding settings in force, for people to read."""

    def search(self, sources: Ragged) -> Iterator[dict[int, Ranked]]:
        """Yield, a batch at a time, each row's number with its finished beams."""

    def log_probabilities(self, sources: Ragged, summaries: Ragged) -> list[float]:
        """The sum over each summary's tokens, given its source."""


class Model(Protocol):
    """A saved model or an export, which is loaded once and makes engines."""

    def engine(self, asked: Inference, candidates: int = 1) -> Engine: ...


def open_saved(model: str, asked: Inference, processes: Processes) -> Model:
    """Open an export, or else a run, a model folder or a Hub name."""
    folder = Path(model).expanduser()
    if "export" in (extras := read_extras(folder)):
        return Export(folder, extras, asked, processes)
    from summarize.decoding.torch_engine import SavedModel  # Only now, because it imports torch.

    return SavedModel(model, asked, processes)


def open_engine(model: str, asked: Inference, processes: Processes, candidates: int = 1) -> Engine:
    return open_saved(model, asked, processes).engine(asked, candidates)


def _ranked(engine: Engine, sources: Ragged) -> list[Ranked]:
    found: dict[int, Ranked] = {}
    with progress("decoding", len(sources)) as advance:
        for batch in engine.search(sources):
            found |= batch
            advance(len(found), "")
    return [found[row] for row in range(len(sources))]


def search_all(engine: Engine, sources: Ragged) -> list[list[int]]:
    """Each source's best beam as ids, before the guard edits it."""
    return [ranked[0] for ranked in _ranked(engine, sources)]


def predict(engine: Engine, sources: Ragged, confidence: bool = False) -> list[Prediction]:
    """One prediction for each source, in order, on this process alone."""
    codec, asked = engine.codec, engine.settings
    limits = asked["min_length"], asked.get("min_length_ratio"), codec.max_target_length
    each = enumerate(zip(_ranked(engine, sources), min_lengths(sources, *limits), strict=True))
    found = [_prediction(engine, sources[row], beams, least) for row, (beams, least) in each]
    if not (confidence and found):
        return [prediction for prediction, _ in found]
    summaries = Ragged.of([ids for _, ids in found])
    means = np.divide(engine.log_probabilities(sources, summaries), summaries.lengths).tolist()
    return [one._replace(confidence=mean) for (one, _), mean in zip(found, means, strict=True)]


def _prediction(
    engine: Engine, source: Ints, beams: Ranked, min_length: int
) -> tuple[Prediction, list[int]]:
    """The prediction that the guard makes of a source's beams, and the ids of its text."""
    codec, guard, text = engine.codec, engine.guard, engine.codec.vocabulary.decode
    texts = list(map(text, beams))

    def ids_of(summary: str) -> list[int]:
        return codec.targets([summary]).rows[0].tolist()

    def is_long_enough(summary: str) -> bool:
        return not min_length or len(ids_of(summary)) >= min_length

    read = text(source.tolist()) if guard else ""
    best = guard.choose(read, texts, is_long_enough) if guard else Guarded(texts[0], 0)
    others = (texts[: best.beam] + texts[best.beam + 1 :])[: engine.candidates - 1]
    if guard:
        others = [guard.choose(read, [other], is_long_enough).text for other in others]
    ids = beams[best.beam]
    hit_limit = len(ids) >= codec.max_target_length
    prediction = Prediction(best.text, hit_limit, tuple(others), left_out=best.left_out)
    return prediction, ids if best.text == texts[best.beam] else ids_of(best.text)


def decode(
    engine: Engine, sources: Ragged, processes: Processes, confidence: bool = False
) -> list[Prediction]:
    """One prediction for each source, in order, on every process."""
    # Dealt out in this order, each process gets about the same number of tokens.
    return processes.share_out(
        sources.longest_first(), lambda rows: predict(engine, sources.take(rows), confidence)
    )


def with_cuts(
    predictions: Sequence[Prediction], codec: Codec, texts: Iterable[str], sources: Ragged
) -> list[Prediction]:
    """Mark each prediction whose source was cut, given the sources as `texts` and as ids."""
    return [
        prediction._replace(source_cut_at=codec.cut_at(text, sources[row]))
        for row, (prediction, text) in enumerate(zip(predictions, texts, strict=True))
    ]


class Stream:
    """Summarizes texts a chunk at a time, and keeps count of what was cut or lost."""

    def __init__(self, engine: Engine, processes: Processes, confidence: bool = False) -> None:
        self._engine, self._processes, self._confidence = engine, processes, confidence
        self._losses, self._hit_limit = engine.codec.sources([]).losses, 0
        self._count, self._first_cuts = 0, list[int]()
        self._shortened, self._first_shortened = 0, list[int]()

    def __call__(self, texts: Sequence[str]) -> list[Prediction]:
        """A blank text gets a blank summary."""
        rows = [row for row, text in enumerate(texts) if text.strip()]
        codec, stripped = self._engine.codec, [texts[row].strip() for row in rows]
        sources = codec.sources(stripped, lambda at: f"Text {self._count + rows[at] + 1:,}")
        decoded = decode(self._engine, sources.rows, self._processes, self._confidence)
        found = dict(zip(rows, with_cuts(decoded, codec, stripped, sources.rows), strict=True))
        self._losses += sources.losses
        self._hit_limit += sum(prediction.hit_limit for prediction in decoded)
        cut = [self._count + row + 1 for row in rows if found[row].source_cut_at is not None]
        self._first_cuts = (self._first_cuts + cut)[:_ROWS_NAMED]
        shortened = [self._count + row + 1 for row in rows if found[row].left_out]
        self._first_shortened = (self._first_shortened + shortened)[:_ROWS_NAMED]
        self._shortened += len(shortened)
        self._count += len(texts)
        return [found.get(row, Prediction("")) for row in range(len(texts))]

    def warn(self) -> None:
        warn(self._losses.findings() + limit_findings(self._hit_limit, self._losses.count))
        if 0 < self._losses.cut < self._count:
            numbers = _listed(self._first_cuts, self._losses.cut)
            log.warning(f"The sources that were cut, counting from 1: {numbers}.")
        if self._shortened:
            log.warning(
                "The guard left out a claim with a number or spelling that the source lacks. "
                "The summaries, counting from 1: "
                f"{_listed(self._first_shortened, self._shortened)}."
            )


def _listed(first: list[int], count: int) -> str:
    return ", ".join(map(str, first)) + (", and others" if count > len(first) else "")


class Predictor:
    """A loaded model that takes a caller's texts, and decoding settings for each call."""

    def __init__(self, model: str, asked: Inference) -> None:
        with _USING_TORCH:
            self._model, self._asked = open_saved(model, asked, Processes()), asked
            self.engine = self._model.engine(asked)

    def sources(self, texts: list[Any]) -> list[str]:
        """The texts as the model is to read them: with its template filled in, if it has one."""
        if template := self.engine.codec.source_template:
            texts = filled(texts, Template(template))
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("texts must be a list of strings; for one text, pass [text]")
        return texts

    def __call__(self, sources: Sequence[str], settings: Mapping[str, Any]) -> list[Prediction]:
        with nullcontext() if isinstance(self._model, Export) else _USING_TORCH:
            stream = Stream(self._engine_for(settings), Processes())
            predictions = stream(sources)
        stream.warn()
        return predictions

    def _engine_for(self, settings: Mapping[str, Any]) -> Engine:
        if not (changes := parse(Inference, settings).flat(exclude_unset=True)):
            return self.engine
        if fixed := sorted(changes.keys() - _FOR_ONE_CALL):
            raise UserError(
                f"{', '.join(fixed)} cannot change for one call. Pass that to Summarizer.load."
            )
        return self._model.engine(self._asked.changed(**changes))


class Summarizer:
    """A model with its prefix, limits and decoding settings. Make one with `Summarizer.load`."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    @classmethod
    def load(cls, model: str | os.PathLike[str], **settings: Any) -> "Summarizer":
        """Open a run, a model folder, an export or a Hub name. `settings` replace its own."""
        return cls(Predictor(os.fspath(model), parse(Inference, settings)))

    def __call__(self, texts: Iterable[str | Mapping[str, Any]], **settings: Any) -> list[str]:
        """One summary for each text, in order. Any decoding `settings` hold for this call only.

        A model with a template also takes a dict of the template's fields for each.
        """
        sources = self._predictor.sources(as_list(texts, "texts"))
        return [prediction.text for prediction in self._predictor(sources, settings)]


def check_engines_agree(engine: Engine, processes: Processes) -> None:
    """Refuse processes whose summaries would be those of different models. All must call this."""
    if processes.count == 1:
        return
    from summarize.decoding.torch_engine import TorchEngine  # These import torch.
    from summarize.models.loading import weights_digest

    assert isinstance(engine, TorchEngine)  # An export runs in one process.
    processes.check_same({"the model's weights": weights_digest(engine.model), **engine.settings})
