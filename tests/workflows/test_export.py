import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
import transformers

import summarize
from summarize import Summarizer, UserError, load_dataset
from summarize.batching.loaders import WORDS
from summarize.data.tokens.vocabulary import StandaloneVocabulary, TransformersVocabulary
from summarize.models.families import family_of
from summarize.models.tiny import FAMILIES, save_tiny, tiny_model, word_tokenizer
from tests.support import read_json, read_jsonl, succeed, write_data, write_pairs

pytest.importorskip("ctranslate2")


@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_keeps_the_prefix_limits_and_decoding_settings(cli, train, tmp_path, family):
    data = write_data(tmp_path / "d", 300, 2, 12)
    own = {"prefix": "word1 drug1 ", "max_source_length": 9, "beams": 1, "guard": False}
    run = train(family, data=data, batch_size=16, lr=5e-3, validate_every=99, **own)
    assert cli("export", "--model", run, "--out", "x")[0] == 0
    sources = [pair.chq for pair in load_dataset(data)[2]]
    for change in ({}, {"prefix": "symptom3 "}, {"max_target_length": 3}, {"min_length": 7}):
        assert Summarizer.load("x", **change)(sources) == Summarizer.load(run, **change)(sources)
    with pytest.raises(UserError, match="only decodes"):
        train(model="x", out="more")


def test_an_export_says_how_many_of_the_runs_summaries_changed(cli, trained):
    sources = [line["chq"] for line in read_jsonl(trained / "val/predictions.jsonl")]
    shutil.copytree(trained, "run")
    config = transformers.GenerationConfig.from_pretrained("run/model")
    config.update(length_penalty=4.0, max_length=30)  # The two engines end such a search apart.
    config.save_pretrained("run/model")
    status, out, _ = cli("export", "--model", "run", "--out", "x", "--quantization", "int8")
    both = zip(*(Summarizer.load(model)(sources) for model in ("run", "x")), strict=True)
    changed = sum(ours != theirs for ours, theirs in both)
    assert (status, changed > 0) == (0, True)
    assert f"Checked on 8 of the run's validation sources: {changed} of the summaries" in out


def test_an_int8_export_is_used_without_torch_and_named_in_the_signature(cli, trained):
    assert cli("export", "--model", trained, "--out", "x", "--quantization", "int8")[0] == 0
    program = f"""
import sys, summarize
from summarize.cli import main
assert len(summarize.Summarizer.load("x")(["drug1 word2", ""])) == 2
for command in ("predict --text drug1", "evaluate --out e --data {trained.parent}/data"):
    try:
        main([*command.split(), "--model", "x"])
    except SystemExit as stop:
        assert stop.code == 0
assert "torch" not in sys.modules
"""
    succeed([sys.executable, "-c", program])
    ours, original = read_json(Path("e/scores.json")), read_json(trained / "test/scores.json")
    assert ours["signature"] == original["signature"] + "|engine:ctranslate2-int8"
    assert ours["rougeL"]["f1"] == pytest.approx(original["rougeL"]["f1"], abs=10)


@pytest.mark.parametrize("exported", [True, False])
def test_a_model_apart_from_its_run_says_that_leaks_are_not_checked(cli, trained, exported):
    if exported:
        cli("export", "--model", trained, "--out", "x")
    else:
        shutil.copytree(trained / "model", "x")
    held_out = trained / "test/predictions.jsonl"
    status, _, err = cli("evaluate", "--model", "x", "--data", held_out, "--out", "e")
    assert (status, "overlap with its training data is not checked" in err) == (0, True)
    assert "is not checked" in Path("e/report.html").read_text()
    ours, original = (read_json(at / "evaluation.json") for at in (Path("e"), held_out.parent))
    assert ours["data_sha256"] == original["data_sha256"]


@pytest.mark.parametrize("family", ["t5", "flan-t5"])
def test_a_t5s_large_channels_are_evened_out_for_int8_and_its_logits_stay(family):
    model = tiny_model(family, word_tokenizer(family, WORDS)).eval().requires_grad_(False)
    gains = model.decoder.final_layer_norm.weight
    gains[3] = 1024
    ids = torch.arange(4, 24)[None]
    expected, embeddings = model(ids, decoder_input_ids=ids).logits, model.shared.weight.clone()
    family_of(model.config).prepare_export(model, "int8")
    assert gains.max() <= 64 * gains.median()
    assert torch.equal(model(ids, decoder_input_ids=ids).logits, expected)
    assert torch.equal(model.shared.weight, embeddings)


