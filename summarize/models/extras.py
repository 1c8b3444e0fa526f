"""summarize.json: what a model needs beyond transformers' own files."""

from collections.abc import Mapping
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
_OWN_DECODING = ("guard", "guard_fit", "min_length_ratio", "sampling_seed")


def read_extras(folder: Path) -> dict[str, Any]:
    """The content of a folder's summarize.json, or nothing if it has none."""
    if not (folder / FILE).is_file():
        return {}
    saved = read_versioned(folder / FILE, FORMAT_VERSION)
    run = Run.of_model(str(folder)) or averaged.first_run(str(folder))
    return migrations.model_extras(saved, folder, run.path if run else None)


def own_decoding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The decoding settings that transformers would ignore, and so are saved in this file.

    In a loaded model they are attributes of the generation config, beside the others.
    """
    return {name: settings[name] for name in _OWN_DECODING if name in settings}


def write_extras(folder: Path, codec: Codec, **more: Any) -> None:
    extras = {
        "format_version": FORMAT_VERSION,
        "prefix": codec.prefix,
        "max_source_length": codec.max_source_length,
        "truncate": codec.truncate,
        "max_target_length": codec.max_target_length,
    }
    if codec.source_template:
        extras["source_template"] = codec.source_template
    if codec.source_window:
        extras["source_window"] = codec.source_window
    write_json(folder / FILE, extras | more)


def import_ctranslate2() -> Any:
    try:
        import ctranslate2
    except ImportError as error:
        raise UserError(
            "Exported models need CTranslate2. Run `make setup EXTRAS=fast`, or "
            "`pip install ctranslate2`."
        ) from error
    return ctranslate2


def own_reading(model: str) -> Reading:
    """A run's own settings, also for a mean of runs. Other models remember a template.

    An export remembers the names of its run's fields too.
    """
    if run := Run.at(model) or averaged.first_run(model):
        return run.read_config().reading
    folder = Path(model).expanduser()
    if not folder.exists():
        folder = _from_hub(model) or folder
    saved = read_extras(folder)
    return Reading(source_template=saved.get("source_template"), **saved.get("reading", {}))


def field_names(reading: Reading) -> dict[str, Any]:
    """The settings that say which fields hold what, for a model that is kept apart from its run."""
    names = {"source_field", "target_field", "target_list", "id_field"}
    return reading.model_dump(include=names, exclude_none=True)


def _from_hub(name: str) -> Path | None:
    """The folder with a Hub model's summarize.json. If there is no such model, loading says so."""
    import huggingface_hub

    from summarize.runtime import hub

    with suppress(OSError, UserError), quietly():
        if not hub.is_mistyped_path(name):
            offline = not hub.is_online(name)
            file = huggingface_hub.hf_hub_download(name, FILE, local_files_only=offline)
            return Path(file).parent
    return None
