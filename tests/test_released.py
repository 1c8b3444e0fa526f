"""All that the first release offered still works. More may be offered, but nothing less.

`stored/version-1` was written by that release. Mend the product, never those files.
"""

import inspect
import json
import logging
import os
import re
import shutil
import tomllib
from functools import partial
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import summarize
from summarize import UserError
from summarize.cli.parser import parse_arguments
from tests.outputs import observe
from tests.support import ROOT, read_json, read_jsonl, steps, succeed, weights

STORED = ROOT / "tests/stored/version-1"
RELEASED = read_json(STORED / "interface.json")
SHORT = {"model": "tiny-bart", "max_steps": 2, "max_target_length": 4, "device": "cpu"}


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


def values(flag):
    """Each list of values to try after a flag. A switch has one, which is empty."""
    words = flag.get("choices") or ([flag["example"]] if "example" in flag else [])
    found = [[word] for word in words] or [[]]
    return [*found, [words[0], "3"]] if flag.get("several") else found


@pytest.mark.parametrize("name", RELEASED["exports"])
def test_an_export_takes_its_released_arguments(name):
    assert name.split(".")[0] in summarize.__all__
    export, signature = attrgetter(name)(summarize), RELEASED["exports"][name]
    assert callable(export)
    if signature is None:  # Users do not make these themselves.
        return
    old = inspect.signature(eval(f"lambda {signature[1:-1]}: None")).parameters
    new = inspect.signature(export).parameters
    for place, (key, was) in enumerate(old.items()):
        if was.kind is was.VAR_KEYWORD:
            assert was.kind in [now.kind for now in new.values()]
            continue
        assert new[key].kind in (was.kind, was.POSITIONAL_OR_KEYWORD)
        assert was.kind is was.KEYWORD_ONLY or list(new).index(key) == place
        assert was.default is was.empty or new[key].default == was.default
    for added in (now for key, now in new.items() if key not in old):
        optional = added.kind in (added.VAR_POSITIONAL, added.VAR_KEYWORD)
        assert optional or added.default is not added.empty


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_command_takes_its_released_flags_and_states_the_same_defaults(cli, monkeypatch, command):
    released = RELEASED["commands"][command]
    least = [command, *released["required"].split()]
    without = parse_arguments(least)
    monkeypatch.setenv("COLUMNS", "500")
    status, out, _ = cli(command, "--help-all" if command in ("train", "sweep") else "--help")
    entries = {entry.split()[0].strip(","): entry for entry in re.split(r"\n  (?=--)", out)}
    assert status == 0
    for name, flag in released["flags"].items():
        for words in values(flag):
            at = least.index(name) if name in least else len(least)  # An input is named once.
            parsed = parse_arguments([*least[:at], *least[at + 2 :], name, *words])
            if words != [flag.get("default")]:
                changed = [value for key, value in parsed.items() if without.get(key) != value]
                assert changed, name
                assert all(word in str(changed) for word in words), name
        if "default" in flag:
            assert f"default: {flag['default']})" in entries[name]


def test_the_version_is_printed(cli):
    assert cli("--version")[:2] == (0, f"{summarize.__version__}\n")


def test_every_released_value_of_a_training_flag_passes_the_settings_checks(stored, cli):
    """The settings are checked before the data is read, so only the data is found wanting."""
    assert "missing.jsonl" not in cli("train", "--data", "missing.jsonl", "--select-by", "x")[2]
    released = RELEASED["commands"]["train"]["flags"]
    for name, flag in released.items():
        negates = name.replace("--no-", "--") in released.keys() - {name}
        if negates or name in ("--config", "--data", "--resume"):
            continue
        for words in values(flag):
            if name == "--track" and not find_spec(words[0]):
                assert "install" in cli("train", "--data", "pairs", name, *words)[2].lower()
                continue
            assert "missing.jsonl" in cli("train", "--data", "missing.jsonl", name, *words)[2]
            value = words if flag.get("several") else words[0] if words else True
            with pytest.raises(UserError, match=r"missing\.jsonl"):
                summarize.train(data="missing.jsonl", **{name[2:].replace("-", "_"): value})


@pytest.mark.parametrize("recipe", RELEASED["recipes"])
def test_a_recipe_resolves_to_its_released_settings(stored, recipe):
    Path("c.toml").write_text('max_steps = 1\nno_test = true\ndevice = "cpu"')
    run = summarize.train(config="c.toml", data="pairs", model="tiny", recipe=recipe)
    found = tomllib.loads((run.path / "config.toml").read_text())
    expected = RELEASED["recipes"]["plain"] | RELEASED["recipes"][recipe]
    assert {name: found.get(name) for name in expected} == expected
    assert Path("runs/latest").samefile(run)


