"""Opening and saving models. No remote code runs, and no pickle is trusted or written."""

import copy
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
import transformers

from summarize.config.schema import Decoding, Learning
from summarize.data.pairs import Pair
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.vocabulary import TransformersVocabulary
from summarize.models import extras, lora
from summarize.models.architectures import Architecture, architecture_of, check_writes_text
from summarize.models.embeddings import NewRow, add_rows
from summarize.models.families import Family, family_of
from summarize.models.memory import recompute_activations
from summarize.runs.folders import model_location
from summarize.runtime import hub
from summarize.runtime.errors import UserError
from summarize.runtime.files import updating_folder, write_json, writing
from summarize.runtime.hub import loading, quiet_transformers
from summarize.runtime.logging import log
from summarize.runtime.machine import Machine

_TOKENS_NAMED = 5
_GENERATION = "generation_config.json"
_CONTROL_TOKENS = ("decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id")


@dataclass(frozen=True)
class Pretrained:
    """A model's config and tokenizer, so that settings are checked before its weights load."""

    location: str
    config: Any
    vocabulary: TransformersVocabulary
    extras: dict[str, Any]
    # The options of `from_pretrained` that say where its files come from.
    origin: dict[str, Any]
    # With an adapter, the other fields describe its base model. The tokenizer may be the adapter's.
    adapter: lora.Adapter | None = None
    # The characters that a run has added to the tokenizer, and how each new id's row starts.
    added_characters: str = ""
    new_rows: dict[int, NewRow] = field(default_factory=dict)

    @property
    def family(self) -> Family:
        return family_of(self.config)

    @property
    def architecture(self) -> Architecture:
        return architecture_of(self.config)

    @property
    def revision(self) -> str | None:
        """The Hub commit. A local model has none."""
        if self.adapter or Path(self.location).exists():
            return None
        return hub.cached_revision(self.location, self.origin["revision"])

    @property
    def trained_limit(self) -> int:
        """The limit on a summary's tokens, if we trained the model, or else 0."""
        return self.extras.get("max_target_length", 0)

    def codec(
        self,
        asked: Decoding,
        max_target_length: int | None,
        template: str | None = None,
        shots: Sequence[Pair] = (),
    ) -> Codec:
        """Return the prefix and limits: as asked, else as saved, else the family's."""
        saved = self.extras.get("prefix", self.family.prefix)
        limit = asked.max_source_length or self.family.length_limit("source", None)
        codec = Codec(
            self._vocabulary_for(asked),
            saved if asked.prefix is None else asked.prefix,
            limit,
            self.family.length_limit("target", max_target_length),
            template,
            truncate=asked.cuts_sources,
        )
        return self.architecture.complete_codec(codec, asked, self.extras, shots)

    def check_languages(self, asked: Decoding, training: bool = False) -> None:
        """Refuse a model that marks each text with its language, if nobody has said which."""
        # Whoever saved a tokenizer with a language for summaries chose it, but not for new pairs.
        chosen = not training and self.vocabulary.tokenizer.init_kwargs.get("tgt_lang")
        named = asked.source_language or asked.target_language or self.extras or chosen
        if self.vocabulary.languages and not named:
            raise UserError(
                f"{self.location} must be told the language of its texts. Pass --source-language "
                f"with its tokenizer's code, such as {self.vocabulary.languages[0]}, and "
                "--target-language if the summaries are in another."
            )

    def _vocabulary_for(self, asked: Decoding) -> TransformersVocabulary:
        source, target = asked.source_language, asked.target_language
        tokenizer = self.vocabulary.tokenizer
        if not self.extras:  # A model that we trained has its languages. Else one stands for both.
            source, target = source or target, target or source
        self.family.set_languages(tokenizer, source, target)
        grown = bool(self.new_rows or (self.adapter and self.adapter.rows))
        vocabulary = self.family.vocabulary(tokenizer, grown, self.vocabulary.spelt_out)
        if lacking := vocabulary.without_embedding:
            log.warning(
                f"{self.location} has no embedding for {', '.join(lacking[:_TOKENS_NAMED])}, so "
                "that text is spelt out. Call `resize_token_embeddings` on the model, and save it."
            )
        return vocabulary

    def load_weights(self, *, whole: bool = True, frozen_in: torch.dtype | None = None) -> Any:
        """Load the model in float32, however it was saved: in half precision, updates vanish.

        With `whole`, a checkpoint that lacks weights is refused. `frozen_in` is the run's half
        precision, if the weights will not change.
        """
        architecture = self.architecture
        is_halved = frozen_in == torch.bfloat16 and architecture.halves_frozen_weights
        with loading(self.location, "weights"):
            model, report = architecture.auto_class.from_pretrained(
                self.location,
                config=self.config,
                dtype=torch.bfloat16 if is_halved else torch.float32,
                weights_only=True,
                output_loading_info=True,
                **self.origin,
            )
        if whole and (missing := _left_random(model, report["missing_keys"])):
            raise UserError(
                f"{self.location} lacks {len(missing):,} of its weights, such as {missing[0]}, "
                "which would be random. Check that its files are whole and match its config.json. "
                "To start those at random, load it in transformers and save it again."
            )
        if not self.extras:
            architecture.adopt_generation_config(model, self.vocabulary)
        saved = {name: self.extras[name] for name in extras.DECODING if name in self.extras}
        vars(model.generation_config).update(saved | self.extras.get("of_the_summary", {}))
        if self.adapter:
            with loading(str(self.adapter.folder), "adapter"):
                model = self.adapter.merge_into(model)
        if self.new_rows:
            add_rows(model, self.new_rows)
        self.family.prepare(model)
        return model


