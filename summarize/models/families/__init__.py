"""All that differs between BART, T5 and other models. A family is one file, listed here."""

from typing import Any

from summarize.models.families.bart import Bart, Marian
from summarize.models.families.base import Family
from summarize.models.families.composite import Composite
from summarize.models.families.decoder_only import CausalModel, Gpt2, Llama
from summarize.models.families.fsmt import Fsmt
from summarize.models.families.led import Led
from summarize.models.families.multilingual import MBart, Multilingual
from summarize.models.families.prophetnet import ProphetNet
from summarize.models.families.t5 import MT5, T5, LongT5, T5Relative

FAMILIES: list[type[Family]] = [
    Bart,
    T5,
    MT5,
    LongT5,
    T5Relative,
    Multilingual,
    MBart,
    Marian,
    Led,
    Composite,
    ProphetNet,
    Fsmt,
]
DECODER_ONLY_FAMILIES: list[type[Family]] = [Llama, Gpt2]


def family_of(config: Any) -> Family:
    """Return the family of a transformers config. An unlisted model gets the general rules."""
    families, general = (
        (FAMILIES, Family) if config.is_encoder_decoder else (DECODER_ONLY_FAMILIES, CausalModel)
    )
    listed = (family for family in families if config.model_type in family.model_types)
    return next(listed, general)(config)