@pytest.mark.parametrize("target", RELEASED["make"])
def test_a_make_target_heeds_its_released_variables(target):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, name)
    names = [name.replace("WORKBOOK", "FROM") for name in RELEASED["make"][target]]
    given = {name: f"my{name}" for name in names}
    settings = [f"{name}={value}" for name, value in given.items()]
    out, _ = succeed(["make", "--dry-run", *target.split(), *settings])
    assert "Nothing to be done" not in out
    assert [value for value in given.values() if value not in out] == []


def test_the_launch_files_and_extras_are_there():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(RELEASED["extras"]) <= project["optional-dependencies"].keys()
    assert "summarize" in project["scripts"]
    assert set(RELEASED["launch"]) <= {file.name for file in (ROOT / "scripts/launch").iterdir()}


def test_the_commands_write_their_released_files_and_keys(stored, cli):
    pytest.importorskip("ctranslate2")
    found = observe(cli)
    assert RELEASED["outputs"].keys() - found.keys() == set()
    lost = {name: set(keys.split()) - found[name] for name, keys in RELEASED["outputs"].items()}
    # Only the first release itself read that key.
    assert {name: keys for name, keys in lost.items() if keys} == {
        "exported/summarize.json": {"export.vocabulary.tidies"}
    }


def test_the_documented_calls_train_summarize_and_score(stored):
    train, val, test = summarize.load_dataset("pairs", source_field="chq", target_field="faq")
    assert [len(split) for split in (train, val, test)] == [13, 3, 3]
    assert train[0] == summarize.Pair(chq=train[0].chq, faq=train[0].faq) == tuple(train[0])
    assert [len(split) for split in summarize.load_dataset("sample")] == [140, 24, 40]
    run = summarize.train(data=train, val_data=val, test_data=test, out="api", **SHORT)
    assert Path(os.fspath(run)).samefile("api") and run.path.samefile("api")

    sources, references = [pair.chq for pair in test], [pair.faq for pair in test]
    predictions = summarize.Summarizer.load(run)(sources)
    assert predictions == [
        row["prediction"] for row in read_jsonl(run.path / "test/predictions.jsonl")
    ]
    assert summarize.score(predictions, references)["rougeL"] == run.scores["test"]["rougeL"]
    assert summarize.score(["a b"], [["c d", "a b"]])["rouge2"]["f1"] == 100
    with pytest.raises(ValueError, match="--beams") as refusal:
        summarize.Summarizer.load(run, beams=0)
    assert refusal.type is UserError


def test_the_documented_lines_of_plain_transformers_give_the_runs_summary(trained):
    folder, row = trained / "model", read_jsonl(trained / "test/predictions.jsonl")[0]
    saved = json.loads((folder / "summarize.json").read_text())
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    text, limit = saved["prefix"] + row["chq"], saved["max_source_length"]
    inputs = tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")
    found = tokenizer.decode(model.generate(**inputs)[0], skip_special_tokens=True)
    assert found == row["prediction"]


def test_a_summarizer_takes_the_documented_settings_and_its_logger_can_be_quietened(stored, capsys):
    tokens = {"prefix": "", "max_source_length": 3, "max_target_length": 4, "min_length": 1}
    search = {"beams": 2, "length_penalty": 0.5, "no_repeat_ngram_size": 2, "rerank": False}
    machine = {"device": "cpu", "precision": "fp32", "max_tokens": 9}
    logger, said = logging.getLogger("summarize"), []
    level = logger.level
    try:
        for wanted in (logging.WARNING, logging.ERROR):
            logger.setLevel(wanted)
            summarizer = summarize.Summarizer.load("finished", **tokens | search | machine)
            assert len(summarizer(["word1 word2 word3 word4 word5"])) == 1
            said.append(bool(capsys.readouterr().err))
    finally:
        logger.setLevel(level)
    assert said == [True, False]


