"""`export`: write a CTranslate2 model that decodes with the same prefix, limits and settings."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from summarize.config.schema import Decoding, Inference, Reading
from summarize.decoding import settings
from summarize.decoding.exported import not_followed
from summarize.decoding.search import end_ids
from summarize.decoding.summarizer import open_engine, predict
from summarize.decoding.torch_engine import TorchEngine, load_engine
from summarize.models import extras
from summarize.models.extras import field_names, trained_reading
from summarize.models.families import FAMILIES, family_of
from summarize.models.loading import save_model
from summarize.runs import averaged
from summarize.runs.destinations import check_model_folder
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.files import replacing_folder, updating_folder
from summarize.runtime.hub import quiet_transformers
from summarize.runtime.processes import Processes

_FILES = {"config.json", "model.bin", "tokenizer.json", extras.FILE}
_FILES |= {"shared_vocabulary.json", "vocabulary.json"}
# CTranslate2 computes as if a model's config had these values.
_ASSUMED = {
    "hidden_act": "silu",
    "sliding_window": None,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}
# The check stops at whichever comes first.
_SOURCES_CHECKED, _TOKENS_CHECKED = 50, 20_000


class Check(NamedTuple):
    """How many of the run's sources the export summarized, and how many summaries changed."""

    sources: int
    changed: int


def export(name: str, out: Path, quantization: str, rerank: bool | None, overwrite: bool) -> Check:
    """Convert a model, write it to `out` with its tokenizer and settings, and check it."""
    is_export = "export" in extras.read_extras(out) and {p.name for p in out.iterdir()} <= _FILES
    check_model_folder(out, "an export", is_export, overwrite)
    ctranslate2 = extras.import_ctranslate2()
    engine = load_engine(name, Inference.of(device="cpu", rerank=rerank), Processes())
    _check_exportable(name, engine)
    _write(ctranslate2, engine, out.resolve(), quantization, trained_reading(name))
    return _compare(engine, out, Run.of_model(name) or averaged.first_run(name))


def _check_exportable(name: str, engine: TorchEngine) -> None:
    """Refuse a model whose export would decode otherwise than it does."""
    generation = engine.model.generation_config
    vocabulary: Any = engine.codec.vocabulary
    if not family_of(engine.model.config).exported_as:
        *others, last = (kind.exported_as for kind in FAMILIES if kind.exported_as)
        names = f"{', '.join(others)} and {last}"
        raise UserError(
            f"Only {names} models are exported, and {name} is not one. Use it as it is."
        )
    if ignored := _ignored_settings(engine.model.config):
        raise UserError(
            f"CTranslate2 does not follow the {' or '.join(ignored)} of {name}, so an export would "
            "be another model. Use the model as it is."
        )
    if not vocabulary.tokenizer.is_fast:
        raise UserError(
            f"An export needs a tokenizer.json, and {name}'s tokenizer is Python code, as ByT5's "
            "is. Use the model as it is."
        )
    if unusual := settings.unusual(generation):
        raise UserError(
            f"An export would not follow the model's {', '.join(unusual)}. Remove that from its "
            "generation_config.json, or use the model as it is."
        )
    if not end_ids(generation):
        raise UserError(
            f"An export ends a summary at a token, and {name} names none. Set eos_token_id in "
            "its generation_config.json, or use the model as it is."
        )
    if flags := not_followed(engine.settings):
        raise UserError(
            f"{name} decodes with {' and '.join(flags)}, which an export cannot. Use the model as "
            "it is, or train one without. With --max-source-length at most the model's positions, "
            "there are no windows."
        )
    if engine.reranker:
        raise UserError(
            f"{name} reranks its beams, which takes its training text, and an export holds none. "
            "Use the model as it is, or pass --no-rerank to export it with its first beam."
        )


def _ignored_settings(config: Any) -> list[str]:
    """Return the names of a model config's settings that an export would not follow."""
    assumed: dict[str, Any] = dict(_ASSUMED)
    if config.model_type in ("llama", "qwen2"):
        assumed["head_dim"] = config.hidden_size // config.num_attention_heads
    return [name for name, value in assumed.items() if getattr(config, name, value) != value]


def _write(
    ctranslate2: Any, engine: TorchEngine, out: Path, quantization: str, reading: Reading
) -> None:
    model, codec, generation = engine.model, engine.codec, engine.model.generation_config
    vocabulary: Any = codec.vocabulary
    family = family_of(model.config)
    facts = {
        "quantization": quantization,
        "decoding": {k: v for k, v in engine.settings.items() if k in Decoding.model_fields},
        "guard": generation.guard_fit,
        "early_stopping": generation.early_stopping is True,
        "end_tokens": end_ids(generation),
        "forced_first_token": generation.forced_bos_token_id,
        "forced_last_token": np.ravel(generation.forced_eos_token_id).tolist()[0],
        "first_token_once": settings.bars_second_start(generation),
        "positions": {side: family.positions(side) for side in ("source", "target")},
    }
    # To replace the working directory would leave the user's shell in one that is gone.
    writing = updating_folder(out, extras.FILE) if out == Path.cwd() else replacing_folder(out)
    with writing as staging, tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        # From our own copy, so that the converter meets only safetensors and float32.
        plain = Path(scratch) / "model"
        save_model(model, codec, plain)
        with quiet_transformers():
            converter = _converter(ctranslate2, plain, quantization, generation)
            try:
                converter.convert(str(staging), quantization=quantization, force=True)
            except (NotImplementedError, ValueError) as error:
                raise UserError(
                    f"CTranslate2 cannot convert this model ({error}). Use the model as it is."
                ) from error
        facts["vocabulary"] = vocabulary.save(staging / "tokenizer.json")
        extras.write_extras(staging, codec, export=facts, reading=field_names(reading))


def _compare(engine: TorchEngine, out: Path, run: Run | None) -> Check:
    """Summarize some of the run's validation sources with the model and with its export."""
    if not (saved := run and run.evaluations().get("val")):
        return Check(0, 0)
    sources = engine.codec.sources(saved.sources[:_SOURCES_CHECKED]).rows
    fitting = np.flatnonzero(sources.lengths <= engine.codec.max_source_length)
    count = np.searchsorted(sources.lengths[fitting].cumsum(), _TOKENS_CHECKED) + 1
    sources = sources.take(fitting[:count].tolist())
    exported = open_engine(str(out), Inference(), Processes())
    both = zip(predict(engine, sources), predict(exported, sources), strict=True)
    return Check(len(sources), sum(ours.text != theirs.text for ours, theirs in both))


def _converter(ctranslate2: Any, folder: Path, quantization: str, generation: Any) -> Any:
    """Return a converter that takes the first and last tokens from `generation`."""

    class Converter(ctranslate2.converters.TransformersConverter):
        def load_tokenizer(self, *arguments: Any, **options: Any) -> Any:
            tokenizer = super().load_tokenizer(*arguments, **options)
            tokenizer.eos_token = tokenizer.convert_ids_to_tokens(int(end_ids(generation)[0]))
            tokenizer.bos_token = tokenizer.bos_token or tokenizer.eos_token  # BERT's has neither.
            tokenizer.unk_token = tokenizer.unk_token or tokenizer.eos_token
            return tokenizer

        def load_model(self, *arguments: Any, **options: Any) -> Any:
            model = super().load_model(*arguments, **options)
            model.config.decoder_start_token_id = generation.decoder_start_token_id
            family_of(model.config).prepare_export(model, quantization)
            return model

    return Converter(str(folder))
