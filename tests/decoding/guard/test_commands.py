"""The guard in every command, on a tiny model that has learnt a loop and a dose by heart."""

import json
import shutil
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
import tomli_w

import summarize
from summarize import Summarizer
from summarize.models.tiny import save_tiny, word_tokenizer
from tests.decoding.test_summarizer import plain_transformers
from tests.support import QUICK, read_json, read_jsonl, write_pairs

LOOP = " ".join(["It hurts a lot."] * 4)
PAIRS = [("knee 500 mg", "Sore knee. Take 500 mg daily."), ("hip", LOOP)]
SOURCES = ["knee 500 mg", "knee mg", "hip"]
PLAIN = [PAIRS[0][1], PAIRS[0][1], LOOP]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The model as someone else would have trained it: with nothing saved of our own."""
    scratch = tmp_path_factory.mktemp("guard")
    words = sorted({word for pair in PAIRS for text in pair for word in text.split()})
    model = save_tiny("bart", word_tokenizer("bart", words), scratch / "tiny")
    file = write_pairs(scratch / "pairs.jsonl", PAIRS)
    how = {"max_steps": 80, "validate_every": 80, "lr": 1e-2, "dropout": 0, "device": "cpu"}
    run = summarize.train(
        model=model,
        data=file,
        val_data=file,
        no_test=True,
        keep_leaks=True,
        out=scratch / "r",
        **how,
    )
    (found := Path(shutil.copytree(run.model, scratch / "model"))).joinpath("README.md").unlink()
    change(found / "summarize.json", guard=None, guard_fit=None)
    return found


def change(file, **changes):
    """Change a JSON or TOML file. None removes a key."""
    load, dump = (
        (json.loads, json.dumps) if file.suffix == ".json" else (tomllib.loads, tomli_w.dumps)
    )
    content = load(file.read_text()) | changes
    file.write_text(dump({key: value for key, value in content.items() if value is not None}))


@pytest.mark.parametrize("how", [{"beams": 4}, {"beams": 1}, {"temperature": 0.1}])
def test_every_search_is_guarded_unless_that_is_turned_off(folder, how, capsys):
    guarded = Summarizer.load(folder, **how)
    *doses, loop = guarded(SOURCES)
    assert (doses, loop.count("It hurts a lot.")) == ([PAIRS[0][1], "Sore knee."], 1)
    assert "seem to support. The summaries, counting from 1: 2." in capsys.readouterr().err
    assert guarded(SOURCES, guard=False) == plain_transformers(folder, SOURCES) == PLAIN


def test_predict_evaluate_and_an_export_say_what_was_left_out(folder, cli):
    data = write_pairs(Path("pairs.jsonl"), [("knee mg", "Sore knee.")])
    models = [folder]
    if find_spec("ctranslate2"):
        assert cli("export", "--model", folder, "--out", "x")[0] == 0
        models.append(Path("x"))
    for model in models:
        given = ("--model", model, "--data", data)
        assert cli("predict", *given, "--out", "p.jsonl", "--overwrite")[0] == 0
        assert cli("evaluate", *given, "--out", "e", "--overwrite")[0] == 0
        for file in ("p.jsonl", "e/predictions.jsonl"):
            (line,) = read_jsonl(Path(file))
            assert (line["prediction"], line["unsupported"]) == ("Sore knee.", [])
            assert "500" in line["left_out"][0]
        assert cli("predict", *given, "--no-guard", "--out", "p.jsonl", "--overwrite")[0] == 0
        assert read_jsonl(Path("p.jsonl"))[0]["unsupported"][0]["text"] == "500"


def test_a_users_own_ban_and_minimum_length_still_hold(folder):
    (long,) = Summarizer.load(folder, min_length=16)(["hip"])
    assert len(long.split()) >= 14
    (banned,) = Summarizer.load(folder, min_length=16, no_repeat_ngram_size=2)(["hip"])
    assert banned.count("hurts a") == 1 < long.count("hurts a")


def test_a_publishers_ban_gives_way_to_the_guard(folder):
    shutil.copytree(folder, "m")
    change(Path("m/generation_config.json"), no_repeat_ngram_size=2)
    banned = plain_transformers(Path("m"), ["hip"])
    Path("m/summarize.json").unlink()
    assert Summarizer.load("m")(["hip"]) == Summarizer.load(folder)(["hip"]) != banned
    assert Summarizer.load("m", guard=False)(["hip"]) == banned


def long_pairs(count):
    words = [f"word{n}" for n in range(24)]
    return [(" ".join(words * 6), " ".join((words * 4)[at : at + 70])) for at in range(count)]


@pytest.fixture
def long_run(tiny):
    file = write_pairs(Path("long.jsonl"), long_pairs(10))
    how = QUICK | {"max_target_length": None, "max_steps": 1, "beams": 1, "no_test": True}
    how["keep_leaks"] = True
    return summarize.train(**how, model=tiny["bart"], data=file, val_data=file, out="run").path


def test_long_summaries_get_an_expected_length_and_no_ban(long_run):
    saved = read_json(long_run / "model/generation_config.json")
    assert (saved["no_repeat_ngram_size"], saved["min_length"]) == (0, 0)
    saved = read_json(long_run / "model/summarize.json")
    assert "min_length_ratio" not in saved
    assert (saved["guard_fit"]["length_ratio"], saved["guard_fit"]["length"]) == (0.49, 72)


BANS = {"no_repeat_ngram_size": 3, "min_length_ratio": 0.3}


def as_before_the_guard(run, fitted):
    change(run / "config.toml", format_version=None, rules=2, guard=None, truncate=None, **BANS)
    change(run / "model/summarize.json", format_version=1, rules=2, guard=None, guard_fit=None)
    change(run / "model/generation_config.json", **BANS)
    ladders = {name: {"values": [BANS[name]], "first": BANS[name]} for name in fitted}
    change(run / "run.json", tuning={"ladders": ladders, "trials": []} if fitted else None)


def bans_in_force(cli, model, *flags):
    given = ("--model", model, "--data", "long.jsonl", "--max-test-samples", 1, *flags)
    assert cli("evaluate", *given, "--out", "e", "--overwrite")[0] == 0
    decoding = read_json(Path("e/evaluation.json"))["decoding"]
    return {name for name in BANS if decoding.get(name)}


@pytest.mark.parametrize("fitted", [[], ["min_length_ratio"], list(BANS)])
def test_in_a_stored_run_fitted_bans_become_the_guard_and_given_ones_stay(long_run, cli, fitted):
    as_before_the_guard(long_run, fitted)
    given = BANS.keys() - fitted
    assert bans_in_force(cli, long_run) == bans_in_force(cli, long_run / "model") == given
    assert bans_in_force(cli, long_run, "--no-guard") == BANS.keys()
    again = summarize.train(config=long_run / "config.toml", no_test=True).read_config()
    assert (again.decoding.guard, {name for name in BANS if getattr(again.decoding, name)}) == (
        True,
        given,
    )


def test_a_later_seed_and_a_copied_model_lose_the_bans_that_were_fitted(long_run, cli):
    shutil.copytree(long_run, "seeds/seed-1")
    shutil.copytree(long_run, "seeds/seed-2")
    as_before_the_guard(Path("seeds/seed-1"), ["no_repeat_ngram_size"])
    as_before_the_guard(Path("seeds/seed-2"), [])
    assert bans_in_force(cli, "seeds/seed-2") == {"min_length_ratio"}
    assert bans_in_force(cli, shutil.copytree("seeds/seed-2/model", "copy")) == set()
