"""Modes and links: writing acts as a shell's `>` does."""

import os
import signal
import stat
from pathlib import Path

import pytest

from summarize import UserError
from summarize.runtime.files import replacing_file, replacing_folder, updating_folder, write_text
from tests.training.test_resume import at_step


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield os.umask
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def unusual_modes(folder, mask):
    return {
        str(path): oct(mode(path))
        for path in (folder, *folder.rglob("*"))
        if mode(path) != (0o777 if path.is_dir() else 0o666) & ~mask
    }


@pytest.mark.parametrize("mask", [0o002, 0o027])
def test_every_file_of_a_checkpoint_a_run_and_an_export_follows_the_umask(cli, train, umask, mask):
    umask(mask)
    with at_step(5, lambda: signal.raise_signal(signal.SIGTERM)), pytest.raises(KeyboardInterrupt):
        train()
    assert len(list(Path("run/checkpoints").rglob("*.safetensors"))) == 4
    assert unusual_modes(Path("run"), mask) == {}
    assert unusual_modes(train(resume=True), mask) == {}
    pytest.importorskip("ctranslate2")
    assert cli("export", "--model", "run", "--out", "export")[0] == 0
    assert unusual_modes(Path("export"), mask) == {}


def test_predict_writes_through_a_link_and_keeps_the_mode(cli, trained, umask):
    Path("kept").mkdir()
    (real := Path("kept/real.txt")).write_text("old\n")
    real.chmod(0o640)
    Path("out.txt").symlink_to(real)
    line = ("predict", "--model", trained, "--text", "drug1")
    assert cli(*line, "--out", "out.txt", "--overwrite")[0] == 0
    assert (Path("out.txt").is_symlink(), mode(real)) == (True, 0o640)
    assert real.read_text() == cli(*line)[1]


def test_a_private_file_is_private_while_it_is_written(umask):
    (path := Path("private")).touch(0o600)
    Path(".private.new").touch(0o444)
    with replacing_file(path) as file:
        assert mode(file.name) == 0o600


def test_of_two_writers_of_one_file_the_first_never_publishes_the_seconds_half():
    first, second = replacing_file(path := Path("out")), replacing_file(path)
    first.__enter__().write("first")
    with second as file:
        with pytest.raises(UserError, match="Another command"):
            first.__exit__(None, None, None)
        assert not path.exists()
        file.write("second")
    assert path.read_text() == "second"


def test_a_replaced_file_keeps_its_group():
    (path := Path("shared")).touch()
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {path.stat().st_gid}
    if not groups:
        pytest.skip("this user is in one group only")
    os.chown(path, -1, group := groups.pop())
    write_text(path, "new")
    assert path.stat().st_gid == group


def test_a_link_to_nothing_yet_or_to_a_pipe_is_followed():
    Path("early").symlink_to("later")
    write_text(Path("early"), "a")
    assert Path("later").read_text() == "a"
    os.mkfifo("pipe")
    Path("link").symlink_to("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(Path("link"), "b")
        assert (reader.read(), Path("pipe").is_fifo()) == ("b", True)


@pytest.mark.parametrize("writer", [replacing_folder, lambda path: updating_folder(path, "old")])
def test_a_folder_is_written_through_a_link_and_keeps_its_modes(writer, umask):
    (real := Path("disk/real")).mkdir(0o750, parents=True)
    (real / "old").touch(0o640)
    (link := Path("link")).symlink_to(real)
    with writer(link) as staging:
        (staging / "old").write_text("replaced")
        (staging / "new").touch(0o600)
    assert (link.is_symlink(), (real / "old").read_text()) == (True, "replaced")
    assert [mode(path) for path in (real, real / "old", real / "new")] == [0o750, 0o640, 0o644]
    assert sorted(map(str, Path().rglob(".*"))) == []


def test_files_that_a_folder_only_links_to_are_left_alone(umask):
    (cached := Path("cached")).touch(0o400)
    Path("model").mkdir()
    Path("model/weights").symlink_to("../cached")
    with updating_folder(Path("model"), "weights") as staging:
        (staging / "weights").write_text("new")
        (staging / "best").hardlink_to(cached)
    assert (cached.read_text(), mode(cached), mode("model/weights")) == ("", 0o400, 0o644)
