"""Real processes, started by the real launchers with the configurations that we ship."""

import json
import sys

import pytest

import summarize
from summarize.batching.loaders import rule_pairs
from tests.support import (
    CPU_PROCESSES,
    QUICK,
    ROOT,
    WORKER,
    finish,
    free_port,
    in_one_launch,
    launcher,
    read_json,
    read_jsonl,
    start,
    steps,
    succeed,
    weights,
    write_data,
)

QFCL = {"recipe": "qfcl", "contrast_negatives": 2, "contrast_queue": 6, "contrast_momentum": 0.5}


@pytest.fixture(scope="module")
def cases(tiny, data, early_best):
    """13 pairs in batches of 4 end with one pair, which leaves a process without rows."""
    base = QUICK | {"data": str(data), "dropout": 0, "validate_every": 100}
    one = {"max_train_samples": 1, "max_val_samples": 1, "max_test_samples": 1}
    rows = ({"text": a, "chosen": b, "rejected": f"{b} word1"} for a, b in rule_pairs(3, 7))
    ranked = data.with_name("ranked.jsonl")
    ranked.write_text("".join(json.dumps(row) + "\n" for row in rows))
    changes = {
        "bart": {"max_tokens": 25, "schedule": "cosine", "warmup": 2, "max_grad_norm": 0},
        "t5": {"gradient_checkpointing": True, "source_window": 8, "weight_decay": 0.5},
        "flan-t5": {
            "max_tokens": 1,
            "epochs": 1,
            "optimizer": "adafactor",
            "beams": 1,
            "temperature": 2,
        },
        "one-pair": one,
        "early-best": early_best,
        "qfcl": {"max_tokens": 25, "source_window": 8, **QFCL},
        "qfcl-lora-t5": {"model": str(tiny["t5"]), "lora_rank": 2, "source_window": 8, **QFCL},
        "averaged": {
            "average_last": 0.5,
            "label_smoothing": 0.1,
            "validate_every": 6,
            "extra_data": str(data / "test.json"),
            "keep_leaks": True,
            "extra_epochs": 1,
            "extra_share": 0.2,
        },
        "reranked": {"rerank": True, "beams": 4},
        "llama": {"max_tokens": 100, "gradient_checkpointing": True, "extra_data": str(ranked)},
        "gpt2": {"max_tokens": 50, "lora_rank": 2},
    }
    return [
        base | {"model": str(tiny.get(name, tiny["bart"])), "out": name} | change
        for name, change in changes.items()
    ]


@pytest.fixture(scope="module")
def by_heart(tiny, data):
    file = str(data / "val.json")
    pairs = {"data": file, "val_data": file, "keep_leaks": True, "no_test": True}
    settings = QUICK | pairs | {"epochs": 30, "lr": 1e-2, "dropout": 0, "validate_every": 99}
    return [settings | {"model": str(tiny[f]), "out": f"{f}-by-heart"} for f in ("llama", "gpt2")]


def assert_learnt(folder, by_heart):
    for case in by_heart:
        rows = read_jsonl(folder / case["out"] / "val/predictions.jsonl")
        assert [row["prediction"] for row in rows] == [pair.faq for pair in rule_pairs(3, 1)]


