import gzip
import hashlib
import json
from pathlib import Path

import pytest

from summarize import Pair, UserError, load_dataset
from summarize.batching.loaders import rule_pairs
from summarize.config.loading import load_config
from summarize.data.corpus.splits import Corpus
from tests.support import read_json, read_jsonl, write_pairs

A, B, C = Pair("a", "1"), Pair("b", "2"), Pair("c", "3")


@pytest.fixture
def folder(tmp_path):
    write_pairs(tmp_path / "val.json", [("v", "w")])
    write_pairs(tmp_path / "test.json", [("t", "u")])
    return tmp_path


def test_texts_are_stripped_and_otherwise_unchanged(folder):
    text = "50 µg\u2028of\nit\x85?"
    line = json.dumps({"chq": f" {text}\n", "faq": "\tNA ", "id": 1}, ensure_ascii=False)
    (folder / "contrast.noperturb").write_bytes(f"\ufeff{line}\r\n\r\n".encode())
    assert load_dataset(folder) == ([(text, "NA")], [("v", "w")], [("t", "u")])


@pytest.mark.parametrize("rest", ["contrast.noperturb", "contrast.nopeturb"])
@pytest.mark.parametrize("hard", ["contrast.perturb", "contrast.peturb"])
def test_both_halves_are_read_and_a_pair_in_both_counts_once(folder, rest, hard, capsys):
    write_pairs(folder / rest, [A, B])
    write_pairs(folder / hard, [B, C])
    assert load_dataset(folder)[0] == [A, B, C]
    assert f"both {rest} (2) and {hard} (2); 1 in both" in capsys.readouterr().err


def test_one_half_may_be_empty(folder):
    write_pairs(folder / "contrast.noperturb", [])
    write_pairs(folder / "contrast.perturb", [A])
    assert load_dataset(folder)[0] == [A]


def test_halves_beside_their_whole_are_not_counted_twice(folder, capsys):
    halves = {"train_perturbation.json": [A], "train_no_perturbation.json": [B]}
    for name, pairs in (halves | {"train.json": [A, B]}).items():
        (folder / name).write_text(json.dumps([pair._asdict() for pair in pairs], indent=1))
    assert load_dataset(folder)[0] == [A, B]
    assert "Not reading train_no_perturbation.json" in capsys.readouterr().err
    (folder / "train.json").unlink()
    assert load_dataset(folder)[0] == [B, A]


def numbered(count):
    return [Pair(f"question {n}", f"summary {n}") for n in range(count)]


def load(**settings):
    return Corpus(load_config(settings)).load()


@pytest.mark.parametrize("val", ["val.csv", "Valid.CSV", "validation.csv", "dev.csv"])
def test_a_folder_may_mix_names_and_formats(tmp_path, val):
    Path("train.source").write_text("a\nb\n")
    Path("train.target.gz").write_bytes(gzip.compress(b"1\n2"))
    Path(val).write_text("Text,Summary\nv,w\n")
    for shard, pair in enumerate([C, ("d", "4")]):
        write_pairs(tmp_path / f"test-0000{shard}-of-00002.jsonl", [pair])
    assert load_dataset(tmp_path) == ([A, B], [("v", "w")], [C, ("d", "4")])
    Path("test-00001-of-00002.jsonl").unlink()
    with pytest.raises(UserError, match="one of 2 files, and 1 are there"):
        load_dataset(tmp_path)


def test_a_file_that_looks_like_a_split_and_is_not_read_is_named(folder, capsys):
    for name in ("train.jsonl", "train_old.jsonl", "eval.csv", "notes.txt"):
        write_pairs(folder / name, [A])
    load_dataset(folder)
    assert "Not reading eval.csv, train_old.jsonl in" in capsys.readouterr().err


@pytest.mark.parametrize("other", ["train2.jsonl", "Train_part_2.csv", "train (1).jsonl"])
def test_a_numbered_training_file_is_not_left_unread(folder, other):
    for name in ("train.jsonl", other):
        write_pairs(folder / name, [A])
    with pytest.raises(UserError, match=r"beside .*train.jsonl, and a split is one file. Join"):
        load_dataset(folder)


def test_a_lone_file_is_split_by_the_documented_hash(tmp_path):
    def share(pair):
        lot = int(hashlib.sha256(pair.chq.encode()).hexdigest()[:8], 16) / 2**32
        return (lot >= 0.8) + (lot >= 0.9)

    pairs = numbered(2000)
    found = load_dataset(write_pairs(tmp_path / "a.jsonl", pairs))
    assert list(found) == [[pair for pair in pairs if share(pair) == at] for at in range(3)]
    assert [len(split) for split in found] == pytest.approx([1600, 200, 200], abs=40)


def test_neither_the_seed_nor_added_rows_nor_letter_case_move_a_pair(tmp_path):
    before = load(data=write_pairs(tmp_path / "a.jsonl", numbered(100)))
    more = [
        *numbered(300)[::-1],
        *((p.chq.upper().replace(" ", "\xa0"), p.faq) for p in numbered(100)),
    ]
    after = load(data=write_pairs(tmp_path / "b.jsonl", more), seed=1)
    for name, pairs in before.named.items():
        assert {*pairs, *((p.chq.upper().replace(" ", "\xa0"), p.faq) for p in pairs)} <= set(
            after.named[name]
        )


