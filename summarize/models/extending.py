"""Giving a pretrained model the characters of its training pairs."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import transformers

from summarize.config import Config
from summarize.data.pairs import Pairs
from summarize.data.tokens import characters
from summarize.models.embeddings import new_row
from summarize.models.loading import Pretrained

# The key in run.json.
ADDED = "added_characters"
_LEARNT = ("train", "extra")


def with_characters(
    pretrained: Pretrained,
    config: Config,
    splits: Mapping[str, Pairs],
    record: Mapping[str, Any] | None = None,
) -> Pretrained:
    """Return the model with a tokenizer that keeps the characters of the training pairs.

    `record` is the run.json of a run that is resumed, or of another seed, whose vocabulary holds.
    """
    added = _lacking(pretrained, config, splits) if record is None else record.get(ADDED, "")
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
    vocabulary = pretrained.family.vocabulary(tokenizer, config.rules, grown=True)
    return replace(pretrained, vocabulary=vocabulary, added_characters=added, new_rows=rows)


def _lacking(pretrained: Pretrained, config: Config, splits: Mapping[str, Pairs]) -> str:
    """The characters of the training pairs, and the usual signs, that the tokenizer is to gain."""
    tokenizer = pretrained.vocabulary.tokenizer
    if config.rules == 1 or not (tokenizer.is_fast and pretrained.family.takes_characters):
        return ""
    if hasattr(tokenizer, "src_lang"):
        return ""  # Only its own class can set its languages.
    if len(tokenizer) > pretrained.family.vocabulary_size:
        return ""  # Its last tokens have no rows, so none can follow them.
    if not characters.can_extend(tokenizer.backend_tokenizer):
        return ""
    learnt = (splits[name] for name in _LEARNT if name in splits)
    texts = chain.from_iterable(chain(pairs.sources(), pairs.targets()) for pairs in learnt)
    found = characters.characters_of(chain([characters.USUAL_SIGNS, config.prefix or ""], texts))
    return characters.lost(tokenizer.backend_tokenizer, found)
