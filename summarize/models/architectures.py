"""All that differs between encoder-decoder and decoder-only models.

That is how a pair becomes tokens and labels, the forward pass, and the state of a search. The
trainer, the search and the workflows ask an `Architecture`, and never which kind they have.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList
from transformers.models.auto import modeling_auto

from summarize.batching.batch import Batch
from summarize.config.schema import Decoding
from summarize.data.pairs import Pair
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.prompt import Prompt, PromptCodec, Turns, check_no_prompt
from summarize.data.tokens.ragged import Ragged, positions
from summarize.data.tokens.windows import Windowing, windows_of
from summarize.models import forward
from summarize.models.families import family_of
from summarize.models.fast.attention import to_device
from summarize.models.fast.prefix import SharedPrefix, shared_length
from summarize.models.fast.steps import PromptSteps, SourceSteps, Steps
from summarize.models.forward import Outputs
from summarize.runtime import hub
from summarize.runtime.errors import UserError

# Plain transformers would apply these to the prompt too, and so forbid copying from the source.
_COUNTING_THE_PROMPT = {"no_repeat_ngram_size": 0, "repetition_penalty": 1.0}
_UNTUNED_LIMIT = 256


class Generation(NamedTuple):
    """A batch as `generate` takes it. The summaries begin at column `width` of its result."""

    arguments: dict[str, Any]
    width: int


class Architecture(ABC):
    """One kind of model. `config` is a transformers config of that kind."""

    auto_class: Any
    has_encoder = True
    # Whether frozen weights may be held in bf16, in half the memory.
    halves_frozen_weights = False

    def __init__(self, config: Any) -> None:
        self.family = family_of(config)

    @abstractmethod
    def complete_codec(
        self, codec: Codec, asked: Decoding, saved: Mapping[str, Any], shots: Sequence[Pair]
    ) -> Codec:
        """Add to a codec what goes around a source: as `asked`, else as `saved` with the model."""

    @abstractmethod
    def padded_outputs(self, model: Any, batch: Batch, device: torch.device) -> Outputs:
        """Run transformers' padded forward pass, which every family has."""

    def padded_logits(self, model: Any, batch: Batch, device: torch.device) -> Tensor:
        return self.padded_outputs(model, batch, device).logits

    @abstractmethod
    def packed_outputs(self, blocks: Any, batch: Batch, device: torch.device) -> Outputs:
        """Run the padding-free pass on the family's blocks."""

    def packed_logits(self, blocks: Any, batch: Batch, device: torch.device) -> Tensor:
        return self.packed_outputs(blocks, batch, device).logits

    @abstractmethod
    def steps(
        self,
        blocks: Any,
        sources: Ragged,
        device: torch.device,
        max_tokens: int,
        windowing: Windowing | None = None,
    ) -> Steps:
        """Read the sources, in passes of at most `max_tokens`, and return our search's state."""

    def stepwise_logits(self, blocks: Any, batch: Batch, device: torch.device) -> Tensor:
        """Return the logits of a forward pass, computed a step at a time, for a start-up check."""
        steps = self.steps(blocks, batch.sources, device, len(batch.sources.ids))
        inputs = batch.decoder_inputs().padded(batch.pad_id).T[:, :, None]
        states = torch.stack([steps.advance(ids, np.zeros_like(ids)) for ids in inputs], dim=1)
        return steps.logits(states[to_device(batch.targets.mask(), device, torch.bool)])

    @abstractmethod
    def generation(
        self, model: Any, sources: Ragged, codec: Codec, min_length: int, steer: LogitsProcessorList
    ) -> Generation:
        """Prepare a batch for `generate`. `steer` must see a start token and then the summary."""

    def generates_in_batches(self, model: Any) -> bool:
        """Whether `generate` writes the same summary for a source whatever is beside it."""
        return True

    def adopt_generation_config(self, model: Any, vocabulary: Any) -> None:  # noqa: B027
        """Fit the decoding settings of a model that we did not train to summarizing."""

    def split_generation_config(self, saved: dict[str, Any]) -> dict[str, Any]:
        """Put generation_config.json in transformers' terms. Return what cannot stay in it."""
        return {}


