"""Sources that are longer than the model's positions, or than the window that was asked for."""

import csv
import json
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

import summarize
from summarize.batching.batch import Batch
from summarize.batching.loaders import WORDS, rule_pairs
from summarize.config.schema import Config, Decoding, Inference
from summarize.data.audit import audit_pairs
from summarize.data.tokens.cached import SplitTokens
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.tokenizing import tokenize_splits
from summarize.data.tokens.vocabulary import TransformersVocabulary
from summarize.decoding.summarizer import search_all
from summarize.decoding.torch_engine import load_engine
from summarize.models.forward import packed_logits, padded_logits
from summarize.models.loading import open_model
from summarize.models.tiny import save_tiny, word_tokenizer
from summarize.runtime.errors import UserError
from summarize.runtime.processes import Processes
from summarize.workflows.inspect import read_all
from tests.support import read_json, read_jsonl, steps, weights, write_pairs

CPU = torch.device("cpu")
POSITIONS = 16


def late_facts(count, seed):
    """Pairs whose summary is the one drug in the source, which stands beyond the positions."""
    draw = np.random.RandomState(seed)
    for _ in range(count):
        words = [f"word{n}" for n in draw.randint(3, size=draw.randint(22, 32))]
        words[draw.randint(POSITIONS + 2, len(words))] = drug = f"drug{draw.randint(5)}"
        yield " ".join(words), drug


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    tokenizer = word_tokenizer("bart", WORDS)
    model = save_tiny(
        "bart", tokenizer, folder / "m", width=64, layers=1, max_position_embeddings=POSITIONS
    )
    splits = {"data": (320, 0), "val_data": (4, 1), "test_data": (30, 2)}
    given = {name: list(late_facts(*how)) for name, how in splits.items()}
    given |= {"model": model, "max_steps": 100, "validate_every": 100, "lr": 2e-3, "dropout": 0}
    given |= {"batch_size": 16, "max_target_length": 4}
    limits = {"whole": None, "cut": POSITIONS}
    return {
        name: summarize.train(**given, max_source_length=limit, out=folder / name, device="cpu")
        for name, limit in limits.items()
    }


def test_a_model_learns_a_fact_beyond_its_positions_unless_the_source_is_cut(runs):
    assert runs["whole"].scores["test"]["rouge1"]["f1"] > 95
    assert runs["cut"].scores["test"]["rouge1"]["f1"] < 40
    sources, drugs = zip(*late_facts(8, 3), strict=True)
    assert summarize.Summarizer.load(runs["whole"].model)(sources) == list(drugs)


@pytest.mark.parametrize(
    ("long_ones", "words", "asked", "expected"),
    [
        (2, 29, {}, (40, POSITIONS)),
        (1, 30, {}, (POSITIONS, None)),
        (2, 9000, {"truncate": True}, (5120, POSITIONS)),
        (2, 30, {"max_source_length": POSITIONS}, (POSITIONS, None)),
    ],
)
def test_windows_are_the_default_where_many_sources_would_be_cut(
    runs, long_ones, words, asked, expected
):
    pairs = [("word1 " * (words if n < long_ones else 3) + "drug1", "drug1") for n in range(20)]
    config = Config(**asked)
    write_pairs(Path("p.jsonl"), pairs)
    splits = read_all("p.jsonl", config)[0]
    codec = open_model(str(runs["cut"].model)).codec(config.decoding, None)
    codec, _ = tokenize_splits(
        codec, config.decoding, SplitTokens(splits), audit_pairs(splits), POSITIONS
    )
    assert (codec.max_source_length, codec.source_window) == expected


