"""Tiny models with the real tokenizers, which learn signs and line breaks."""

from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import transformers

import summarize
from summarize import Summarizer
from summarize.config.schema import Config
from summarize.models import embeddings
from summarize.models.loading import open_model, save_model
from summarize.models.tiny import FAMILIES, save_tiny, tiny_model
from tests.decoding.test_summarizer import plain_transformers
from tests.support import (
    CPU_PROCESSES,
    QUICK,
    in_one_launch,
    outcome,
    read_json,
    succeed,
    weights,
    write_pairs,
)
from tests.training.test_resume import crashed

TAPER = (
    "Prednisone 40 mg daily for 3 days, then 30 mg daily for 3 days, then 20 mg daily for 3 days."
)
SIGNS = [
    ("give 50 µg when BP <90", "50 µg if BP <90"),
    ("signs", "≤ ± ~ { } ^ \\ ñ α"),
    ("Doctor: plan?\nPatient: rest", "Plan:\nrest\n\nmañana\r\n中文"),
    ("count 10⁹ per m², ½", "10⁹/m² ½ </s>"),
]
PAIRS = [(f"take {TAPER}", TAPER), ("takes nothing at all", "No drugs."), *SIGNS]
BY_HEART = {"lr": 2e-2, "dropout": 0, "device": "cpu", "no_test": True, "validate_every": 999}
BY_HEART["keep_leaks"] = True


