import json
import shutil
from pathlib import Path

import pytest
import transformers

from summarize import Summarizer
from summarize.batching.synthetic import rule_pairs
from summarize.decoding.steps import Steps
from summarize.models.fast import checks, verdicts

SOURCES = [pair.chq for pair in rule_pairs(4, 5)]


@pytest.fixture
def checks_made(trained, monkeypatch):
    made, check = [], checks._if_alike
    monkeypatch.setattr(verdicts, "_FEWEST_WEIGHTS", 0)
    monkeypatch.setattr(verdicts.constants, "HF_ASSETS_CACHE", Path("cache").resolve())
    monkeypatch.setattr(checks, "_if_alike", lambda *args: made.append(1) or check(*args))
    return made


def summaries(model, **settings):
    return Summarizer.load(model, device="cpu", **settings)(SOURCES)


def test_a_check_is_made_again_only_when_something_changes(trained, checks_made, monkeypatch):
    assert summaries(trained) == summaries(trained)
    assert len(checks_made) == 1

    config = shutil.copytree(trained / "model", Path("copy")) / "config.json"
    summaries("copy")
    assert len(checks_made) == 1
    config.write_text(json.dumps(json.loads(config.read_text()) | {"layer_norm_epsilon": 0.1}))
    summaries("copy")
    assert len(checks_made) == 2

    monkeypatch.setattr(transformers, "__version__", "9.0.0")
    summaries(trained)
    assert len(checks_made) == 3

    (code := Path("code")).mkdir()
    (code / "steps.py").write_text("changed")
    monkeypatch.setattr(verdicts, "_PACKAGE", code)
    summaries(trained)
    assert len(checks_made) == 4


def test_half_precision_is_always_checked(trained, checks_made):
    for precision in ("fp32", "bf16", "bf16"):
        summaries(trained, precision=precision)
    assert len(checks_made) == 3


def test_a_failed_check_is_not_remembered(trained, checks_made, monkeypatch):
    monkeypatch.setattr(Steps, "logits", None)
    assert summaries(trained) == summaries(trained)
    assert len(checks_made) == 2


def test_a_cache_that_cannot_be_written_costs_only_the_check(trained, checks_made):
    Path("cache").write_text("a file is in the way")
    assert summaries(trained) == summaries(trained)
    assert len(checks_made) == 2
