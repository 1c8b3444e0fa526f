import shutil
from pathlib import Path

import pytest
import torch
import transformers

from summarize import UserError
from summarize.config import Decoding
from summarize.models.loading import open_model, restore_weights, save_model
from summarize.models.tiny import FAMILIES, tiny_model
from tests.support import read_json

IDS = torch.tensor([[5, 9, 12, 2]])


def loss(model):
    return model.eval()(input_ids=IDS, labels=IDS).loss.item()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_survives_loading_saving_and_restoring(tiny, tmp_path, family):
    pretrained = open_model(str(tiny[family]))
    model = pretrained.load_weights()
    expected = loss(tiny_model(family, pretrained.vocabulary.tokenizer))
    assert loss(model) == expected

    save_model(model, pretrained.codec(Decoding(), 8), tmp_path / "saved")
    plain, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        tmp_path / "saved", output_loading_info=True
    )
    assert (loss(plain), list(report["missing_keys"])) == (expected, [])
    tied = plain.lm_head.weight is plain.get_input_embeddings().weight
    assert (
        tied
        == (family != "flan-t5")
        == read_json(tmp_path / "saved/config.json")["tie_word_embeddings"]
    )

    for parameter in model.parameters():
        parameter.data.add_(1)
    restore_weights(model, tmp_path / "saved")
    assert loss(model) == expected


def test_a_half_precision_checkpoint_is_loaded_in_float32(tiny):
    shutil.copytree(tiny["bart"], "half")
    open_model("half").load_weights().half().save_pretrained("half")
    assert {p.dtype for p in open_model("half").load_weights().parameters()} == {torch.float32}


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_code_in_bin_weights_does_not_run(tiny):
    shutil.copytree(tiny["bart"], "m", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save({"x": Payload()}, "m/pytorch_model.bin")
    with pytest.raises(UserError, match="Cannot load the weights"):
        open_model("m").load_weights()
    assert not Path("ran").exists()


@pytest.mark.parametrize("kind", ["gpt2", "bert", "whisper"])
def test_other_kinds_of_model_are_refused_with_examples(kind):
    transformers.AutoConfig.for_model(kind).save_pretrained("m")
    with pytest.raises(UserError, match=f"a {kind} model.*facebook/bart-base"):
        open_model("m")


def test_a_missing_folder_or_tokenizer_is_said(tiny):
    with pytest.raises(UserError, match="There is no folder runs/typo"):
        open_model("runs/typo")
    shutil.copytree(tiny["bart"], "m", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(UserError, match="tokenizer"):
        open_model("m")


def test_a_hub_model_has_its_commit_its_positions_and_its_prefix(real_tokenizers, tiny):
    bart, t5 = open_model("facebook/bart-base"), open_model("google-t5/t5-small")
    assert (len(bart.revision), open_model(str(tiny["bart"])).revision) == (40, None)
    codecs = [model.codec(Decoding(), None) for model in (bart, t5)]
    assert [(c.max_source_length, c.prefix) for c in codecs] == [(1024, ""), (1024, "summarize: ")]
