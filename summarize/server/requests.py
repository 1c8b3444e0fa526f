"""What a caller may ask for, under the names that transformers and the Hub's clients use."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from summarize.config import flag
from summarize.data.findings import TOO_LONG
from summarize.runtime.errors import UserError

MOST_TEXTS, MOST_BEAMS = 64, 8
Text = str | dict[str, Any]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Parameters(_Strict):
    """The decoding settings of one request. Those that it leaves out are the server's."""

    beams: int | None = Field(default=None, ge=1, le=MOST_BEAMS, validation_alias="num_beams")
    max_target_length: int | None = Field(default=None, ge=1, validation_alias="max_new_tokens")
    # It counts the start token, which is no part of a summary.
    max_length: int | None = Field(default=None, ge=2)
    min_length: int | None = Field(default=None, ge=0)
    length_penalty: float | None = None
    no_repeat_ngram_size: int | None = Field(default=None, ge=0, le=1000)
    repetition_penalty: float | None = Field(default=None, ge=0.01, le=100)
    temperature: float | None = Field(default=None, ge=0, le=100)
    top_p: float | None = Field(default=None, gt=0, le=1)
    seed: int | None = Field(default=None, ge=0, lt=2**32)
    do_sample: bool | None = None
    truncation: Literal[True, False, "do_not_truncate", "longest_first", "only_first"] | None = None
    # Decoding keeps the spaces that the model wrote.
    clean_up_tokenization_spaces: Literal[False] | None = None

    @model_validator(mode="before")
    @classmethod
    def _flattened(cls, given: Any) -> Any:
        """Clients put the settings of `generate` either beside the others or a level down."""
        if not isinstance(given, dict):
            return given
        inner = given.pop("generate_parameters", None) or {}
        if not isinstance(inner, dict):
            raise ValueError("generate_parameters should be an object")
        return given | inner

    def settings(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that were asked for, under our names. The server's `own` bound them."""
        others = {"do_sample", "truncation", "clean_up_tokenization_spaces", "max_length"}
        asked = self.model_dump(exclude_none=True, exclude=others)
        if self.max_length:  # As in `generate`, max_new_tokens comes first.
            asked.setdefault("max_target_length", self.max_length - 1)
        if self.truncation is not None:
            asked["truncate"] = self.truncation not in (False, "do_not_truncate")
        if self.do_sample is False:
            asked = {k: v for k, v in asked.items() if k != "top_p"} | {"temperature": 0}
        elif self.do_sample and "temperature" not in own:
            asked.setdefault("temperature", 1.0)
        if asked.get("max_target_length", 0) > (most := own["max_target_length"]):
            raise UserError(f"This server writes at most {most:,} new tokens. Ask for fewer.")
        return asked

    def reworded(self, message: str) -> str:
        """A message about flags, with the names that a caller can send in their place."""
        names = {name: field.validation_alias for name, field in type(self).model_fields.items()}
        message = message.replace(TOO_LONG, "Shorten it, or pass --truncate.")
        names["truncate"] = "truncation"
        if self.do_sample and self.temperature is None:
            names["temperature"] = "do_sample"
        for name, alias in names.items():
            message = re.sub(rf"{flag(name)}(?![\w-])", str(alias or name), message)
        return message


class Request(_Strict):
    inputs: Text | Annotated[list[Text], Field(min_length=1, max_length=MOST_TEXTS)]
    parameters: Parameters | None = None
    # The Hub's own service took hints here on its cache and on waiting, which change no summary.
    options: dict[str, Any] | None = None

    @classmethod
    def of(cls, body: bytes) -> "Request":
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            fault = error.errors(include_input=False)[-1]
            if fault["loc"][:1] == ("inputs",):
                raise UserError(
                    f"inputs should be a text, or a list of 1 to {MOST_TEXTS} texts."
                ) from None
            place = ".".join(map(str, fault["loc"]))[:100] or "The body"
            raise UserError(f"{place}: {fault['msg']}.") from None

    @property
    def texts(self) -> list[Text]:
        return self.inputs if isinstance(self.inputs, list) else [self.inputs]
