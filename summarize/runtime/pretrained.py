"""Calling transformers to load a model, so that its messages and failures become our own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import transformers
from accelerate.utils import patch_environment

from summarize.runtime.errors import UserError


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' bars and advice. What matters in them, we check and say ourselves."""
    logging = transformers.utils.logging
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
