"""Decoding settings, as the generation config that is saved with a model."""

import copy
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from transformers import GenerationConfig

from summarize.config.schema import Decoding, Learning, Selection
from summarize.data.tokens.codec import Codec
from summarize.decoding.engine import check_search
from summarize.decoding.guard import Guard
from summarize.models.loading import start_id
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

_LIMIT_IF_NONE_IS_SAVED = 128
_DEFAULT_SEED = Learning().seed
# The value at which each setting of the search does nothing, by its name in transformers.
_NEUTRAL = {"num_beams": 1, "min_length": 0, "length_penalty": 1.0, "no_repeat_ngram_size": 0}
_OUR_NAMES = {name: name.removeprefix("num_") for name in _NEUTRAL}
# The settings that are shown and saved only if they are in use, with the values that turn them off.
_OPTIONAL = {"min_length_ratio": 0, "repetition_penalty": 1, "verify": False}
_SAMPLING = ("temperature", "top_p", "sampling_seed")
# Older checkpoints spell out these values, at which a setting changes nothing. A setting that is
# missing here only sends its model to `generate`.
_WITHOUT_EFFECT = {
    **dict.fromkeys(["do_sample", "return_dict_in_generate", "remove_invalid_values"], False),
    **dict.fromkeys(["encoder_no_repeat_ngram_size", "diversity_penalty"], 0),
    **dict.fromkeys(["epsilon_cutoff", "eta_cutoff"], 0),
    **dict.fromkeys(["temperature", "top_p", "typical_p", "encoder_repetition_penalty"], 1),
    **dict.fromkeys(["num_return_sequences", "num_beam_groups"], 1),
    **dict.fromkeys(["assistant_lookbehind", "target_lookbehind"], 10),
    "top_k": 50,
    "num_assistant_tokens": 20,
    "num_assistant_tokens_schedule": "constant",
    "assistant_confidence_threshold": 0.4,
}


def for_training(
    model: Any, codec: Codec, asked: Decoding, seed: int, guard: Guard | None = None
) -> GenerationConfig:
    """Return the generation config for a model being fine-tuned, without the pretrained settings.

    The result must replace `model.generation_config`, from which `generate` would fill its gaps.
    """
    vocabulary: Any = codec.vocabulary
    head, tail = vocabulary.target_frame
    end = vocabulary.tokenizer.eos_token_id or model.generation_config.eos_token_id
    config = GenerationConfig(
        decoder_start_token_id=_start_id(model, vocabulary),
        # BERT's tokenizer names no end token, but ends every text with one.
        eos_token_id=tail[0] if tail else end,
        pad_token_id=vocabulary.pad_id,
        # Every training target starts with it, so every summary does.
        forced_bos_token_id=head[0] if head else None,
        # True stops at the first `beams` endings, which may all be short and unlikely.
        early_stopping=False,
    )
    if head:
        # Without dropout, bart-large cannot tell the place after <s> from the one before it, and
        # writes <s> again. Its share goes to the other tokens: as a cost that every beam pays
        # once, it would favour the long ones.
        config.begin_suppress_tokens, config.renormalize_logits = [head[0]], True
    set_guard(config, guard or Guard())
    return _complete(config, codec, asked, Selection(seed=seed))


def for_saved_model(
    model: Any, codec: Codec, asked: Decoding, selection: Selection
) -> GenerationConfig:
    """Return the model's own generation config, changed only where asked."""
    config = copy.deepcopy(model.generation_config)
    if config.do_sample and not hasattr(config, "sampling_seed"):
        if not asked.samples:
            log.warning(
                "The model's settings ask for sampling. Searching instead, so results repeat."
            )
        _stop_sampling(config)
    vocabulary: Any = codec.vocabulary
    if asked.target_language or asked.source_language:
        # Its own first tokens may name another language.
        head, barred = vocabulary.target_frame.head, bars_second_start(config)
        config.decoder_start_token_id = None
        config.forced_bos_token_id = head[0] if head else None
        config.begin_suppress_tokens = head if barred else config.begin_suppress_tokens
    if config.decoder_start_token_id is None:
        config.decoder_start_token_id = _start_id(model, vocabulary)
    return _complete(config, codec, asked, selection)


def ensure_guard(model: Any, name: str, extras: Mapping[str, Any]) -> None:
    """Give a model that has just been loaded a guard, if it was saved without one."""
    config = model.generation_config
    if config.min_new_tokens:
        config.min_length, config.min_new_tokens = config.min_new_tokens + 1, None
    if not hasattr(config, "guard_fit"):
        saved = vars(config) | {"max_target_length": saved_limit(model)}
        # A publisher's ban on repeats goes, and its minimum length stays.
        replaced = extras.get("fitted_bans", ["no_repeat_ngram_size"])
        set_guard(config, Guard.for_model(name, saved, replaced))


def set_guard(config: GenerationConfig, guard: Guard) -> None:
    """Keep a guard in a loaded model's generation config."""
    config.guard, config.guard_fit = getattr(config, "guard", True), asdict(guard)


