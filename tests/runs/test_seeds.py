import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import summarize
from summarize import UserError
from tests.runs.test_base_model import retrain
from tests.support import QUICK, ROOT, flags, outcome, read_json, write_pairs
from tests.training.test_resume import at_step, crashed

SHORT = {"max_steps": 2, "beams": 1, "max_target_length": 4, "no_test": True}


def test_each_seed_is_an_ordinary_run_and_the_summary_has_their_mean_and_spread(
    cli, train, tiny, data
):
    line = ("train", "--model", tiny["t5"], "--data", data, *flags(QUICK), "--seeds", 3, 1, 2)
    status, out, _ = cli(*line)
    folder = Path("runs/latest")
    assert outcome(folder / "seed-1") == outcome(train("t5", seed=1))
    each = [read_json(folder / f"seed-{s}/test/scores.json")["rouge1"]["f1"] for s in (3, 1, 2)]
    assert len(set(each)) > 1
    assert read_json(folder / "seeds.json")["scores"]["test"]["rouge1"] == {
        "f1": pytest.approx(np.mean(each)),
        "sd": pytest.approx(np.std(each, ddof=1)),
        "by_seed": each,
    }
    assert (status, f"{np.mean(each):.2f}" in out, "Standard deviation" in out) == (0, True, True)
    assert cli(*line, "--resume")[:2] == (0, out)
    assert "already holds seed-3" in cli(*line, "--out", folder)[2]
    assert "seed-1" in cli("predict", "--model", folder, "--text", "a")[2]


def test_resuming_finishes_one_seed_and_starts_the_rest_alike(train):
    crashed(train, 6, seeds=[1, 2], save_every=2)
    with pytest.raises(UserError, match="--seeds"):
        train(resume=True)
    run = summarize.train(out="run", seeds=[1, 2], resume=True)
    assert outcome(run.path / "seed-2") == outcome(train(out="alone", seed=2))
    assert len(run.scores["val"]["rougeL"]["by_seed"]) == 2


def setting(run, name):
    return tomllib.loads((Path(run) / "config.toml").read_text())[name]


def held(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_a_seed_that_is_added_anywhere_takes_the_folders_settings(train, capsys):
    train(seeds=[1], lr=0.02, **SHORT)
    assert summarize.train(out="run", seeds=[0, 1], resume=True).read_summary()["seeds"] == [0, 1]
    assert outcome(Path("run/seed-0")) == outcome(train(out="alone", seed=0, lr=0.02, **SHORT))
    summarize.train(out="run", seeds=[2])
    assert setting("run/seed-2", "lr") == 0.02
    assert "The mean leaves out seed-0, seed-1" in capsys.readouterr().err


def test_a_seed_with_other_settings_data_or_model_is_refused(train, tiny):
    model = shutil.copytree(tiny["bart"], Path("m"))
    train(seeds=[1], model=model, **SHORT)
    other = write_pairs(Path("v.jsonl"), [("a", "b")] * 3)
    for change, message in [
        ({"lr": 0.5}, "--lr was 0.001, and is now 0.5"),
        ({"val_data": other}, "the val data has other texts"),
        ({"model": tiny["t5"]}, "--model was"),
    ]:
        for joining in ({"seeds": [0, 1], "resume": True}, {"seeds": [2]}):
            with pytest.raises(UserError, match=f"(?s)must be run alike.*{message}"):
                summarize.train(out="run", **joining | change)
    retrain(model)
    with pytest.raises(UserError, match=r"differs in model\.safetensors"):
        summarize.train(out="run", seeds=[1, 2], resume=True)
    assert held("run") == ["seed-1", "seeds.json", "seeds.md"]

    train(out="run/seed-2", seed=2, lr=0.5, **SHORT)
    with pytest.raises(UserError, match=r"(?s)seed-2 was not run like the others.*--lr was"):
        summarize.train(out="run", seeds=[1, 2], resume=True)


def test_overwriting_replaces_all_seeds_at_once_and_only_when_the_new_ones_can_start(train):
    train(seeds=[1, 2, 3, 4], **SHORT)
    for seed in (2, 4):
        Path(f"run/seed-{seed}/val/notes.txt").write_text("mine")
    before = held("run")
    with pytest.raises(UserError, match="positions"):
        train(seeds=[1], overwrite=True, source_window=9999)
    with pytest.raises(UserError, match="would delete"):
        train(seeds=[1], overwrite=True, model="run/seed-3")
    assert held("run") == before

    crashed(train, 2, seeds=[1, 2], overwrite=True, lr=0.02, **SHORT)
    assert (held("run"), held("run/seed-4/val")) == (["seed-1", "seed-2", "seed-4"], ["notes.txt"])
    assert not Path("run/seed-2/model").exists()
    seeds = summarize.train(out="run", seeds=[1, 2], resume=True)
    assert [setting(run, "lr") for run in seeds.runs()] == [0.02, 0.02]
    assert Path("run/seed-2/val/notes.txt").read_text() == "mine"


def test_runs_latest_means_the_same_for_every_seed(tiny, data):
    first = summarize.train(model=tiny["bart"], data=data, **QUICK | SHORT).path
    given = {"model": "runs/latest", "data": data, "val_data": "runs/latest/val/predictions.jsonl"}
    with pytest.raises(UserError, match="positions"):
        summarize.train(seeds=[1, 2], source_window=9999, **given)
    assert Path("runs/latest").samefile(first)
    seeds = summarize.train(seeds=[1, 2], **QUICK | SHORT | given)
    assert [setting(run, "model") for run in seeds.runs()] == [str(first)] * 2
    assert Path("runs/latest").samefile(seeds)


@pytest.mark.parametrize("seeds", [None, [1, 2]])
def test_a_link_that_moves_does_not_take_the_run_along(train, seeds):
    def move():
        Path("run").unlink()
        Path("run").symlink_to("other")

    for name in ("mine", "other"):
        Path(name).mkdir()
    Path("run").symlink_to("mine")
    with at_step(1, move):
        assert train(seeds=seeds, **SHORT).samefile("mine")
    assert held("other") == []


def test_the_mean_of_leaked_scores_says_so(train, data):
    seen = data / "contrast.noperturb"
    seeds = train(seeds=[1], val_data=seen, keep_leaks=True, **SHORT)
    leak = "13 of 13 val sources are training sources."
    assert read_json(seeds / "seeds.json")["scores"]["val"]["leaked"] == [leak]
    assert leak in (seeds / "seeds.md").read_text()


def test_a_mean_of_scores_with_different_signatures_is_refused(cli):
    shutil.copytree(ROOT / "tests/stored/version-1", ".", dirs_exist_ok=True)
    line = ("train", "--resume", "--out", "lost-seeds", "--seeds", 1, 2)
    assert "unlike figures" not in cli(*line)[2]
    file = Path("lost-seeds/seed-2/test/scores.json")
    file.write_text(file.read_text().replace("rouge-score:", "rouge-score:9"))
    status, out, err = cli(*line)
    assert (status, out) == (2, "")
    assert "test scores differ in their pairs or their signatures" in err
