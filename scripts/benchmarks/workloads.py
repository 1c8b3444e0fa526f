"""A model and token ids, the same for every system. Tokenizing is not timed."""

import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import summarize
from summarize import Pair
from summarize.batching.batch import Batch, tokenize
from summarize.config.schema import Decoding
from summarize.decoding import settings
from summarize.models.loading import open_model, save_model, start_id
from summarize.models.tiny import FAMILIES, save_tiny, word_tokenizer

BEAMS = 4
_LONGEST_SOURCE = 1024
# For machines with no network: the family, the vocabulary's size, and the shape.
SHAPES = {
    "random-bart-base": ("bart", 50265, 768, 6, 12, 3072),
    "random-bart-large": ("bart", 50265, 1024, 12, 16, 4096),
    "random-flan-t5-base": ("flan-t5", 32128, 768, 12, 12, 2048),
    "random-flan-t5-large": ("flan-t5", 32128, 1024, 24, 16, 2816),
    # Each has its family's vocabulary. Pegasus and mBART get Marian's smaller layers.
    "random-marian": ("marian", 58101, 512, 6, 8, 2048),
    "random-pegasus": ("pegasus", 96103, 512, 6, 8, 2048),
    "random-mbart": ("mbart", 250027, 512, 6, 8, 2048),
    "random-mt5": ("mt5", 250112, 512, 8, 6, 1024),
    "random-tiny": ("bart", 100, 32, 1, 4, 64),
    "random-smollm2-135m": ("llama", 49152, 576, 30, 9, 1536),
    "random-tiny-llama": ("llama", 100, 48, 1, 6, 64),
}


@dataclass(frozen=True)
class Workload:
    model: str
    pairs: Batch
    device: str
    references: list[str] | None = None
    has_encoder: bool = True

    def first(self, count: int) -> "Workload":
        pairs = self.pairs.take(range(min(count, len(self.pairs))))
        return replace(self, pairs=pairs, references=self.references and self.references[:count])


def load(model: str, pairs: list[Pair], device: str, *, scored: bool = False) -> Workload:
    pretrained = open_model(model)
    # The peers read no windows, so every system gets sources that are cut to one.
    limit = min(_LONGEST_SOURCE, pretrained.family.positions("source") or _LONGEST_SOURCE)
    codec = pretrained.codec(Decoding(max_source_length=limit), None)
    start = getattr(pretrained.config, "decoder_start_token_id", codec.vocabulary.pad_id)
    batch, _ = tokenize(codec, pairs, start)
    references = [pair.faq for pair in pairs] if scored else None
    return Workload(model, batch, device, references, pretrained.architecture.has_encoder)


def long_documents(count: int) -> list[Pair]:
    """Sample questions strung into about 250 to 1,000 tokens, with summaries of about 60."""
    draw, pairs = random.Random(0), summarize.load_dataset("sample")[0]
    groups = (draw.sample(list(pairs), draw.randint(4, 13)) for _ in range(count))
    return [Pair(" ".join(p.chq for p in g), " ".join(p.faq for p in g[:5])) for g in groups]


def like_meqsum(count: int, vocabulary: int) -> list[Pair]:
    """Random words. In MeQSum, sources average 89 tokens (95th percentile 197), summaries 16."""
    return _random_pairs(count, vocabulary, (89, 0.6, 410), (16, 0.35, 50))


def like_news(count: int, vocabulary: int) -> list[Pair]:
    """Random words: sources of about 750 tokens, cut at 1,024, and summaries of about 65."""
    return _random_pairs(count, vocabulary, (850, 0.45, 1024), (65, 0.35, 128))


def _random_pairs(count: int, vocabulary: int, *sides: tuple[float, float, int]) -> list[Pair]:
    draw = np.random.RandomState(0)

    def text(mean: float, spread: float, most: int) -> str:
        length = int(np.clip(draw.lognormal(np.log(mean) - spread**2 / 2, spread), 5, most))
        return " ".join(f"w{i}" for i in draw.randint(vocabulary - 4, size=length - 2))

    return [Pair(text(*sides[0]), text(*sides[1])) for _ in range(count)]


def random_model(name: str, folder: Path) -> str:
    family, vocabulary, width, layers, heads, inner = SHAPES[name]
    words = [f"w{i}" for i in range(vocabulary - 4)]
    tokenizer = word_tokenizer(family if family in ("bart", "llama") else "t5", words)
    shape: dict[str, Any] = {"num_heads": heads, "d_kv": 64, "d_ff": inner}
    if family == "llama":
        shape = {"num_attention_heads": heads, "num_key_value_heads": heads // 3}
        shape |= {"intermediate_size": inner, "max_position_embeddings": 8192}
        shape |= {"tie_word_embeddings": True, "initializer_range": 0.02}
    elif "t5" not in family:
        rates = 0.1 if name.endswith("base") else 0.0  # As in bart-base and bart-large-cnn.
        shape = {"attention_dropout": rates, "activation_dropout": rates, "init_std": 0.02}
        shape |= {"max_position_embeddings": 1024}
        for stack in ("encoder", "decoder"):
            shape |= {f"{stack}_attention_heads": heads, f"{stack}_ffn_dim": inner}
    if family in (*FAMILIES, "llama"):
        return str(save_tiny(family, tokenizer, folder, width=width, layers=layers, **shape))
    depths = ["num_layers"] if family == "mt5" else ["encoder_layers", "decoder_layers"]
    shape |= dict.fromkeys(depths, layers) | {"d_model": width, "vocab_size": vocabulary}
    ids = {"pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
    config = transformers.AutoConfig.for_model(family, **shape, **ids)
    torch.manual_seed(0)
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def with_fixed_length(name: str, length: int, folder: Path) -> str:
    """A copy that writes exactly `length` tokens, since an untrained model's length is chance."""
    return with_limit(name, length, folder, least=length)


def with_limit(name: str, length: int, folder: Path, least: int = 0) -> str:
    """A copy with the same weights, whose beam search writes at most `length` tokens."""
    pretrained = open_model(name)
    asked = Decoding(beams=BEAMS, min_length=least)
    model, codec = pretrained.load_weights(), pretrained.codec(asked, length)
    model.config.decoder_start_token_id = start_id(model)
    model.generation_config = settings.for_training(model, codec, asked, seed=0)
    save_model(model, codec, folder)
    return str(folder)
