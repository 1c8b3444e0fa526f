import pytest

import summarize
from summarize.config.schema import Config
from summarize.data.corpus.splits import Corpus
from summarize.training import starting_model
from summarize.training.starting_model import are_chats, settings_for
from tests.support import QUICK, ROOT, read_json

CHATS = ROOT / "data" / "chats"
CHAT = "{0}: can you drive me?\r\n{1}: yes, at 9:30\r\n{0}: thanks"


def pairs_of(data):
    return Corpus(Config.of(), {"data": data}).split("train")


@pytest.mark.parametrize(
    ("source", "summary", "expected"),
    [
        (CHAT.format("Ann", "Bo"), "Bo will drive Ann to the station.", True),
        (CHAT.format("#Person1#", "#Person2#"), "#Person2# will drive #Person1# to work.", True),
        (CHAT.format("Doctor", "Patient"), "Patient will come at half past nine.", False),
        (CHAT.format("Ann", "Bo"), "Anna and Bob will travel together.", False),
        (CHAT.format("Ann", "Bo"), "Bo fährt Ann morgen früh zum Bahnhof.", False),
        (CHAT.format("Ann", "Bo") + " again" * 400, "Bo will drive Ann to the station.", False),
        ("History: a cough\nPlan: rest at home", "History: cough. Plan: rest.", False),
    ],
)
def test_chats_are_conversations_whose_summaries_name_speakers(source, summary, expected):
    assert are_chats(pairs_of([(f"{source} {n}", summary) for n in range(20)])) == expected


def test_only_what_the_user_left_open_is_chosen():
    chats = pairs_of(CHATS)
    assert settings_for(chats, {}) == {"model": "google/flan-t5-base"}
    assert settings_for(pairs_of("sample"), {}) == {}
    for given in ({"model": "facebook/bart-base"}, {"recipe": "plain"}, {"precision": "fp16"}):
        assert settings_for(chats, given) == {}
    faithful = settings_for(chats, {"recipe": "faithful", "lr": 1e-5, "max_steps": 9})
    assert faithful == {"model": "google/flan-t5-large", "optimizer": "adafactor"}


def test_a_run_on_chats_starts_from_that_model_and_its_command_names_it(tiny, monkeypatch, cli):
    monkeypatch.setitem(starting_model._FOR_CHATS, "default", {"model": str(tiny["t5"])})
    assert str(tiny["t5"]) in cli("inspect", "--data", CHATS, "--json")[1]
    few = {"max_steps": 1, "max_val_samples": 2, "no_test": True}
    run = summarize.train(**QUICK, **few, data=CHATS)
    assert read_json(run.path / "run.json")["model"]["name"] == str(tiny["t5"])
    assert "--model facebook/bart-base" in Config.of(data="x").to_flags()
