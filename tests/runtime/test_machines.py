"""Two processes, each with its own copy of the files: what they share out, and what they check."""

import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

from tests.support import (
    CPU_PROCESSES,
    QUICK,
    ROOT,
    flags,
    launcher,
    read_json,
    read_jsonl,
    succeed,
    write_pairs,
)

# Every other pair alone would be taken for Russian data, and its English be left unstemmed.
PAIRS = [("drug1 word2", text) for text in ("кот спит", "drug1s", "кот ест", "a", "drug1s", "b")]
SCORING = ["evaluate", "--model", "same", "--data", "data", "--cut-references", "1"]


@pytest.fixture(scope="module")
def machines(tiny, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("machines")
    for rank in range(2):
        own = folder / str(rank)
        for name in ("same", "other"):
            shutil.copytree(tiny["t5"], own / name)
        tensors = load_file(file := own / "other/model.safetensors")
        tensors[max(tensors)].view(-1)[-1] += rank / 1000
        save_file(tensors, file, {"format": "pt"})
        write_pairs(own / "same.jsonl", PAIRS)
        write_pairs(own / "other.jsonl", PAIRS[rank:])
        write_pairs(own / "data/test.jsonl", PAIRS)
    for split in ("train", "val"):  # Only the first machine can find the constant baseline.
        write_pairs(folder / f"0/data/{split}.jsonl", [(split, "b")])
    jobs = {
        "scoring": [*SCORING, "--out", "scored"],
        "train": ["train", "--model", "other", *flags(QUICK | {"data": data})],
        "evaluate": ["evaluate", "--model", "other", "--data", "same.jsonl"],
        "predict": ["predict", "--model", "other", "--text", "drug1"],
        "data": ["evaluate", "--model", "same", "--data", "other.jsonl"],
    }
    worker = ROOT / "tests/runtime/worker.py"
    succeed([*launcher("fsdp"), worker, folder, json.dumps(jobs)], CPU_PROCESSES)
    return folder


def results(machines, job):
    return [read_json(machines / str(rank) / "results.json")[job] for rank in range(2)]


def test_each_process_scores_its_share_and_the_scores_are_those_of_one(machines, cli, monkeypatch):
    # Half of the pairs, for the model, the cut references and two baselines.
    share = 4 * len(PAIRS) // 2
    assert results(machines, "scoring") == [share, share]
    monkeypatch.chdir(folder := machines / "0")
    assert cli(*SCORING, "--out", "alone")[0] == 0
    for read, name in (
        (read_json, "scores.json"),
        (read_json, "evaluation.json"),
        (read_jsonl, "predictions.jsonl"),
    ):
        assert read(folder / "scored" / name) == read(folder / "alone" / name)
    assert "porter+unicode" in read_json(folder / "scored/scores.json")["signature"]


@pytest.mark.parametrize("command", ["train", "evaluate", "predict"])
def test_copies_of_a_model_that_differ_in_one_weight_are_refused(machines, command):
    for error in results(machines, command):
        assert "Processes 0 and 1 differ in the model's weights." in error
    assert not list(machines.glob("*/runs/*/run.json"))


def test_copies_of_the_pairs_to_evaluate_that_differ_are_refused(machines):
    for error in results(machines, "data"):
        assert "differ in the evaluated pairs." in error
