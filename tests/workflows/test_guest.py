"""A call from Python leaves its caller's process as it found it."""

import logging
import os
import random
import signal
import sys

import numpy as np
import pytest
import torch

import summarize
from summarize.models import families
from tests.support import QUICK, outcome, succeed


def process_state():
    loggers = [logging.getLogger(name) for name in ("", "summarize", "transformers", "accelerate")]
    return {
        "torch": torch.get_rng_state().tolist(),
        "numpy": [np.asarray(part).tolist() for part in np.random.get_state()],
        "python": random.getstate(),
        "modes": (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "autocast": torch.is_autocast_enabled("cpu"),
        "logging": [(logger.level, list(logger.handlers)) for logger in loggers],
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "environment": dict(os.environ),
    }


@pytest.mark.parametrize(
    "mode",
    [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")],
    ids=["no_grad", "inference_mode", "autocast"],
)
def test_a_callers_modes_change_nothing_and_its_state_is_kept(train, mode, capsys):
    settings = {"dropout": 0.1, "lora_rank": 2, "max_steps": 2}
    expected, texts = train(out="plain", **settings), ["drug1 word2", "symptom3 drug4"]
    with mode():
        torch.manual_seed(5)
        before = process_state()
        run = train(**settings)
        summaries = summarize.Summarizer.load(run)(texts)
        assert process_state() == before
    assert outcome(run) == outcome(expected)
    assert summaries == summarize.Summarizer.load(expected)(texts)
    assert " is off" not in capsys.readouterr().err


def draw(*_):
    torch.rand(())


def test_a_failed_run_and_decoding_by_generate_keep_it_too(train, trained, monkeypatch):
    monkeypatch.setattr(families, "FAMILIES", [])
    summarizer = summarize.Summarizer.load(trained)
    # As some families draw for layer drop, even outside training.
    summarizer._predictor.engine.model.lm_head.register_forward_hook(draw)
    before = process_state()
    summarizer(["drug1"])
    with pytest.raises(summarize.UserError, match="not finite"):
        train(lr=1e30)
    assert process_state() == before


def test_so_does_the_first_call_with_all_that_it_imports(tiny, data):
    settings = QUICK | {"model": str(tiny["bart"]), "data": str(data), "track": "tensorboard"}
    program = f"""
import logging, random, signal, numpy, torch, summarize
def state():
    root, drawn = logging.getLogger(), numpy.random.get_state()
    return {{
        "random": (random.getstate(), drawn[1].tolist(), drawn[2], torch.get_rng_state().tolist()),
        "logging": (root.level, list(root.handlers)),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
    }}
before = state()
summarize.Summarizer.load(summarize.train(**{settings}, max_steps=1))(["drug1"])
print([name for name, value in state().items() if value != before[name]])
"""
    assert succeed([sys.executable, "-c", program])[0] == "[]\n"
