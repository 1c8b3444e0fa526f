"""An averaged model's card, and what `average` refuses to lose or to mix."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

import summarize
from summarize.batching.loaders import rule_pairs
from tests.support import QUICK, read_json, write_data, write_pairs

SHORT = {"max_steps": 1, "beams": 1, "max_target_length": 4, "no_test": True}


@pytest.fixture(scope="module")
def made(tiny, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("averaged") / "seeds"
    return summarize.train(**QUICK | SHORT, model=tiny["bart"], data=data, seeds=[1, 2], out=out)


@pytest.fixture
def mean(made, cli):
    shutil.copytree(made, "seeds")
    assert cli("average", "seeds", "--out", "mean")[0] == 0
    return Path("mean")


def test_the_card_has_the_runs_data_and_settings_but_no_score_or_path(mean, tmp_path):
    card = ModelCard.load(mean / "README.md")
    assert (card.data.pipeline_tag, card.data.eval_results) == ("summarization", None)
    digest = read_json(Path("seeds/seed-1/run.json"))["data"]["train"]["sha256"]
    assert ("weights of 2 runs" in card.text, card.text.count(digest)) == (True, 1)
    assert "1, 2" in next(line for line in card.text.splitlines() if line.startswith("| seed "))
    assert tmp_path.parent.name not in card.content


def test_overwriting_spares_the_users_files_and_an_edited_card(mean, cli):
    again = ("average", "seeds/seed-2", "seeds/seed-1", "--out", mean, "--overwrite")
    (mean / "LICENSE").write_text("mine")
    assert (cli(*again)[0], (mean / "LICENSE").read_text()) == (0, "mine")
    (card := mean / "README.md").write_text(edited := card.read_text() + "Licence: MIT")
    assert "2, 1" in edited
    status, _, err = cli(*again)
    assert (status, "text of your own" in err, card.read_text()) == (2, True, edited)
    assert "named twice" in cli("average", "seeds", "seeds/seed-1", "--out", "x")[2]


def test_a_run_that_was_trained_again_is_not_taken_for_the_one_in_the_mean(mean, train, data, cli):
    other = write_data(Path("other"), 4, 2, 0)
    train(out="seeds/seed-1", data=other, overwrite=True, **SHORT)
    assert "pass --data" in cli("evaluate", "--model", mean, "--split", "val")[2]
    err = cli("evaluate", "--model", mean, "--data", data, "--split", "val")[2]
    assert "seed-1 (since replaced)" in err

    write_pairs(other / "contrast.noperturb", rule_pairs(4, 9))
    later = train(data=other, **SHORT)
    assert "changed between them" in cli("average", "seeds/seed-1", later, "--out", "x")[2]
    assert cli("average", "seeds/seed-2", later, "--out", "x")[0] == 0
