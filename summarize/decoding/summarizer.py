"""Texts in, summaries out, in order."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from summarize.config.schema import Decoding, Inference, parse
from summarize.data.corpus.rows import filled
from summarize.data.fields import Template
from summarize.data.findings import warn
from summarize.data.pairs import Pair
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ints, Ragged
from summarize.decoding.engine import Engine, Model, Ranked, min_lengths
from summarize.decoding.exported import Export
from summarize.decoding.guard import Guarded
from summarize.decoding.guard.verifying import Choice, check_verifiable
from summarize.decoding.shots import choose_shots
from summarize.evaluation.result import Prediction, limit_findings
from summarize.evaluation.unsupported import unsupported
from summarize.models.extras import read_extras
from summarize.runtime.errors import UserError, as_list
from summarize.runtime.logging import log, progress
from summarize.runtime.processes import Processes

# transformers patches torch while it loads a model, and decoding borrows torch's random state and
# transformers' log level. All three belong to the whole process, so threads take turns.
_USING_TORCH = threading.RLock()
# The languages are a state of the tokenizer, and the other settings one of the loaded model.
_FOR_ONE_CALL = {*Decoding.model_fields, "seed", "early_stopping"}
_FOR_ONE_CALL -= {"source_language", "target_language", "shots"}
_ROWS_NAMED = 10


class Summarizer:
    """A model with its prefix, limits and decoding settings. Make one with `Summarizer.load`."""

    def __init__(self, predictor: "Predictor") -> None:
        self._predictor = predictor

    @classmethod
    def load(cls, model: str | os.PathLike[str], **settings: Any) -> "Summarizer":
        """Open a run, a model folder, an export or a Hub name. `settings` replace its own."""
        return cls(Predictor(os.fspath(model), parse(Inference, settings)))

    def __call__(self, texts: Iterable[str | Mapping[str, Any]], **settings: Any) -> list[str]:
        """Return a summary for each text, in order. Decoding `settings` hold for this call only.

        A model with a template also takes a dict of the template's fields for each.
        """
        sources = self._predictor.sources(as_list(texts, "texts"))
        return [prediction.text for prediction in self._predictor(sources, settings)]


class Predictor:
    """A loaded model that takes a caller's texts, and decoding settings for each call."""

    def __init__(self, model: str, asked: Inference) -> None:
        shots = choose_shots(model, asked)
        with _USING_TORCH:
            self._model, self._asked = open_saved(model, asked, Processes(), shots), asked
            self.engine = self._model.engine(asked)
        self.engine.codec.sources([])  # Refuses a prompt that leaves no room, before any request.
        _ = self.engine.verifier  # Loads its model, likewise.

    def sources(self, texts: list[Any]) -> list[str]:
        """Return the texts as the model is to read them: with its template filled in, if any."""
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


class Stream:
    """Summarizes texts a chunk at a time, and keeps count of what was cut or lost."""

    def __init__(self, engine: Engine, processes: Processes, confidence: bool = False) -> None:
        self._engine, self._processes, self._confidence = engine, processes, confidence
        self._losses = engine.codec.sources([]).losses
        self._count, self._hit_limit = 0, 0
        self._cut, self._edited, self._doubtful = _Rows(), _Rows(), _Rows()

    def __call__(self, texts: Sequence[str]) -> list[Prediction]:
        """Return a prediction for each text. A blank text gets a blank summary."""
        numbers = range(self._count + 1, self._count + len(texts) + 1)
        given = {n: text.strip() for n, text in zip(numbers, texts, strict=True) if text.strip()}
        codec = self._engine.codec
        if self._engine.settings.get("verify") and not self._count:
            check_verifiable(list(given.values()))
        sources = codec.sources(given.values(), lambda row: f"Text {list(given)[row]:,}")
        decoded = decode(self._engine, sources.rows, self._processes, self._confidence)
        decoded = with_cuts(decoded, codec, given.values(), sources.rows)
        found = dict(zip(given, decoded, strict=True))

        self._cut.add([number for number, one in found.items() if one.source_cut_at is not None])
        self._edited.add([number for number, one in found.items() if one.left_out])
        self._doubtful.add([number for number, one in found.items() if one.doubtful])
        self._losses += sources.losses
        self._hit_limit += sum(one.hit_limit for one in decoded)
        self._count += len(texts)
        return [found.get(number, Prediction("")) for number in numbers]

    def warn(self) -> None:
        warn(self._losses.findings() + limit_findings(self._hit_limit, self._losses.count))
        if 0 < self._losses.cut < self._count:
            log.warning(f"The sources that were cut, counting from 1: {self._cut}.")
        if self._edited.count:
            log.warning(
                "The guard left out a claim that the source does not seem to support. "
                f"The summaries, counting from 1: {self._edited}."
            )
        if self._doubtful.count:
            log.warning(
                "--verify found no supported summary for some sources, and kept a doubtful one. "
                f"The summaries, counting from 1: {self._doubtful}."
            )


class _Rows:
    """A count of rows, and the first few's numbers for a warning."""

    def __init__(self) -> None:
        self.count, self._first = 0, list[int]()

    def add(self, numbers: list[int]) -> None:
        self.count += len(numbers)
        self._first = (self._first + numbers)[:_ROWS_NAMED]

    def __str__(self) -> str:
        return ", ".join(map(str, self._first)) + ", and others" * (self.count > len(self._first))


