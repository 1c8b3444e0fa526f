"""Every family of text encoder-decoder, from training to its summaries in plain transformers."""

import json
import os
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

import summarize
from summarize import Pair, Summarizer
from summarize.batching.batch import tokenize
from summarize.config.schema import Decoding, Inference
from summarize.decoding.summarizer import search_all
from summarize.decoding.torch_engine import load_engine
from summarize.models.fast.checks import checked_blocks
from summarize.models.forward import padded_logits
from summarize.models.loading import open_model
from summarize.runtime.machine import Machine
from summarize.runtime.processes import Processes
from summarize.training.objectives.cross_entropy import CrossEntropy
from summarize.training.step import TrainingStep
from summarize.workflows.train import run_training
from tests.models import zoo
from tests.support import CPU_PROCESSES, finish, launcher, read_json, start, steps, write_pairs

SOURCES, SUMMARIES = map(list, zip(*zoo.PAIRS, strict=True))
WORKER = Path(__file__).with_name("worker.py")
LAUNCHES = {"ddp": "multi_gpu", "fsdp": "fsdp"}
# The contrastive losses use all that cross-entropy does of a model, and more.
SHORT = {"max_steps": 3, "lr": 1e-3, "max_target_length": 10, "min_length": 0}
SHORT |= {"contrast_easy_weight": 1, "contrast_queue": 4}
pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")
# These are much like another, or are launched elsewhere, and so need EVERY_FAMILY set.
NEAR_COPIES = {"blenderbot", "blenderbot-small", "byt5", "m2m-100", "mbart-50", "mvp", "pegasus"}
NEAR_COPIES |= {"bigbird-pegasus", "plbart", "seamless-m4t-v2", "t5gemma", "umt5", "bart", "t5"}
LAUNCHED = [name for name in zoo.ZOO if name not in NEAR_COPIES or os.getenv("EVERY_FAMILY")]
FAST = ["bart", "bart-untied", "byt5", "marian", "mbart", "mbart-50", "mt5", "pegasus", "t5"]
every_family = pytest.mark.parametrize("name", zoo.ZOO)


def short(settings, name):
    # ProphetNet's logits depend on how far a summary is padded, so its pairs go one at a time.
    return settings[name] | SHORT | ({"max_tokens": 1} if name == "prophetnet" else {})


@pytest.fixture(autouse=True)
def without_reports(monkeypatch):
    monkeypatch.setattr("summarize.reporting.report.report_run", lambda *_, **__: None)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """Each family's settings for `train`."""
    folder = tmp_path_factory.mktemp("zoo")
    file = write_pairs(folder / "pairs.jsonl", zoo.PAIRS)
    shared = {"data": file, "val_data": file, "no_test": True, "validate_every": 1000}
    shared["keep_leaks"] = True
    shared |= {"batch_size": 4, "beams": 1, "dropout": 0, "prefix": "", "device": "cpu"}
    return {
        name: shared
        | {"model": zoo.save(name, folder), "out": name}
        | dict(
            zip(("source_language", "target_language"), zoo.LANGUAGES.get(name, ()), strict=False)
        )
        for name in zoo.ZOO
    }


@pytest.fixture(scope="module", params=LAUNCHES)
def launched(request, settings, tmp_path_factory):
    """The folder in which one launch of two processes has trained every family."""
    folder = tmp_path_factory.mktemp(request.param)
    jobs = [short(settings, name) for name in LAUNCHED]
    command = [*launcher(LAUNCHES[request.param]), WORKER, json.dumps(jobs, default=str)]
    _, out, err = finish(start(command, CPU_PROCESSES, folder))
    return request.param, folder, (out + err)[-5000:]


@pytest.fixture(scope="module")
def resumed(settings, tmp_path_factory):
    """Gives a family's short run on one process, which has crashed once and been resumed."""
    folder, step = tmp_path_factory.mktemp("resumed"), TrainingStep.__call__

    def crash_at_3(self, number):
        return step(self, number) if number < 3 else 1 / 0

    def run(name):
        if not (out := folder / name).exists():
            with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
                patch.setattr(TrainingStep, "__call__", crash_at_3)
                summarize.train(**short(settings, name) | {"out": out, "save_every": 2})
            assert (out / "checkpoints/step-00000002").is_dir()
            summarize.train(out=out, resume=True)
        return out

    return run


def test_the_zoo_has_every_text_encoder_decoder_of_transformers():
    kinds = MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
    text = {k for k in kinds if getattr(transformers.CONFIG_MAPPING[k], "is_encoder_decoder", 0)}
    assert text == {kind for kind, *_ in zoo.ZOO.values()}