def _left_random(model: Any, missing: Iterable[str]) -> list[str]:
    """Return the missing weights that are learnt. Pegasus does not save its fixed positions."""
    learnt = dict(model.named_parameters(remove_duplicate=False))
    return sorted(
        name
        for name in learnt.keys() & missing
        if "Sinusoidal" not in type(model.get_submodule(name.rpartition(".")[0])).__name__
    )


def open_model(name: str, revision: str | None = None) -> Pretrained:
    """Read the config and the tokenizer of a run, a model folder, an adapter or a Hub name."""
    location = model_location(name)
    if adapter := lora.find_adapter(path := Path(location)):
        return _open_adapter(adapter)
    if hub.is_mistyped_path(name):
        raise UserError(f"There is no folder {name}. Check --model.")
    if path.exists() and not (path / "config.json").is_file():
        raise UserError(f"{name} has no config.json or run.json. Name a model folder or a run.")
    saved = extras.read_extras(path)
    if "export" in saved:
        raise UserError(f"{name} is an export, which only decodes. Name the run that it came from.")

    online = not path.exists() and hub.is_online(name, revision)
    origin = {"revision": revision, "local_files_only": not online, "trust_remote_code": False}
    with loading(name, "configuration"):
        config = transformers.AutoConfig.from_pretrained(location, **origin)
    check_writes_text(name, config)
    if not path.exists():
        with suppress(OSError):  # Only models that we trained have the file.
            file = transformers.utils.cached_file(location, extras.FILE, **origin)
            saved = extras.read_extras(Path(file).parent)
    family = family_of(config)
    tokenizer = _open_tokenizer(name, location, family, origin)
    vocabulary = family.vocabulary(tokenizer, spelt_out=saved.get("spells_out_added", False))
    return Pretrained(location, config, vocabulary, saved, origin)


