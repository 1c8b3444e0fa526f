"""What a caller may ask for, under the names that transformers and the Hub's clients use."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from summarize.config.schema import flag
from summarize.data.fields import Template
from summarize.data.findings import TOO_LONG
from summarize.decoding.engine import LEAST_TEMPERATURE
from summarize.decoding.summarizer import Predictor
from summarize.runtime.errors import UserError

MOST_TEXTS, MOST_BEAMS = 64, 8
_PASSED_ON = {"beams", "length_penalty", "no_repeat_ngram_size", "repetition_penalty", "guard"}
_PASSED_ON |= {"early_stopping"}
# Parameters of `generate` that we lack, with the values at which they ask for nothing.
_NEUTRAL = {
    **dict.fromkeys(["num_return_sequences", "num_beam_groups"], 1),
    **dict.fromkeys(["typical_p", "encoder_repetition_penalty"], 1),
    **dict.fromkeys(["diversity_penalty", "encoder_no_repeat_ngram_size"], 0),
}
Text = str | dict[str, Any]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Parameters(_Strict):
    """The decoding settings of one request. Those that it leaves out are the server's."""

    beams: int | None = Field(default=None, ge=1, le=MOST_BEAMS, validation_alias="num_beams")
    max_target_length: int | None = Field(default=None, ge=1, validation_alias="max_new_tokens")
    min_new_tokens: int | None = Field(default=None, ge=0)
    # These two count the start token, which is no part of a summary.
    max_length: int | None = Field(default=None, ge=2)
    min_length: int | None = Field(default=None, ge=0)
    length_penalty: float | None = None
    no_repeat_ngram_size: int | None = Field(default=None, ge=0, le=1000)
    repetition_penalty: float | None = Field(default=None, ge=0.01, le=100)
    guard: bool | None = None
    do_sample: bool | None = None
    temperature: float | None = Field(default=None, ge=0, le=100)
    top_p: float | None = Field(default=None, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=0)
    seed: int | None = Field(default=None, ge=0, lt=2**32)
    truncation: (
        Literal[True, False, "do_not_truncate", "longest_first", "only_first", "only_second"] | None
    ) = None
    early_stopping: Literal[True, False, "never"] | None = None
    # Clients send these by habit. Decoding keeps the spaces that the model wrote: transformers'
    # clean-up turns "of .5" into "of.5".
    clean_up_tokenization_spaces: bool | None = None
    use_cache: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _flattened(cls, given: Any) -> Any:
        """Clients put the settings of `generate` either beside the others or a level down."""
        if not isinstance(given, dict):
            return given
        inner = given.pop("generate_parameters", None) or {}
        if not isinstance(inner, dict):
            raise ValueError("generate_parameters should be an object")
        both = (*given.items(), *inner.items())
        return {name: value for name, value in both if value not in (None, _NEUTRAL.get(name))}

    @field_validator("temperature")
    @classmethod
    def _can_divide_logits(cls, temperature: float) -> float:
        if 0 < temperature < LEAST_TEMPERATURE:
            raise ValueError(f"it should be 0, or at least {LEAST_TEMPERATURE}")
        return temperature

    def settings(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Return what the request changes in the server's `defaults`, under our names."""
        asked = self.model_dump(exclude_none=True, include=_PASSED_ON) | self._lengths(defaults)
        if self.truncation is not None:
            asked["truncate"] = self.truncation in (True, "longest_first", "only_first")
        samples_by_default = "seed" in defaults
        do_sample = samples_by_default if self.do_sample is None else self.do_sample
        samples = do_sample and self.temperature != 0
        if samples and self.top_k:
            raise UserError("Sampling here does not follow top_k. Leave it out, or use top_p.")
        if samples:
            asked |= {} if samples_by_default else {"temperature": 1.0}
            asked |= self.model_dump(exclude_none=True, include={"temperature", "top_p", "seed"})
        elif samples_by_default:
            asked |= {"temperature": 0, "top_p": None}
        usual_beams = defaults["beams"] if samples == samples_by_default else 1 if samples else None
        if asked and (self.beams or usual_beams) == 1:
            asked["length_penalty"] = 1.0  # As in `generate`, it means nothing to one beam.
        return asked

    def _lengths(self, defaults: Mapping[str, Any]) -> dict[str, int]:
        """Return the limits of a summary's length. As in `generate`, those in new tokens win."""
        limit = defaults["max_target_length"]
        most = min(limit, self.max_target_length or (self.max_length or limit + 1) - 1)
        lengths = {"max_target_length": most} if most < limit else {}
        least = self.min_length if self.min_new_tokens is None else self.min_new_tokens + 1
        if least is None:
            return lengths | ({"min_length": most} if defaults["min_length"] > most else {})
        if least > most + 1:
            name = "min_length" if self.min_new_tokens is None else "min_new_tokens"
            who = "the request" if lengths else "this server"
            raise UserError(
                f"{name} is {getattr(self, name):,}, and {who} allows at most {most:,} new tokens. "
                f"Lower {name}."
            )
        return lengths | {"min_length": min(least, most)}

    def reworded(self, message: str) -> str:
        """Return the message with each flag replaced by the name that a caller can send."""
        names = {name: field.validation_alias for name, field in type(self).model_fields.items()}
        message = message.replace(TOO_LONG, "Shorten it, or pass --truncate.")
        names["truncate"] = "truncation"
        if self.do_sample and self.temperature is None:
            names["temperature"] = "do_sample"
        for name, alias in names.items():
            message = re.sub(rf"{flag(name)}(?![\w-])", str(alias or name), message)
        return message


class RequestBody(_Strict):
    inputs: Text | Annotated[list[Text], Field(min_length=1, max_length=MOST_TEXTS)]
    parameters: Parameters | None = None
    # The Hub's own service took hints here on its cache and on waiting, which change no summary.
    options: dict[str, Any] | None = None

    @classmethod
    def of(cls, body: bytes) -> "RequestBody":
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            faults = error.errors(include_input=False)
            if any(one["loc"][:1] == ("inputs",) for one in faults):
                raise UserError(
                    f"inputs should be a text, or a list of 1 to {MOST_TEXTS} texts."
                ) from None
            fault = faults[-1]
            place = ".".join(map(str, fault["loc"]))[:100] or "The body"
            if fault["type"] == "extra_forbidden":
                group = Parameters if fault["loc"][1:] else cls
                known = (str(one.validation_alias or n) for n, one in group.model_fields.items())
                raise UserError(f"{place} is not one of {', '.join(known)}.") from None
            raise UserError(f"{place}: {fault['msg'].removeprefix('Value error, ')}.") from None

    def sources(self, predictor: Predictor) -> list[str]:
        """Return the inputs as the model is to read them, with its template filled in."""
        texts = self.inputs if isinstance(self.inputs, list) else [self.inputs]
        template = predictor.engine.codec.source_template
        fields = Template(template).fields if template else ()
        if not (fields[1:] and any(isinstance(text, str) for text in texts)):
            with suppress(TypeError):
                return predictor.sources(texts)
        if not fields:
            raise UserError("inputs should be texts, since the model has no template.")
        example = json.dumps(dict.fromkeys(fields, "..."), ensure_ascii=False)
        raise UserError(f"Each of inputs should be an object with the model's fields: {example}.")
