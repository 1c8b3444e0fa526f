import gc
import os
import platform
import runpy
import socket
import subprocess
import sys
import tempfile

import pytest
from hypothesis import settings

from summarize.cli import main
from summarize.reporting import charts
from tests.support import QUICK, ROOT, STARTUP, write_data, write_pairs

# Tiny models gain nothing from threads, and crawl when threads wait for a busy core.
os.environ["OMP_NUM_THREADS"] = "1"
# With AVX-512, some processors would train in bf16, and the tests compare float32 results closely.
if platform.machine().lower() in ("x86_64", "amd64"):
    os.environ["ATEN_CPU_CAPABILITY"] = "avx2"

# Collect garbage less often, here and in the processes that tests start.
runpy.run_path(str(STARTUP / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.getenv("PYTHONPATH")]))

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# These start first, so that no worker is left with one of them when the others have finished.
LONG_FILES = [
    "models/test_every_family.py",
    "training/test_processes.py",
    "models/test_decoder_only.py",
    "training/test_methods.py",
    "training/test_resume.py",
    "test_project.py",
    "training/test_kills.py",
    "training/test_trainer.py",
    "decoding/test_search.py",
    "decoding/test_summarizer.py",
]


def pytest_collection_modifyitems(items):
    places = {ROOT / "tests" / name: place for place, name in enumerate(LONG_FILES)}
    items.sort(key=lambda item: places.get(item.path, len(places)))
    # The test modules have imported the libraries, which no later collection need search.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def warm_server():
    """The server of startup/warm.py. Only on Linux is it safe to fork once torch is imported."""
    if sys.platform != "linux":
        yield
        return
    with (
        tempfile.TemporaryDirectory() as private,
        socket.socket(socket.AF_UNIX) as listener,
        pytest.MonkeyPatch.context() as patch,
    ):
        listener.bind(address := f"{private}/socket")
        listener.listen()
        command = [sys.executable, STARTUP / "warm.py", str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
        patch.setenv("WARM_SERVER", address)
        yield
        server.kill()
        server.wait()


@pytest.fixture(autouse=True)
def charts_unrendered(request, monkeypatch):
    """Rendering charts takes a third of a tiny run, and only the report's tests look at them."""
    if request.path.parent.name != "reporting":
        monkeypatch.setattr(charts, "_svg", lambda *_, **__: "<svg></svg>")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status, output and messages."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


def real_tokenizer(name):
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name)
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"the tokenizer of {name} cannot be downloaded")


@pytest.fixture(scope="session")
def real_tokenizers():
    bart, t5 = map(real_tokenizer, ["facebook/bart-base", "google-t5/t5-small"])
    return {"bart": bart, "t5": t5, "flan-t5": t5}


@pytest.fixture(scope="session")
def chat_tokenizer():
    return real_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A tiny model folder for each family, which knows the synthetic words."""
    from summarize.batching.loaders import WORDS
    from summarize.models.tiny import DECODER_ONLY, FAMILIES, save_tiny, word_tokenizer

    folder = tmp_path_factory.mktemp("tiny")
    return {f: save_tiny(f, word_tokenizer(f, WORDS), folder / f) for f in FAMILIES + DECODER_ONLY}


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"), 13, 3, 7)


@pytest.fixture(scope="session")
def early_best(data):
    """Settings under which an early model is the best: validation contradicts training."""
    file = write_pairs(data.with_name("contrary.jsonl"), [("drug1", "word3 word4 word5 " * 2)] * 3)
    return {"val_data": str(file), "select_by": "loss", "validate_every": 1, "lr": 1e-2}


@pytest.fixture
def train(tiny, data, tmp_path):
    """Trains a tiny model for a moment, and gives the run's folder."""
    import summarize

    def run(family="bart", out="run", **changes):
        given = {"model": tiny[family], "data": data, "out": tmp_path / out}
        return summarize.train(**QUICK | given | changes).path

    return run


@pytest.fixture(scope="session")
def trained(tiny, tmp_path_factory):
    """A finished T5 run that half knows the rule, so that its summaries differ from each other."""
    import summarize

    folder = tmp_path_factory.mktemp("trained")
    longer = {"epochs": 3, "batch_size": 16, "lr": 1e-2, "beams": 4, "prefix": "word1 word2 "}
    data = write_data(folder / "data", 400, 8, 20)
    return summarize.train(**QUICK | longer, model=tiny["t5"], data=data, out=folder / "run").path
