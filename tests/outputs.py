"""Run every command that writes something, and list the names and keys of what it wrote.

The lists in `stored/version-1/interface.json` are what this gave for the first release.
"""

import csv
import json
import tomllib
from pathlib import Path

from summarize.batching.loaders import rule_pairs

MODEL, DATA = ("--model", "tiny"), ("--data", "pairs")
TRAIN = ("train", *MODEL, "--max-steps", "2", "--device", "cpu")
SHORT = ("--max-target-length", "4")
EXTRAS = ("--group-by", "ward", "--cut-references", "2")
PREDICT = ("predict", "--model", "finished", "--data", "wards.jsonl", "--candidates", "2")
SCORED = "finished/test/predictions.jsonl"
# Each command is given its name as --out.
WRITERS = {
    "run": (*TRAIN, *SHORT, "--data", "wards.jsonl", "--rerank", "--score-pretrained", *EXTRAS),
    "seeds": (*TRAIN, *SHORT, *DATA, "--seeds", "1", "2"),
    "evaluation": ("evaluate", "--model", "finished"),
    "comparison": ("compare", "finished", "seeds"),
    "report": ("report", "finished"),
    "prepared": ("prepare", "wards.jsonl"),
    "negatives": ("negatives", "--data", "wards.jsonl"),
    "exported": ("export", "--model", "finished"),
    "predicted.jsonl": PREDICT,
    "predicted.csv": PREDICT,
}
PRINTERS = {
    "inspect --json": ("inspect", *MODEL, *DATA, "--json"),
    "score --json": ("score", "--predictions", SCORED, "--references", SCORED, "--json"),
    "compare --json": ("compare", "finished", "seeds", "--json"),
}


def keys(value, prefix=""):
    """The dotted path of every value, with _ for a space. The items of a list count as one."""
    if isinstance(value, dict) and value:
        return {path for key, item in value.items() for path in keys(item, f"{prefix}{key}.")}
    if isinstance(value, list) and value:
        return {path for item in value for path in keys(item, prefix)}
    return {prefix.removesuffix(".").replace(" ", "_")} - {""}


def keys_in(file):
    if file.name == "tokenizer.json" or file.name.endswith("config.json"):
        return set()  # Other libraries decide what these hold.
    if file.suffix in (".json", ".jsonl", ".perturb"):
        text = file.read_text(encoding="utf-8")
        try:
            return keys(json.loads(text))
        except ValueError:
            return keys([json.loads(line) for line in text.splitlines()])
    if file.suffix == ".toml":
        return keys(tomllib.loads(file.read_text(encoding="utf-8")))
    if file.suffix == ".csv":
        header = next(csv.reader(file.read_text(encoding="utf-8-sig").splitlines()))
        return keys(dict.fromkeys(header))
    return set()


def observe(cli):
    """In a copy of `stored/version-1`, with a `cli` that gives a status, output and messages."""
    rows = (pair._asdict() | {"ward": f"w{n % 2}"} for n, pair in enumerate(rule_pairs(60, 0)))
    Path("wards.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    found = {}
    for name, command in WRITERS.items():
        status, _, err = cli(*command, "--out", name)
        assert status == 0, err
        for file in sorted([Path(name), *Path(name).rglob("*")]):
            if file.is_file() and not file.name.startswith("."):
                found[file.as_posix()] = keys_in(file)
    for name, command in PRINTERS.items():
        status, out, err = cli(*command)
        assert status == 0, err
        found[name] = keys(json.loads(out))
    return found
