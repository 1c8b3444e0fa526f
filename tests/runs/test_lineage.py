import json
import shutil
from pathlib import Path

import pytest

import summarize
from summarize.batching.loaders import rule_pairs
from summarize.config.schema import Config
from summarize.data.corpus.splits import Corpus
from summarize.runs.lineage import Lineage
from tests.support import QUICK, read_json, write_pairs
from tests.training.test_resume import crashed

SHORT = {"max_steps": 1, "beams": 1, "max_target_length": 4}
A, B, C = (rule_pairs(12, seed) for seed in (11, 12, 13))


def folder(name, train, val, test):
    for split, pairs in {"train": train, "val": val, "test": test}.items():
        write_pairs(Path(name, f"{split}.jsonl"), pairs)
    return name


def warnings(path):
    return "\n".join(read_json(Path(path, "evaluation.json"))["warnings"])


def forget_lineage(run):
    """Make run.json what the first release wrote."""
    record = read_json(run / "run.json")
    del record["lineage"], record["lineage_findings"], record["model"]["sha256"]
    (run / "run.json").write_text(json.dumps(record))


@pytest.fixture
def first(train):
    """A run on A, and data B with one validation pair and two test pairs that it trained on."""
    folder("B", B[:6], [B[6], A[0]], [B[7], A[1], A[2]])
    return train(out="first", data=folder("A", A[:6], A[6:8], A[8:]), **SHORT)


def test_pairs_that_an_earlier_run_trained_on_are_reported(first, capsys):
    Path("runs").mkdir()
    Path("runs/latest").symlink_to(first)
    Path("link").symlink_to(first / "model")
    capsys.readouterr()
    run = summarize.train(**QUICK | SHORT, model="runs/latest", data="B").path
    said = capsys.readouterr().err
    for split, count in {"val": "1 of 2", "test": "2 of 3"}.items():
        leak = f"{count} {split} sources are training sources of first,"
        assert (said.count(leak), leak in warnings(run / split)) == (1, True)
    assert f"Compare B/test.jsonl, line 2 with {Path.cwd()}/A/train.jsonl, line 2" in said
    (stage,) = read_json(run / "run.json")["lineage"]
    assert (stage["run"], stage["data"]["train"]["pairs"]) == (str(first), 6)
    splits = Corpus(Config(data="B")).load()
    Path("adapter").mkdir()
    Path("adapter/adapter_config.json").write_text('{"base_model_name_or_path": "first/model"}')
    for name in ("first", "first/model", "link", "adapter"):
        assert Lineage.trace(name, splits) == Lineage.recorded(read_json(run / "run.json"))


def test_every_stage_of_a_chain_is_checked_though_its_runs_are_deleted(cli, train, first):
    second = train(out="second", model=first, data="B", **SHORT)
    shutil.rmtree(first)
    near = (A[3].chq.upper() + "!", A[3].faq)
    third = train(model=second, data=folder("C", C[:6], A[6:8], [near, B[0], B[6], C[6]]), **SHORT)
    shutil.rmtree(second)
    assert cli("evaluate", "--model", third, "--out", "e")[0] == 0
    assert cli("evaluate", "--model", third / "model", "--data", "C", "--out", "f")[0] == 0
    for found in map(warnings, (third / "test", "e", "f")):
        assert "1 of 4 test sources are near copies of training sources of first," in found
        assert "1 of 4 test sources are training sources of second," in found
        assert "1 of 4 test sources are validation sources of second," in found
    assert "sources of" not in warnings(third / "val")
    card = (third / "model/README.md").read_text()
    assert ("on 6 pairs, then on 6 pairs" in card, str(Path.cwd()) in card) == (True, False)


def test_going_on_with_the_same_pairs_repeats_no_warning(train, capsys):
    data = folder("A", A[:6], A[6:8], [A[0], A[9]])
    first = train(out="first", data=data, keep_leaks=True, **SHORT)
    shutil.move(data, "moved")
    second = train(model=first, data="moved", keep_leaks=True, **SHORT)
    assert warnings(second / "test").count("sources") == 2
    assert "not checked" not in capsys.readouterr().err


def test_a_stage_is_read_again_with_its_own_settings(train):
    rows = (json.dumps({"Long": pair.chq, "Short": pair.faq}) for pair in rule_pairs(40, 11))
    Path("all.jsonl").write_text("\n".join(rows))
    reading = {"source_field": "Long", "target_field": "Short"}
    first = train(out="first", data="all.jsonl", max_train_samples=4, **reading | SHORT)
    test = summarize.load_dataset("all.jsonl", **reading)[0][:9]
    run = train(model=first, data=folder("B", B[:6], B[6:8], test), **SHORT)
    assert "4 of 9 test sources are training sources of first," in warnings(run / "test")


def test_a_stage_whose_data_is_changed_or_gone_is_named(cli, train, first):
    folder("A", C, A[6:8], A[8:])
    run = train(model=first, data="B", **SHORT)
    notice = f"comes from first, whose training data ({Path.cwd()}/A) is gone or changed"
    assert notice in warnings(run / "val")
    shutil.rmtree("A")
    assert cli("evaluate", "--model", run)[2].count(notice) == 1


def test_a_stage_that_cannot_be_known_is_named(train, first):
    shutil.copytree(first / "model", "copy")
    given = train(out="given", model="copy", data=C[:6], val_data=C[6:8], **SHORT)
    found = warnings(train(model=given, data="B", **SHORT) / "test")
    assert "comes from copy, whose training data is not known" in found
    assert "comes from given, whose training data was given in Python" in found


def test_a_resumed_run_keeps_what_it_found_at_its_start(train, first):
    crashed(train, 2, model=first, data="B", **SHORT | {"max_steps": 2})
    shutil.rmtree("A")
    run = summarize.train(out="run", resume=True).path
    assert "2 of 3 test sources are training sources of first," in warnings(run / "test")


def test_the_lineage_of_stored_runs_is_found_from_their_settings(cli, train, first):
    second = train(out="second", model=first, data="B", **SHORT)
    forget_lineage(first)
    forget_lineage(second)
    leak = "2 of 3 test sources are training sources of first,"
    assert leak in cli("evaluate", "--model", second)[2]
    lineage = read_json(train(model=second, data="B", **SHORT) / "run.json")["lineage"]
    assert [stage["run"] for stage in lineage] == [str(first), str(second)]

    # The first run is replaced by one that starts from the second, so their settings make a ring.
    forget_lineage(train(out="first", model=second, data="A", overwrite=True, **SHORT))
    assert leak in cli("evaluate", "--model", second)[2]
    shutil.rmtree(first)
    assert "first, whose training data is not known" in cli("evaluate", "--model", second)[2]
