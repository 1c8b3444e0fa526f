"""Pairs from Python, and from the datasets library."""

import sys
from pathlib import Path

import datasets
import pytest
import torch

import summarize
from summarize import UserError, load_dataset
from summarize.data.formats.objects import may_be_on_hub
from tests.data.writers import frame, records
from tests.hub import hub
from tests.support import QUICK, finish, read_jsonl, start, weights


@pytest.fixture
def splits(data):
    return dict(zip(("train", "validation", "test"), load_dataset(data), strict=True))


def dataset(pairs):
    return datasets.Dataset.from_list([{"Article": a, "highlights": b} for a, b in pairs])


@pytest.mark.parametrize(
    "kind", [list, iter, records, frame, dataset, lambda pairs: frame(pairs).to_dict("list")]
)
def test_each_kind_of_object_gives_the_same_pairs(splits, kind):
    assert load_dataset({name: kind(p) for name, p in splits.items()}) == tuple(splits.values())


def test_a_saved_data_set_is_read_and_needs_the_extra(splits, monkeypatch):
    datasets.DatasetDict({name: dataset(p) for name, p in splits.items()}).save_to_disk("saved")
    assert load_dataset("saved") == tuple(splits.values())
    assert load_dataset("saved/train") == load_dataset(splits["train"])
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(UserError, match="EXTRAS=datasets"):
        load_dataset("saved")


def test_a_bad_item_is_named_by_its_index():
    with pytest.raises(UserError, match=r"data, index 1: not a \(source, summary\) pair"):
        load_dataset([("a", "b"), "ab"])


def test_training_on_objects_equals_training_on_files(cli, train, tiny, splits):
    given = dict(zip(("data", "val_data", "test_data"), splits.values(), strict=True))
    run = summarize.train(**QUICK | given | {"data": dataset(given["data"])}, model=tiny["bart"])
    assert torch.equal(weights(run.path), weights(train()))
    assert "in Python" in cli("evaluate", "--model", run.path)[2]


def test_a_data_set_comes_from_the_hub_by_name_and_configuration(splits):
    card = "---\nconfigs:\n" + "".join(
        f"- config_name: {name}\n  data_files:\n  - split: train\n    path: {name}.parquet\n"
        for name in ("one", "two")
    )
    files = {
        "README.md": f"{card}---\n".encode(),
        "one.parquet": frame(splits["train"]).to_parquet(),
        "two.parquet": frame(splits["test"]).to_parquet(),
    }
    command = [sys.executable, "-m", "summarize", "inspect", "--pairs", "--data", "team/pairs"]
    with hub({"datasets/team/pairs": files}) as env:
        status, out, err = finish(start([*command, "--data-config", "two"], env))
        assert status == 0, err
        Path("out.jsonl").write_text(out)
        assert read_jsonl(Path("out.jsonl")) == records(splits["test"])
        status, _, err = finish(start(command, env))
        assert (status, "--data-config" in err, "'two'" in err) == (2, True, True)


def test_a_mistyped_path_is_not_sent_to_the_hub():
    Path("data").mkdir()
    names = ["data/typo", "typo", "my/file.csv", "./a/b", "a/b/c", "team/pairs"]
    assert [name for name in names if may_be_on_hub(name, False)] == ["team/pairs"]