@pytest.fixture(scope="module")
def alone(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    for case in cases:
        summarize.train(**case | {"out": folder / case["out"], "max_tokens": 4096})
    assert read_json(folder / "early-best/run.json")["best"]["step"] < 8
    return folder


@pytest.fixture(scope="module")
def ddp(cases, by_heart, trained, tmp_path_factory):
    """One offline launch runs `smoke`, `predict` and every case. Gives its folder and output."""
    folder, texts = tmp_path_factory.mktemp("ddp"), [pair.chq for pair in rule_pairs(7, 9)]
    rows = ({"n": n, "chq": texts[n % 7] if n % 600 == 0 else ""} for n in range(4300))
    (folder / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    predict = ["predict", "--model", trained, "--data", "in.jsonl", "--out", "two.jsonl"]
    command = in_one_launch([["smoke"], predict, *cases, *by_heart], folder)
    return folder, succeed(command, CPU_PROCESSES | {"HF_HUB_OFFLINE": "1"})[0]


def assert_same_as_alone(folder, alone, parallelism, cases):
    for expected in (alone / case["out"] for case in cases):
        run, record = folder / expected.name, read_json(folder / expected.name / "run.json")
        assert (record["processes"], record["parallelism"]) == (2, parallelism)
        assert [steps(run, k) for k in ("lr", "pairs")] == [
            steps(expected, k) for k in ("lr", "pairs")
        ]
        assert steps(run, "loss") == pytest.approx(steps(expected, "loss"), rel=1e-5)
        assert (weights(run) - weights(expected)).norm() < 1e-5 * weights(expected).norm()
        for split in ("val", "test"):
            assert read_jsonl(run / split / "predictions.jsonl") == read_jsonl(
                expected / split / "predictions.jsonl"
            )


def test_two_processes_train_and_decode_as_one_does(ddp, alone, cases, by_heart):
    assert_same_as_alone(ddp[0], alone, "ddp", cases)
    assert_learnt(ddp[0], by_heart)


def test_two_sharded_processes_train_and_decode_as_one_does(cases, alone, by_heart, tmp_path):
    command = in_one_launch(cases + by_heart, tmp_path, "fsdp")
    unused = ["--fsdp_offload_params=true", "--fsdp_sharding_strategy=HYBRID_SHARD"]
    at = command.index(WORKER)
    _, err = succeed([*command[:at], *unused, *command[at:]], CPU_PROCESSES)
    assert_same_as_alone(tmp_path, alone, "fsdp", cases)
    assert_learnt(tmp_path, by_heart)
    for option in unused:
        assert f"The launcher's {option.split('=')[0]} " in err


def test_two_processes_predict_what_one_does(ddp, cli, trained, tmp_path):
    folder, one = ddp[0], tmp_path / "one.jsonl"
    assert cli("predict", "--model", trained, "--data", folder / "in.jsonl", "--out", one)[0] == 0
    assert read_jsonl(folder / "two.jsonl") == read_jsonl(one)
    assert read_jsonl(folder / "two.jsonl")[4200]["prediction"]


def test_two_machines_with_no_shared_disk_train_and_decode_as_one_does(cases, alone, tmp_path):
    port, machines = free_port(), []
    # Those in which the second machine needs something that only the first has on its disk.
    cases = [case for case in cases if case["out"] in ("early-best", "averaged", "reranked")]
    for rank in range(2):
        (disk := tmp_path / str(rank)).mkdir()
        command = [*launcher("multi_node", port), "--machine_rank", rank, WORKER, disk]
        machines.append(start([*command, json.dumps(cases)], CPU_PROCESSES))
    for status, _, err in [finish(machine) for machine in machines]:
        assert status == 0, err
    assert_same_as_alone(tmp_path / "0", alone, "ddp", cases)
    assert list((tmp_path / "1").iterdir()) == []


def test_under_bare_torchrun_ddp_and_fsdp_give_the_whole_batchs_gradient():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    address = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    env = {k: v for k, v in CPU_PROCESSES.items() if k != "ACCELERATE_USE_CPU"}
    out, _ = succeed(
        [*torchrun, *address, ROOT / "scripts/check_gradients.py", "--device", "cpu"], env
    )
    passed = [line.startswith("ok") and "2 processes" in line for line in out.splitlines()]
    assert passed == [True] * 16


def test_smoke_passes_under_the_launcher(ddp):
    _, out = ddp
    assert out.count("found 2 processes on cpu") == 1
    assert [line.split()[0] for line in out.splitlines()] == ["ok"] * 8


def test_a_mistake_ends_all_processes_with_one_message(tiny, data):
    command = [*launcher(), "-m", "summarize", "train", "--data", data, "--model", tiny["bart"]]
    status, _, err = finish(start([*command, "--source-window", 9999], CPU_PROCESSES))
    assert status != 0
    assert err.count("error: --source-window") == 1


def test_a_file_missing_on_one_machine_ends_both(tiny, tmp_path):
    write_data(tmp_path / "0" / "d", 4, 1, 1)
    (tmp_path / "1").mkdir()
    port, command = (
        free_port(),
        ["-m", "summarize", "train", "--data", "d", "--model", tiny["bart"]],
    )
    machines = [
        start(
            [*launcher("multi_node", port), "--machine_rank", rank, *command],
            CPU_PROCESSES,
            tmp_path / str(rank),
        )
        for rank in range(2)
    ]
    for status, _, err in [finish(machine) for machine in machines]:
        assert status != 0
        assert "There is no file or folder d" in err


def test_a_world_size_with_no_launcher_is_refused(cli, monkeypatch, data):
    monkeypatch.setenv("WORLD_SIZE", "2")
    status, _, err = cli("train", "--data", data)
    assert (status, "WORLD_SIZE is 2" in err) == (2, True)
