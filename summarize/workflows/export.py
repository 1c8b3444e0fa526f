"""Writing a CTranslate2 model that decodes with the same prefix, limits and settings."""

import tempfile
from pathlib import Path

from summarize.config import Decoding, Inference
from summarize.data.tokens import standalone
from summarize.decoding import settings
from summarize.decoding.engine import load_engine
from summarize.models import extras, families
from summarize.models.loading import quiet_transformers, save_model
from summarize.runtime.errors import UserError
from summarize.runtime.files import replacing_folder
from summarize.runtime.logging import log
from summarize.runtime.processes import Processes


def export(name: str, out: Path, quantization: str, overwrite: bool) -> None:
    ctranslate2 = extras.import_ctranslate2()
    _check_destination(out, overwrite)
    engine = load_engine(name, Inference(device="cpu"), Processes())
    model, codec, generation = engine.model, engine.codec, engine.model.generation_config
    if model.config.model_type not in ("bart", "t5"):
        raise UserError(
            f"Only BART and T5 models are exported, and {name} is neither. Use it as it is."
        )
    if unusual := settings.unusual(generation):
        raise UserError(
            f"An export would not follow the model's {', '.join(unusual)}. Remove that from its "
            "generation_config.json, or use the model as it is."
        )
    if engine.reranker:
        log.warning(
            "An export holds no training text, so it gives the first beam where the run reranks. "
            "Evaluate the export before using it."
        )
    if quantization == "int8" and families.is_t5(model.config):
        log.warning(
            "int8 can cost a T5 model two ROUGE points or more. Evaluate the export "
            "before using it, or export in float32."
        )
    facts = {
        "quantization": quantization,
        "decoding": {name: engine.settings[name] for name in Decoding.model_fields},
        "early_stopping": generation.early_stopping is True,
        "forced_first_token": generation.forced_bos_token_id,
        "first_token_once": settings.bars_second_start(generation),
        "positions": {
            side: families.positions(model.config, side) for side in ("source", "target")
        },
    }
    # The converter reads an attribute that only BART's older checkpoints have.
    if model.config.model_type == "bart":
        model.config.normalize_before = False
    with replacing_folder(out) as staging, tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        # From our own copy, so that the converter meets only safetensors and float32.
        save_model(model, codec, plain := Path(scratch) / "model")
        with quiet_transformers():
            converter = ctranslate2.converters.TransformersConverter(str(plain))
            converter.convert(str(staging), quantization=quantization, force=True)
        facts["vocabulary"] = standalone.save(codec.vocabulary, staging / "tokenizer.json")
        extras.write_extras(staging, codec, export=facts)


def _check_destination(out: Path, overwrite: bool) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    ours = {"config.json", "model.bin", "shared_vocabulary.json", "tokenizer.json", extras.FILE}
    if "export" not in extras.read_extras(out) or {path.name for path in out.iterdir()} - ours:
        raise UserError(f"{out} holds files that are not an export. Choose another --out.")
    if not overwrite:
        raise UserError(
            f"{out} already holds an export. Choose another --out, or pass --overwrite."
        )
