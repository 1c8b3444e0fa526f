"""How a model's training data was read, which is how its other data is read by default."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from summarize.config import Reading
from summarize.models import extras
from summarize.runs import averaged
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.logging import quietly


def own_reading(model: str) -> Reading:
    """A run's own settings, also for a mean of runs. Other models remember a template.

    An export remembers the names of its run's fields too.
    """
    if run := Run.at(model) or averaged.first_run(model):
        return run.read_config()
    folder = Path(model).expanduser()
    if not folder.exists():
        folder = _from_hub(model) or folder
    saved = extras.read_extras(folder)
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
            file = huggingface_hub.hf_hub_download(name, extras.FILE, local_files_only=offline)
            return Path(file).parent
    return None
