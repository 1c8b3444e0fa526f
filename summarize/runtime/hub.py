"""Finding a model on the Hub or in the cache, and reporting a failure to load it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors

from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

EXAMPLES = "facebook/bart-base, google/flan-t5-base or HuggingFaceTB/SmolLM2-135M-Instruct"


def is_mistyped_path(name: str) -> bool:
    """Whether a name is a path that does not exist, which must not be sent to the Hub."""
    like_a_path = len(Path(name).parts) > 2 or name.startswith((".", "/", "~", "runs/"))
    return like_a_path and not Path(name).expanduser().exists()


def cached_revision(name: str, revision: str | None = None) -> str | None:
    """Return the Hub commit of the model's cached copy, if there is one."""
    cached = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(cached).parent.name if isinstance(cached, str) else None


def is_online(
    name: str, revision: str | None = None, flag: str = "--model", examples: str = EXAMPLES
) -> bool:
    """Return True if the Hub has the model, and False if only the cache has it. Otherwise raise.

    One request settles this, where transformers would retry file after file. An error names the
    model's `flag`, and suggests the `examples`.
    """
    try:
        url = hub.hf_hub_url(name, "config.json", revision=revision)
    except errors.HFValidationError:
        raise UserError(
            f"{name!r} is neither a folder nor a name that the Hub allows. Give {flag} a "
            f"folder, or a Hub name such as {examples}."
        ) from None
    try:
        hub.get_hf_file_metadata(url)
    except Exception as error:  # The Hub's client has changed its network layer more than once.
        if cached_revision(name, revision) is None:
            raise UserError(_explain(name, error, flag, examples)) from None
        if not isinstance(error, errors.OfflineModeIsEnabled):
            log.info(f"The Hub does not give {name} now, so the cached copy is used.")
        return False
    return True


def _explain(name: str, error: Exception, flag: str, examples: str) -> str:
    """Return the message for a model that cannot be had, with its remedy."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return (
            f"The model {name} is gated. Accept its terms on its Hub page, then run "
            "`hf auth login`."
        )
    if isinstance(error, errors.EntryNotFoundError):
        return f"{name} has no config.json, so it is not a transformers model. Try {examples}."
    if status in (401, 403, 404):
        return (
            f"There is no folder {name}, and the Hub shows no such model. Check the spelling; a "
            f"private model needs `hf auth login`. Names that work: {examples}."
        )
    if isinstance(error, errors.OfflineModeIsEnabled):
        cause, remedy = "HF_HUB_OFFLINE is set", "Unset it"
    else:
        cause, remedy = f"the Hub cannot be reached ({status or type(error).__name__})", "Connect"
    return (
        f"The model {name} is not a folder or in the cache, and {cause}. Check the spelling. "
        f"{remedy} once to download it, or give {flag} a copy of its folder."
    )


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' bars and advice. What matters in them, we check and say ourselves."""
    from transformers.utils import logging  # It imports torch, which an export does without.

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    # Its own switch would also hide the Hub's download bars, which users do need.
    logging._tqdm_active = False
    try:
        yield
    finally:
        logging.set_verbosity(level)
        logging._tqdm_active = bars


@contextmanager
def loading(name: str, part: str) -> Iterator[None]:
    """Turn any failure to load a part of a model into a message with a remedy."""
    from accelerate.utils import patch_environment

    try:
        # Otherwise a model with only .bin weights is reported to a conversion service on the Hub.
        with patch_environment(DISABLE_SAFETENSORS_CONVERSION=1), quiet_transformers():
            yield
    except Exception as error:  # Each file format and each network layer has its own kinds.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        remedy = (
            "Check that its files are whole."
            if Path(name).exists()
            else f"Check the network and the free space, and run `hf download {name}`."
        )
        raise UserError(f"Cannot load the {part} of {name}: {cause}\n{remedy}") from error
