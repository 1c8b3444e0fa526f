import tomllib

import pytest
import transformers

from summarize import UserError
from summarize.models import families
from summarize.models.families import Family, family_of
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


@pytest.mark.parametrize(("rules", "rate"), [(1, 0.1), (2, 0)])
def test_only_a_run_under_the_first_rules_drops_layers_for_dropout(train, rules, rate):
    saved = read_json(train(dropout=0.1, rules=rules, max_steps=1) / "model/config.json")
    assert (saved["dropout"], saved["encoder_layerdrop"]) == (0.1, rate)


def test_a_family_is_one_class_that_training_and_export_follow(train, cli, monkeypatch):
    class Mine(Family):
        model_types = ("bart",)
        usual_prefix = "word7 "

        def default_lr(self, adapters):
            return 0.125

    monkeypatch.setattr(families, "FAMILIES", [Mine])
    run = train(lr=None, prefix=None, max_steps=1)
    saved = tomllib.loads((run / "config.toml").read_text())
    assert (saved["lr"], saved["prefix"]) == (0.125, "word7 ")
    assert "Use it as it is" in cli("export", "--model", run, "--out", "x")[2]