@every_family
def test_it_memorises_pairs_and_returns_them_here_and_in_plain_transformers(settings, cli, name):
    # At the higher rate, rounding decides whether a router settles.
    count, lr = (120, 1e-2) if name == "switch" else (40, 2e-2)
    run, _, trained = run_training(settings[name] | {"max_steps": count, "lr": lr})
    assert Summarizer.load(run, beams=2)(SOURCES) == SUMMARIES
    fast = checked_blocks(trained, Machine(torch.device("cpu"))) is not None
    assert fast == (name in FAST)
    if find_spec("ctranslate2"):
        status, _, err = cli("export", "--model", run.path, "--out", "x")
        if name in ("bart", "bart-untied", "t5"):
            assert Summarizer.load("x")(SOURCES) == SUMMARIES
        else:
            assert (status, "as it is" in err) == (2, True)

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder := run.path / "model")
    model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not report["missing_keys"]
    found = []
    for source in SOURCES:
        inputs = {"input_ids": (ids := torch.tensor([tokenizer(source).input_ids]))}
        if name == "led":
            inputs["global_attention_mask"] = (torch.arange(ids.shape[1]) == 0).long()[None]
        found.append(tokenizer.decode(model.generate(**inputs)[0], skip_special_tokens=True))
    assert found == SUMMARIES
    inputs["decoder_input_ids"] = ids
    assert torch.allclose(model(**inputs).logits, trained(**inputs).logits, atol=1e-4)


@pytest.mark.parametrize("name", ["marian", "mbart", "mt5", "pegasus"])
def test_its_fast_path_has_its_own_loss_gradient_dropout_and_summaries(settings, name, capsys):
    pretrained = open_model(str(settings[name]["model"]))
    pretrained.config.scale_embedding = True
    reference, objective = pretrained.load_weights(), CrossEntropy(pretrained.load_weights())
    objective._place(Machine(torch.device("cpu")))
    assert "is off" not in capsys.readouterr().err
    pairs = [Pair(*pair) for pair in zoo.PAIRS]
    batch = tokenize(pretrained.codec(Decoding(), None), pairs, 2)[0]
    logits = padded_logits(reference.eval(), batch, torch.device("cpu"))
    labels = torch.tensor(batch.targets.ids).long()
    torch.nn.functional.cross_entropy(logits, labels, reduction="sum").backward()
    objective.eval()(batch)["cross_entropy"].backward()
    ours, theirs = (
        torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
        for model in (objective, reference)
    )
    assert (ours - theirs).norm() < 1e-5 * theirs.norm()

    language = settings[name].get("source_language")
    asked = Inference(beams=3, max_target_length=8, source_language=language)
    engine = load_engine(str(settings[name]["model"]), asked, Processes())
    (slow := replace(engine)).blocks = None
    expected = search_all(slow, batch.sources)
    assert (search_all(engine, batch.sources), engine.blocks is None) == (expected, False)


@every_family
def test_it_takes_texts_as_long_as_its_limits(settings, name):
    pretrained = open_model(str(settings[name]["model"]))
    if pretrained.family.positions("source"):
        codec = pretrained.codec(Decoding(truncate=True), None)
        batch, cuts = tokenize(codec, [Pair("ab cd " * 50, "ef gh " * 50)], start_id=2)
        logits = padded_logits(pretrained.load_weights(), batch, torch.device("cpu"))
        assert (len(logits), len(cuts)) == (codec.max_target_length, 2)
    else:
        assert "t5" in name or name == "switch"


@every_family
def test_it_reads_windows_in_training_as_in_decoding(settings, name):
    limits = {"source_window": 14, "max_source_length": 40, "max_target_length": 4}
    asked = Inference(**limits, prefix="", source_language=settings[name].get("source_language"))
    engine = load_engine(str(settings[name]["model"]), asked, Processes())
    pairs = [Pair("ab cd " * 30, "ef"), Pair("ab", "gh")]
    batch = replace(tokenize(engine.codec, pairs, 2)[0], windowing=engine.codec.windowing)
    assert len(batch.windows.rows) > 3
    both, short = (
        padded_logits(engine.model, b, engine.machine.device) for b in (batch, batch.take([1]))
    )
    assert torch.allclose(both[-len(short) :], short, atol=1e-4)
    assert search_all(engine, batch.sources)[1:] == search_all(engine, batch.sources.take([1]))


@pytest.mark.parametrize("name", LAUNCHED)
def test_two_processes_train_it_as_one_does_that_is_resumed(launched, resumed, name):
    parallelism, folder, output = launched
    assert (folder / name / "val/scores.json").is_file(), output
    assert read_json(folder / name / "run.json")["parallelism"] == parallelism
    for key in ("loss", "grad_norm"):
        assert steps(folder / name, key) == pytest.approx(steps(resumed(name), key), rel=1e-3)