class EncoderDecoder(Architecture):
    """The encoder reads the source, and the decoder writes the summary from a start token."""

    auto_class = transformers.AutoModelForSeq2SeqLM
    padded_outputs = staticmethod(forward.padded_outputs)
    padded_logits = staticmethod(forward.padded_logits)
    packed_outputs = staticmethod(forward.packed_outputs)
    steps = staticmethod(SourceSteps)

    def complete_codec(
        self, codec: Codec, asked: Decoding, saved: Mapping[str, Any], shots: Sequence[Pair]
    ) -> Codec:
        check_no_prompt(asked)
        window = self.family.source_window(codec.max_source_length, asked.source_window)
        return replace(codec, source_window=window)

    def generation(
        self, model: Any, sources: Ragged, codec: Codec, min_length: int, steer: LogitsProcessorList
    ) -> Generation:
        windows, pad_id = windows_of(sources, codec.windowing), codec.vocabulary.pad_id
        arguments = forward.source_arguments(model, sources, windows, pad_id, model.device)
        return Generation(arguments | {"min_length": min_length, "logits_processor": steer}, 1)


class DecoderOnly(Architecture):
    """The summary continues a prompt that holds the source. Only the summary has labels."""

    auto_class = transformers.AutoModelForCausalLM
    has_encoder = False
    halves_frozen_weights = True
    family: Any

    def complete_codec(
        self, codec: Codec, asked: Decoding, saved: Mapping[str, Any], shots: Sequence[Pair]
    ) -> Codec:
        if asked.source_window:
            raise UserError("A decoder-only model reads no windows. Leave out --source-window.")
        # A template may hold today's date, so a tuned model keeps the text that it learnt.
        turns = Turns(**saved["turns"]) if "turns" in saved else self.family.turns(codec.vocabulary)
        prompt = Prompt.of(asked.prompt or saved.get("prompt"), turns, shots)
        return PromptCodec.around(codec, prompt, self.family.positions("source"))

    def padded_outputs(self, model: Any, batch: Batch, device: torch.device) -> Outputs:
        rows, is_target = _rows_and_targets(batch)
        cells, seen = np.flatnonzero(rows.mask()), list[Tensor]()
        wanted = to_device(cells[is_target], device)

        def project_the_summary_alone(_: Any, inputs: tuple[Tensor]) -> Tensor:
            seen.append(inputs[0].flatten(0, 1))
            return seen[0].index_select(0, wanted)[None]

        ids, mask = to_device(rows.padded(batch.pad_id), device), to_device(rows.mask(), device)
        with model.get_output_embeddings().register_forward_pre_hook(project_the_summary_alone):
            logits = model(input_ids=ids, attention_mask=mask, use_cache=False).logits[0]
        if not seen:
            raise UserError(
                f"A {model.config.model_type} model does not call its output layer as others do, "
                "and is not supported. Choose another --model."
            )
        states = seen[0].index_select(0, to_device(cells[_is_source(batch, rows)], device))
        return forward.outputs_of(batch, logits, states, seen[0].index_select(0, wanted))

    def packed_outputs(self, blocks: Any, batch: Batch, device: torch.device) -> Outputs:
        rows, is_target = _rows_and_targets(batch)
        packed = SharedPrefix(rows, shared_length(batch.sources), device)
        states = packed.states(blocks)
        of_sources, of_targets = (
            states.index_select(0, to_device(packed.places[chosen], device))
            for chosen in (_is_source(batch, rows), is_target)
        )
        return forward.outputs_of(batch, blocks.logits(of_targets), of_sources, of_targets)

    def steps(
        self,
        blocks: Any,
        sources: Ragged,
        device: torch.device,
        max_tokens: int,
        windowing: Windowing | None = None,
    ) -> Steps:
        return PromptSteps(blocks, sources, device, max_tokens)

    def generation(
        self, model: Any, sources: Ragged, codec: Codec, min_length: int, steer: LogitsProcessorList
    ) -> Generation:
        config, width = model.generation_config, int(sources.lengths.max())
        mask = sources.mask()[:, ::-1].copy()
        ids = np.full(mask.shape, codec.vocabulary.pad_id)
        ids[mask] = sources.ids
        rules = repeat_rules(config)
        processors = [partial(_from_column, width, rules), partial(_from_column, width - 1, steer)]
        arguments = {
            "input_ids": to_device(ids, model.device),
            "attention_mask": to_device(mask, model.device),
            "max_length": width + config.max_length - 1,
            "min_length": width + min_length - 1,
            "logits_processor": LogitsProcessorList(processors),
        }
        return Generation(arguments | _COUNTING_THE_PROMPT, width)

    def generates_in_batches(self, model: Any) -> bool:
        """A model that takes no positions may count the padding, or read it."""
        return "position_ids" in inspect.signature(model.forward).parameters

    def adopt_generation_config(self, model: Any, vocabulary: Any) -> None:
        """Keep only its end tokens. Its other settings are for chatting, and count the prompt."""
        own = np.ravel(model.generation_config.eos_token_id or []).tolist()
        ends = [*vocabulary.target_frame.tail, self.family.end_of_turn(vocabulary), *own]
        model.generation_config = GenerationConfig(
            eos_token_id=list(dict.fromkeys([*ends, vocabulary.tokenizer.eos_token_id])),
            pad_token_id=vocabulary.pad_id,
            max_new_tokens=min(_UNTUNED_LIMIT, self.family.length_limit("target", None) // 3),
        )

    def split_generation_config(self, saved: dict[str, Any]) -> dict[str, Any]:
        saved.pop("decoder_start_token_id", None)
        for name in ("max", "min"):
            if length := saved.pop(f"{name}_length", 0):
                saved[f"{name}_new_tokens"] = length - 1
        return {name: saved.pop(name) for name in _COUNTING_THE_PROMPT if saved.get(name)}


def architecture_of(config: Any) -> Architecture:
    return EncoderDecoder(config) if config.is_encoder_decoder else DecoderOnly(config)


def check_writes_text(name: str, config: Any) -> None:
    """Refuse a model that is neither a text encoder-decoder nor a causal language model."""
    kind = config.model_type
    if config.is_encoder_decoder:
        writes = kind in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
    else:
        # transformers loads BERT as a causal model too, in which every token sees the later ones.
        is_encoder = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        sees_ahead = is_encoder and not getattr(config, "is_decoder", False)
        writes = kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and not sees_ahead
    if not writes:
        raise UserError(
            f"{name} is a {kind} model, not a text encoder-decoder or a causal language model. "
            f"Use one such as {hub.EXAMPLES}."
        )


def repeat_rules(config: GenerationConfig) -> LogitsProcessorList:
    """Return transformers' own penalty and ban on repeats, as far as they are asked for."""
    rules = LogitsProcessorList()
    if config.repetition_penalty not in (None, 1):
        penalty = float(config.repetition_penalty)
        rules.append(transformers.RepetitionPenaltyLogitsProcessor(penalty))
    if config.no_repeat_ngram_size:
        rules.append(transformers.NoRepeatNGramLogitsProcessor(config.no_repeat_ngram_size))
    return rules


def _rows_and_targets(batch: Batch) -> tuple[Ragged, Any]:
    """Return each prompt with its summary but for the last token, and which tokens have labels."""
    pairs = range(len(batch))
    ids = np.concatenate(
        [part for at in pairs for part in (batch.sources[at], batch.targets[at][:-1])]
    )
    rows = Ragged(ids, batch.tokens - 1)
    return rows, positions(rows.lengths) >= np.repeat(batch.sources.lengths - 1, rows.lengths)


def _is_source(batch: Batch, rows: Ragged) -> Any:
    return positions(rows.lengths) < np.repeat(batch.sources.lengths, rows.lengths)


def _from_column(column: int, rules: LogitsProcessorList, ids: Tensor, scores: Tensor) -> Tensor:
    return rules(ids[:, column:], scores)
