"""One module a format. A file's content says which it is, and its name only settles doubts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from summarize.data.fields import Want
from summarize.data.formats.delimited import read_delimited
from summarize.data.formats.json_layouts import read_json
from summarize.data.formats.parquet import read_parquet
from summarize.data.formats.workbook import read_workbook
from summarize.data.source import Source
from summarize.data.table import Table, nothing
from summarize.runtime.errors import UserError

JSON = (".json", ".jsonl", ".ndjson")
DELIMITED = (".csv", ".tsv", ".tab")
_BINARY = {b"PK\x03\x04": read_workbook, b"PAR1\x15": read_parquet}
_UNPACK, _SAVE = "Unpack it, or use gzip.", "Save its table as JSON Lines, CSV or Parquet."
_NOT_READ = {
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`.",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as a plain .xlsx.",
    b"\x1f\x8b": "compressed twice. Unpack it once.",
    b"BZh91AY": f"a bzip2 file. {_UNPACK}",
    b"\xfd7zXZ": f"an xz file. {_UNPACK}",
    b"\x28\xb5\x2f\xfd": f"a Zstandard file. {_UNPACK}",
    b"7z\xbc\xaf": f"a 7-Zip archive. {_UNPACK}",
    b"ARROW1\0": f"an Arrow file. {_SAVE}",
    b"\xff\xff\xff\xff": "an Arrow file. Name the saved data set's folder.",
    b"SQLite format 3\0": f"a database. {_SAVE}",
    b"\x80\x04\x95": f"a pickle, which could run code. {_SAVE}",
    b"\x80\x05\x95": f"a pickle, which could run code. {_SAVE}",
    b"%PDF-": f"a PDF. {_SAVE}",
}


def is_binary(source: Source) -> bool:
    """Whether it is a workbook or Parquet. What is neither that nor text is refused by name."""
    for mark, what in _NOT_READ.items():
        if source.head.startswith(mark):
            raise UserError(f"{source.name} is {what}")
    if source.head[257:263] in (b"ustar\0", b"ustar "):
        raise UserError(f"{source.name} is a tar archive. Unpack it, and name the folder.")
    binary = source.head.startswith(tuple(_BINARY))
    if binary and source.gzipped:
        raise UserError(f"{source.name} is not text inside, and is read only unpacked. Run gunzip.")
    return binary


@contextmanager
def open_table(source: Source, wants: Sequence[Want]) -> Iterator[Table]:
    """`wants` are the fields that show where the header is."""
    if is_binary(source):
        read = next(read for mark, read in _BINARY.items() if source.head.startswith(mark))
        with source.stored() as file:
            yield read(source, file, wants)
        return
    if source.suffix in (".xlsx", ".parquet") and source.head:
        raise UserError(f"{source.name} is not really a {source.suffix} file. Export it again.")
    if not (opening := source.opening()):
        yield nothing(source.name)
    elif opening[:20].lower().startswith(("<!doctype html", "<html")):
        raise UserError(f"{source.name} is a web page, not the data. Download the raw file.")
    elif source.suffix in JSON or opening.startswith(
        '{"' if source.suffix in DELIMITED else ("{", "[")
    ):
        yield read_json(source, wants)
    else:
        yield read_delimited(source, wants)
