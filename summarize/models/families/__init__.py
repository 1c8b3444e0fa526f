"""All that differs between BART, T5 and other models. A family is one file, listed here."""

from typing import Any

from summarize.models.families.bart import Bart
from summarize.models.families.base import Family
from summarize.models.families.t5 import T5, T5Relative

FAMILIES: list[type[Family]] = [Bart, T5, T5Relative]


def family_of(config: Any) -> Family:
    """The family of a transformers config. One that is not listed gets the general rules."""
    return next((kind for kind in FAMILIES if config.model_type in kind.model_types), Family)(
        config
    )
