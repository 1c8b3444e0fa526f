"""Runs in folders that cannot be written or locked."""

import errno
import fcntl
import os
import shutil
from pathlib import Path

import pytest

import summarize
from tests.support import ROOT, read_json

STORED = ROOT / "tests/stored/version-1"


@pytest.fixture
def read_only(tmp_path, monkeypatch):
    """The stored runs, as on a read-only mount. File modes would not hold root back."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    Path("finished/checkpoints/step-00000006").mkdir(parents=True)

    def refusing(real, writes):
        def call(path, *arguments, **options):
            if writes(*arguments, **options) and Path(path).absolute().is_relative_to(tmp_path):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))
            return real(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refusing(os.open, lambda how, *_, **__: how & os.O_ACCMODE))
        patch.setattr(Path, "open", refusing(Path.open, lambda mode="r", *_, **__: mode[0] != "r"))
        for name in ("mkdir", "rmdir", "unlink"):
            patch.setattr(os, name, refusing(getattr(os, name), lambda *_, **__: True))
        yield


def test_a_finished_run_that_is_read_only_gives_its_scores(read_only, cli):
    status, out, _ = cli("train", "--resume", "--out", "finished")
    assert (status, "ROUGE on 3 test pairs" in out) == (0, True)
    status, out, _ = cli("train", "--resume", "--out", "lost-seeds", "--seeds", 1, 2)
    assert (status, "Standard deviation" in out) == (0, True)
    assert "already holds a run" in cli("train", "--out", "finished")[2]
    assert "Read-only file system" in cli("train", "--resume", "--out", "with-checkpoint")[2]


def test_scores_are_there_after_a_change_of_directory():
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    run = summarize.train(out="finished", resume=True)
    seeds = summarize.train(out="lost-seeds", seeds=[1, 2], resume=True)
    os.chdir("pairs")
    assert run.scores["test"] == read_json(STORED / "finished/test/scores.json")
    assert seeds.scores == read_json(STORED / "lost-seeds/seeds.json")["scores"]
    assert Path(run, "run.json").is_file()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_locks_a_run_warns_and_goes_on(monkeypatch, capsys, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    Path("with-checkpoint/.lock").touch()  # As a kill leaves it.
    assert "test" in summarize.train(out="with-checkpoint", resume=True).scores
    assert capsys.readouterr().err.count("is on a file system without locks") == 1
