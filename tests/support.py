"""Helpers that several test files share."""

import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from summarize.config import migrations
from summarize.data.findings import Finding

ROOT = Path(__file__).parents[1]
STARTUP = ROOT / "tests" / "startup"
WORKER = ROOT / "tests" / "training" / "worker.py"
QUICK = {
    "epochs": 2,
    "batch_size": 4,
    "lr": 1e-3,
    "beams": 2,
    "max_target_length": 8,
    "prefix": "",
    "device": "cpu",
}
CPU_PROCESSES = {
    "ACCELERATE_USE_CPU": "true",
    "OMP_NUM_THREADS": "1",
    "START_WARM": "1",  # See startup/warm.py.
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


def flags(settings):
    return [str(part) for k, v in settings.items() for part in ("--" + k.replace("_", "-"), v)]


def write_pairs(path, pairs):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps({"chq": source, "faq": target}) + "\n" for source, target in pairs)
    path.write_text("".join(lines))
    return path


def write_data(folder, train, val, test):
    from summarize.batching.loaders import rule_pairs

    counts = {"contrast.noperturb": train, "val.json": val, "test.json": test}
    for seed, (name, count) in enumerate(counts.items()):
        write_pairs(folder / name, rule_pairs(count, seed))
    return folder


def read_json(path):
    return json.loads(path.read_bytes())


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def steps(run, key):
    return [line[key] for line in read_jsonl(run / "metrics.jsonl") if "loss" in line]


def weights(run):
    import torch
    from safetensors.torch import load_file

    tensors = load_file(run / "model" / "model.safetensors")
    # BART's key bias has no effect, so its gradient is pure rounding, which AdamW magnifies.
    names = sorted(name for name in tensors if not name.endswith("k_proj.bias"))
    return torch.cat([tensors[name].flatten() for name in names])


def write_workbook(path, rows, header=("File", "CHQ", "Summary")):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.title = "QS"
    for row in (header, *rows):
        book.active.append(row)
    book.save(path)
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launcher(config="multi_gpu", port=None):
    return [
        *(sys.executable, "-m", "accelerate.commands.launch"),
        *("--config_file", ROOT / "scripts" / "launch" / f"{config}.yaml", "--num_processes", 2),
        *("--main_process_ip", "127.0.0.1", "--main_process_port", port or free_port()),
    ]


def in_one_launch(jobs, folder=".", config="multi_gpu"):
    """The command that makes two processes do all the jobs, as `worker.py` describes them."""
    return [*launcher(config), WORKER, folder, json.dumps(jobs, default=str)]


def plain_python():
    """The environment in which Python collects garbage, and exits, as it does for a user."""
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return {"PYTHONPATH": os.pathsep.join(path for path in paths if path != str(STARTUP))}


def start(command, env=None, cwd=None):
    # Without make's own variables, or `make test ARGS=...` would reach the make under test.
    inherited = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS")}
    return subprocess.Popen(
        [str(part) for part in command],
        env=inherited | (env or {}),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process, timeout=600):
    """The status, output and messages. A hang fails the test and ends the process's group."""
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGTERM)
    return process.returncode, out, err


def succeed(command, env=None, cwd=None):
    status, out, err = finish(start(command, env, cwd))
    assert status == 0, out + err
    return out, err


def outcome(run):
    """All of a run that must not depend on how often it was stopped."""

    lines = read_jsonl(run / "metrics.jsonl")
    return {
        "metrics": [{k: v for k, v in line.items() if k != "seconds"} for line in lines],
        "best": read_json(run / "run.json")["best"],
        "state": read_json(run / "run.json")["state"],
        "weights": hashlib.sha256((run / "model/model.safetensors").read_bytes()).hexdigest(),
        "predictions": [read_jsonl(path) for path in sorted(run.glob("*/predictions.jsonl"))],
    }


def restored(wording, saved=None):
    """The finding that an evaluation gives for a stored warning."""
    details = {"warnings": [wording], "findings": [saved]}
    return Finding(**migrations.evaluation_details(details)["findings"][0])
