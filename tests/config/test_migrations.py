"""What the two earlier releases really stored opens today. See `stored/README.md`."""

import shutil
import tarfile
import tomllib
from pathlib import Path

import pytest
import torch

from tests.support import ROOT, read_json, read_jsonl, weights

STORED = ROOT / "tests/stored"
BANS = ("no_repeat_ngram_size", "min_length", "min_length_ratio")
only_first = pytest.mark.parametrize("release", [1], indirect=True)
only_second = pytest.mark.parametrize("release", [2], indirect=True)


@pytest.fixture(params=[1, 2], autouse=True)
def release(request, tmp_path, monkeypatch):
    """Unpacks a release's files into the working directory."""
    monkeypatch.setattr("summarize.evaluation.scores._RESAMPLES", 10)
    for name in ("tiny", "tiny-bart", "pairs"):
        shutil.copytree(STORED / "version-1" / name, name)
    with tarfile.open(STORED / f"release-{request.param}.tar.xz") as archive:
        for member in archive:
            path, content = Path(member.name), archive.extractfile(member).read()
            if path.suffix in (".json", ".toml"):
                content = content.replace(b"{root}", tmp_path.resolve().as_posix().encode())
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return request.param


@pytest.fixture
def run(cli):
    """Runs a command that must succeed, and gives its messages."""

    def succeed(command):
        status, _, err = cli(*command.split())
        assert status == 0, err
        return err

    return succeed


def summaries(file):
    return [(row["chq"], row["prediction"]) for row in read_jsonl(Path(file))]


def bans(settings):
    return {name: settings[name] for name in BANS if settings.get(name)}


def config_of(folder):
    return tomllib.loads(Path(folder, "config.toml").read_text())


def decoding_of(folder):
    return read_json(Path(folder, "evaluation.json"))["decoding"]


def logged_steps(folder):
    return [line["step"] for line in read_jsonl(Path(folder, "metrics.jsonl"))]


def test_without_the_guard_every_kind_of_model_gives_its_releases_summaries(run):
    pytest.importorskip("ctranslate2")
    expected = list(Path("predicted").iterdir())
    assert len(expected) >= 5
    for file in expected:
        given = f"--model {file.stem} --data long-pairs/val.jsonl --device cpu"
        run(f"predict {given} --no-guard --out {file.name}")
        assert summaries(file.name) == summaries(file), file.stem


def test_opening_changes_no_stored_file(run, release):
    stored = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    run("evaluate --model further --no-guard --device cpu --out evaluated")
    assert summaries("evaluated/predictions.jsonl") == summaries("further/test/predictions.jsonl")
    run("report long --out reported")
    run(f"compare further rerank evaluated {'scored' if release == 2 else ''} --out compared")
    run("average long-seeds --out averaged")
    assert "finished already" in run("train --resume --out long")
    assert [path for path, content in stored.items() if path.read_bytes() != content] == []


def test_a_stopped_run_resumes_on_its_own_pairs_to_its_releases_weights(run, release):
    for name in ["long", "leaky-run"] + (["one-file"] if release == 2 else []):
        run(f"train --resume --out {name}-stopped")
        assert torch.allclose(weights(Path(f"{name}-stopped")), weights(Path(name)), atol=1e-5)
        assert logged_steps(f"{name}-stopped") == logged_steps(name)


def test_the_leaks_of_a_stored_run_mark_a_run_that_begins_with_it(run):
    given = "--data leaky --max-steps 1 --max-target-length 4 --device cpu"
    run(f"train --model further {given} --out next")
    record = read_json(Path("next/run.json"))
    assert [Path(stage["run"]).name for stage in record["lineage"]] == ["leaky-run", "further"]
    assert "earlier_exact_leak" in [one["kind"] for one in record["lineage_findings"]["test"]]


@only_first
def test_a_folder_of_seeds_with_long_summaries_takes_another_seed(run):
    command = "train --resume --out long-seeds --seeds 1 2 3"
    assert "Only some seeds' test summaries had the guard" in run(command)
    assert logged_steps("long-seeds/seed-3") == logged_steps("long-seeds/seed-1")
    run(command)


@only_second
def test_the_guard_replaces_fitted_bans_and_given_ones_stay(run):
    assert bans(config_of("long"))
    for model, kept in {"long": {}, "long-mean": {}, "rerank": {"min_length": 4}}.items():
        run(f"evaluate --model {model} --device cpu --out on-{model}")
        assert bans(decoding_of(f"on-{model}")) == kept
    for file in ("long/config.toml", shutil.copy("long/config.toml", "copy.toml")):
        run(f"train --config {file} --no-test --out again --overwrite")
        assert (config_of("again")["guard"], bans(config_of("again"))) == (True, {})


@only_second
def test_a_finished_sweep_keeps_its_results_and_its_best_settings_train(run):
    results = [Path("long-sweep", name) for name in ("sweep.csv", "best.toml")]
    before = [file.read_bytes() for file in results]
    run("sweep --config long-sweep.toml --out long-sweep")
    assert [file.read_bytes() for file in results] == before
    run("train --config long-sweep/best.toml --no-test --out best")


@only_second
def test_a_stopped_sweep_decodes_its_remaining_trials_as_it_did_the_finished_ones(run):
    run("sweep --config long-sweep.toml --out long-sweep-stopped")
    for trial in ("val", "trial-4"):
        then, now = (
            Path(sweep, "runs/trial-3-seed-42", trial, "predictions.jsonl")
            for sweep in ("long-sweep", "long-sweep-stopped")
        )
        assert summaries(now) == summaries(then)
