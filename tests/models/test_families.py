import tomllib
from pathlib import Path

import pytest
import torch
import transformers

from summarize import Pair, Summarizer, UserError
from summarize.batching.batch import tokenize
from summarize.config.schema import Config
from summarize.decoding.settings import for_training
from summarize.models import families
from summarize.models.families import Family, family_of
from summarize.models.loading import open_model
from tests.models import zoo
from tests.support import read_json


def test_limits_come_from_the_models_positions():
    bart, t5 = transformers.BartConfig(max_position_embeddings=77), transformers.T5Config()
    assert [family_of(c).length_limit("source", None) for c in (bart, t5)] == [77, 1024]
    assert family_of(t5).length_limit("source", 2000) == 2000
    with pytest.raises(UserError, match="77 positions"):
        family_of(bart).length_limit("target", 78)


def test_fp16_is_refused_for_t5_with_the_reason():
    family_of(transformers.BartConfig()).check_precision("fp16")
    with pytest.raises(UserError, match="overflow"):
        family_of(transformers.T5Config()).check_precision("fp16")


def test_dropout_sets_every_rate_but_turns_no_layer_drop_on():
    family_of(config := transformers.BartConfig(encoder_layerdrop=0.05)).set_dropout(0.3)
    names = ("dropout", "attention_dropout", "activation_dropout", "encoder_layerdrop")
    assert ({getattr(config, name) for name in names}, config.decoder_layerdrop) == ({0.3}, 0)


def test_dropout_does_not_turn_layer_drop_on(train):
    saved = read_json(train(dropout=0.1, max_steps=1) / "model/config.json")
    assert (saved["dropout"], saved["encoder_layerdrop"]) == (0.1, 0)


def test_a_family_is_one_class_that_training_and_export_follow(train, cli, monkeypatch):
    class Mine(Family):
        model_types = ("bart",)
        usual_prefix = "word7 "

        def default_lr(self, adapters):
            return 0.125

    monkeypatch.setattr(families, "FAMILIES", [Mine, *families.FAMILIES])
    run = train(lr=None, prefix=None, max_steps=1)
    saved = tomllib.loads((run / "config.toml").read_text())
    assert (saved["lr"], saved["prefix"]) == (0.125, "word7 ")
    assert "Use it as it is" in cli("export", "--model", run, "--out", "x")[2]


def source_and_decoder_tokens(folder, **asked):
    """The tokens that training gives a model for the pair ("ab", "cd"), and its labels."""
    pretrained, config = open_model(str(folder)), Config(**asked)
    codec = pretrained.codec(config.decoding, 8)
    start = for_training(
        pretrained.load_weights(), codec, config.decoding, 0
    ).decoder_start_token_id
    padded = tokenize(codec, [Pair("ab", "cd")], start)[0].padded("cpu")
    spell = codec.vocabulary.tokenizer.convert_ids_to_tokens
    parts = (padded.input_ids, padded.decoder_input_ids, padded.labels)
    return [" ".join(spell(ids[0].tolist())) for ids in parts]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mbart", ["▁ab </s> de_DE", "fr_XX ▁cd", "▁cd </s>"]),
        ("mbart-50", ["de_DE ▁ab </s>", "</s> fr_XX ▁cd", "fr_XX ▁cd </s>"]),
        ("m2m-100", ["__de__ ▁ab </s>", "</s> __fr__ ▁cd", "__fr__ ▁cd </s>"]),
        ("nllb-moe", ["deu_Latn ▁ab </s>", "</s> fra_Latn ▁cd", "fra_Latn ▁cd </s>"]),
        ("plbart", ["▁ab </s> __python__", "__en_XX__ ▁cd", "▁cd </s>"]),
        ("seamless-m4t", ["__deu__ ▁ab </s>", "</s> __eng__ ▁cd", "__eng__ ▁cd </s>"]),
    ],
)
def test_a_multilingual_decoder_starts_as_it_was_pretrained(tmp_path, name, expected):
    source, target = zoo.LANGUAGES[name]
    asked = {"source_language": source, "target_language": target}
    assert source_and_decoder_tokens(zoo.save(name, tmp_path), **asked) == expected


