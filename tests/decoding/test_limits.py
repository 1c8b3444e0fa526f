"""Calls that once ended in a traceback."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import transformers

from summarize import Summarizer, UserError
from tests.support import read_jsonl


def test_threads_load_and_call_summarizers_and_leave_the_process_as_it_was(trained, tiny):
    rows = read_jsonl(trained / "test/predictions.jsonl")
    sources, expected = ([row[key] for row in rows] for key in ("chq", "prediction"))
    shared = Summarizer.load(trained)
    state, level = torch.get_rng_state(), transformers.logging.get_verbosity()

    def work(_):
        Summarizer.load(tiny["bart"])
        return [shared(sources), Summarizer.load(trained)(sources)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [[expected] * 2] * 8
    assert torch.equal(torch.get_rng_state(), state)
    assert transformers.logging.get_verbosity() == level


@pytest.fixture(params=["run", "export"])
def model(request, trained, cli):
    if request.param == "run":
        return trained
    pytest.importorskip("ctranslate2")
    assert cli("export", "--model", trained, "--out", "x")[0] == 0
    return "x"


def test_a_length_penalty_that_would_overflow_is_refused(model, cli, recwarn):
    predict = ("predict", "--model", model, "--text", "drug1 word2")
    for penalty in (300, -300):
        status, _, err = cli(*predict, f"--length-penalty={penalty}")
        assert (status, "overflows beyond 38 either way" in err) == (2, True)
    assert [cli(*predict, f"--length-penalty={most}")[0] for most in (38, -38)] == [0, 0]
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def test_half_a_surrogate_pair_is_refused_with_its_place(model):
    summarizer = Summarizer.load(model)
    with pytest.raises(UserError, match=r"surrogate.*my knee \\ud83d'"):
        summarizer(["fine", "my knee \ud83d hurts"])
    assert len(summarizer(["my knee \U0001f600"])) == 1


def test_an_export_can_be_written_into_the_working_directory(trained, cli, monkeypatch):
    pytest.importorskip("ctranslate2")
    (here := Path("empty").resolve()).mkdir()
    monkeypatch.chdir(here)
    command = ("export", "--model", trained, "--out", ".")
    assert [cli(*command, *more)[0] for more in ([], [], ["--overwrite"])] == [0, 2, 0]
    assert len(Summarizer.load(".")(["drug1"])) == 1
    assert [path.name for path in here.parent.iterdir()] == ["empty"]


@pytest.mark.parametrize(
    ("asked", "limit"), [({"temperature": 1e-40}, "at least 1e-30"), ({"beams": 10**6}, "256")]
)
def test_a_setting_past_its_limit_is_refused(tiny, asked, limit):
    with pytest.raises(UserError, match=limit):
        Summarizer.load(tiny["bart"], **asked)
