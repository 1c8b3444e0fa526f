"""A cached corpus is the corpus that reading gives, and is made only once."""

import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pytest

import summarize
from summarize.batching.loaders import rule_pairs
from summarize.config.schema import Config
from summarize.data.corpus.cached import load_audited
from summarize.data.corpus.splits import Corpus
from summarize.data.tokens import cached as cached_tokens
from summarize.data.tokens.characters import characters_of
from summarize.runtime import cache
from summarize.runtime.logging import rereading_data
from tests.support import QUICK, outcome, read_json, write_data, write_pairs


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The cache, which here takes data of any size."""
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(cache, "SMALLEST_BYTES", 1)
    return cache.folder()


@pytest.fixture
def work(monkeypatch):
    """Lists each reading of the data and each tokenizing for the cache."""
    done, load, write = [], Corpus.load, cached_tokens._write
    monkeypatch.setattr(Corpus, "load", lambda self: done.append("read") or load(self))
    monkeypatch.setattr(cached_tokens, "_write", lambda *a: done.append(a[2]) or write(*a))
    return done


def load(data, **settings):
    return load_audited(Config.of(data=str(data), **settings), {})


def contents(found):
    splits, audit = found
    parts = ("sources", "references", "ids", "groups", "rejected", "corrections")
    pairs = {
        name: [[*getattr(pairs, part)()] for part in parts] + [*map(pairs.place, range(len(pairs)))]
        for name, pairs in splits.named.items()
    }
    return pairs, audit, splits.hashes, splits.findings, splits.field_names, splits.drawn


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


KINDS = {
    "references": lambda n: {"text": f"Früh 痛 {n % 70}", "summary": f"a {n}", "summary2": "b"},
    "ids": lambda n: {"id": f"n{n}", "text": f"t {n}", "summary": "s" * (n != 7), "ward": n % 3},
    "preferences": lambda n: {"prompt": f"text {n}", "chosen": f"good {n}", "rejected": "bad"},
}


@pytest.mark.parametrize("kind", KINDS)
def test_cached_pairs_and_messages_are_those_of_reading(kind, folder, work, monkeypatch, capsys):
    data = write_rows(folder.parent / "pairs.jsonl", map(KINDS[kind], range(90)))
    settings = (
        {"id_field": "id", "group_by": ["ward"], "skip_invalid": True} if kind == "ids" else {}
    )
    first, first_said = contents(load(data, **settings)), capsys.readouterr().err
    second, second_said = contents(load(data, **settings)), capsys.readouterr().err
    assert work == ["read"]
    monkeypatch.setattr(cache, "SMALLEST_BYTES", 10**9)
    assert first == second == contents(load(data, **settings))
    assert first_said.partition("\n")[2] == second_said == capsys.readouterr().err != ""


@pytest.mark.parametrize("name", ["train.source", "train.target", "val.jsonl", "more.jsonl"])
def test_a_change_that_keeps_size_and_time_is_seen(name, folder, tmp_path):
    data = write_pairs(tmp_path / "data/val.jsonl", [("five days", "five")]).parent
    more = write_pairs(data / "more.jsonl", [("five weeks", "five")])
    (data / "train.source").write_text("take five mg\n")
    (data / "train.target").write_text("five mg\n")
    assert "nine" not in str(contents(load(data, extra_data=[str(more)]))[0])
    before = (file := data / name).stat()
    file.write_text(file.read_text().replace("five", "nine"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "nine" in str(contents(load(data, extra_data=[str(more)]))[0])


def test_other_settings_give_other_pairs(folder, data):
    assert [len(load(data, max_train_samples=n).splits.train) for n in (5, 6)] == [5, 6]


def test_a_saved_data_set_is_cached(folder, work, tmp_path):
    for word in ("old", "old", "new"):
        columns = {"text": [f"{word} text {n}" for n in range(40)], "summary": ["a"] * 40}
        datasets.Dataset.from_dict(columns).save_to_disk(tmp_path / "saved")
        assert load(tmp_path / "saved").splits.train[0].chq.startswith(word)
    assert work == ["read"] * 2


def test_what_a_resumed_run_lets_pass_is_still_refused_to_a_new_one(folder, tmp_path):
    for seed, name in enumerate(["train", "val"]):
        write_pairs(tmp_path / f"data/{name}.jsonl", rule_pairs(9, seed))
    load(tmp_path / "data")
    write_pairs(tmp_path / "data/train2.jsonl", rule_pairs(9, 3))
    with rereading_data():
        load(tmp_path / "data")
    with pytest.raises(summarize.UserError, match=r"train2\.jsonl"):
        load(tmp_path / "data")


@pytest.mark.parametrize("family", ["bart", "llama"])
def test_a_run_is_the_same_and_its_repeat_reads_nothing(family, folder, work, train, monkeypatch):
    first = train(family, "first", max_target_length=None)
    assert "tokenizing train sources" in work
    work.clear()
    again = summarize.train(config=first / "config.toml", out=first.with_name("again")).path
    assert not work
    monkeypatch.setattr(cache, "SMALLEST_BYTES", 10**9)
    plain = train(family, "plain", max_target_length=None)
    assert outcome(first) == outcome(again) == outcome(plain)
    assert read_json(again / "run.json")["warnings"] == read_json(plain / "run.json")["warnings"]


def test_other_tokens_are_made_for_another_model_prefix_or_limit(folder, work, train):
    train(max_steps=1)
    for change in ({"family": "t5"}, {"prefix": "word1 "}, {"max_source_length": 6}):
        work.clear()
        train(**change, max_steps=1, overwrite=True)
        assert "tokenizing train sources" in work
        assert "read" not in work


def test_of_several_at_once_one_writes(folder, work, data):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: contents(load(data)), range(4)))
    assert work == ["read"]
    assert found == found[:1] * 4


def test_only_the_owner_can_open_it_and_it_has_no_pickle(folder, train):
    train(max_steps=1)
    for path in (folder, *(path for path in folder.iterdir() if path.is_dir())):
        assert stat.S_IMODE(path.stat().st_mode) == 0o700
    assert {p.suffix for p in folder.rglob("*") if p.is_file()} <= {".npy", ".json", ".lock"}
    assert all(np.load(path, allow_pickle=False).size for path in folder.rglob("*.npy"))


def test_small_data_leaves_nothing(tmp_path, monkeypatch, tiny, data):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    summarize.train(**QUICK, model=tiny["bart"], data=data, max_steps=1)
    assert not (tmp_path / "assets").exists()


def test_a_damaged_entry_is_written_again(folder, data):
    whole = contents(load(data))
    for pattern in ("*/train/text.npy", "*/corpus.json"):
        file = next(folder.glob(pattern))
        file.write_bytes(file.read_bytes()[:-9])
        assert contents(load(data)) == whole


def test_a_cache_that_cannot_be_written_costs_only_time(folder, train, monkeypatch, capsys, data):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(data / "val.json"))
    assert outcome(train(max_steps=1))["state"] == "finished"
    assert "cannot be cached" in capsys.readouterr().err


def test_unused_entries_are_removed(folder, data, tmp_path):
    load(data)
    old = [path for path in folder.iterdir() if path.is_dir() and not path.is_symlink()]
    os.utime(old[0], (0, 0))
    load(write_data(tmp_path / "other", 9, 3, 3))
    assert not old[0].exists()


def test_characters_are_those_of_a_plain_set():
    texts = ["abc", "cab é", "e\u0301 痛 d", "", "\0z é"]
    assert characters_of(texts) == set("".join(texts))
