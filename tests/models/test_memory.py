import pytest
import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    BartConfig,
    LlamaConfig,
)

from summarize.decoding.torch_engine import TorchEngine
from summarize.models.memory import default_max_tokens
from summarize.runtime.machine import Machine

BART_BASE = BartConfig(
    d_model=768,
    encoder_layers=6,
    decoder_layers=6,
    encoder_ffn_dim=3072,
    decoder_ffn_dim=3072,
    encoder_attention_heads=12,
    decoder_attention_heads=12,
)
SMOL_LM = LlamaConfig(
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=30,
    num_attention_heads=9,
    num_key_value_heads=3,
)


@pytest.mark.parametrize(
    ("kind", "config", "tokens"),
    [(AutoModelForSeq2SeqLM, BART_BASE, 4096), (AutoModelForCausalLM, SMOL_LM, 1024)],
)
def test_a_deeper_model_trains_in_smaller_passes_on_a_cpu_and_decodes_in_the_same(
    kind, config, tokens
):
    with torch.device("meta"):
        model = kind.from_config(config)
    machine = Machine(torch.device("cpu"), "fp32")
    assert default_max_tokens(model, machine) == tokens
    assert default_max_tokens(model, machine, training=False) == 4096


@pytest.mark.parametrize(("given", "decoded"), [({}, 4096), ({"max_tokens": 512}, 512)])
def test_validation_keeps_the_larger_batches_unless_the_user_lowers_them(
    train, monkeypatch, given, decoded
):
    monkeypatch.setattr("summarize.models.memory._CPU_BYTES", 1)
    seen, search = set(), TorchEngine.search
    monkeypatch.setattr(TorchEngine, "search", lambda e, s: seen.add(e.max_tokens) or search(e, s))
    train("llama", **given)
    assert seen == {decoded}