def test_the_documented_loaders_have_their_attributes(stored):
    tokenizer, train = AutoTokenizer.from_pretrained("tiny-bart"), summarize.load_dataset("pairs")
    pairs = summarize.PairBatches(
        tokenizer, train[0], batch_size=8, decoder_start_token_id=2, shuffle=True
    )
    names = ("input_ids", "decoder_input_ids", "attention_mask", "decoder_attention_mask", "labels")
    assert pairs[0]._fields == names
    assert AutoModelForSeq2SeqLM.from_pretrained("tiny-bart")(**pairs[0]._asdict()).loss > 0

    labels = torch.arange(100) % 3
    tensors = summarize.TensorBatches(torch.randn(100, 5), labels, batch_size=64, shuffle=True)
    assert (tensors.num_samples, tensors.num_classes, tuple(tensors.feature_shape)) == (
        100,
        3,
        (5,),
    )
    assert torch.equal(tensors.labels, labels)
    tokens = summarize.random_token_batches(8, 12, 5, device="cpu", shuffle=True)
    assert isinstance(tokens, summarize.TensorBatches)
    assert [tuple(part.shape) for part in tokens[0]] == [(8, 5), (8,)]

    for loader in (pairs, tensors, tokens):
        assert len(loader) == len(list(loader)) == 2
        loader.set_epoch(3)
        first, stream = loader[0][0], loader.stream()
        streamed = [next(stream)[0] for _ in range(3)]
        assert [torch.equal(first, batch) for batch in streamed] == [True, False, False]


class Focal(summarize.Objective):
    """The manual's example, which also looks at all else that the manual gives an objective."""

    def __init__(self, model, seen):
        super().__init__(model)
        self.seen = seen

    def counts(self, batch):
        return {"focal": batch.target_tokens}

    def forward(self, batch):
        out = self.outputs(batch)
        ids, _, mask, _, labels = batch.padded(self.model.device)
        assert len(batch) == len(batch.rows) == len(ids)
        by_target = (out.logits, out.labels, out.decoder_states, out.target_pairs)
        assert {len(part) for part in by_target} == {batch.target_tokens}
        assert batch.target_tokens == (labels != -100).sum()
        assert len(out.encoder_states) == len(out.source_pairs) == mask.sum()
        losses = torch.nn.functional.cross_entropy(out.logits.float(), out.labels, reduction="none")
        return {"focal": ((1 - torch.exp(-losses)) ** 2 * losses).sum()}

    def after_step(self):
        self.seen(self.step)


def test_the_documented_objective_trains(stored):
    seen = []
    objective = partial(Focal, seen=lambda step: seen.append(step))
    run = summarize.train(data="pairs", objective=objective, no_test=True, **SHORT)
    assert seen == [1, 2]
    assert [list(losses) for losses in steps(run.path, "losses")] == [["focal"]] * 2


def test_a_stored_run_with_qfcl_lora_and_averaging_resumes_to_the_same_end(stored, cli):
    pytest.importorskip("peft")
    stopped, finished = Path("methods-stopped"), Path("methods-finished")
    status, _, err = cli("train", "--resume", "--out", stopped)
    assert (status, "Resuming after step 6" in err) == (0, True), err
    assert steps(stopped, "losses") == [
        pytest.approx(losses, rel=1e-4) for losses in steps(finished, "losses")
    ]
    assert torch.allclose(weights(stopped), weights(finished), atol=1e-5)


def test_a_stored_export_gives_the_same_summaries(stored, cli):
    pytest.importorskip("ctranslate2")
    rows = read_jsonl(Path("export-predictions.jsonl"))
    expected = [row["prediction"] for row in rows]
    assert summarize.Summarizer.load("export")([row["chq"] for row in rows]) == expected
    evaluate = ("evaluate", "--model", "export", "--data", "pairs", "--split", "train")
    assert cli(*evaluate, "--out", "e")[0] == 0
    assert [row["prediction"] for row in read_jsonl(Path("e/predictions.jsonl"))] == expected


@pytest.mark.parametrize("folder", ["lost-seeds/seed-1", "lost-evaluation"])
def test_stored_warnings_that_quote_text_are_left_out_with_no_examples(stored, cli, folder):
    def written(out, *more):
        assert cli("report", folder, "--out", out, *more)[0] == 0
        return "".join(file.read_text(encoding="utf-8") for file in Path(out).iterdir())

    assert re.search("turns into [^\n]*ж[^ ]* in ", written("whole"))
    assert re.findall("[жю]", written("safe", "--no-examples")) == []


def test_a_stored_folder_of_seeds_is_compared_and_takes_another_seed(stored, cli):
    compare = ("compare", "lost-evaluation", "lost-seeds", "--no-examples", "--out", "c")
    assert cli(*compare)[0] == 0
    assert not re.search("[жю]", "".join(f.read_text("utf-8") for f in Path("c").iterdir()))
    before = read_json(Path("lost-seeds/seeds.json"))["scores"]["test"]["rougeL"]["by_seed"]
    status, _, err = cli("train", "--resume", "--out", "lost-seeds", "--seeds", 1, 2, 3)
    assert status == 0, err
    after = read_json(Path("lost-seeds/seeds.json"))["scores"]["test"]["rougeL"]["by_seed"]
    assert (after[:2], len(after)) == (before, 3)
