import json
import random
from itertools import pairwise
from pathlib import Path

import pytest

from summarize.batching.loaders import rule_pairs
from summarize.data.audit import NEAR, Fingerprints
from summarize.data.pairs import Pairs, Store
from tests.support import read_json, write_pairs

LONG = "my knee has clicked for two weeks whenever i squat or climb the stairs at work, is it bad"
CHINESE = "我吃了新药以后头疼了三天请问这是不是很危险需要去医院看医生吗"


def prints(texts):
    (store := Store()).begin("line")
    for text in texts:
        store.add((text, "summary"), 0)
    return Fingerprints(Pairs(store))


def test_near_copies_are_those_that_comparing_all_with_all_finds():
    draw, words = random.Random(0), [f"w{n}" for n in range(500)]
    train = [draw.choices(words, k=draw.randint(1, 60)) for _ in range(200)]
    held = [[draw.choice(words) if draw.random() < 0.08 else w for w in text] for text in train]

    def share(a, b):
        a, b = (set(pairwise([*text, ""])) for text in (a, b))
        return len(a & b) / len(a | b)

    best = [max(share(text, other) for other in train) for text in held]
    exact, near = prints(map(" ".join, held)).shared_with(prints(map(" ".join, train)))
    assert set(exact) == {row for row, text in enumerate(held) if text in train}
    slow = {row for row, value in enumerate(best) if value >= NEAR} - set(exact)
    assert 50 < 0.98 * len(slow) <= len(near)
    assert {row for row in slow if best[row] >= 0.8} <= set(near) <= slow


@pytest.mark.parametrize(
    ("ours", "theirs"), [(LONG, LONG.upper() + "’?"), (CHINESE, CHINESE + "呢"), ("Why?", "why")]
)
def test_case_punctuation_and_script_do_not_hide_a_copy(ours, theirs):
    assert prints(["!", ours]).shared_with(prints(["?", "other", theirs])) == ({}, {1: 2})


def test_inspect_counts_tokens_cuts_losses_duplicates_and_leakage(cli, real_tokenizers):
    train = [(LONG, "a"), (LONG, "a"), (LONG, "b"), ("50 µg ≤ x", "c"), ("seen", "d")]
    write_pairs(Path("d/train.jsonl"), train)
    write_pairs(Path("d/val.jsonl"), [("seen", "e"), ("held out twice", "f"), ("µ 丙", "h")])
    write_pairs(Path("d/test.jsonl"), [(LONG.replace("two", "six"), "g"), ("held out twice", "f")])
    command = ("inspect", "--data", "d", "--model", "google-t5/t5-small", "--max-source-length", 16)
    found = json.loads(cli(*command, "--json")[1])

    facts, sources = found["splits"]["train"], found["splits"]["train"]["source"]
    assert (facts["pairs"], facts["duplicates"], facts["same_source"]) == (5, 1, 1)
    longest = len(real_tokenizers["t5"](f"summarize: {LONG}").input_ids)
    assert (sources["tokens"]["max"], sources["cut"]) == (longest, 3)
    assert (sources["tokens_cut"], sources["unknown"]) == (3 * (longest - 16), {})
    assert found["splits"]["val"]["source"]["unknown"] == {"丙": 1}
    leaks = [(leak["split"], leak["in"], leak["exact"], leak["near"]) for leak in found["leakage"]]
    assert leaks == [("val", "train", 1, 0), ("test", "train", 0, 1), ("test", "val", 1, 0)]
    assert found["leakage"][0]["exact_examples"] == [
        ["d/val.jsonl, line 1", "d/train.jsonl, line 5"]
    ]
    status, out, err = cli(*command)
    assert (status, "| train sources" in out, "1 (丙)" in out) == (0, True, True)
    assert "d/train.jsonl, line 2 repeats d/train.jsonl, line 1" in err


def test_train_warns_of_what_inspect_finds(cli, train, tiny):
    pairs = rule_pairs(8, 0)
    write_pairs(Path("d/train.jsonl"), pairs + pairs[:3])
    write_pairs(Path("d/val.jsonl"), [pairs[0], (pairs[1].chq + " ?", pairs[1].faq)])
    found = json.loads(cli("inspect", "--data", "d", "--model", tiny["bart"], "--json")[1])
    run = train(data="d", max_steps=1, keep_leaks=True)
    assert read_json(run / "run.json")["warnings"] == found["warnings"]
    expected = ("3 of 11 train pairs are duplicates", "1 of 2 val sources are near copies")
    assert [text in " ".join(found["warnings"]) for text in expected] == [True, True]


def test_inspect_uses_all_of_a_lone_file(cli, tiny):
    write_pairs(Path("a.jsonl"), rule_pairs(30, 0))
    found = json.loads(cli("inspect", "--data", "a.jsonl", "--model", tiny["t5"], "--json")[1])
    assert ({name: facts["pairs"] for name, facts in found["splits"].items()}) == {"all": 30}