def test_export_replaces_only_an_export_and_only_when_asked(cli, trained):
    command = ("export", "--model", trained, "--out", "x")
    assert [cli(*command, *more)[0] for more in ([], [], ["--overwrite"])] == [0, 2, 0]
    Path("x/notes.txt").write_text("mine")
    assert (cli(*command, "--overwrite")[0], Path("x/notes.txt").exists()) == (2, True)


def test_without_the_extra_the_message_says_how_to_get_it(cli, trained, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    assert "EXTRAS=fast" in cli("export", "--model", trained, "--out", "x")[2]


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_the_torch_free_vocabulary_equals_transformers_own(real_tokenizers, tmp_path, family):
    original = TransformersVocabulary(real_tokenizers[family])
    copy = StandaloneVocabulary(tmp_path / "t", original.save(tmp_path / "t"))
    texts = [pair.chq for pair in load_dataset("sample")[0]] + [
        "a </s> <extra_id_0> 5 µg , is n't it ?"
    ]
    rows = original.encode(texts)
    assert copy.encode(texts) == rows
    assert [*map(copy.decode, rows)] == [*map(original.decode, rows)]


def test_an_export_forces_the_last_token_as_the_model_does(cli, tiny):
    folder = shutil.copytree(tiny["bart"], "model")
    assert read_json(Path("model/generation_config.json"))["forced_eos_token_id"] == 2
    assert cli("export", "--model", folder, "--out", "x")[0] == 0
    how = {"max_target_length": 5, "min_length": 5, "guard": False}
    for beams in (1, 3):
        ours, theirs = (Summarizer.load(m, beams=beams, **how)(WORDS[:4]) for m in (folder, "x"))
        assert ours == theirs


def test_an_export_takes_as_many_threads_as_torch(cli, tiny, monkeypatch):
    import ctranslate2

    assert cli("export", "--model", tiny["bart"], "--out", "x")[0] == 0
    made = []
    monkeypatch.setattr(ctranslate2, "Translator", lambda *_, **k: made.append(k["intra_threads"]))
    Summarizer.load("x")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "torch")
        Summarizer.load("x")
    assert made == [torch.get_num_threads(), 3]


def test_a_bart_with_word_pieces_writes_chinese_without_spaces_and_so_does_its_export(
    cli, tmp_path
):
    pairs = [("今天下雨，比赛改到明天。", "比赛改期。"), ("电梯坏了，请走楼梯。", "电梯坏了。")]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted({*"".join(sum(pairs, ()))})]
    tokenizer = transformers.BertTokenizer(vocab={piece: at for at, piece in enumerate(pieces)})
    ends = {"eos_token_id": 3, "decoder_start_token_id": 3, "forced_eos_token_id": 3}
    model = save_tiny("bart", tokenizer, tmp_path / "tiny", **ends)
    file = write_pairs(tmp_path / "pairs.jsonl", pairs)
    how = {"max_steps": 50, "validate_every": 50, "lr": 1e-2, "dropout": 0, "keep_leaks": True}
    run = summarize.train(model=model, data=file, val_data=file, no_test=True, out="r", **how)
    assert cli("export", "--model", run.path, "--out", "x")[0] == 0
    sources, summaries = map(list, zip(*pairs, strict=True))
    assert Summarizer.load(run.path)(sources) == Summarizer.load("x")(sources) == summaries


def test_an_export_remembers_the_names_of_its_runs_fields(cli, train):
    rows = [{"story": f"drug{at} word1", "gist": f"drug{at}", "text": "word2"} for at in range(12)]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run = train(data="rows.jsonl", source_field="story", target_field="gist", max_steps=1)
    assert cli("export", "--model", run, "--out", "x")[0] == 0
    shutil.rmtree(run)
    assert cli("evaluate", "--model", "x", "--data", "rows.jsonl", "--out", "e")[0] == 0
    found = read_jsonl(Path("e/predictions.jsonl"))
    assert [(one["chq"], one["faq"]) for one in found] == [(r["story"], r["gist"]) for r in rows]
