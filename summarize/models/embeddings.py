"""Adding the characters of the training pairs to a model: new tokens and their embeddings."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import nn

from summarize.config.schema import Decoding
from summarize.data.pairs import Pairs
from summarize.data.tokens import characters

if TYPE_CHECKING:
    from summarize.models.loading import Pretrained

# The key of the added characters in run.json.
ADDED = "added_characters"
# Tables of other sizes are slow on a GPU.
_ROWS_MULTIPLE = 8
_WORDS_FOR = {"~": "about", "≈": "about", "≤": "at most", "≥": "at least", "μ": "micro"}

# A new row is the mean row, plus shares of (the way to its similar tokens' rows, random noise).
_INPUT_SHARES = 1.0, 0.1
# In an output layer, a row near a similar token's would be written in that token's place. The row
# also needs a usual length and its own direction, or it could never score highest while frozen.
_OUTPUT_SHARES = 0.3, 0.95
# A line break in a source is to be read much as a space is, also where the two layers are tied.
_TIED_SPACE_SHARES = 0.8, 0.3


class NewRow(NamedTuple):
    """The ids of the tokens that resemble a new character, and whether it is white space."""

    similar: list[int]
    is_space: bool = False

    def shares(self, is_input: bool, is_output: bool) -> tuple[float, float]:
        if self.similar and not is_output:
            return _INPUT_SHARES
        return _TIED_SPACE_SHARES if self.is_space and is_input else _OUTPUT_SHARES


def with_characters(
    pretrained: "Pretrained",
    decoding: Decoding,
    splits: Mapping[str, Pairs],
    record: Mapping[str, Any] | None = None,
) -> "Pretrained":
    """Return the model with a tokenizer that keeps the characters of the training pairs.

    `record` is the run.json of a run that is resumed, or of another seed, whose vocabulary holds.
    """
    added = _missing(pretrained, decoding, splits) if record is None else record.get(ADDED, "")
    if not added:
        return pretrained
    old = pretrained.vocabulary.tokenizer
    # T5's own class would build its normalizer and pre-tokenizer anew whenever it is loaded.
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=characters.extended(old.backend_tokenizer, added),
        extra_special_tokens=list(old.extra_special_tokens),
        model_max_length=old.model_max_length,
        model_input_names=old.model_input_names,
        clean_up_tokenization_spaces=False,
        **old.special_tokens_map,
    )
    ids = tokenizer.convert_tokens_to_ids(list(added))
    rows = {i: _new_row(c, old) for i, c in zip(ids, added, strict=True) if i >= len(old)}
    vocabulary = pretrained.family.vocabulary(tokenizer, grown=True)
    return replace(pretrained, vocabulary=vocabulary, added_characters=added, new_rows=rows)


def _missing(pretrained: "Pretrained", decoding: Decoding, splits: Mapping[str, Pairs]) -> str:
    """Return the usual signs and training characters that the tokenizer lacks and can gain."""
    tokenizer = pretrained.vocabulary.tokenizer
    if (
        not tokenizer.is_fast
        or pretrained.config.sub_configs  # A model that is built from two has two vocabularies.
        or hasattr(tokenizer, "src_lang")  # Only the tokenizer's own class can set its languages.
        or len(tokenizer) > pretrained.family.vocabulary_size  # Its last tokens have no rows.
        or not characters.can_extend(tokenizer.backend_tokenizer)
    ):
        return ""
    learnt = (splits[name] for name in ("train", "extra") if name in splits)
    texts = chain.from_iterable(chain(pairs.sources(), pairs.targets()) for pairs in learnt)
    found = characters.characters_of(chain([characters.USUAL_SIGNS, decoding.prefix or ""], texts))
    return characters.lost(tokenizer.backend_tokenizer, found)


def _new_row(character: str, tokenizer: Any) -> NewRow:
    """Find the tokens of a character's look-alike or name, in a tokenizer that lacks it."""
    if character.isspace():
        return NewRow([tokenizer.convert_tokens_to_ids(characters.SPACE)], is_space=True)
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
    """Initialize each new id's row from the rows of similar tokens. Tables grow if they must."""
    output, tables = model.get_output_embeddings(), _input_tables(model)
    if max(rows) >= model.config.vocab_size:
        resize_tables(model, _ROWS_MULTIPLE * (max(rows) // _ROWS_MULTIPLE + 1), min(rows))
    for weight in {layer.weight for layer in (*tables, output)}:
        old = weight[: min(rows)]
        mean, spread = old.mean(dim=0), old.std(dim=0)
        is_input = any(weight is table.weight for table in tables)
        for token, row in rows.items():
            similar_share, noise_share = row.shares(is_input, weight is output.weight)
            towards = weight[row.similar].mean(dim=0) - mean if row.similar else 0
            # The same for every seed and process, so that runs begin alike.
            noise = torch.from_numpy(np.random.RandomState(token).standard_normal(len(mean)))
            weight[token] = mean + similar_share * towards + noise_share * spread * noise.float()


@torch.no_grad()
def resize_tables(model: Any, size: int, used: int | None = None) -> None:
    """Give the embeddings and the output layer `size` rows. New ones are the `used` rows' mean.

    The weights stay the same objects, so tied ones stay tied and untied ones untied, which
    `resize_token_embeddings` does not ensure.
    """
    output, tables = model.get_output_embeddings(), _input_tables(model)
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


def _input_tables(model: Any) -> list[Any]:
    parts = (model, model.get_encoder(), model.get_decoder())
    return [part.get_input_embeddings() for part in parts]
