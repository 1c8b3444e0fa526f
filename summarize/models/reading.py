"""How a model's training data was read, which is how its other data is read by default."""

from contextlib import suppress
from pathlib import Path

from summarize.config import Reading
from summarize.models import extras
from summarize.runs import averaged
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.logging import quietly


def own_reading(model: str) -> Reading:
    """A run's own settings, also for a mean of runs. Other models remember only a template."""
    if run := Run.at(model) or averaged.first_run(model):
        return run.read_config()
    folder = Path(model).expanduser()
    if not folder.exists():
        folder = _from_hub(model) or folder
    return Reading(source_template=extras.read_extras(folder).get("source_template"))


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
