import json
import re

import pytest

from summarize import Pair, UserError, load_dataset
from summarize.config import load_config
from summarize.data.splits import load_splits
from tests.support import write_pairs

GOOD = b'{"chq": "a", "faq": "b"}\n'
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


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + b'\n{"chq": "a", "fa', "line 3: not whole JSON"),
        (GOOD + b'{"chq": "a", "faq": null}', "line 2: the field 'faq' is null"),
        (GOOD + b'{"chq": " ", "faq": "b"}', "line 2: the field 'chq' is blank"),
        (GOOD + b'{"x": 1, "y": 2}', "line 2: no field 'chq' (found: x, y)"),
        (GOOD + b'"text"', "line 2: not a JSON object"),
        (GOOD + b'{"chq": "caf\xe9", "faq": "b"}', "line 2: not UTF-8"),
        (GOOD + b'{"chq": "\\ud83d", "faq": "b"}', "line 2: the field 'chq' holds half"),
        (GOOD + b"[" * 100_000, "line 2: not whole JSON"),
        (b"\n[" + GOOD + b',\n{"chq": 1}]', "line 4: the field 'chq' is 1"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (b"", "holds no pairs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_an_error_with_file_and_line(folder, content, message):
    (folder / "contrast.noperturb").write_bytes(content)
    with pytest.raises(UserError, match=r"contrast\.noperturb,? " + re.escape(message)):
        load_dataset(folder)


def test_other_field_names_and_separate_files(tmp_path):
    (file := tmp_path / "pairs.jsonl").write_text('{"text": "a", "gist": "1"}\n' * 3)
    settings = {"data": file, "source_field": "text", "target_field": "gist"}
    with pytest.raises(UserError, match="--val-data"):
        load_splits(load_config(settings))
    settings |= {"val_data": file, "no_test": True, "max_val_samples": 2}
    splits = load_splits(load_config(settings))
    assert (splits.train, splits.val, splits.test) == ([A] * 3, [A] * 2, [])


def test_the_sample_repeats_no_text():
    splits = load_dataset("sample")
    texts = [text for pairs in splits for pair in pairs for text in pair]
    assert [len(pairs) for pairs in splits] == [140, 24, 40]
    assert len(set(texts)) == len(texts)
