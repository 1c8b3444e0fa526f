import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from summarize import Summarizer, UserError
from summarize.config.schema import Decoding
from summarize.models.loading import open_model, save_model
from tests.support import read_json, weights

peft = pytest.importorskip("peft")
IDS = torch.tensor([[5, 9, 12, 2]])


def save_adapter(base, config=None):
    """Write an adapter that has learnt something, and return its loss on `IDS`."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(base)
    lora = peft.LoraConfig(task_type="SEQ_2_SEQ_LM", r=2, init_lora_weights=False)
    adapted = peft.get_peft_model(model, config or lora)
    adapted.save_pretrained("adapter")
    return adapted.eval()(input_ids=IDS, labels=IDS).loss.item()


@pytest.mark.parametrize("family", ["bart", "flan-t5"])
def test_an_adapter_is_merged_into_its_base_and_trained_whole(tiny, train, family):
    expected = save_adapter(tiny[family])
    base, merged = (open_model(str(name)).load_weights() for name in (tiny[family], "adapter"))
    losses = [model(input_ids=IDS, labels=IDS).loss.item() for model in (base, merged)]
    assert losses[0] != pytest.approx(expected, rel=1e-5) == losses[1]
    assert all(weight.requires_grad for weight in merged.parameters())
    assert len(Summarizer.load("adapter", max_target_length=4)(["word1"])) == 1
    run, plain = train(model="adapter", max_steps=1), train(family, "plain", max_steps=1)
    assert weights(run).shape == weights(plain).shape
    assert not torch.equal(weights(run), weights(plain))


@pytest.mark.filterwarnings("ignore:Model has `tie_word_embeddings=True`")
@pytest.mark.parametrize("family", ["bart", "t5"])
def test_an_output_layer_that_an_adapter_trained_survives_saving(tiny, family):
    head = {"target_modules": ["q", "q_proj"], "modules_to_save": ["lm_head"]}
    save_adapter(tiny[family], peft.LoraConfig(task_type="SEQ_2_SEQ_LM", **head))
    tensors = load_file(file := "adapter/adapter_model.safetensors")
    save_file({k: 2 * v if "lm_head" in k else v for k, v in tensors.items()}, file)
    merged = (pretrained := open_model("adapter")).load_weights()
    save_model(merged, pretrained.codec(Decoding(), 8), Path("saved"))
    base, saved = (open_model(str(name)).load_weights() for name in (tiny[family], "saved"))
    losses = [model(input_ids=IDS, labels=IDS).loss.item() for model in (base, merged, saved)]
    assert losses[0] != losses[1] == losses[2]


def test_an_adapters_own_tokenizer_is_used(tiny):
    save_adapter(tiny["bart"])
    transformers.AutoTokenizer.from_pretrained(tiny["t5"]).save_pretrained("adapter")
    assert open_model("adapter").vocabulary.source_frame.head == []


@pytest.mark.parametrize(
    ("base", "message"),
    [("./gone", "(?s)base model.*no folder ./gone"), (None, "names no base"), ("adapter", "too")],
)
def test_an_adapter_without_a_base_is_refused(tiny, base, message):
    save_adapter(tiny["bart"])
    file = Path("adapter/adapter_config.json")
    file.write_text(json.dumps(read_json(file) | {"base_model_name_or_path": base}))
    with pytest.raises(UserError, match=message):
        open_model("adapter")


def test_a_learnt_prompt_and_a_folder_without_weights_are_refused(tiny):
    save_adapter(
        tiny["t5"], peft.PromptTuningConfig(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=2)
    )
    with pytest.raises(UserError, match="learnt prompt"):
        open_model("adapter")
    shutil.rmtree("adapter")
    save_adapter(tiny["t5"])
    Path("adapter/adapter_model.safetensors").unlink()
    with pytest.raises(UserError, match=r"no adapter_model\.safetensors"):
        open_model("adapter")


def save_adapter_with_a_token(base, *, embeddings=True):
    """Write an adapter whose tokenizer has gained <turn>. Return its model and that token's id."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tokenizer.add_tokens(["<turn>"], special_tokens=True)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(base)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    lora = peft.LoraConfig(task_type="SEQ_2_SEQ_LM", r=2, init_lora_weights=False)
    adapted = peft.get_peft_model(model, lora)
    adapted.save_pretrained("adapter", save_embedding_layers=embeddings)
    tokenizer.save_pretrained("adapter")
    return adapted.eval(), len(tokenizer) - 1


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_an_adapters_added_token_keeps_its_embedding(tiny, train, family):
    adapted, token = save_adapter_with_a_token(tiny[family])
    ids = torch.tensor([[token, 5, token, 2]])
    expected = adapted(input_ids=ids, labels=ids).loss.item()
    pretrained = open_model("adapter")
    found = pretrained.load_weights()(input_ids=ids, labels=ids).loss.item()
    assert found == pytest.approx(expected, rel=1e-5)
    saved = open_model(str(train(model="adapter", max_steps=1)))
    for one in (pretrained, saved):
        assert one.codec(Decoding(), 8).vocabulary.encode(["<turn>"]) == [[token]]


def test_an_added_token_without_its_embedding_or_its_tokenizer_is_refused(tiny):
    save_adapter_with_a_token(tiny["bart"], embeddings=False)
    with pytest.raises(UserError, match="save_embedding_layers=True"):
        open_model("adapter")
    save_adapter_with_a_token(tiny["bart"])
    Path("adapter/tokenizer_config.json").unlink()
    with pytest.raises(UserError, match="no tokenizer that knows them"):
        open_model("adapter")
