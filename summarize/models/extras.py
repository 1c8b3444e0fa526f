"""summarize.json: what a model needs beyond transformers' own files."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from summarize.config import migrations
from summarize.config.schema import Reading
from summarize.data.tokens.codec import Codec
from summarize.runs import averaged
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.files import read_versioned, write_json
from summarize.runtime.logging import quietly

FILE = "summarize.json"
FORMAT_VERSION = 2
# transformers would ignore these decoding settings, so they are saved in this file. In a loaded
# model they are attributes of the generation config, beside the others.
DECODING = ("guard", "guard_fit", "verify", "min_length_ratio", "sampling_seed")


def read_extras(folder: Path) -> dict[str, Any]:
    """Return the content of a folder's summarize.json, or nothing if there is no such file."""
    if not (folder / FILE).is_file():
        return {}
    saved = read_versioned(folder / FILE, FORMAT_VERSION)
    run = Run.of_model(str(folder)) or averaged.first_run(str(folder))
    return migrations.model_extras(saved, folder, run.path if run else None)


def write_extras(folder: Path, codec: Codec, **more: Any) -> None:
    """Write summarize.json, with the codec's prefix and limits, and the keys in `more`."""
    write_json(folder / FILE, {"format_version": FORMAT_VERSION, **codec.saved, **more})


def trained_reading(model: str) -> Reading:
    """Return the reading settings of a run, of an average's first run, or of a saved model.

    A saved model remembers only its template. An export remembers its field names too.
    """
    if run := Run.at(model) or averaged.first_run(model):
        return run.read_config().reading
    folder = Path(model).expanduser()
    if not folder.exists():
        folder = _from_hub(model) or folder
    saved = read_extras(folder)
    return Reading(source_template=saved.get("source_template"), **saved.get("reading", {}))


def field_names(reading: Reading) -> dict[str, Any]:
    """Return the settings that name fields, to be saved with a model that leaves its run."""
    names = {"source_field", "target_field", "target_list", "id_field"}
    return reading.model_dump(include=names, exclude_none=True)


def _from_hub(name: str) -> Path | None:
    """Return the folder of a Hub model's summarize.json. A missing model is reported later."""
    import huggingface_hub

    from summarize.runtime import hub

    with suppress(OSError, UserError), quietly():
        if not hub.is_mistyped_path(name):
            offline = not hub.is_online(name)
            file = huggingface_hub.hf_hub_download(name, FILE, local_files_only=offline)
            return Path(file).parent
    return None


def import_ctranslate2() -> Any:
    try:
        import ctranslate2
    except ImportError as error:
        raise UserError(
            "Exported models need CTranslate2. Run `make setup EXTRAS=fast`, or "
            "`pip install ctranslate2`."
        ) from error
    return ctranslate2
