import csv
import hashlib
import json
import os
import shutil
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from summarize import load_dataset
from summarize.data import catalogue
from summarize.data.catalogue import DATA_SETS
from tests.support import ROOT, read_jsonl, succeed, write_workbook

ROWS = [(f"{i}.txt", f" question\n{i} ", f"summary {i}") for i in range(1, 1001)]


def publish(name, root):
    """Write made-up rows where the repository has its files."""
    data = DATA_SETS[name]
    for file in data.files:
        (path := root / file.path).parent.mkdir(parents=True, exist_ok=True)
        rows = [
            {data.id: f"00{n}", data.source: f" {file.name}\r\n{n}", data.summary: f"note\n{n} "}
            | {other: f"kind {n}" for other in data.others}
            for n in range(3)
        ]
        if name == "meqsum":
            write_workbook(path, ROWS)
        elif name == "scitldr":
            more = [] if file.name == "train.jsonl" else ["another"]
            lists = (
                {"source": [r["source"], "End."], "target": [r["target"], *more]} for r in rows
            )
            path.write_text("\n".join(json.dumps(a | b) for a, b in zip(rows, lists, strict=True)))
        else:
            with path.open("w", newline="") as out:
                csv.writer(out).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return path


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Points a data set's download at made-up files on a loopback server."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(catalogue, "HOST", f"http://127.0.0.1:{server.server_port}")

    def pinned(name):
        data, splits = DATA_SETS[name], {}
        last = publish(name, root := tmp_path / data.repository / data.commit)
        for key, split in data.splits.items():
            sha256 = hashlib.sha256((root / split.file.path).read_bytes()).hexdigest()
            splits[key] = split._replace(file=split.file._replace(sha256=sha256))
        monkeypatch.setitem(DATA_SETS, name, data._replace(splits=splits))
        return last

    yield pinned
    server.shutdown()
    server.server_close()


def test_the_download_is_split_in_the_workbooks_order(serve, cli):
    serve("meqsum")
    assert cli("prepare", "meqsum", "--out", "d")[0] == 0
    pairs = [(source.strip(), summary) for _, source, summary in ROWS]
    assert load_dataset("d") == (pairs[500:900], pairs[900:], pairs[:500])


@pytest.mark.parametrize(
    ("spoil", "message"), [(lambda p: p.write_bytes(b"x"), "sha256"), (Path.unlink, "failed")]
)
def test_a_bad_download_writes_nothing(serve, cli, spoil, message):
    spoil(serve("aci-bench"))
    status, _, err = cli("prepare", "aci-bench", "--out", "d")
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


def everything(folder, **options):
    return [[(p.chq, p.references) for p in split] for split in load_dataset(folder, **options)]


def check_same_pairs(name, prepared, published):
    data = DATA_SETS[name]
    assert everything(prepared) == everything(published, target_field=data.summary)
    template = {"source_template": f"{{{data.others[0]}}}: {{{data.source}}}"}
    expected = everything(published, target_field=data.summary, **template)
    assert everything(prepared, **template) == expected


@pytest.mark.parametrize("name", ["mts-dialog", "aci-bench", "scitldr"])
def test_a_download_a_clone_and_a_plain_folder_give_the_published_pairs(serve, cli, name):
    published, data = serve(name).parent, DATA_SETS[name]
    local = {
        "a": [],
        "b": ["--from", Path(data.repository, data.commit)],
        "c": ["--from", published],
    }
    for out, more in local.items():
        status, _, err = cli("prepare", name, *more, "--out", out)
        assert (status, "warning" in err, data.credit in err) == (0, False, True)
        check_same_pairs(name, out, published)
    rows = read_jsonl(Path("c/test.jsonl"))
    assert [row["id"] for row in rows] == ["000", "001", "002"]
    assert rows[0]["faq"] == (["note\n0", "another"] if name == "scitldr" else "note\n0")


def test_a_local_copy_that_is_changed_partial_or_in_the_way_is_said(cli):
    last = publish("scitldr", Path("clone"))
    command = ("prepare", "scitldr", "--from", "clone", "--out")
    assert cli(*command, "d")[2].count("is not the published file") == 3
    assert "would replace the input" in cli(*command, last.parent, "--overwrite")[2]
    last.write_text('{"source": "a", "target": "b"}')
    assert "lacks the fields paper_id, title" in cli(*command, "e")[2]
    last.unlink()
    assert "clone holds no dev.jsonl" in cli(*command, "e")[2]
    assert not Path("e").exists()
    assert "`summarize prepare scitldr --out DIR`" in cli("train", "--data", "data/scitldr")[2]


@pytest.mark.parametrize("name", DATA_SETS)
def test_make_prepares_a_data_set_once_and_trains_on_it(cli, name):
    def commands(*more):
        make = ["make", "--dry-run", "VENV=", f"PYTHON={sys.executable}", "train", f"DATA={name}"]
        return succeed([*make, *more])[0]

    shutil.copy(ROOT / "Makefile", ".")
    publish(name, Path("clone"))
    assert f'prepare {name} --out data/{name} --from "clone"' in commands("FROM=clone")
    assert cli("prepare", name, "--out", f"data/{name}", "--from", "clone")[0] == 0
    assert ("-m summarize prepare" in commands(), f'"data/{name}"' in commands()) == (False, True)
    Path(name).mkdir()
    assert f'--data "{name}"' in commands()


@pytest.mark.parametrize("name", ["mts-dialog", "aci-bench", "scitldr"])
@pytest.mark.skipif("PUBLISHED" not in os.environ, reason="PUBLISHED names no folder of real data")
def test_the_published_files_have_the_pinned_hashes_and_give_the_same_pairs(cli, name):
    real = Path(os.environ["PUBLISHED"], name)
    status, _, err = cli("prepare", name, "--from", real, "--out", "d")
    assert (status, "warning" in err) == (0, False)
    check_same_pairs(name, "d", real)
