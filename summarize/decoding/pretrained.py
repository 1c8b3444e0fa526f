"""What a run's model wrote before it was fine-tuned."""

from collections.abc import Iterable, Mapping
from typing import Any

from summarize.config import Decoding, Inference
from summarize.decoding.engine import load_engine
from summarize.decoding.summarizer import decode
from summarize.evaluation.result import Prediction
from summarize.runtime.logging import log
from summarize.runtime.processes import Processes


def decode_pretrained(
    model: Mapping[str, Any],
    settings: Mapping[str, Any],
    device: str,
    sources: Iterable[str],
    processes: Processes,
) -> list[Prediction]:
    """`model` is as run.json has it. With the run's own `settings`, only the weights differ."""
    log.info(f"Decoding with {model['name']}, as it was before fine-tuning.")
    same = {name: settings[name] for name in Decoding.model_fields}
    asked = Inference.model_validate(same | {"device": device})
    with processes.together():
        engine = load_engine(model["name"], asked, processes, revision=model["revision"])
        rows = engine.codec.sources(sources).rows
    return decode(engine, rows, processes)