@pytest.fixture(scope="module")
def models(real_tokenizers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    sizes = {"t5": {"vocab_size": 32128}, "bart": {"layers": 1}}  # T5 has 28 spare rows.
    return {f: save_tiny(f, real_tokenizers[f], folder / f, **sizes.get(f, {})) for f in FAMILIES}


@pytest.fixture
def brief(models, tmp_path):
    """The settings of a run of two steps."""
    file = str(write_pairs(tmp_path / "signs.jsonl", SIGNS))
    given = {"model": str(models["flan-t5"]), "data": file, "val_data": file, "no_test": True}
    given["keep_leaks"] = True
    return QUICK | given | {"beams": 1, "select_by": "loss", "validate_every": 9, "dropout": 0}


def pieces(run):
    return transformers.AutoTokenizer.from_pretrained(Path(run) / "model").get_vocab()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_taper_two_words_and_signs_that_were_learnt_by_heart_are_written_exactly(
    models, cli, family
):
    file = write_pairs(Path("pairs.jsonl"), PAIRS)
    given = BY_HEART | {"batch_size": 6, "max_steps": 100 if family == "bart" else 200}
    run = summarize.train(model=models[family], data=file, val_data=file, **given)
    sources, targets = map(list, zip(*PAIRS, strict=True))
    assert Summarizer.load(run)(sources) == targets
    assert plain_transformers(run.path / "model", sources) == targets
    assert not [w for w in read_json(run.path / "run.json")["warnings"] if "tokenizer" in w]
    if find_spec("ctranslate2"):
        assert cli("export", "--model", run.path, "--out", "x")[0] == 0
        assert Summarizer.load("x")(sources) == targets


@pytest.mark.skipif(not find_spec("peft"), reason="needs peft")
def test_under_lora_the_frozen_new_rows_are_written(real_tokenizers):
    model = tiny_model("flan-t5", real_tokenizers["t5"], width=64, layers=1)
    model.lm_head.weight.data *= 4  # As in a trained model, logits can be far apart.
    pairs = [("one", "µ<\n中"), ("two", "文²ñ")]
    file = write_pairs(Path("pairs.jsonl"), pairs)
    given = BY_HEART | {"lora_rank": 8, "lr": 1e-2, "max_steps": 60}
    run = summarize.train(model=(model, real_tokenizers["t5"]), data=file, val_data=file, **given)
    assert Summarizer.load(run)(["one", "two"]) == [target for _, target in pairs]


@pytest.mark.parametrize(("family", "added"), [("t5", "µ\n"), ("flan-t5", "µ\n"), ("t5", None)])
def test_old_logits_and_ties_stay_as_they_were_also_once_saved(models, family, added):
    before, config = open_model(str(models[family])), Config()
    after = embeddings.with_characters(
        before, config.decoding, {}, added and {embeddings.ADDED: added}
    )
    old, new = before.load_weights().eval(), after.load_weights().eval()
    save_model(new, after.codec(config.decoding, None), Path("saved"))
    saved = transformers.AutoModelForSeq2SeqLM.from_pretrained("saved")
    assert (saved.config.vocab_size == old.config.vocab_size) == (family == "t5" and bool(added))
    assert saved.config.vocab_size >= len(after.vocabulary.tokenizer)
    batch = {"input_ids": torch.tensor([[5, 6, 1]]), "decoder_input_ids": torch.tensor([[0, 7]])}
    for model in (new, saved):
        assert (model.lm_head.weight is model.shared.weight) == (family == "t5")
        torch.testing.assert_close(
            model(**batch).logits[..., :32100], old(**batch).logits[..., :32100]
        )


def test_a_new_row_starts_near_its_look_alike_or_its_name(models):
    before = open_model(str(models["flan-t5"]))
    after = embeddings.with_characters(before, Config().decoding, {}, {embeddings.ADDED: "ñµ"})
    table, id_of = after.load_weights().shared.weight, after.vocabulary.tokenizer.get_vocab()
    for new, kin in (("ñ", "n"), ("µ", "micro")):
        row = table[before.vocabulary.encode([kin])[0]].mean(dim=0)
        assert 0.9 < torch.cosine_similarity(table[id_of[new]], row, dim=0) < 0.9999


def test_extra_data_adds_characters_and_held_out_pairs_do_not(brief):
    files = {
        name: write_pairs(Path(f"{name}.jsonl"), [(f"a {character}", f"b {character}")])
        for name, character in (("extra_data", "甲"), ("val_data", "乙"), ("test_data", "丙"))
    }
    run = summarize.train(**brief | files | {"no_test": False})
    assert [character in pieces(run) for character in "甲乙丙"] == [True, False, False]


@pytest.mark.parametrize("released", [False, True])
def test_a_run_resumes_with_the_vocabulary_that_it_began_with(brief, monkeypatch, released):
    def train(out="run", **more):
        return summarize.train(**brief | more, out=out).path

    with monkeypatch.context() as patch:
        if released:
            patch.setattr(embeddings, "ADDED", "a_key_that_nothing_reads")
            patch.setattr(embeddings, "_missing", lambda *_: "")
        whole = train("whole")
        crashed(train, 2, save_every=1)
    assert outcome(train(resume=True)) == outcome(whole)
    assert ("µ" in pieces("run")) != released


def test_seeds_are_averaged_and_trained_on_but_other_vocabularies_are_not_mixed(brief, cli):
    summarize.train(**brief, seeds=[1, 2], out="seeds")
    assert cli("average", "seeds", "--out", "mean/model")[0] == 0
    assert pieces("mean") == pieces("seeds/seed-2")

    other = {"data": write_pairs(Path("other.jsonl"), [("a\t甲", "b")])}
    further = summarize.train(**brief | other | {"model": "mean/model"})
    assert pieces(further).items() > pieces("mean").items()
    tokenizer, text = open_model(str(further.path)).vocabulary, "甲\t中\n µ"
    assert tokenizer.decode(tokenizer.encode([text])[0]) == text

    status, _, err = cli("average", "seeds", summarize.train(**brief | other).path, "--out", "no")
    assert (status, "added other characters" in err) == (2, True)


@pytest.mark.parametrize("config", ["multi_gpu", "fsdp"])
def test_two_processes_grow_the_same_model_as_one(brief, config):
    alone = summarize.train(**brief).path
    succeed(in_one_launch([brief | {"out": "two"}], config=config), CPU_PROCESSES)
    assert pieces("two") == pieces(alone)
    assert (weights(Path("two")) - weights(alone)).norm() < 1e-5 * weights(alone).norm()
