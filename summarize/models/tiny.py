"""Real architectures at toy size, with random weights, for checks that need no download."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from safetensors.torch import save_file

FAMILIES = ("bart", "t5", "flan-t5")
DECODER_ONLY = ("llama", "gpt2")
_FRAMES = {"bart": "<s> $A </s>", "llama": "<s> $A", "gpt2": "$A"}
_PROMPT_WORDS = ("Summarize", "this", "text.", "Text:", "Summary:")
_ROLES = ["<|user|>", "<|assistant|>"]
_CHAT_TEMPLATE = (
    "<s>{% for turn in messages %}<|{{ turn.role }}|> {{ turn.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|> {% endif %}"
)


def word_tokenizer(family: str, words: Sequence[str]) -> Any:
    """Return a tokenizer with one token a word, which frames a text as the family does.

    Llama's has a chat template. GPT-2's has none, and no pad token.
    """
    words = [*words, *_PROMPT_WORDS] if family in DECODER_ONLY else words
    vocabulary = {word: i for i, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *words])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single=_FRAMES.get(family, "$A </s>"),
        special_tokens=[("<s>", 0), ("</s>", 2)],
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        pad_token=None if family == "gpt2" else "<pad>",
        eos_token="</s>",
        unk_token="<unk>",
    )
    if family == "llama":
        tokenizer.add_tokens(_ROLES, special_tokens=True)
        tokenizer.chat_template = _CHAT_TEMPLATE
    return tokenizer


def tiny_model(family: str, tokenizer: Any, width: int = 32, layers: int = 2, **config: Any) -> Any:
    """Return a tiny model, with the same random weights on every call and every process."""
    pad, end, size = tokenizer.pad_token_id, tokenizer.eos_token_id, len(tokenizer)
    settings = {"vocab_size": size, "pad_token_id": pad, "eos_token_id": end}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if family in DECODER_ONLY:
            settings.update(hidden_size=width, num_hidden_layers=layers, num_attention_heads=4)
            settings.update(max_position_embeddings=512, initializer_range=0.1)
            settings.update(bos_token_id=tokenizer.bos_token_id)
            if family == "llama":
                settings.update(num_key_value_heads=2, intermediate_size=2 * width)
            causal = transformers.AutoConfig.for_model(family, **settings | config)
            return transformers.AutoModelForCausalLM.from_config(causal)

        settings.update(d_model=width)
        if family == "bart":
            stack = {"layers": layers, "attention_heads": 4, "ffn_dim": 2 * width}
            for name, value in stack.items():
                settings[f"encoder_{name}"] = settings[f"decoder_{name}"] = value
            settings.update(decoder_start_token_id=end, max_position_embeddings=512, init_std=0.1)
            bart = transformers.BartConfig(**settings | config)
            return transformers.BartForConditionalGeneration(bart)

        settings.update(num_layers=layers, num_heads=4, d_kv=width // 4, d_ff=2 * width)
        settings.update(decoder_start_token_id=pad)
        if family == "flan-t5":
            settings.update(feed_forward_proj="gated-gelu", tie_word_embeddings=False)
        model = transformers.T5ForConditionalGeneration(transformers.T5Config(**settings | config))
        if family == "flan-t5":
            model.lm_head.weight = torch.nn.Parameter(torch.randn(size, width) / width**0.5)
        return model


def save_tiny(family: str, tokenizer: Any, folder: Path, **config: Any) -> Path:
    """Write a tiny model and its tokenizer as a model folder."""
    model = tiny_model(family, tokenizer, **config)
    # By hand, because under a launcher `save_pretrained` writes on the first process only.
    folder.mkdir(parents=True)
    model.config.to_json_file(folder / "config.json")
    model.generation_config.to_json_file(folder / "generation_config.json")
    save_file(dict(model.named_parameters()), folder / "model.safetensors", {"format": "pt"})
    tokenizer.save_pretrained(folder)
    return folder