@pytest.mark.parametrize("name", ["mbart", "mbart-50", "m2m-100", "nllb-moe"])
def test_a_multilingual_model_without_languages_is_refused(train, tmp_path, name):
    folder = zoo.save(name, tmp_path)
    for use in (lambda: train(model=folder), lambda: Summarizer.load(folder)):
        with pytest.raises(UserError, match="Pass --source-language"):
            use()


def test_languages_that_a_publisher_saved_serve_for_decoding_but_not_for_new_pairs(train, tmp_path):
    folder, languages = zoo.save("mbart-50", tmp_path), {"src_lang": "de_DE", "tgt_lang": "fr_XX"}
    transformers.AutoTokenizer.from_pretrained(folder, **languages).save_pretrained(folder)
    engine = Summarizer.load(folder, max_target_length=8)._predictor.engine
    assert engine.settings["target_language"] == "fr_XX"
    with pytest.raises(UserError, match="Pass --source-language"):
        train(model=folder)


def test_one_language_stands_for_both(tmp_path, tiny):
    folder = zoo.save("mbart", tmp_path)
    found = source_and_decoder_tokens(folder, source_language="de_DE")
    assert found[:2] == ["▁ab </s> de_DE", "de_DE ▁cd"]
    with pytest.raises(UserError, match=r"no --target-language de_XX\. Did you mean"):
        Summarizer.load(folder, target_language="de_XX", source_language="en_XX")
    with pytest.raises(UserError, match="no tokens for languages"):
        Summarizer.load(tiny["bart"], source_language="de_DE")


@pytest.mark.parametrize("name", ["mbart", "mbart-50"])
def test_a_saved_model_keeps_its_languages_until_others_are_asked_for(train, tmp_path, name):
    languages = {"source_language": "de_DE", "target_language": "fr_XX"}
    run = train(model=zoo.save(name, tmp_path), max_steps=1, score_pretrained=True, **languages)
    for asked in ({}, {"source_language": "it_IT"}, {"target_language": "it_IT"}):
        engine, expected = Summarizer.load(run, **asked)._predictor.engine, languages | asked
        assert expected.items() <= engine.settings.items()
        config = engine.model.generation_config
        first = config.forced_bos_token_id or config.decoder_start_token_id
        tokenizer = engine.codec.vocabulary.tokenizer
        assert tokenizer.convert_ids_to_tokens(first) == expected["target_language"]


def test_leds_first_token_sees_the_whole_source(train, tmp_path):
    run = train(model=zoo.save("led", tmp_path), max_steps=1)
    encoder = Summarizer.load(run)._predictor.engine.model.get_encoder()
    ids = torch.tensor([[0, 5, 5, 5, 5, 6], [0, 5, 5, 5, 5, 7]])
    one, other = encoder(input_ids=ids).last_hidden_state[:, 0]
    assert not torch.allclose(one, other, atol=1e-6)


def test_longt5_reads_long_sources_by_default():
    assert family_of(transformers.LongT5Config()).length_limit("source", None) == 16384


def test_mt5s_own_output_layer_is_not_saved_as_tied(train, tmp_path):
    run = train(model=zoo.save("mt5", tmp_path), max_steps=1)
    assert read_json(run / "model/config.json")["tie_word_embeddings"] is False


def test_an_fsmt_with_two_vocabularies_is_refused_before_anything_is_written(train, tmp_path):
    config = transformers.AutoConfig.from_pretrained(folder := zoo.save("fsmt", tmp_path))
    config.src_vocab_size += 1
    config.save_pretrained(folder)
    with pytest.raises(UserError, match="a vocabulary for each language"):
        train(model=folder)
    assert not Path("run").exists()


def test_a_joined_roberta_has_two_positions_fewer_than_its_config_says():
    stacks = (transformers.RobertaConfig(max_position_embeddings=514) for _ in range(2))
    config = transformers.EncoderDecoderConfig.from_encoder_decoder_configs(*stacks)
    assert family_of(config).length_limit("source", None) == 512
