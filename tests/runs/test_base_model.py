"""A local model is known by its content."""

import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSeq2SeqLM

import summarize
from summarize import UserError
from summarize.runs.base_model import changed_files, file_hashes
from tests.runs.test_lineage import forget_lineage
from tests.support import outcome, read_json
from tests.training.test_resume import at_step, crashed

SHORT = {"max_steps": 4, "beams": 1, "max_target_length": 4}


@pytest.fixture
def base(tiny):
    return shutil.copytree(tiny["bart"], Path("old/base"))


def retrain(model):
    tensors = load_file(file := model / "model.safetensors")
    save_file({name: 2 * tensor for name, tensor in tensors.items()}, file, {"format": "pt"})


def baselines(folder):
    return read_json(folder / "evaluation.json")["baselines"]


def test_a_changed_model_is_not_scored_on_resuming_but_the_run_can_go_on(cli, train, base):
    whole = train(out="whole", model=base, **SHORT)
    crashed(train, 3, model=base, save_every=2, score_pretrained=True, **SHORT)
    retrain(base)
    status, _, err = cli("train", "--resume", "--out", "run")
    assert (status, "differs in model.safetensors, so it cannot be scored" in err) == (2, True)
    status, _, err = cli("train", "--resume", "--out", "run", "--no-score-pretrained")
    assert (status, "goes on from its own saved weights" in err) == (0, True)
    assert outcome(Path("run")) == outcome(whole)
    assert "has changed since" in cli("evaluate", "--model", "run", "--score-pretrained")[2]


@pytest.mark.parametrize(("file", "every"), [("tokenizer.json", 2), ("model.safetensors", None)])
def test_a_change_that_would_reach_the_run_is_refused(train, base, file, every):
    crashed(train, 3, model=base, save_every=every, **SHORT)
    with (base / file).open("a") as opened:
        opened.write(" ")
    with pytest.raises(UserError, match=f"differs in {file}\n"):
        summarize.train(out="run", resume=True)


def test_evaluate_scores_only_the_model_that_the_run_began_with(cli, train, base):
    line = ("evaluate", "--model", train(model=base, **SHORT), "--score-pretrained")
    (base / "README.md").write_text("Notes are no part of a model.")
    assert cli(*line, "--out", "e")[0] == 0
    assert "pretrained" in baselines(Path("e"))
    retrain(base)
    status, _, err = cli(*line)
    assert (status, "has changed since the run began (model.safetensors)" in err) == (2, True)
    forget_lineage(Path("run"))
    status, _, err = cli(*line)
    assert (status, "did not record the content of its model" in err) == (0, True)
    shutil.rmtree(base)
    assert "base is gone" in cli(*line)[2]


def test_an_adapter_changes_with_its_local_base(base):
    peft = pytest.importorskip("peft")
    model = AutoModelForSeq2SeqLM.from_pretrained(base)
    peft.get_peft_model(model, peft.LoraConfig(r=1)).save_pretrained("adapter")
    before = file_hashes("adapter")
    assert "adapter_model.safetensors" in before
    retrain(base)
    assert changed_files(before, file_hashes("adapter")) == ["base/model.safetensors"]


def test_a_model_that_changes_while_the_run_trains_is_not_scored(train, base, capsys):
    with at_step(2, lambda: retrain(base)):
        run = train(model=base, score_pretrained=True, **SHORT)
    assert "is not scored as the model before" in capsys.readouterr().err
    assert "pretrained" not in baselines(run / "test")


@pytest.mark.parametrize("stored", [False, True])
def test_a_run_that_has_moved_with_its_model_and_data_resumes(cli, train, base, data, stored):
    whole = train(out="whole", model=base, score_pretrained=True, **SHORT)
    given = {"model": base, "data": shutil.copytree(data, "old/data"), "score_pretrained": True}
    crashed(train, 3, out="old/run", save_every=2, **given | SHORT)
    if stored:
        forget_lineage(Path("old/run"))
    run = Path("old").rename("new") / "run"
    line = ("train", "--resume", "--out", run, "--data", "new/data", "--model")
    status, _, err = cli(*line, "new/base")
    assert (status, "did not record" in err) == (0, stored)
    assert outcome(run) == outcome(whole)
    assert baselines(run / "test") == baselines(whole / "test")
    assert cli("evaluate", "--model", run, "--score-pretrained")[0] == 0

    copy = shutil.copytree("new/base", Path("copy"))
    assert cli(*line, copy)[0] == 0
    retrain(copy)
    assert "which differs in model.safetensors" in cli(*line, copy)[2]