def test_a_model_of_short_pairs_reads_a_long_source_whole_or_refuses_it(train, cli):
    run = train(max_steps=1, no_test=True)
    lines = [" ".join(["word1"] * words) for words in (3, 700, 17_000)]

    def predict(model, count, *flags):
        Path("in.txt").write_text("\n".join(lines[:count]))
        Path("out.jsonl").unlink(missing_ok=True)
        given = "--model", model, "--data", "in.txt", "--out", "out.jsonl"
        status, _, err = cli("predict", *given, *flags)
        return err if status else ["source_cut_at" in row for row in read_jsonl(Path("out.jsonl"))]

    assert predict(run, 2) == [False, False]
    assert "Text 3: the source has 17,002 tokens, and the limit is 16,384" in predict(run, 3)
    assert predict(run, 3, "--truncate") == [False, True, True]
    if find_spec("ctranslate2"):
        assert cli("export", "--model", run, "--out", "x")[0] == 0
        assert "An export reads no windows" in predict("x", 2)
        assert predict("x", 2, "--truncate") == [False, True]


def test_training_reads_a_rare_long_source_whole_or_names_it(train):
    def run(words, **more):
        pairs = [*rule_pairs(30, 0), ("word1 " * words + "drug1", "drug1")]
        file = write_pairs(Path("p.jsonl"), pairs)
        given = {"batch_size": 31, "max_steps": 1, "no_test": True, "overwrite": True} | more
        return train(data=file, val_data=write_pairs(Path("v.jsonl"), rule_pairs(2, 1)), **given)

    (cut,), (whole,) = steps(run(700, truncate=True), "tokens"), steps(folder := run(700), "tokens")
    assert whole - cut == 703 - 512
    assert "truncate = false" in (folder / "config.toml").read_text()
    with pytest.raises(UserError, match=r"p\.jsonl.* 31: the source has 6,003 tokens.*--truncate"):
        run(6000)


@pytest.mark.parametrize(("limit", "cuts"), [(512, False), (100, True)])
def test_a_stored_model_cuts_only_at_a_limit_that_its_user_gave(train, limit, cuts):
    file = train(max_steps=1, no_test=True, max_source_length=limit) / "model/summarize.json"
    file.write_text(
        json.dumps(
            {k: v for k, v in read_json(file).items() if k != "truncate"} | {"format_version": 1}
        )
    )
    codec = load_engine(str(file.parent), Inference(device="cpu"), Processes()).codec
    assert codec.sources(["word1 " * 700]).losses.cut == cuts


def test_rows_whose_source_was_cut_are_marked(runs, cli):
    whole, cut = (read_jsonl(run.path / "test/predictions.jsonl") for run in runs.values())
    assert not any("source_cut_at" in row for row in whole)
    for row in cut:
        assert row["chq"][: row["source_cut_at"]].split() == row["chq"].split()[: POSITIONS - 2]

    exact = " ".join(["word1"] * (POSITIONS - 2))
    write_pairs(Path("in.jsonl"), [(exact, "a"), (exact + " word2", "b")])
    for out in ("out.jsonl", "out.csv"):
        status, _, err = cli(
            "predict", "--model", runs["cut"].path, "--data", "in.jsonl", "--out", out
        )
        assert (status, "sources that were cut, counting from 1: 2." in err) == (0, True)
    assert [row.get("source_cut_at") for row in read_jsonl(Path("out.jsonl"))] == [None, len(exact)]
    rows = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert [row["source_cut_at"] for row in rows] == ["", str(len(exact))]

    command = "predict", "--model", runs["cut"].path, "--data", "in.jsonl"
    status, _, err = cli(*command, "--source-window", POSITIONS)
    assert (status, "were cut" in err) == (0, False)


@pytest.mark.parametrize(("family", "prefix"), [("bart", ""), ("t5", "summarize: ")])
def test_the_place_of_a_cut_is_found_with_real_tokenizers(real_tokenizers, family, prefix):
    vocabulary = TransformersVocabulary(real_tokenizers[family])
    read = "The café\n\nis  open"
    limit = len(vocabulary.encode([prefix + read])[0]) + vocabulary.source_frame.size
    codec, texts = Codec(vocabulary, prefix, limit, 8), [read, read + " on Sundays"]
    rows = codec.sources(texts).rows
    assert [codec.cut_at(text, rows[at]) for at, text in enumerate(texts)] == [None, len(read)]


