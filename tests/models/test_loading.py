import shutil
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from summarize import Summarizer, UserError
from summarize.config.schema import Decoding
from summarize.models.loading import open_model, restore_weights, save_model
from summarize.models.tiny import FAMILIES, tiny_model
from tests.models import zoo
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


@pytest.mark.parametrize("kind", ["vit", "bert", "whisper"])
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


def without_weights(folder, part):
    file = Path(shutil.copytree(folder, "partial")) / "model.safetensors"
    save_file({k: v for k, v in load_file(file).items() if part not in k}, file, {"format": "pt"})
    return "partial"


@pytest.mark.parametrize(("family", "part"), [("bart", "decoder.layers.1"), ("t5", "final_layer")])
def test_a_checkpoint_that_lacks_weights_is_neither_trained_nor_used(tiny, train, family, part):
    folder = without_weights(tiny[family], part)
    for use in (lambda: train(model=folder), lambda: Summarizer.load(folder)):
        with pytest.raises(UserError, match=f"partial lacks .* such as .*{part}"):
            use()


@pytest.mark.parametrize("name", ["pegasus", "marian"])
def test_positions_that_are_computed_need_not_be_saved(tmp_path, name):
    whole = zoo.save(name, tmp_path)
    both = (whole, without_weights(whole, "embed_positions"))
    one, other = (open_model(str(folder)).load_weights().state_dict() for folder in both)
    assert all(torch.equal(one[name], other[name]) for name in one)


def test_generation_config_holds_only_what_transformers_follows(train):
    run = train(max_steps=1, min_length_ratio=0.5, temperature=0.7, seed=7, guard=False)
    saved = read_json(run / "model/generation_config.json")
    assert saved.keys() <= vars(transformers.GenerationConfig()).keys()
    settings = Summarizer.load(run / "model")._predictor.engine.settings
    assert (settings["min_length_ratio"], settings["seed"], settings["guard"]) == (0.5, 7, False)