def guard_of(config: GenerationConfig) -> Guard | None:
    return Guard(**config.guard_fit) if getattr(config, "guard", False) else None


def saved_limit(model: Any) -> int:
    """Return the most tokens that a saved model writes for a summary."""
    config = model.generation_config
    # `max_length` counts the start token, which is not part of a summary.
    return config.max_new_tokens or (config.max_length or _LIMIT_IF_NONE_IS_SAVED + 1) - 1


def samples(config: GenerationConfig, asked: Decoding) -> bool:
    """Whether sampling is asked for, or is saved with a model that we trained and not refused."""
    return asked.samples or (hasattr(config, "sampling_seed") and asked.temperature != 0)


def describe(config: GenerationConfig, codec: Codec) -> dict[str, Any]:
    """Return the settings in force, under our names, then any others that the model brought."""
    languages = getattr(codec.vocabulary, "languages", None) or ()
    ours = {
        **dict(zip(("source_language", "target_language"), languages, strict=False)),
        **codec.settings,
        **{name: getattr(config, theirs) for theirs, name in _OUR_NAMES.items()},
        "guard": guard_of(config) is not None,
    }
    for name, off in _OPTIONAL.items():
        if (value := getattr(config, name, None)) not in (None, off):
            ours[name] = value
    if config.do_sample:
        ours |= {name.removeprefix("sampling_"): getattr(config, name) for name in _SAMPLING}
    if config.early_stopping:
        ours["early_stopping"] = config.early_stopping
    return ours | unusual(config)


def bars_second_start(config: GenerationConfig) -> bool:
    """Whether the forced first token, and no other, may not come second."""
    return config.begin_suppress_tokens == [config.forced_bos_token_id]


def unusual(config: GenerationConfig) -> dict[str, Any]:
    """Return the settings that steer the search and have no flag of ours."""
    usual = {*_NEUTRAL, "max_length", "early_stopping", "use_cache", "transformers_version"}
    usual |= {"guard", "guard_fit"}
    usual |= {*_OPTIONAL, *(("do_sample", "top_k", *_SAMPLING) if config.do_sample else ())}
    if bars_second_start(config):
        usual |= {"begin_suppress_tokens", "renormalize_logits"}
    return {
        name: value
        for name, value in config.to_diff_dict().items()
        if name not in usual
        and not name.startswith(("_", "output_"))
        and not name.endswith("_token_id")
        and value is not None
        and value != _WITHOUT_EFFECT.get(name)
    }


def _complete(
    config: GenerationConfig, codec: Codec, asked: Decoding, selection: Selection
) -> GenerationConfig:
    """Apply what was asked for, give every other setting a value, and check the result."""
    _set_sampling(config, asked, selection.seed)
    config.guard = config.guard if asked.guard is None else asked.guard
    if guard := guard_of(config):
        vars(config).update(dict.fromkeys(guard.replaces, 0))
    for name in _OPTIONAL:
        if (value := getattr(asked, name)) is not None:
            setattr(config, name, value)
    if not guard:
        if asked.verify:
            raise UserError("--verify is a step of the guard. Pass --no-verify with --no-guard.")
        vars(config).pop("verify", None)
    for theirs, ours in _OUR_NAMES.items():
        choices = (getattr(asked, ours), getattr(config, theirs), _NEUTRAL[theirs])
        setattr(config, theirs, next(value for value in choices if value is not None))
    config.max_length, config.max_new_tokens = codec.max_target_length + 1, None
    config.num_return_sequences, config.return_dict_in_generate = 1, False
    if selection.early_stopping is not None:
        config.early_stopping = selection.early_stopping
    if config.num_beams == 1:
        # They mean nothing to a greedy search, and transformers refuses to save them with one.
        config.length_penalty, config.early_stopping = 1.0, False
    config.early_stopping = config.early_stopping or False
    limit = codec.max_target_length
    check_search(asked, config.num_beams, config.min_length, limit, config.length_penalty)
    return config


def _set_sampling(config: GenerationConfig, asked: Decoding, seed: int | None) -> None:
    if not samples(config, asked):
        if config.do_sample:
            _stop_sampling(config)
        config.do_sample = False
        return
    if not config.do_sample:
        # transformers would draw among beams, and from only the 50 likeliest tokens.
        config.do_sample, config.num_beams, config.top_k = True, 1, 0
        config.temperature, config.top_p, config.sampling_seed = 1.0, 1.0, _DEFAULT_SEED
    for name, value in zip(_SAMPLING, (asked.temperature, asked.top_p, seed), strict=True):
        if value is not None:
            setattr(config, name, value)


def _start_id(model: Any, vocabulary: Any) -> int:
    return start_id(model) if vocabulary.start_id is None else vocabulary.start_id


def _stop_sampling(config: GenerationConfig) -> None:
    config.do_sample = False
    config.temperature = config.top_k = config.top_p = None
    vars(config).pop("sampling_seed", None)
