import hashlib
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from summarize import load_dataset
from summarize.data import meqsum
from tests.support import write_workbook

ROWS = [(f"{i}.txt", f" question\n{i} ", f"summary {i}") for i in range(1, 1001)]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Points the download at a workbook on a loopback server."""
    book = write_workbook(tmp_path / "book.xlsx", ROWS)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(meqsum, "URL", f"http://127.0.0.1:{server.server_port}/book.xlsx")
    monkeypatch.setattr(meqsum, "SHA256", hashlib.sha256(book.read_bytes()).hexdigest())
    yield book
    server.shutdown()
    server.server_close()


def test_the_download_is_split_in_the_workbooks_order(served, cli):
    assert cli("prepare", "meqsum", "--out", "d")[0] == 0
    pairs = [(source.strip(), summary) for _, source, summary in ROWS]
    assert load_dataset("d") == (pairs[500:900], pairs[900:], pairs[:500])


@pytest.mark.parametrize(
    ("spoil", "message"), [(lambda p: p.write_bytes(b"x"), "sha256"), (Path.unlink, "failed")]
)
def test_a_bad_download_writes_nothing(served, cli, spoil, message):
    spoil(served)
    status, _, err = cli("prepare", "meqsum", "--out", "d")
    assert (status, message in err, "--from" in err, Path("d").exists()) == (2, True, True, False)


def test_a_changed_workbook_is_said_and_other_data_is_kept(cli, tmp_path):
    command = (
        "prepare",
        "meqsum",
        "--from",
        write_workbook(tmp_path / "b.xlsx", ROWS),
        "--out",
        "d",
    )
    assert "not the published workbook" in cli(*command)[2]
    assert cli(*command)[0] == 0
    Path("d/val.json").write_text("mine")
    assert (cli(*command)[0], Path("d/val.json").read_text()) == (2, "mine")
    Path("e").mkdir()
    Path("e/train.jsonl").touch()
    assert "would hide" in cli(*command[:-1], "e")[2]


@pytest.mark.parametrize(
    ("rows", "message"), [(ROWS[:9], "has 9 pairs"), ([ROWS[0], ("x", "y", None)], "row 3")]
)
def test_a_workbook_that_is_not_meqsum_is_refused(cli, tmp_path, rows, message):
    book = write_workbook(tmp_path / "b.xlsx", rows)
    assert message in cli("prepare", "meqsum", "--from", book, "--out", "d")[2]


@pytest.mark.skipif("MEQSUM" not in os.environ, reason="MEQSUM names no folder of real data")
def test_the_published_workbook_gives_our_split(cli):
    real = Path(os.environ["MEQSUM"])
    status, _, err = cli("prepare", "meqsum", "--from", next(real.glob("*.xlsx")), "--out", "d")
    assert (status, "warning" in err) == (0, False)
    assert load_dataset("d") == load_dataset(real)
