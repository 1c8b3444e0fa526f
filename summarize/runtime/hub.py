"""Whether a model's name can be had from the Hub or from the cache, found with one request."""

from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors

from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

EXAMPLES = "facebook/bart-base, facebook/bart-large-cnn, google/flan-t5-base or google-t5/t5-small"


def is_mistyped_path(name: str) -> bool:
    """Whether a name is a path that does not exist, which must not be sent to the Hub."""
    like_a_path = len(Path(name).parts) > 2 or name.startswith((".", "/", "~", "runs/"))
    return like_a_path and not Path(name).expanduser().exists()


def cached_revision(name: str, revision: str | None = None) -> str | None:
    """The Hub commit of the model's cached copy, if there is one."""
    cached = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(cached).parent.name if isinstance(cached, str) else None


def is_online(
    name: str, revision: str | None = None, flag: str = "--model", examples: str = EXAMPLES
) -> bool:
    """Whether the Hub has the model. False means that only the cache has it; neither is an error.

    One request settles this, where transformers would retry file after file. `flag` named the
    model, and `examples` would do in its place.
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
    """The message for a model that cannot be had, with its remedy."""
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