def open_saved(
    model: str, asked: Inference, processes: Processes, shots: Sequence[Pair] = ()
) -> Model:
    """Open an export, or else a run, a model folder or a Hub name."""
    folder = Path(model).expanduser()
    if "export" in (extras := read_extras(folder)):
        return Export(folder, extras, asked, processes, shots)
    from summarize.decoding.torch_engine import SavedModel  # Only now, because it imports torch.

    return SavedModel(model, asked, processes, shots=shots)


def open_engine(
    model: str,
    asked: Inference,
    processes: Processes,
    candidates: int = 1,
    shots: Sequence[Pair] = (),
) -> Engine:
    return open_saved(model, asked, processes, shots).engine(asked, candidates)


def check_engines_agree(engine: Engine, processes: Processes) -> None:
    """Refuse processes that differ in weights or settings. Every process must call this."""
    if processes.count == 1:
        return
    from summarize.decoding.torch_engine import TorchEngine  # These import torch.
    from summarize.models.loading import weights_digest

    assert isinstance(engine, TorchEngine)  # An export runs in one process.
    processes.check_same({"the model's weights": weights_digest(engine.model), **engine.settings})


def decode(
    engine: Engine, sources: Ragged, processes: Processes, confidence: bool = False
) -> list[Prediction]:
    """Share the sources among the processes, and return all predictions, in order, on each."""
    # Dealt out in this order, each process gets about the same number of tokens.
    return processes.share_out(
        sources.longest_first(), lambda rows: predict(engine, sources.take(rows), confidence)
    )


def predict(engine: Engine, sources: Ragged, confidence: bool = False) -> list[Prediction]:
    """Return a prediction for each source, in order, decoded by this process alone."""
    least, ratio = engine.settings["min_length"], engine.settings.get("min_length_ratio")
    codec = engine.codec
    shortest = min_lengths(codec.without_prompt(sources), least, ratio, codec.max_target_length)
    verifier, ranked = engine.verifier, _ranked(engine, sources)
    finished = [
        _Finished(engine, sources[row], beams, shortest[row]) for row, beams in enumerate(ranked)
    ]
    chosen = verifier([one.choice() for one in finished]) if verifier else None
    chosen = chosen or [one.best() for one in finished]
    found = [one.prediction(best) for one, best in zip(finished, chosen, strict=True)]
    if not (confidence and found):
        return [prediction for prediction, _ in found]
    summaries = Ragged.of([ids for _, ids in found])
    means = np.divide(engine.log_probabilities(sources, summaries), summaries.lengths).tolist()
    return [one._replace(confidence=mean) for (one, _), mean in zip(found, means, strict=True)]


def _ranked(engine: Engine, sources: Ragged) -> list[Ranked]:
    found: dict[int, Ranked] = {}
    with progress("decoding", len(sources)) as advance:
        for batch in engine.search(sources):
            found |= batch
            advance(len(found), "")
    return [found[row] for row in range(len(sources))]


def search_all(engine: Engine, sources: Ragged) -> list[list[int]]:
    """Return each source's best beam as ids, before the guard edits it."""
    return [ranked[0] for ranked in _ranked(engine, sources)]


class _Finished:
    """A source's finished beams, and the summaries that the guard makes of them."""

    def __init__(self, engine: Engine, source: Ints, beams: Ranked, min_length: int) -> None:
        self._codec, self._guard, self._candidates = engine.codec, engine.guard, engine.candidates
        self._source, self._beams, self._min_length = source, beams, min_length
        self._texts = list(map(self._codec.summary_text, beams))

    def best(self) -> Guarded:
        return self._choose(self._texts)

    def choice(self) -> Choice:
        def in_order() -> Iterator[Guarded]:
            """Yield the best summary, then those that add no mark. The verifier misses names."""
            yield (best := self.best())
            allowed = marked(best)
            yield from (other for other in self._others(best) if marked(other) <= allowed)

        def marked(summary: Guarded) -> set[str]:
            return {mark.text for mark in unsupported(source, summary.text)}

        source = self._codec.source_text(self._source)
        return Choice(source, in_order(), self._is_long_enough)

    def prediction(self, best: Guarded) -> tuple[Prediction, list[int]]:
        """Return the prediction whose summary is `best`, and the ids of its text."""
        others = tuple(one.text for one in islice(self._others(best), self._candidates - 1))
        ids = self._beams[best.beam]
        hit_limit = len(ids) >= self._codec.max_target_length
        prediction = Prediction(
            best.text, hit_limit, others, left_out=best.left_out, doubtful=best.doubtful
        )
        return prediction, ids if best.text == self._texts[best.beam] else self._ids_of(best.text)

    def _others(self, best: Guarded) -> Iterator[Guarded]:
        rest = ((at, text) for at, text in enumerate(self._texts) if at != best.beam)
        return (self._choose([text])._replace(beam=at) for at, text in rest)

    def _choose(self, texts: list[str]) -> Guarded:
        if self._guard is None:
            return Guarded(texts[0], 0)
        source = self._codec.source_text(self._source)
        return self._guard.choose(source, texts, self._is_long_enough)

    def _ids_of(self, summary: str) -> list[int]:
        return self._codec.targets([summary]).rows[0].tolist()

    def _is_long_enough(self, summary: str) -> bool:
        return not self._min_length or len(self._ids_of(summary)) >= self._min_length


def with_cuts(
    predictions: Sequence[Prediction], codec: Codec, texts: Iterable[str], sources: Ragged
) -> list[Prediction]:
    """Mark each prediction whose source was cut, given the sources as `texts` and as ids."""
    return [
        prediction._replace(source_cut_at=codec.cut_at(text, sources[row]))
        for row, (prediction, text) in enumerate(zip(predictions, texts, strict=True))
    ]