def _open_tokenizer(name: str, location: str, family: Family, origin: dict[str, Any]) -> Any:
    with loading(name, "tokenizer"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(location, **origin)
    # With no tokenizer files, transformers makes one that knows only control tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 2:
        raise UserError(f"{name} has no tokenizer. Save one there with `save_pretrained`.")
    family.set_languages(tokenizer, None, None)
    return tokenizer


def _open_adapter(adapter: lora.Adapter) -> Pretrained:
    try:
        if lora.find_adapter(Path(adapter.base).expanduser()):
            raise UserError(f"{adapter.base} is an adapter too, and not a whole model.")
        base = open_model(adapter.base, adapter.revision)
    except UserError as error:
        raise UserError(
            f"Cannot open the base model of the adapter {adapter.folder}. Check "
            f"base_model_name_or_path in its adapter_config.json.\n{error}"
        ) from error
    folder, vocabulary, size = str(adapter.folder), base.vocabulary, base.family.vocabulary_size
    if (adapter.folder / "tokenizer_config.json").is_file():
        tokenizer = _open_tokenizer(folder, folder, base.family, {"trust_remote_code": False})
        vocabulary = base.family.vocabulary(tokenizer, grown=bool(adapter.rows))
    elif (adapter.rows or 0) > size:
        raise UserError(
            f"The adapter {folder} has added tokens, and no tokenizer that knows them. Save its "
            "tokenizer there with `save_pretrained`."
        )
    if len(vocabulary.tokenizer) > (adapter.rows or max(size, len(base.vocabulary.tokenizer))):
        raise UserError(
            f"The tokenizer of the adapter {folder} has tokens whose embeddings were not saved. "
            "Save the adapter with save_embedding_layers=True, or remove its tokenizer's files."
        )
    return replace(base, vocabulary=vocabulary, adapter=adapter)


def load_for_training(
    pretrained: Pretrained,
    learning: Learning,
    lora_rank: int,
    machine: Machine,
    *,
    whole: bool,
    drops_out: bool = True,
) -> Any:
    """Load the weights, with the run's dropout, adapters and gradient checkpointing.

    Unless it `drops_out` or --dropout is given, the model's layers have no dropout. Its config
    keeps its own rates, for whoever trains the saved model further.
    """
    family = pretrained.family
    family.check_trainable(machine.sharded)
    if learning.dropout is not None:
        family.set_dropout(learning.dropout)
    if machine.sharded and family.drops_layers:
        log.warning("Layer drop is off: under FSDP, every process must run the same layers.")
        family.keep_all_layers()
    rates = family.dropout_rates
    if not drops_out and learning.dropout is None:
        family.set_dropout(0)
    machine.seed(learning.seed)  # For adapters.
    # FSDP wants one type for all the weights of a block.
    is_frozen = lora_rank and not machine.sharded
    model = pretrained.load_weights(whole=whole, frozen_in=machine.half if is_frozen else None)
    if family.dropout_rates != rates:
        family_of(model.config).dropout_rates = rates
    if lora_rank:
        lora.add_adapters(model, lora_rank)
    if learning.gradient_checkpointing:
        recompute_activations(model)
    return model


def start_id(model: Any) -> int:
    """Return the token that the decoder starts from, in training as in decoding."""
    for name in ("decoder_start_token_id", "bos_token_id"):
        for holder in (model.config, model.generation_config):
            if (token := getattr(holder, name, None)) is not None:
                return token
    raise UserError(
        "The model names no first token. Set decoder_start_token_id in its config.json."
    )


def save_model(model: Any, codec: Codec, folder: Path, **more: Any) -> None:
    """Write a plain transformers folder, with the tokenizer, prefix, limits and decoding settings.

    Between two saves of a run only the weights differ, and they are one file. So the folder holds a
    whole model at every instant. `more` goes into summarize.json.
    """
    assert isinstance(codec.vocabulary, TransformersVocabulary)
    with saving(folder), updating_folder(folder, "config.json") as staging, quiet_transformers():
        weights = lora.merged_weights(model)
        model.save_pretrained(staging, state_dict=weights, max_shard_size=1 << 60)
        codec.vocabulary.tokenizer.save_pretrained(staging)

        generation = json.loads((staging / _GENERATION).read_bytes())
        decoding = {name: generation.pop(name) for name in extras.DECODING if name in generation}
        if apart := architecture_of(model.config).split_generation_config(generation):
            decoding["of_the_summary"] = apart
        write_json(staging / _GENERATION, generation)
        spelling = {"spells_out_added": True} if codec.vocabulary.spelt_out else {}
        extras.write_extras(staging, codec, **decoding, **spelling, **more)

        config = json.loads((staging / "config.json").read_bytes())
        # The pretrained model's own lengths and prefix would mislead tools that read them here.
        config["task_specific_params"] = {"summarization": {"prefix": codec.prefix}}
        family_of(model.config).correct_saved_config(config, model)
        write_json(staging / "config.json", config)


@torch.no_grad()
def restore_weights(model: Any, folder: Path) -> None:
    """Copy a saved model's weights into `model`, leaving tied ones tied and untied ones untied."""
    saved = open_model(str(folder)).load_weights(frozen_in=model.dtype).state_dict()
    for name, parameter in model.named_parameters():
        parameter.copy_(saved[name])


def weights_digest(model: Any) -> str:
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextmanager
def as_folder(model: Any, tokenizer: Any) -> Iterator[Path]:
    """Yield a temporary folder with a loaded model and its tokenizer, and change neither."""
    if not isinstance(model, transformers.PreTrainedModel):
        raise TypeError(
            f"model must be a name, a folder or a transformers model, not {type(model).__name__}. "
            "Of a PEFT model, pass merge_and_unload()."
        )
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise TypeError("a loaded model needs its transformers tokenizer, as tokenizer=")
    # Saving changes the config, and refuses decoding settings that training would not even read.
    saved = copy.copy(model)
    saved.config = copy.deepcopy(model.config)
    generation = getattr(model, "generation_config", None)
    tokens = {name: getattr(generation, name, None) for name in _CONTROL_TOKENS}
    saved.generation_config = transformers.GenerationConfig(**tokens)
    # Under a launcher only the first process would write, and machines need not share a disk.
    vars(saved)["should_save_on_this_rank"] = lambda _: True
    with tempfile.TemporaryDirectory() as scratch:
        with saving(folder := Path(scratch) / "loaded-model"), quiet_transformers():
            saved.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        yield folder


@contextmanager
def saving(path: Path) -> Iterator[None]:
    """Turn the write errors of safetensors and tokenizers into an `OSError` that names `path`."""
    try:
        with writing(path):
            yield
    except Exception as error:
        if not (found := re.search(r"\(os error (\d+)\)", str(error))):
            raise
        raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from error