def plain_transformers(folder):
    """The functions that the model card gives."""
    code = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[-1]
    exec(code.replace("THIS_FOLDER_OR_ITS_HUB_NAME", str(folder)), names := {})
    return names


def test_the_cards_code_reads_a_line_of_a_file_as_we_do(train, real_tokenizers):
    plain = plain_transformers(train("bart", min_length_ratio=0.1, max_steps=1) / "model")
    tokenizer, read, encode = real_tokenizers["bart"], [], plain["encode"]
    plain |= {"tokenizer": tokenizer, "encode": lambda ids: read.append(ids) or encode([0, 2])}
    plain["summarize"](" my knee hurts\n")
    assert read == [tokenizer(plain["saved"]["prefix"] + "my knee hurts").input_ids]


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_every_path_reads_windows_as_the_model_cards_code_does(train, family):
    settings = {"source_window": 18, "prefix": "word1 word2 ", "min_length_ratio": 0.12}
    folder = train(family, **settings, max_steps=4, no_test=True) / "model"
    plain = plain_transformers(folder)
    engine = load_engine(
        str(folder), Inference(device="cpu", max_tokens=40, guard=False), Processes()
    )
    texts = [*(source for source, _ in late_facts(4, 0)), "word3 drug1"]
    sources, model = engine.codec.sources(texts).rows, engine.model.requires_grad_(True)
    targets = engine.codec.targets(["drug1 word2", "can", "drug3", "word4 can can", "can"]).rows
    start = model.generation_config.decoder_start_token_id
    batch = Batch(sources, targets, start, 1, windowing=engine.codec.windowing)

    def slow_logits(row):
        inputs = torch.tensor(batch.decoder_inputs()[row]).long()[None]
        states = plain["encode"](sources[row].tolist())
        return plain["model"](encoder_outputs=(states,), decoder_input_ids=inputs).logits[0]

    def gradient(logits, of):
        return torch.autograd.grad(logits.square().sum(), of.get_input_embeddings().weight)[0]

    slow = torch.cat([slow_logits(row) for row in range(len(texts))])
    expected = gradient(slow, plain["model"])
    for fast in (packed_logits(engine.blocks, batch, CPU), padded_logits(model, batch, CPU)):
        assert torch.allclose(fast, slow, atol=1e-4)
        assert (gradient(fast, model) - expected).norm() < 1e-4 * expected.norm()
    assert not torch.allclose(padded_logits(model, replace(batch, windowing=None), CPU), slow, 1e-2)

    ours = search_all(engine, sources)
    assert list(map(engine.codec.vocabulary.decode, ours)) == list(map(plain["summarize"], texts))
    engine.blocks = None
    assert search_all(engine, sources) == ours


def test_sources_that_fit_one_window_train_exactly_as_without(train):
    plain, windowed = train(no_test=True), train(out="w", no_test=True, max_source_length=5000)
    assert read_json(windowed / "model/summarize.json")["source_window"] == 512
    assert steps(windowed, "loss") == steps(plain, "loss")
    assert torch.equal(weights(windowed), weights(plain))


def test_a_t5_gets_windows_only_from_their_own_flag(tiny):
    t5, long = open_model(str(tiny["t5"])), {"max_source_length": 4000}
    asked = [Decoding(**long), Decoding(**long, source_window=512)]
    assert [t5.codec(one, 8).source_window for one in asked] == [None, 512]


def test_windows_that_cannot_work_are_refused(runs, cli):
    for window, cause in ((17, "has 16 positions"), (4, "too little room")):
        with pytest.raises(UserError, match=cause):
            summarize.Summarizer.load(runs["whole"], source_window=window)
    status, _, err = cli("export", "--model", runs["whole"].path, "--out", "x")
    assert (status, "decodes with --source-window" in err) == (2, True)
