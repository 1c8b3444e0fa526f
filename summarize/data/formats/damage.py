"""One message for whatever a binary format's library raises on a damaged file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from summarize.runtime.errors import UserError


@contextmanager
def reading(name: str, kind: str, remedy: str) -> Iterator[None]:
    """Turn any error inside the block into a `UserError` that names the file."""
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles it skips.
            yield
    except UserError:
        raise
    except Exception as error:  # Each layer, from zip to XML to Arrow, has its own kinds.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise UserError(f"{name} cannot be read as {kind} ({cause}). {remedy}") from error
