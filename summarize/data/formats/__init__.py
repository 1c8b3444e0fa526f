"""The file formats, a module each. The content says which a file is; its name settles doubts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from summarize.data.fields import Want
from summarize.data.formats.delimited import DELIMITED_SUFFIXES, read_delimited
from summarize.data.formats.json_files import JSON_SUFFIXES, is_json, read_json
from summarize.data.formats.parquet import read_parquet
from summarize.data.formats.workbook import read_workbook
from summarize.data.source import Source
from summarize.data.table import Table, empty_table
from summarize.runtime.errors import UserError

# In a folder, an earlier suffix is preferred to a later one.
TEXT_SUFFIXES = (*JSON_SUFFIXES, *DELIMITED_SUFFIXES)
BINARY_SUFFIXES = (".parquet", ".xlsx")
# Binary formats, by their first bytes.
_READERS = {b"PAR1\x15": read_parquet, b"PK\x03\x04": read_workbook}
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


def binary_format(source: Source) -> Callable[[Source, BinaryIO, Sequence[Want]], Table] | None:
    """Return a binary file's reader, or None for text. Refuse a known kind that is not read."""
    for mark, what in _NOT_READ.items():
        if source.head.startswith(mark):
            raise UserError(f"{source.name} is {what}")
    if source.head[257:263] in (b"ustar\0", b"ustar "):
        raise UserError(f"{source.name} is a tar archive. Unpack it, and name the folder.")
    reader = next((read for mark, read in _READERS.items() if source.head.startswith(mark)), None)
    if reader and source.gzipped:
        raise UserError(f"{source.name} is not text inside, and is read only unpacked. Run gunzip.")
    return reader


@contextmanager
def open_table(source: Source, wants: Sequence[Want]) -> Iterator[Table]:
    """Open a file of any format as a table. The header is the row that names the `wants`."""
    if read_binary := binary_format(source):
        with source.stored() as file:
            yield read_binary(source, file, wants)
    elif source.suffix in BINARY_SUFFIXES and source.head:
        raise UserError(f"{source.name} is not really a {source.suffix} file. Export it again.")
    elif not (opening := source.opening()):
        yield empty_table(source.name)
    elif opening[:20].lower().startswith(("<!doctype html", "<html")):
        raise UserError(f"{source.name} is a web page, not the data. Download the raw file.")
    elif is_json(source):
        yield read_json(source, wants)
    else:
        yield read_delimited(source, wants)