def test_split_by_keeps_a_group_together(tmp_path):
    rows = (f"{n % 40},q{n},{n % 40}\n" for n in range(400))
    Path("a.csv").write_text("Patient,chq,faq\n" + "".join(rows))
    groups = [{pair.faq for pair in split} for split in load_dataset("a.csv", split_by="patient")]
    assert (sum(map(len, groups)), all(groups)) == (40, True)
    with pytest.raises(UserError, match=r"no field 'ward' \(found: Patient, chq, faq.*--split-by"):
        load_dataset("a.csv", split_by="ward")


@pytest.mark.parametrize("count", range(2, 12))
def test_a_tiny_file_still_has_training_and_validation_pairs(count):
    train, val, test = load_dataset(numbered(count))
    assert (bool(train), bool(val), sorted(train + val + test)) == (
        True,
        True,
        sorted(numbered(count)),
    )


def test_one_source_cannot_be_split():
    with pytest.raises(UserError, match="--val-data"):
        load_dataset([A, A])


def test_missing_validation_is_carved_and_a_missing_test_is_skipped_and_both_are_said(capsys):
    already_drawn = load_dataset(numbered(1000))[0]
    write_pairs(Path("d/train.jsonl"), already_drawn)
    splits, err = load(data="d"), capsys.readouterr().err
    assert sorted([*splits.train, *splits.val]) == sorted(already_drawn)
    assert (len(splits.val), len(splits.test)) == (pytest.approx(80, abs=25), 0)
    assert ("no validation split" in err, "no test split" in err) == (True, True)


def test_a_file_beside_named_splits_is_all_training_data(tmp_path):
    (file := tmp_path / "pairs.jsonl").write_text('{"x": "a", "gist": "1"}\n' * 3)
    names = {"source_field": "x", "target_field": "gist", "keep_leaks": True}
    splits = load(data=file, val_data=file, no_test=True, max_val_samples=2, **names)
    assert [list(p) for p in (splits.train, splits.val, splits.test)] == [[A] * 3, [A] * 2, []]


def test_prepare_writes_the_split_that_train_draws_with_the_other_fields(cli):
    rows = [
        {"id": n, "Text": p.chq, "Summary": p.faq, "tags": [1.5]}
        for n, p in enumerate(numbered(60))
    ]
    Path("a.json").write_text(json.dumps(rows))
    assert cli("prepare", "a.json", "--out", "d")[0] == 0
    assert load_dataset("d") == load_dataset("a.json")
    written = [row for path in Path("d").iterdir() for row in read_jsonl(path)]
    assert sorted(written, key=lambda row: row["id"]) == [
        p._asdict() | {"id": n, "tags": [1.5]} for n, p in enumerate(numbered(60))
    ]
    assert "--overwrite" in cli("prepare", "a.json", "--out", "d")[2]
    assert "replace the input" in cli("prepare", "d/train.jsonl", "--out", "d", "--overwrite")[2]
    assert "split already" in cli("prepare", "d", "--out", "e")[2]


def test_a_run_records_its_split_and_is_evaluated_on_it_again(cli, train, tmp_path):
    pairs = rule_pairs(60, 0)
    run = train(data=write_pairs(tmp_path / "all.jsonl", pairs), max_steps=1)
    tested = [(row["chq"], row["faq"]) for row in read_jsonl(run / "test/predictions.jsonl")]
    assert tested == [pairs[number - 1] for number in read_json(run / "split.json")["test"]]
    status, _, err = cli("evaluate", "--model", run, "--out", "e")
    assert (status, "differ" in err) == (0, False)
    assert read_json(Path("e/scores.json")) == read_json(run / "test/scores.json")
    trained_on = read_json(run / "run.json")["data"]["train"]["pairs"]
    assert (
        f"{trained_on} of 60 evaluated" in cli("evaluate", "--model", run, "--data", "all.jsonl")[2]
    )


def test_the_sample_repeats_no_text():
    splits = load_dataset("sample")
    texts = [text for pairs in splits for pair in pairs for text in pair]
    assert [len(pairs) for pairs in splits] == [140, 24, 40]
    assert len(set(texts)) == len(texts)


def test_prepare_refuses_given_splits_that_its_groups_cross(cli):
    splits = ["train"] * 30 + ["val", "test"] * 5
    rows = (f"source {n},summary {n},{split},p{n % 20}\n" for n, split in enumerate(splits))
    Path("a.csv").write_text("text,summary,split,patient\n" + "".join(rows))
    command = ["prepare", "a.csv", "--split-by", "patient", "--out", "d"]
    status, _, err = cli(*command)
    assert (status, "10 training rows share" in err, Path("d").exists()) == (2, True, False)
    assert cli(*command, "--no-infer-splits")[0] == 0
