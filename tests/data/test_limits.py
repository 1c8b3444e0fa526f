"""Each limit, made small. `scripts/stress` checks the real ones against time and memory."""

import gzip
import io
import zipfile
from pathlib import Path

import pytest

from summarize import UserError
from summarize.data import source, table
from summarize.data.formats import delimited, json_files, lines
from summarize.data.source import Source
from tests.data.writers import WRITERS, read, with_parts


@pytest.mark.parametrize("name", WRITERS)
def test_a_record_past_the_limit_is_refused_even_when_skipping(name, monkeypatch):
    for module in (source, table, delimited, json_files, lines):
        monkeypatch.setattr(module, "RECORD_CHARACTERS", 1000)
    Path(name).write_bytes(WRITERS[name]([("a" * 900, "b")] * 3))
    assert len(read(name)) == 3
    Path(name).write_bytes(WRITERS[name]([("a", "b"), ("a\n" * 501, "b")]))
    with pytest.raises(UserError, match="limit of 1,000 characters"):
        read(name, skip_invalid=True)


def test_an_endless_text_in_a_json_document_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr(json_files, "RECORD_CHARACTERS", 1000)
    Path("a.json").write_text('[\n{"chq": "' + "a" * 3000)
    with pytest.raises(UserError, match=r"line 2: .* limit of 10,000,000 characters"):
        read("a.json")


@pytest.mark.parametrize("shape", ["{0}\n{0}", "[{0}]"])
def test_nesting_is_limited_and_brackets_in_a_text_are_not_nesting(shape):
    def nested(levels):
        inner = "[" * (levels - 1) + "]" * (levels - 1)
        Path("a.json").write_text(
            shape.format(f'{{"chq": "{"[" * 200}", "faq": "b", "x": {inner}}}')
        )
        return read("a.json")

    assert nested(100)[0] == ("[" * 200, "b")
    for levels in (101, 100_000):
        with pytest.raises(UserError, match=r"line 1: .* limit of 100 levels"):
            nested(levels)


def test_gzip_may_expand_only_so_far():
    Path("a.jsonl.gz").write_bytes(gzip.compress(b"\n" * 10**7) * 21)
    with pytest.raises(UserError, match="expands past the limit of 200 MB or 100 times"):
        read("a.jsonl.gz")


def test_a_workbook_may_expand_only_so_far():
    bomb = {"xl/sharedStrings.xml": b" " * (source.WORKBOOK_ALLOWANCE + 1)}
    Path("a.xlsx").write_bytes(with_parts(WRITERS["a.xlsx"]([("a", "b")]), bomb))
    with pytest.raises(UserError, match="expands past the limit of 50 MB"):
        read("a.xlsx")


def test_a_workbook_may_define_no_entities():
    book, part = WRITERS["a.xlsx"]([("word", "b")]), "xl/sharedStrings.xml"
    xml = zipfile.ZipFile(io.BytesIO(book)).read(part).replace(b"word", b"&a;")
    Path("a.xlsx").write_bytes(with_parts(book, {part: b'<!DOCTYPE s [<!ENTITY a "aaaa">]>' + xml}))
    with pytest.raises(UserError, match="cannot be read as a workbook"):
        read("a.xlsx")


def test_parquet_may_repeat_one_stored_text_only_so_often():
    import pyarrow
    from pyarrow.parquet import write_table

    column = pyarrow.DictionaryArray.from_arrays([0] * 300, ["a" * 10**6])
    write_table(pyarrow.table({"chq": column, "faq": column}), "a.parquet")
    with pytest.raises(UserError, match="expands past the limit"):
        read("a.parquet")


def test_a_pipe_is_limited(monkeypatch):
    monkeypatch.setattr(source, "PIPE_BYTES", 10)
    with pytest.raises(UserError, match="for a pipe"):
        Source.of_stream("Standard input", io.BytesIO(b"a" * 11))
