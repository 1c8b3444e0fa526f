"""summarize.json: what a model needs beyond transformers' own files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from summarize.data.tokens.codec import Codec
from summarize.runtime.errors import UserError
from summarize.runtime.files import read_versioned, write_json

FILE = "summarize.json"
FORMAT_VERSION = 1
_OWN_DECODING = ("guard", "guard_fit", "min_length_ratio", "sampling_seed")


def read_extras(folder: Path) -> dict[str, Any]:
    """The content of a folder's summarize.json, or nothing if it has none."""
    path = folder / FILE
    return read_versioned(path, FORMAT_VERSION) if path.is_file() else {}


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
