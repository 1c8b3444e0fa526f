"""Giving a model the characters of its training pairs: new tokens, and their embeddings."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from summarize.config.schema import Decoding
from summarize.data.pairs import Pairs
from summarize.data.tokens import characters
from summarize.data.tokens.characters import SPACE

if TYPE_CHECKING:
    from summarize.models.loading import Pretrained

# Tables of other sizes are slow on a GPU.
_ROWS_MULTIPLE = 8
_WORDS_FOR = {"~": "about", "≈": "about", "≤": "at most", "≥": "at least", "μ": "micro"}


class _Mix(NamedTuple):
    """How far a new row goes from the mean row towards its kin's, and how far its own way."""

    kin: float
    own: float


# In an output layer, a row near its kin's would be written in their place. It also needs a usual
# length and a direction of its own, or no state could make it score highest while LoRA freezes it.
_READ, _WRITTEN = _Mix(kin=1.0, own=0.1), _Mix(kin=0.3, own=0.95)
# A line break in a source is to be read much as a space is, also where the two layers are tied.
_TIED_BLANK = _Mix(kin=0.8, own=0.3)


class NewRow(NamedTuple):
    """The ids whose rows a new character's starts from, and whether it is white space."""

    kin: list[int]
    is_blank: bool = False

    def mix(self, is_read: bool, is_written: bool) -> _Mix:
        if not is_written and self.kin:
            return _READ
        return _TIED_BLANK if self.is_blank and is_read else _WRITTEN


def new_row(character: str, tokenizer: Any) -> NewRow:
    """Start from a character's look-alike or its name, in a tokenizer that lacks the character."""
    if character.isspace():
        return NewRow([tokenizer.convert_tokens_to_ids(SPACE)], is_blank=True)
    name = unicodedata.name(character, "").lower()
    plain = "".join(filter(str.isascii, unicodedata.normalize("NFKD", character)))
    if character in _WORDS_FOR:
        text = _WORDS_FOR[character]
    elif character.isalpha() and plain:
        text = plain
    elif character.isalpha() and not name.startswith(("greek", "micro")):
        text = ""  # The name of an ideograph or a syllable says nothing to the model.
    else:
        text = name.rpartition("letter ")[2].removeprefix("vulgar ").removesuffix(" sign")
    ids = tokenizer(text.replace("-", " "), add_special_tokens=False)["input_ids"]
    return NewRow([i for i in ids if i != tokenizer.unk_token_id])


@torch.no_grad()
def add_rows(model: Any, rows: Mapping[int, NewRow]) -> None:
    """Start the row of each new id from the rows of its kin. Tables grow if they must."""
    output, tables = model.get_output_embeddings(), _tables(model)
    if max(rows) >= model.config.vocab_size:
        resize_tables(model, _ROWS_MULTIPLE * (max(rows) // _ROWS_MULTIPLE + 1), min(rows))
    for weight in {layer.weight for layer in (*tables, output)}:
        old = weight[: min(rows)]
        mean, spread = old.mean(dim=0), old.std(dim=0)
        is_read = any(weight is table.weight for table in tables)
        for token, row in rows.items():
            mix = row.mix(is_read, is_written=weight is output.weight)
            towards = weight[row.kin].mean(dim=0) - mean if row.kin else 0
            own = mix.own * spread * _direction(token, len(mean))
            weight[token] = mean + mix.kin * towards + own


@torch.no_grad()
def resize_tables(model: Any, size: int, used: int | None = None) -> None:
    """Give the embeddings and the output layer `size` rows. New ones are the `used` rows' mean.

    The weights stay the same objects, so tied ones stay tied and untied ones untied, which
    `resize_token_embeddings` does not ensure.
    """
    output, tables = model.get_output_embeddings(), _tables(model)
    for weight in {layer.weight for layer in (*tables, output)}:
        more = weight[:used].mean(dim=0).expand(max(0, size - len(weight)), -1)
        weight.data = torch.cat([weight[:size], more])
    for bias in (output.bias, getattr(model, "final_logits_bias", None)):
        if bias is not None:
            bias.data = nn.functional.pad(bias, (0, size - bias.shape[-1]))
    output.out_features = size
    for table in tables:
        table.num_embeddings = size
    for module in model.modules():
        if hasattr(getattr(module, "config", None), "vocab_size"):
            module.config.vocab_size = size


def _tables(model: Any) -> list[Any]:
    parts = (model, model.get_encoder(), model.get_decoder())
    return [part.get_input_embeddings() for part in parts]


def _direction(token: int, width: int) -> Tensor:
    """A random vector that is the same for every seed and process, so that runs begin alike."""
    return torch.from_numpy(np.random.RandomState(token).standard_normal(width)).float()


# The key in run.json.
ADDED = "added_characters"
_LEARNT = ("train", "extra")


def with_characters(
    pretrained: "Pretrained",
    decoding: Decoding,
    splits: Mapping[str, Pairs],
    record: Mapping[str, Any] | None = None,
) -> "Pretrained":
    """Return the model with a tokenizer that keeps the characters of the training pairs.

    `record` is the run.json of a run that is resumed, or of another seed, whose vocabulary holds.
    """
    added = _lacking(pretrained, decoding, splits) if record is None else record.get(ADDED, "")
    if not added:
        return pretrained
    own = pretrained.vocabulary.tokenizer
    # T5's own class would build its normalizer and pre-tokenizer anew whenever it is loaded.
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=characters.extended(own.backend_tokenizer, added),
        extra_special_tokens=list(own.extra_special_tokens),
        model_max_length=own.model_max_length,
        model_input_names=own.model_input_names,
        clean_up_tokenization_spaces=False,
        **own.special_tokens_map,
    )
    ids = tokenizer.convert_tokens_to_ids(list(added))
    rows = {i: new_row(c, own) for i, c in zip(ids, added, strict=True) if i >= len(own)}
    vocabulary = pretrained.family.vocabulary(tokenizer, grown=True)
    return replace(pretrained, vocabulary=vocabulary, added_characters=added, new_rows=rows)


def _lacking(pretrained: "Pretrained", decoding: Decoding, splits: Mapping[str, Pairs]) -> str:
    """The characters of the training pairs, and the usual signs, that the tokenizer is to gain."""
    tokenizer = pretrained.vocabulary.tokenizer
    if not (tokenizer.is_fast and pretrained.family.takes_characters):
        return ""
    if hasattr(tokenizer, "src_lang"):
        return ""  # Only its own class can set its languages.
    if len(tokenizer) > pretrained.family.vocabulary_size:
        return ""  # Its last tokens have no rows, so none can follow them.
    if not characters.can_extend(tokenizer.backend_tokenizer):
        return ""
    learnt = (splits[name] for name in _LEARNT if name in splits)
    texts = chain.from_iterable(chain(pairs.sources(), pairs.targets()) for pairs in learnt)
    found = characters.characters_of(chain([characters.USUAL_SIGNS, decoding.prefix or ""], texts))
    return characters.lost(tokenizer.backend_tokenizer, found)
